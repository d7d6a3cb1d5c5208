package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

func franzTransact(stop context.Context, r *request) (any, error) {
	ctx := context.WithoutCancel(stop)
	options := []kgo.Opt{
		kgo.TransactionalID(r.TransactionalID), kgo.TransactionTimeout(r.timeout()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	var client *kgo.Client
	var begin func() error
	var end func(kgo.TransactionEndTry) error
	if r.Group == "" {
		client = franzClient(r, options...)
		begin = client.BeginTransaction
		end = func(commit kgo.TransactionEndTry) error { return client.EndTransaction(ctx, commit) }
	} else {
		// This client adds offsets only as a member of the group, and only of records that it has polled.
		options = append(options, kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Source))
		session, err := kgo.NewGroupTransactSession(franzOptions(r, options...)...)
		if err != nil {
			return nil, err
		}
		client, begin = session.Client(), session.Begin
		end = func(commit kgo.TransactionEndTry) error {
			committed, err := session.End(ctx, commit)
			if err == nil && committed != bool(commit) {
				return errors.New("the session aborted in place of a commit")
			}
			return err
		}
	}
	defer client.Close()

	return nil, r.eachStep(func(s step) error {
		switch s.Do {
		case "begin":
			return begin()
		case "send":
			return client.ProduceSync(ctx, franzRecords(r.Topic, s.Records)...).FirstErr()
		case "offset":
			for {
				fetches := client.PollRecords(ctx, 1)
				if polled := fetches.Records(); fetches.Err() != nil || len(polled) > 0 && polled[0].Offset+1 >= s.Offset {
					return fetches.Err()
				}
			}
		case "hold":
			r.hold(stop)
			return nil
		}
		return end(s.Do == "commit")
	})
}

func saramaTransact(stop context.Context, r *request) (any, error) {
	config := saramaConfig(r)
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Idempotent = true
	config.Producer.Transaction.ID = r.TransactionalID
	config.Producer.Transaction.Timeout = r.timeout()
	config.Net.MaxOpenRequests = 1
	// The defaults give up before Apache Kafka has loaded its coordinators.
	config.Producer.Retry.Max, config.Producer.Transaction.Retry.Max = 300, 300
	config.Producer.Transaction.Retry.Backoff = 100 * time.Millisecond
	producer, err := sarama.NewSyncProducer([]string{r.Access.address()}, config)
	if err != nil {
		return nil, err
	}
	defer producer.Close()

	return nil, r.eachStep(func(s step) error {
		switch s.Do {
		case "begin":
			return producer.BeginTxn()
		case "send":
			return saramaSend(producer, saramaMessages(r.Topic, s.Records))
		case "offset":
			offsets := map[string][]*sarama.PartitionOffsetMetadata{r.Source: {{Offset: s.Offset, LeaderEpoch: -1}}}
			return producer.AddOffsetsToTxn(offsets, r.Group)
		case "hold":
			r.hold(stop)
			return nil
		case "commit":
			return producer.CommitTxn()
		}
		return producer.AbortTxn()
	})
}

func (r *request) eachStep(take func(step) error) error {
	for _, s := range r.Steps {
		if err := take(s); err != nil {
			return fmt.Errorf("%s: %w", s.Do, err)
		}
	}
	return nil
}
