//! DeleteRecords.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::OFFSETS_TOPIC;
use super::requests::deleting;
use crate::harness::{Broker, Topic, batch_of, error, fetched, offsets_in, versions};

/// Each topic, partition, low watermark and error, sorted.
fn answers(response: &DeleteRecordsResponse) -> Vec<(&str, i32, i64, Option<ResponseError>)> {
    let mut answers = Vec::new();
    for topic in &response.topics {
        let partitions = topic.partitions.iter();
        answers.extend(
            partitions.map(|it| (&**topic.name, it.partition_index, it.low_watermark, error(it.error_code))),
        );
    }
    answers.sort_by_key(|&(topic, partition, ..)| (topic, partition));
    answers
}

#[test]
fn every_version_moves_the_start_forward_and_never_back() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for version in versions::<DeleteRecordsRequest>() {
        let topic = Topic::create(client, 2, &[]);
        let name = &*topic.name;
        client.produce(name, 0, &["a", "b", "c"]);
        client.produce(name, 0, &["d", "e", "f"]);
        for (offset, start) in [(0, 0), (4, 4), (2, 4), (-1, 6), (6, 6)] {
            let response = client.call(version, &deleting(&[(name, 0, offset), (name, 1, -1)]));
            assert_eq!(answers(&response), [(name, 0, start, None), (name, 1, 0, None)]);
            assert_eq!(client.bounds(name), (start, 6));
        }
        let written = topic.offer(client, batch_of(&["g"]));
        assert_eq!((written.base_offset, written.log_start_offset), (6, 6));
    }
}

#[test]
fn every_version_refuses_each_partition_alone() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("plain", 3);
    for (name, policy) in [("both", "compact,delete"), ("compact", "compact"), ("neither", "")] {
        client.create_topic_with(name, 1, &[("cleanup.policy", policy)]);
    }
    client.produce("plain", 2, &["a", "b"]);
    client.reveal_offsets_topic();
    let expected = [
        ((OFFSETS_TOPIC, 0, -1), Err(InvalidTopicException)),
        (("absent", 0, 0), Err(UnknownTopicOrPartition)),
        (("both", 0, -1), Ok(0)),
        (("compact", 0, -1), Err(PolicyViolation)),
        (("neither", 0, -1), Ok(0)),
        (("plain", -1, 0), Err(UnknownTopicOrPartition)),
        (("plain", 0, 1), Err(OffsetOutOfRange)),
        (("plain", 1, -2), Err(OffsetOutOfRange)),
        (("plain", 2, 1), Ok(1)),
        (("plain", 3, 0), Err(UnknownTopicOrPartition)),
    ];
    for version in versions::<DeleteRecordsRequest>() {
        let response = client.call(version, &deleting(&expected.map(|(wanted, _)| wanted)));
        let expected =
            expected.map(|((topic, index, _), start)| (topic, index, start.unwrap_or(-1), start.err()));
        assert_eq!(answers(&response), expected);
    }
}

#[test]
fn a_partition_that_is_named_twice_is_answered_once_for_its_last_offset() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("twice", 1);
    client.produce("twice", 0, &["a", "b", "c"]);
    let response = client.call(2, &deleting(&[("twice", 0, 3), ("twice", 0, 1)]));
    assert_eq!(answers(&response), [("twice", 0, 1, None)]);
}

#[test]
fn a_start_inside_a_batch_survives_a_kill() {
    for flush in ["flushDiskType=SYNC_FLUSH", "flushDiskType=ASYNC_FLUSH"] {
        let mut broker = Broker::start_with(&[flush]);
        let client = &mut broker.connect();
        let topic = Topic::create(client, 1, &[]);
        client.produce(&topic.name, 0, &["a", "b"]);
        client.produce(&topic.name, 0, &["c", "d"]);
        assert_eq!(client.trim(&topic.name, 0, 3), Ok(3));
        broker.kill();
        broker.restart();

        let client = &mut broker.connect();
        assert_eq!(client.bounds(&topic.name), (3, 4));
        assert_eq!(
            error(fetched(client.call(12, &topic.fetch(&[(0, 2)])))[0].error_code),
            Some(OffsetOutOfRange)
        );
        let data = fetched(client.call(12, &topic.fetch(&[(0, 3)]))).remove(0);
        // Batches are served whole, and clients skip the records that they did not ask for.
        assert_eq!((data.log_start_offset, offsets_in(&data)), (3, vec![2, 3]));
    }
}

/// Kafka lets it wait out its time first.
#[test]
fn a_parked_fetch_learns_that_its_offset_is_gone() {
    let broker = Broker::start();
    let (client, consumer) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(client, 1, &[]);
    client.produce(&topic.name, 0, &["a", "b"]);
    let parked = consumer.send(12, &topic.poll(&[(0, 0)]).with_min_bytes(1 << 20));
    assert_eq!(client.bounds(&topic.name), (0, 2));
    assert!(!consumer.is_readable());
    assert_eq!(client.trim(&topic.name, 0, 1), Ok(1));
    assert_eq!(error(fetched(consumer.receive(parked))[0].error_code), Some(OffsetOutOfRange));
}

#[test]
fn a_session_is_told_the_new_start_of_a_partition_that_it_has_read_to_the_end() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    client.produce(&topic.name, 1, &["a", "b"]);
    let session_id = client.call(12, &topic.fetch(&[(0, 0), (1, 2)]).with_session_epoch(0)).session_id;
    let next = |epoch| topic.fetch(&[]).with_session_id(session_id).with_session_epoch(epoch);
    assert_eq!(fetched(client.call(12, &next(1))), []);

    assert_eq!(client.trim(&topic.name, 1, -1), Ok(2));
    let told = fetched(client.call(12, &next(2)));
    assert_eq!(Vec::from_iter(told.iter().map(|it| (it.partition_index, it.log_start_offset))), [(1, 2)]);
    assert_eq!(fetched(client.call(12, &next(3))), []);
}
