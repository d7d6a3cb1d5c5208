package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
)

// kafka-go has two protocol stacks. Writer and Client use the newer, Reader and Conn the older.
var kafkaGoOperations = map[string]operation{
	"produce": kafkaGoProduce,
	"read": func(ctx context.Context, r *request) (any, error) {
		return nil, kafkaGoRead(ctx, r, r.Topic, int(r.Partition), r.Offset, func(kafka.Message) error { return nil })
	},
	"join": kafkaGoJoin,
	"offset_at": func(ctx context.Context, r *request) (any, error) {
		conn, err := kafka.DialLeader(ctx, "tcp", bootstrap, r.Topic, int(r.Partition))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		switch r.Timestamp {
		case kafka.FirstOffset:
			return conn.ReadFirstOffset()
		case kafka.LastOffset:
			return conn.ReadLastOffset()
		}
		return conn.ReadOffset(time.UnixMilli(r.Timestamp))
	},
	"create_topic": kafkaGoConn(func(conn *kafka.Conn, r *request) (any, error) {
		topic := kafka.TopicConfig{Topic: r.Topic, NumPartitions: int(r.Partitions), ReplicationFactor: 1}
		for name, value := range r.Configs {
			topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: *value})
		}
		return nil, conn.CreateTopics(topic)
	}),
	"partition_count": kafkaGoConn(func(conn *kafka.Conn, r *request) (any, error) {
		partitions, err := conn.ReadPartitions(r.Topic)
		return len(partitions), err
	}),
	"delete_topic": kafkaGoConn(func(conn *kafka.Conn, r *request) (any, error) {
		return nil, conn.DeleteTopics(r.Topic)
	}),
	"list_topics": kafkaGoAdmin(func(ctx context.Context, client *kafka.Client, _ *request) (any, error) {
		reply, err := client.Metadata(ctx, &kafka.MetadataRequest{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, topic := range reply.Topics {
			names = append(names, topic.Name)
		}
		return names, nil
	}),
	"topic_configs": kafkaGoAdmin(func(ctx context.Context, client *kafka.Client, r *request) (any, error) {
		reply, err := client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
			Resources: []kafka.DescribeConfigRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: r.Topic}},
		})
		if err != nil {
			return nil, err
		}
		configs := map[string]string{}
		for _, entry := range reply.Resources[0].ConfigEntries {
			configs[entry.ConfigName] = entry.ConfigValue
		}
		return configs, reply.Resources[0].Error
	}),
	"grow_topic": kafkaGoAdmin(func(ctx context.Context, client *kafka.Client, r *request) (any, error) {
		reply, err := client.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{
			Topics: []kafka.TopicPartitionsConfig{{Name: r.Topic, Count: r.Partitions}},
		})
		if err != nil {
			return nil, err
		}
		return nil, reply.Errors[r.Topic]
	}),
	"list_groups": kafkaGoAdmin(func(ctx context.Context, client *kafka.Client, _ *request) (any, error) {
		reply, err := client.ListGroups(ctx, &kafka.ListGroupsRequest{})
		if err != nil {
			return nil, err
		}
		var names []string
		for _, group := range reply.Groups {
			names = append(names, group.GroupID)
		}
		return names, reply.Error
	}),
	"describe_group": kafkaGoAdmin(func(ctx context.Context, client *kafka.Client, r *request) (any, error) {
		reply, err := client.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{r.Group}})
		if err != nil {
			return nil, err
		}
		group := reply.Groups[0]
		return groupDescription{group.GroupState, len(group.Members)}, group.Error
	}),
}

func kafkaGoConn(run func(*kafka.Conn, *request) (any, error)) operation {
	return func(ctx context.Context, r *request) (any, error) {
		conn, err := kafka.DialContext(ctx, "tcp", bootstrap)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return run(conn, r)
	}
}

