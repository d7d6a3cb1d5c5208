// Sessions of franz-go: sessions BOOTSTRAP. The calls are described in ../README.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	timeout     = 10 * time.Second
	pollRecords = 500
)

type milliseconds int64

func (m milliseconds) duration() time.Duration { return time.Duration(m) * time.Millisecond }

type place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

type record struct {
	place
	Key     string `json:"key"`
	Value   string `json:"value"`
	DelayMs *int   `json:"delay_ms,omitempty"`
}

type producerSettings struct {
	Idempotent         bool
	Codec              string
	TransactionalID    string       `json:"transactional_id"`
	TransactionTimeout milliseconds `json:"transaction_timeout_ms"`
}

type consumerSettings struct {
	Isolation        string
	Positions        []place
	Group            string
	Protocol         string
	Topics           []string
	SessionTimeout   milliseconds `json:"session_timeout_ms"`
	RebalanceTimeout milliseconds `json:"rebalance_timeout_ms"`
	Heartbeat        milliseconds `json:"heartbeat_ms"`
}

// call holds the arguments of every call.
type call struct {
	ID             int
	Session        int
	Op             string
	RequestTimeout milliseconds `json:"request_timeout_ms"`
	Backoff        milliseconds `json:"backoff_ms"`
	Producer       *producerSettings
	Consumer       *consumerSettings
	Records        []record
	Offsets        []place
	Commit         bool
	Wait           milliseconds `json:"wait_ms"`

	Topic      string
	Partitions int32
	Replicas   int16
	Configs    map[string]*string
}

type session struct {
	client *kgo.Client
	group  string
	// Set if the session is both a member and transactional. It tracks offsets and rewinds by itself.
	copier *kgo.GroupTransactSession
}

func (p *producerSettings) options() []kgo.Opt {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(),
	}
	options := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codecs[p.Codec]),
		// Small batches, so that one call has several requests in flight.
		kgo.ProducerBatchMaxBytes(512)}
	if !p.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if p.TransactionalID != "" {
		options = append(options, kgo.TransactionalID(p.TransactionalID), kgo.TransactionTimeout(p.TransactionTimeout.duration()))
	}
	return options
}

func (c *consumerSettings) options() []kgo.Opt {
	options := []kgo.Opt{kgo.FetchMaxWait(500 * time.Millisecond)}
	if c.Isolation == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if c.Group == "" {
		positions := map[string]map[int32]kgo.Offset{}
		for _, each := range c.Positions {
			if positions[each.Topic] == nil {
				positions[each.Topic] = map[int32]kgo.Offset{}
			}
			positions[each.Topic][each.Partition] = kgo.NewOffset().At(each.Offset)
		}
		return append(options, kgo.ConsumePartitions(positions), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	}
	options = append(options, kgo.ConsumerGroup(c.Group), kgo.ConsumeTopics(c.Topics...), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.SessionTimeout.duration()), kgo.RebalanceTimeout(c.RebalanceTimeout.duration()),
		kgo.HeartbeatInterval(c.Heartbeat.duration()))
	if c.Protocol == "consumer" {
		return append(options, kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer())
	}
	return append(options, kgo.Balancers(kgo.RangeBalancer()))
}

func (s *session) open(c *call) (err error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...), kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(c.RequestTimeout.duration()), kgo.MetadataMinAge(c.Backoff.duration()),
		kgo.RetryBackoffFn(func(int) time.Duration { return c.Backoff.duration() }),
		// A broker that is killed can close a new connection, which the client otherwise blames on SASL.
		kgo.AlwaysRetryEOF(),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string { return time.Now().Format(time.StampMilli) })),
	}
	if c.Producer != nil {
		options = append(options, c.Producer.options()...)
	}
	if c.Consumer != nil {
		options, s.group = append(options, c.Consumer.options()...), c.Consumer.Group
	}
	if c.Producer == nil || s.group == "" {
		s.client, err = kgo.NewClient(options...)
	} else if s.copier, err = kgo.NewGroupTransactSession(options...); err == nil {
		s.client = s.copier.Client()
	}
	return err
}

