package main

import (
	"context"
	"errors"
	"log"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franz-go is also the suite's witness, so it alone reports batches, codecs, producer ids and commits.
var franzOperations = map[string]operation{
	"produce":  franzProduce,
	"transact": franzTransact,
	"read":     franzRead,
	"join":     franzJoin,
	"batches":  franzBatches,
	"offset_at": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		listed, err := admin.ListOffsetsAfterMilli(ctx, r.Timestamp, r.Topic)
		found, _ := listed.Lookup(r.Topic, r.Partition)
		if r.Timestamp >= 0 && found.Timestamp < 0 {
			found.Offset = -1 // kadm puts the end offset in place of "no such record".
		}
		return found.Offset, errors.Join(err, listed.Error())
	}),
	"create_topic": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		_, err := admin.CreateTopic(ctx, r.Partitions, 1, r.Configs, r.Topic)
		return nil, err
	}),
	"list_topics": franzAdmin(func(ctx context.Context, admin *kadm.Client, _ *request) (any, error) {
		topics, err := admin.ListTopics(ctx)
		return topics.Names(), err
	}),
	"partition_count": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		topics, err := admin.ListTopics(ctx, r.Topic)
		return len(topics[r.Topic].Partitions), errors.Join(err, topics.Error())
	}),
	"topic_configs": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		resources, err := admin.DescribeTopicConfigs(ctx, r.Topic)
		configs := map[string]*string{}
		for _, resource := range resources {
			err = errors.Join(err, resource.Err)
			for _, config := range resource.Configs {
				configs[config.Key] = config.Value
			}
		}
		return configs, err
	}),
	"grow_topic": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		replies, err := admin.UpdatePartitions(ctx, int(r.Partitions), r.Topic)
		return nil, errors.Join(err, replies.Error())
	}),
	"delete_topic": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		_, err := admin.DeleteTopic(ctx, r.Topic)
		return nil, err
	}),
	"list_groups": franzAdmin(func(ctx context.Context, admin *kadm.Client, _ *request) (any, error) {
		groups, err := admin.ListGroups(ctx)
		return groups.Groups(), err
	}),
	"describe_group": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		groups, err := admin.DescribeGroups(ctx, r.Group)
		group := groups[r.Group]
		return groupDescription{group.State, len(group.Members)}, errors.Join(err, group.Err)
	}),
	"committed": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		fetched, err := admin.FetchOffsets(ctx, r.Group)
		offsets := map[int32]int64{}
		fetched.Each(func(o kadm.OffsetResponse) {
			if r.Topic == "" || o.Topic == r.Topic {
				offsets[o.Partition] = o.At
			}
		})
		return offsets, errors.Join(err, fetched.Error())
	}),
	"group_type": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		for _, kind := range []string{"classic", "consumer", "share"} {
			groups, err := admin.ListGroupsByType(ctx, []string{kind})
			if _, found := groups[r.Group]; found || err != nil {
				return kind, err
			}
		}
		return nil, nil
	}),
	"commit": franzAdmin(func(ctx context.Context, admin *kadm.Client, r *request) (any, error) {
		var offsets kadm.Offsets
		offsets.AddOffset(r.Topic, r.Partition, r.Offset, -1)
		return nil, admin.CommitAllOffsets(ctx, r.Group, offsets)
	}),
	"add_scram_user": franzAdmin(addScramUser),
	"cluster_id": franzAdmin(func(ctx context.Context, admin *kadm.Client, _ *request) (any, error) {
		metadata, err := admin.BrokerMetadata(ctx)
		return metadata.Cluster, err
	}),
}

// codecNames is indexed by the codec bits of a batch's attributes.
var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

func franzOptions(r *request, options ...kgo.Opt) []kgo.Opt {
	// A broker that is killed can close a new connection, which the client otherwise blames on SASL.
	return append(slices.Concat(options, r.Access.franzOptions()), kgo.FetchMaxWait(fetchWait), kgo.AlwaysRetryEOF(),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)))
}