func kafkaGoAdmin(run func(context.Context, *kafka.Client, *request) (any, error)) operation {
	return func(ctx context.Context, r *request) (any, error) {
		transport := &kafka.Transport{} // The shared one would answer from its metadata cache.
		defer transport.CloseIdleConnections()
		return run(ctx, &kafka.Client{Addr: kafka.TCP(bootstrap), Transport: transport, Timeout: time.Minute}, r)
	}
}

func kafkaGoProduce(ctx context.Context, r *request) (any, error) {
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	offsets := make([]int64, len(slices.Concat(r.Batches...)))
	type slot struct{ partition, index int }
	writer := &kafka.Writer{
		Addr: kafka.TCP(bootstrap), Topic: r.Topic, Transport: transport, BatchTimeout: 10 * time.Millisecond,
		RequiredAcks: kafka.RequiredAcks(r.Acks), Compression: kafka.Compression(slices.Index(codecNames, r.Codec)),
		Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.WriterData.(slot).partition }),
		Completion: func(sent []kafka.Message, _ error) {
			for _, m := range sent {
				offsets[m.WriterData.(slot).index] = m.Offset
			}
		},
	}
	if r.Acks == 0 {
		// The Writer spreads requests over several connections, so unanswered ones keep no order.
		r.Batches = [][]record{slices.Concat(r.Batches...)}
	}
	index := 0
	for _, batch := range r.Batches {
		var messages []kafka.Message
		for _, in := range batch {
			out := kafka.Message{
				WriterData: slot{int(in.Partition), index}, Time: time.UnixMilli(in.Timestamp), Key: in.Key, Value: in.Value,
			}
			for _, header := range in.Headers {
				out.Headers = append(out.Headers, kafka.Header{Key: string(header[0]), Value: header[1]})
			}
			messages = append(messages, out)
			index++
		}
		if err := writer.WriteMessages(ctx, messages...); err != nil {
			return nil, errors.Join(err, writer.Close())
		}
	}
	return offsets, writer.Close()
}

func kafkaGoRead(ctx context.Context, r *request, topic string, partition int, offset int64, then func(kafka.Message) error) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{bootstrap}, Topic: topic, Partition: partition, MaxWait: time.Second,
	})
	defer reader.Close()
	if err := reader.SetOffset(offset); err != nil {
		return err
	}
	for {
		in, err := reader.ReadMessage(ctx)
		if err != nil {
			return err
		}
		out := record{
			Topic: in.Topic, Partition: int32(in.Partition), Offset: in.Offset, Timestamp: in.Time.UnixMilli(),
			Key: in.Key, Value: in.Value,
		}
		for _, header := range in.Headers {
			out.Headers = append(out.Headers, [2]text{text(header.Key), header.Value})
		}
		r.emit("record", out)
		if err := then(in); err != nil {
			return err
		}
	}
}

// kafkaGoJoin uses the ConsumerGroup that lies under a group Reader, because the Reader hides its assignment.
func kafkaGoJoin(ctx context.Context, r *request) (any, error) {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID: r.Group, Brokers: []string{bootstrap}, Topics: r.topics(),
		SessionTimeout: r.session(), HeartbeatInterval: heartbeat, JoinGroupBackoff: heartbeat,
	})
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		generation, err := group.Next(ctx)
		if err != nil {
			log.Print(r.Group, ": ", err)
			continue
		}
		for topic, partitions := range generation.Assignments {
			for _, assigned := range partitions {
				generation.Start(func(ctx context.Context) {
					r.emit("assigned", []int{assigned.ID})
					defer r.emit("revoked", []int{assigned.ID})
					log.Print(r.Group, ": ", kafkaGoRead(ctx, r, topic, assigned.ID, assigned.Offset, func(m kafka.Message) error {
						return generation.CommitOffsets(map[string]map[int]int64{topic: {m.Partition: m.Offset + 1}})
					}))
				})
			}
		}
	}
	return nil, group.Close()
}
