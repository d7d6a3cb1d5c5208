//! Idempotent producers: their ids, and what Produce makes of their epochs and sequences.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::InitProducerIdRequest;
use trunkline::unstable::batch::Builder;

use crate::harness::{Broker, Client, Topic, error, produced, versions, wait_for};

fn new_producer(client: &mut Client, version: i16) -> i64 {
    let request =
        InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(60_000);
    let is_ready = |code| error(code) != Some(CoordinatorLoadInProgress);
    let response = wait_for("a producer id", || {
        Some(client.call(version, &request)).filter(|response| is_ready(response.error_code))
    });
    assert_eq!((error(response.error_code), response.producer_epoch), (None, 0), "v{version}");
    assert!(*response.producer_id >= 0);
    *response.producer_id
}

/// Each record's value is its sequence number.
fn batch(id: i64, epoch: i16, sequence: i32, records: i32) -> Vec<u8> {
    let mut builder =
        Builder::new(UNIX_EPOCH.elapsed().unwrap().as_millis() as i64).producer(id, epoch, sequence);
    for index in 0..records {
        builder.push(None, Some(sequence.wrapping_add(index).to_string().as_bytes()));
    }
    builder.finish()
}

/// One producer, writing to one partition.
struct Producer {
    client: Client,
    topic: Topic,
    id: i64,
}

impl Producer {
    fn start(broker: &Broker) -> Producer {
        let mut client = broker.connect();
        Producer { topic: Topic::create(&mut client, 2, &[]), id: new_producer(&mut client, 4), client }
    }

    fn send(&mut self, epoch: i16, sequence: i32, records: i32) -> Result<i64, ResponseError> {
        let answer = self.topic.offer(&mut self.client, batch(self.id, epoch, sequence, records));
        error(answer.error_code).map_or(Ok(answer.base_offset), Err)
    }

    fn record_count(&mut self) -> usize {
        self.client.read(&self.topic.name, 0).len()
    }
}

#[test]
fn producer_ids_never_repeat_even_after_a_kill() {
    let mut broker = Broker::start();
    let mut ids = BTreeSet::new();
    for _ in 0..2 {
        for version in versions::<InitProducerIdRequest>() {
            assert!(ids.insert(new_producer(&mut broker.connect(), version)));
        }
        broker.kill();
        broker.restart();
    }
    assert!(ids.insert(new_producer(&mut broker.connect(), 0)));
}

#[test]
fn a_retry_of_the_last_five_batches_gets_its_first_answer() {
    let broker = Broker::start();
    let mut producer = Producer::start(&broker);
    producer.client.produce(&producer.topic.name, 0, &["someone else's"]);
    for sequence in (0..12).step_by(2).chain((2..12).step_by(2)) {
        assert_eq!(producer.send(0, sequence, 2), Ok(i64::from(sequence) + 1));
    }
    assert_eq!(producer.send(0, 0, 2), Err(OutOfOrderSequenceNumber), "the sixth from last");
    assert_eq!(producer.send(0, 10, 1), Err(OutOfOrderSequenceNumber), "part of a batch");
    assert_eq!(producer.record_count(), 13);
}

#[test]
fn a_gap_is_refused_until_it_is_filled() {
    let broker = Broker::start();
    let mut producer = Producer::start(&broker);
    assert_eq!(producer.send(0, 0, 1), Ok(0));
    assert_eq!(producer.send(0, 2, 1), Err(OutOfOrderSequenceNumber));
    assert_eq!(producer.send(0, 1, 1), Ok(1));
    assert_eq!(producer.send(0, 2, 1), Ok(2));
}

#[test]
fn a_producer_raises_its_own_epoch_by_starting_again_at_zero() {
    let broker = Broker::start();
    let mut producer = Producer::start(&broker);
    assert_eq!(producer.send(0, 0, 1), Ok(0));
    assert_eq!(producer.send(3, 1, 1), Err(OutOfOrderSequenceNumber));
    assert_eq!(producer.send(3, 0, 1), Ok(1));
    assert_eq!(producer.send(0, 1, 1), Err(InvalidProducerEpoch));
    assert_eq!(producer.send(0, 0, 1), Err(InvalidProducerEpoch), "a retry from the old epoch");
    assert_eq!(producer.send(3, 1, 1), Ok(2));
}

#[test]
fn an_unknown_producer_starts_at_any_sequence_and_wraps_to_zero() {
    let broker = Broker::start();
    let mut producer = Producer::start(&broker);
    producer.client.produce(&producer.topic.name, 0, &["someone else's"]);
    assert_eq!(producer.send(0, i32::MAX - 1, 2), Ok(1));
    assert_eq!(producer.send(0, 0, 1), Ok(3));

    producer.id = new_producer(&mut producer.client, 4);
    for _ in 0..2 {
        assert_eq!(producer.send(0, i32::MAX, 3), Ok(4), "a batch that spans the wrap");
    }
    assert_eq!(producer.send(0, 2, 1), Ok(7));
}