func (s *session) send(records []record) []any {
	results := make([]any, len(records))
	var pending sync.WaitGroup
	for index, in := range records {
		out := &kgo.Record{Topic: in.Topic, Partition: in.Partition, Key: []byte(in.Key), Value: []byte(in.Value)}
		if in.DelayMs != nil {
			out.Headers = []kgo.RecordHeader{{Key: "delay-ms", Value: []byte(strconv.Itoa(*in.DelayMs))}}
		}
		pending.Add(1)
		s.client.Produce(context.Background(), out, func(sent *kgo.Record, err error) {
			defer pending.Done()
			if results[index] = sent.Offset; err != nil {
				results[index] = err.Error()
			}
		})
	}
	pending.Wait()
	return results
}

func (s *session) poll(wait time.Duration) ([]record, error) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	fetches := s.client.PollRecords(ctx, pollRecords)
	for _, failed := range fetches.Errors() {
		// The client rejoins by itself after it loses its session.
		_, rejoining := errors.AsType[*kgo.ErrGroupSession](failed.Err)
		if !rejoining && !errors.Is(failed.Err, context.DeadlineExceeded) {
			return nil, failed.Err
		}
	}
	records := []record{}
	for _, in := range fetches.Records() {
		records = append(records, record{place{in.Topic, in.Partition, in.Offset}, string(in.Key), string(in.Value), nil})
	}
	return records, nil
}

func (s *session) commit(ctx context.Context, offsets []place) error {
	var last []*kgo.Record
	for _, each := range offsets {
		last = append(last, &kgo.Record{Topic: each.Topic, Partition: each.Partition, Offset: each.Offset - 1, LeaderEpoch: -1})
	}
	return s.client.CommitRecords(ctx, last...)
}

func (s *session) committed(ctx context.Context, asked []place) ([]place, error) {
	fetched, err := kadm.NewClient(s.client).FetchOffsets(kadm.RequireStable(ctx), s.group)
	for index, each := range asked {
		asked[index].Offset = -1
		if found, known := fetched.Lookup(each.Topic, each.Partition); known {
			asked[index].Offset = found.At
		}
	}
	return asked, errors.Join(err, fetched.Error())
}

func (s *session) perform(c *call) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	switch c.Op {
	case "open":
		return nil, s.open(c)
	case "send":
		return s.send(c.Records), nil
	case "begin":
		if s.copier != nil {
			return nil, s.copier.Begin()
		}
		return nil, s.client.BeginTransaction()
	case "end":
		if s.copier != nil {
			return s.copier.End(ctx, kgo.TransactionEndTry(c.Commit))
		}
		return c.Commit, s.client.EndTransaction(ctx, kgo.TransactionEndTry(c.Commit))
	case "poll":
		return s.poll(c.Wait.duration())
	case "commit":
		return nil, s.commit(ctx, c.Offsets)
	case "committed":
		return s.committed(ctx, c.Offsets)
	case "create_topic":
		_, err := kadm.NewClient(s.client).CreateTopic(ctx, c.Partitions, c.Replicas, c.Configs, c.Topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil, nil // The request was sent twice.
		}
		return nil, err
	case "close":
		sessions.Delete(c.Session)
		if s.client != nil {
			s.client.Close()
		}
		return nil, nil
	}
	return nil, fmt.Errorf("no call %q", c.Op)
}

var (
	sessions sync.Map
	output   sync.Mutex
)

func answer(c *call) {
	found, _ := sessions.LoadOrStore(c.Session, new(session))
	result, err := found.(*session).perform(c)
	reply := map[string]any{"id": c.ID, "result": result}
	if err != nil {
		reply = map[string]any{"id": c.ID, "error": err.Error()}
	}
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(reply); err != nil {
		log.Fatal(err)
	}
}

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		c := new(call)
		if err := input.Decode(c); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		go answer(c)
	}
}
