package main

import (
	"context"
	"errors"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

var saramaOperations = map[string]operation{
	"produce":  saramaProduce,
	"transact": saramaTransact,
	"read":     saramaRead,
	"join":     saramaJoin,
	"offset_at": func(_ context.Context, r *request) (any, error) {
		client, err := sarama.NewClient([]string{r.Access.address()}, saramaConfig(r))
		if err != nil {
			return nil, err
		}
		defer client.Close()
		return client.GetOffset(r.Topic, r.Partition, r.Timestamp)
	},
	"create_topic": saramaAdmin(func(admin sarama.ClusterAdmin, r *request) (any, error) {
		detail := sarama.TopicDetail{NumPartitions: r.Partitions, ReplicationFactor: 1, ConfigEntries: r.Configs}
		return nil, admin.CreateTopic(r.Topic, &detail, false)
	}),
	"list_topics": saramaAdmin(func(admin sarama.ClusterAdmin, _ *request) (any, error) {
		topics, err := admin.ListTopics()
		return slices.Collect(maps.Keys(topics)), err
	}),
	"partition_count": saramaAdmin(func(admin sarama.ClusterAdmin, r *request) (any, error) {
		topics, err := admin.DescribeTopics([]string{r.Topic})
		if err != nil {
			return nil, err
		}
		return len(topics[0].Partitions), nil
	}),
	"topic_configs": saramaAdmin(func(admin sarama.ClusterAdmin, r *request) (any, error) {
		entries, err := admin.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: r.Topic})
		configs := map[string]string{}
		for _, entry := range entries {
			configs[entry.Name] = entry.Value
		}
		return configs, err
	}),
	"grow_topic": saramaAdmin(func(admin sarama.ClusterAdmin, r *request) (any, error) {
		return nil, admin.CreatePartitions(r.Topic, r.Partitions, nil, false)
	}),
	"delete_topic": saramaAdmin(func(admin sarama.ClusterAdmin, r *request) (any, error) {
		return nil, admin.DeleteTopic(r.Topic)
	}),
	"list_groups": saramaAdmin(func(admin sarama.ClusterAdmin, _ *request) (any, error) {
		groups, err := admin.ListConsumerGroups()
		return slices.Collect(maps.Keys(groups)), err
	}),
	"describe_group": saramaAdmin(func(admin sarama.ClusterAdmin, r *request) (any, error) {
		groups, err := admin.DescribeConsumerGroups([]string{r.Group})
		if err != nil {
			return nil, err
		}
		return groupDescription{groups[0].State, len(groups[0].Members)}, nil
	}),
}

func saramaConfig(r *request) *sarama.Config {
	config := sarama.NewConfig()
	r.Access.configureSarama(config)
	config.Consumer.MaxWaitTime = fetchWait
	return config
}

func saramaAdmin(run func(sarama.ClusterAdmin, *request) (any, error)) operation {
	return func(_ context.Context, r *request) (any, error) {
		admin, err := sarama.NewClusterAdmin([]string{r.Access.address()}, saramaConfig(r))
		if err != nil {
			return nil, err
		}
		defer admin.Close()
		return run(admin, r)
	}
}

func saramaMessages(topic string, batch []record) (messages []*sarama.ProducerMessage) {
	for _, in := range batch {
		out := &sarama.ProducerMessage{
			Topic: topic, Partition: in.Partition, Timestamp: time.UnixMilli(in.Timestamp),
			Key: sarama.ByteEncoder(in.Key), Value: sarama.ByteEncoder(in.Value),
		}
		for _, header := range in.Headers {
			out.Headers = append(out.Headers, sarama.RecordHeader{Key: header[0], Value: header[1]})
		}
		messages = append(messages, out)
	}
	return messages
}

// saramaSend returns the first message's error, because the error of them all is only a count.
func saramaSend(producer sarama.SyncProducer, messages []*sarama.ProducerMessage) error {
	err := producer.SendMessages(messages)
	if failed, found := errors.AsType[sarama.ProducerErrors](err); found {
		return failed[0]
	}
	return err
}

func saramaProduce(_ context.Context, r *request) (any, error) {
	config := saramaConfig(r)
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.RequiredAcks(r.Acks)
	config.Producer.Compression = sarama.CompressionCodec(slices.Index(codecNames, r.Codec))
	if r.Whole {
		config.Producer.Flush.Messages, config.Producer.Flush.Frequency = len(r.Batches[0]), 20*time.Second
	}
	if r.Idempotent {
		config.Producer.Idempotent = true
		config.Net.MaxOpenRequests = 1
	}
	producer, err := sarama.NewSyncProducer([]string{r.Access.address()}, config)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	var offsets []int64
	for _, batch := range r.Batches {
		messages := saramaMessages(r.Topic, batch)
		if err := saramaSend(producer, messages); err != nil {
			return nil, err
		}
		for _, sent := range messages {
			offsets = append(offsets, sent.Offset)
		}
	}
	return offsets, nil
}

func saramaRecord(in *sarama.ConsumerMessage) record {
	out := record{Topic: in.Topic, Partition: in.Partition, Offset: in.Offset, Timestamp: in.Timestamp.UnixMilli(), Key: in.Key, Value: in.Value}
	for _, header := range in.Headers {
		out.Headers = append(out.Headers, [2]text{header.Key, header.Value})
	}
	return out
}

func saramaRead(ctx context.Context, r *request) (any, error) {
	config := saramaConfig(r)
	config.Consumer.Return.Errors = true
	if r.readsCommitted() {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	consumer, err := sarama.NewConsumer([]string{r.Access.address()}, config)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	partition, err := consumer.ConsumePartition(r.Topic, r.Partition, r.Offset)
	if err != nil {
		return nil, err
	}
	for {
		select {
		case message := <-partition.Messages():
			r.emit("record", saramaRecord(message))
		case err := <-partition.Errors():
			return nil, err
		case <-ctx.Done():
			return nil, partition.Close()
		}
	}
}

func saramaJoin(ctx context.Context, r *request) (any, error) {
	config := saramaConfig(r)
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.Session.Timeout = r.session()
	config.Consumer.Group.Heartbeat.Interval = heartbeat
	config.Consumer.Group.InstanceId = r.Instance
	if r.Cooperative {
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	}
	group, err := sarama.NewConsumerGroup([]string{r.Access.address()}, r.Group, config)
	if err != nil {
		return nil, err
	}
	// Consume returns at each rebalance and when the broker is away; the application calls it again.
	for ctx.Err() == nil {
		if err := group.Consume(ctx, r.topics(), saramaMember{r}); err != nil {
			log.Print(r.Group, ": ", err)
			time.Sleep(heartbeat)
		}
	}
	return nil, group.Close()
}

type saramaMember struct{ *request }

func (saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	m.emit("assigned", []int32{claim.Partition()})
	defer m.emit("revoked", []int32{claim.Partition()})
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		m.emit("record", saramaRecord(message))
	}
	return nil
}