#[test]
fn sequences_are_counted_for_each_partition() {
    let broker = Broker::start();
    let Producer { mut client, topic, id } = Producer::start(&broker);
    client.produce_all([(&*topic.name, 0, batch(id, 0, 0, 3)), (&*topic.name, 1, batch(id, 0, 0, 1))]);
    let answers =
        produced(client.call(9, &topic.produce([(0, batch(id, 0, 3, 1)), (1, batch(id, 0, 3, 1))])));
    let answers: Vec<_> =
        answers.iter().map(|answer| (error(answer.error_code), answer.base_offset)).collect();
    assert_eq!(answers, [(None, 3), (Some(OutOfOrderSequenceNumber), -1)]);
}

#[test]
fn a_retry_that_arrives_before_the_first_answer_is_stored_once() {
    let broker = Broker::start();
    let mut producer = Producer::start(&broker);
    let request = |sequence| producer.topic.produce([(0, batch(producer.id, 0, sequence, 1))]);
    let sent: Vec<_> = (0..100).map(|index| producer.client.send(9, &request(index / 2))).collect();
    for (index, sent) in (0..).zip(sent) {
        assert_eq!(produced(producer.client.receive(sent))[0].base_offset, index / 2);
    }
    assert_eq!(producer.record_count(), 50);
}

/// Kafka promises less: a restart can leave it with only each producer's last batch.
#[test]
fn retries_and_epochs_are_remembered_across_a_kill_and_a_stop() {
    let mut broker = Broker::start();
    let mut producer = Producer::start(&broker);
    for sequence in 0..5 {
        assert_eq!(producer.send(1, sequence, 1), Ok(sequence.into()));
    }
    for (first, end) in [(0, Broker::kill as fn(&mut Broker)), (1, Broker::stop)] {
        end(&mut broker);
        broker.restart();
        producer.client = broker.connect();
        assert_eq!(producer.send(0, first + 5, 1), Err(InvalidProducerEpoch));
        assert_eq!(producer.send(1, first + 6, 1), Err(OutOfOrderSequenceNumber));
        for sequence in first..=first + 5 {
            assert_eq!(producer.send(1, sequence, 1), Ok(sequence.into()));
        }
    }
    assert_eq!(producer.record_count(), 7);
}

#[test]
fn batches_in_flight_at_a_kill_are_there_once_after_their_retry() {
    let mut broker = Broker::start();
    let mut producer = Producer::start(&broker);
    for first in [0, 5, 10] {
        let request = |sequence| producer.topic.produce([(0, batch(producer.id, 0, sequence, 1))]);
        let mut sent: Vec<_> =
            (first..first + 5).map(|sequence| producer.client.send(9, &request(sequence))).collect();
        producer.client.receive(sent.remove(0));
        broker.kill();
        broker.restart();
        producer.client = broker.connect();
        for sequence in first + 1..first + 5 {
            assert_eq!(producer.send(0, sequence, 1), Ok(sequence.into()));
        }
    }
    let expected: Vec<_> = (0..15).map(|sequence| sequence.to_string()).collect();
    assert_eq!(producer.client.read_texts(&producer.topic.name, 0), expected);
}

#[test]
fn no_batch_overtakes_one_that_was_refused_for_want_of_room() {
    let broker = Broker::start_with(&["producer.state.max.bytes=1024"]);
    let (mut producer, mut crowd) = (Producer::start(&broker), Producer::start(&broker));
    while crowd.send(0, 0, 1).is_ok() {
        crowd.id = new_producer(&mut crowd.client, 4);
    }
    assert_eq!(producer.send(0, 0, 1), Err(KafkaStorageError));
    let mut moved = Producer::start(&broker);
    assert_eq!(moved.send(0, 0, 1), Err(KafkaStorageError));
    crowd.client.delete_topic(&crowd.topic.name);

    assert_eq!(producer.send(0, 1, 1), Err(KafkaStorageError));
    assert_eq!(producer.send(0, 0, 1), Ok(0));
    assert_eq!(producer.send(0, 1, 1), Ok(1));

    let retry = moved.topic.offer(&mut broker.connect(), batch(moved.id, 0, 0, 1));
    assert_eq!(retry.base_offset, 0);
    assert_eq!(moved.send(0, 1, 1), Ok(1), "the retry came on another connection");
}