func franzClient(r *request, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(franzOptions(r, options...)...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func franzAdmin(run func(context.Context, *kadm.Client, *request) (any, error)) operation {
	return func(ctx context.Context, r *request) (any, error) {
		client := franzClient(r)
		defer client.Close()
		return run(ctx, kadm.NewClient(client), r)
	}
}

func franzRecords(topic string, batch []record) (records []*kgo.Record) {
	for _, in := range batch {
		out := &kgo.Record{
			Topic: topic, Partition: in.Partition, Timestamp: time.UnixMilli(in.Timestamp), Key: in.Key, Value: in.Value,
		}
		for _, header := range in.Headers {
			out.Headers = append(out.Headers, kgo.RecordHeader{Key: string(header[0]), Value: header[1]})
		}
		records = append(records, out)
	}
	return records
}

func franzProduce(ctx context.Context, r *request) (any, error) {
	acks := map[int16]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(acks[r.Acks]),
		kgo.ProducerBatchCompression(codecs[slices.Index(codecNames, r.Codec)]),
		kgo.ProducerBatchMaxBytes(2_000_000),
	}
	if !r.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if r.Whole {
		options = append(options, kgo.ProducerLinger(250*time.Millisecond))
	}
	client := franzClient(r, options...)
	defer client.Close()
	send := func(records []*kgo.Record) error {
		if !r.Whole {
			return client.ProduceSync(ctx, records...).FirstErr()
		}
		// ProduceSync and Flush cut the linger short, even while records still wait for metadata.
		outcome := kgo.AbortingFirstErrPromise(client)
		for _, each := range records {
			client.Produce(ctx, each, outcome.Promise())
		}
		return outcome.Err()
	}
	var offsets []int64
	for _, batch := range r.Batches {
		records := franzRecords(r.Topic, batch)
		if err := send(records); err != nil {
			return nil, err
		}
		for _, sent := range records {
			offsets = append(offsets, sent.Offset)
		}
	}
	return offsets, nil
}

func franzRead(ctx context.Context, r *request) (any, error) {
	start := map[string]map[int32]kgo.Offset{r.Topic: {r.Partition: kgo.NewOffset().At(r.Offset)}}
	options := []kgo.Opt{kgo.ConsumePartitions(start)}
	if r.readsCommitted() {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return nil, franzPoll(ctx, r, franzClient(r, options...))
}

type batchShape struct {
	First   int64  `json:"first"`
	Last    int64  `json:"last"`
	Records int32  `json:"records"`
	Codec   string `json:"codec"`
	Bytes   int32  `json:"bytes"`
}

// franzBatches fetches by hand from offset 0 to the end, because a consumer hides empty batches.
func franzBatches(ctx context.Context, r *request) (any, error) {
	client := franzClient(r)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx, r.Topic)
	if err := errors.Join(err, topics.Error()); err != nil {
		return nil, err
	}
	topic := topics[r.Topic]
	leader := client.Broker(int(topic.Partitions[r.Partition].Leader))
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes = r.Partition, 1<<20
	var shapes []batchShape
	for {
		fetch := kmsg.NewPtrFetchRequest()
		fetch.Topics = []kmsg.FetchRequestTopic{
			{Topic: r.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
		}
		reply, err := fetch.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
			return nil, err
		}
		found := reply.Topics[0].Partitions[0]
		if len(found.RecordBatches) == 0 {
			return shapes, kerr.ErrorForCode(found.ErrorCode)
		}
		for rest := found.RecordBatches; len(rest) > 0; {
			var batch kmsg.RecordBatch
			if err := batch.ReadFrom(rest); err != nil {
				return nil, err
			}
			// The base offset and the length itself are not counted in the length.
			size, last := 12+batch.Length, batch.FirstOffset+int64(batch.LastOffsetDelta)
			shapes = append(shapes, batchShape{batch.FirstOffset, last, batch.NumRecords, codecNames[batch.Attributes&7], size})
			rest, wanted.FetchOffset = rest[size:], last+1
		}
	}
}

func franzJoin(ctx context.Context, r *request) (any, error) {
	report := func(kind string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) { r.emit(kind, changed[r.Topic]) }
	}
	balancer := kgo.RangeBalancer()
	if r.Cooperative || r.Protocol == "consumer" {
		balancer = kgo.CooperativeStickyBalancer()
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.topics()...), kgo.Balancers(balancer), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(r.session()), kgo.HeartbeatInterval(heartbeat),
		kgo.OnPartitionsAssigned(report("assigned")),
		kgo.OnPartitionsRevoked(report("revoked")), kgo.OnPartitionsLost(report("revoked")),
	}
	if r.Protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if r.Pattern != "" {
		options = append(options, kgo.ConsumeRegex())
	}
	if r.Instance != "" {
		options = append(options, kgo.InstanceID(r.Instance))
	}
	return nil, franzPoll(ctx, r, franzClient(r, options...))
}

func franzPoll(ctx context.Context, r *request, client *kgo.Client) error {
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		for _, failed := range fetches.Errors() {
			// The client rejoins by itself after it loses its session, and would for ever when it is denied.
			_, rejoining := errors.AsType[*kgo.ErrGroupSession](failed.Err)
			if !rejoining || errors.Is(failed.Err, kerr.GroupAuthorizationFailed) {
				return failed.Err
			}
		}
		for _, in := range fetches.Records() {
			out := record{
				Topic: in.Topic, Partition: in.Partition, Offset: in.Offset, Timestamp: in.Timestamp.UnixMilli(), Key: in.Key, Value: in.Value,
				Codec: codecNames[in.Attrs.CompressionType()], ProducerID: &in.ProducerID,
			}
			for _, header := range in.Headers {
				out.Headers = append(out.Headers, [2]text{text(header.Key), header.Value})
			}
			r.emit("record", out)
		}
		if r.Group != "" {
			if err := client.CommitRecords(context.WithoutCancel(ctx), fetches.Records()...); err != nil {
				return err
			}
		}
	}
}
