//! Fetch without sessions: what a reply holds, its byte limits, and when it waits.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::FetchRequest;

use crate::harness::{
    Broker, Client, FOR_EVER_MS, Sent, Topic, batch_of, error, fetched, offsets_in, versions,
};

/// A topic whose partitions each hold batches of two records, and the size of one batch.
fn filled(client: &mut Client, partitions: i32, batches: usize) -> (Topic, i32) {
    let topic = Topic::create(client, partitions, &[]);
    let batch = batch_of(&[[b'x'; 500]; 2]);
    for _ in 0..batches {
        client.produce_all((0..partitions).map(|partition| (&*topic.name, partition, batch.clone())));
    }
    (topic, batch.len() as i32)
}

fn offsets(client: &mut Client, request: &FetchRequest) -> Vec<Vec<i64>> {
    fetched(client.call(12, request)).iter().map(offsets_in).collect()
}

fn limited(mut request: FetchRequest, partition_max_bytes: i32, max_bytes: i32) -> FetchRequest {
    for partition in &mut request.topics[0].partitions {
        partition.partition_max_bytes = partition_max_bytes;
    }
    request.with_max_bytes(max_bytes)
}

/// Sends a fetch that must wait, and checks that it does while the broker commits a write elsewhere.
#[track_caller]
fn parked(broker: &Broker, version: i16, request: &FetchRequest) -> (Client, Sent<FetchRequest>) {
    let (mut consumer, mut other) = (broker.connect(), broker.connect());
    let sent = consumer.send(version, request);
    filled(&mut other, 1, 1);
    assert!(!consumer.is_readable(), "the fetch did not wait");
    (consumer, sent)
}

#[test]
fn every_version_serves_records_and_the_partitions_bounds() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, _) = filled(client, 2, 2);
    for version in versions::<FetchRequest>() {
        for isolation_level in [0, 1] {
            let response =
                client.call(version, &topic.fetch(&[(0, 0), (1, 4)]).with_isolation_level(isolation_level));
            let named = &response.responses[0];
            assert!(if version < 13 { *named.topic.0 == *topic.name } else { named.topic_id == topic.id });
            assert_eq!(response.session_id, 0);
            let partitions = fetched(response);
            assert_eq!(partitions.iter().map(offsets_in).collect::<Vec<_>>(), [vec![0, 1, 2, 3], vec![]]);
            for data in partitions {
                assert_eq!(
                    (error(data.error_code), data.high_watermark, data.last_stable_offset),
                    (None, 4, 4)
                );
                assert_eq!(data.log_start_offset, if version < 5 { -1 } else { 0 }, "v{version}");
                assert_eq!(*data.preferred_read_replica, -1);
                assert_eq!(data.aborted_transactions.unwrap_or_default(), []);
            }
        }
    }
}

#[test]
fn a_failed_partition_has_empty_records_and_no_bounds_and_spares_the_others() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, _) = filled(client, 3, 1);
    for version in versions::<FetchRequest>() {
        let mut request = topic.poll(&[(0, 0), (1, 3), (2, -1), (3, 0)]).with_min_bytes(1 << 20);
        request.topics.extend(Topic::unknown().fetch(&[(4, 0)]).topics);
        let partitions = fetched(client.call(version, &request));

        let no_topic = if version < 13 { UnknownTopicOrPartition } else { UnknownTopicId };
        let codes: Vec<_> = partitions.iter().filter_map(|data| error(data.error_code)).collect();
        assert_eq!(
            codes,
            [OffsetOutOfRange, OffsetOutOfRange, UnknownTopicOrPartition, no_topic],
            "v{version}"
        );
        assert_eq!(offsets_in(&partitions[0]), [0, 1]);
        for data in &partitions[1..] {
            assert_eq!(data.records.as_deref(), Some(&[][..]));
            assert_eq!((data.high_watermark, data.last_stable_offset, data.log_start_offset), (-1, -1, -1));
        }
    }
}

#[test]
fn a_fetch_starts_with_the_batch_that_holds_its_offset() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, _) = filled(client, 1, 3);
    for offset in 0..=6 {
        assert_eq!(offsets(client, &topic.fetch(&[(0, offset)])), [Vec::from_iter(offset / 2 * 2..6)]);
    }
}

#[test]
fn a_consumer_far_behind_finds_each_of_its_batches() {
    let broker = Broker::start_with(&["flushDiskType=ASYNC_FLUSH"]);
    let client = &mut broker.connect();
    let (topic, batch_bytes) = filled(client, 2, 600);
    for first in (0..1200).step_by(2) {
        let request = limited(topic.fetch(&[(1, first + 1)]), 40 * batch_bytes, i32::MAX);
        assert_eq!(offsets(client, &request), [Vec::from_iter(first..1200.min(first + 80))]);
    }
}

#[test]
fn each_partition_stops_at_its_own_limit() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, batch_bytes) = filled(client, 2, 3);
    let request = |limit_bytes| limited(topic.fetch(&[(0, 0), (1, 0)]), limit_bytes, i32::MAX);
    assert_eq!(offsets(client, &request(2 * batch_bytes)), [[0, 1, 2, 3]; 2]);
    assert_eq!(offsets(client, &request(2 * batch_bytes - 1)), [[0, 1]; 2]);
}

#[test]
fn the_requests_limit_is_spent_in_the_order_of_its_partitions() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, batch_bytes) = filled(client, 3, 2);
    let request = limited(topic.fetch(&[(2, 0), (0, 0), (1, 0)]), i32::MAX, 3 * batch_bytes);
    assert_eq!(offsets(client, &request), [vec![0, 1], vec![], vec![0, 1, 2, 3]]);
}

#[test]
fn only_the_first_batch_found_may_exceed_the_limits() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, _) = filled(client, 3, 2);
    for (partition_max_bytes, max_bytes) in [(1, i32::MAX), (i32::MAX, 1), (0, 0), (100, 100)] {
        let request = limited(topic.fetch(&[(0, 4), (1, 0), (2, 0)]), partition_max_bytes, max_bytes);
        assert_eq!(
            offsets(client, &request),
            [vec![], vec![0, 1], vec![]],
            "{partition_max_bytes}, {max_bytes}"
        );
    }
}

#[test]
fn the_brokers_own_limit_caps_the_requests() {
    let broker = Broker::start_with(&["fetch.max.bytes=2500"]);
    let client = &mut broker.connect();
    let (topic, _) = filled(client, 1, 3);
    assert_eq!(offsets(client, &topic.fetch(&[(0, 0)])), [[0, 1, 2, 3]]);
}

#[test]
fn a_reply_at_its_largest_serves_every_partition_that_the_request_has_room_for() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 12, &[]);
    for partition in 0..12 {
        (0..10).for_each(|_| _ = client.produce(&topic.name, partition, &[vec![0; 100_000]]));
    }
    let request = limited(topic.fetch(&Vec::from_iter((0..12).map(|index| (index, 0)))), 1 << 20, 50 << 20);
    assert_eq!(offsets(client, &request), [[0, 1, 2, 3, 4, 5]; 12]);
}

#[test]
fn a_write_to_any_of_its_partitions_wakes_every_waiting_fetch() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    let waiting = [4, 12, 18].map(|version| parked(&broker, version, &topic.poll(&[(0, 0), (1, 0)])));
    client.produce(&topic.name, 1, &["news"]);
    for (mut consumer, sent) in waiting {
        let partitions = fetched(consumer.receive(sent));
        assert_eq!(partitions.iter().map(offsets_in).collect::<Vec<_>>(), [vec![], vec![0]]);
        assert_eq!(partitions[1].high_watermark, 1);
    }
}

#[test]
fn a_fetch_waits_until_its_partitions_together_have_min_bytes() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, batch_bytes) = filled(client, 2, 1);
    let (mut consumer, sent) =
        parked(&broker, 12, &topic.poll(&[(0, 0), (1, 0)]).with_min_bytes(4 * batch_bytes));
    client.produce(&topic.name, 0, &[[b'x'; 500]; 2]);
    filled(client, 1, 1);
    assert!(!consumer.is_readable(), "three batches of four were enough");
    client.produce(&topic.name, 1, &[[b'x'; 500]; 2]);
    assert_eq!(fetched(consumer.receive(sent)).iter().map(offsets_in).collect::<Vec<_>>(), [[0, 1, 2, 3]; 2]);
}

#[test]
fn a_fetch_that_has_waited_long_enough_returns_what_there_is() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, _) = filled(client, 2, 1);
    let started = Instant::now();
    let request = topic.fetch(&[(0, 0), (1, 2)]).with_min_bytes(1 << 20).with_max_wait_ms(100);
    assert_eq!(offsets(client, &request), [vec![0, 1], vec![]]);
    assert!(started.elapsed() >= Duration::from_millis(99), "the reply came early");
}

#[test]
fn a_fetch_with_nothing_to_wait_for_is_answered_at_once() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    for (min_bytes, max_wait_ms) in [(0, FOR_EVER_MS), (-1, FOR_EVER_MS), (1, 0), (1, -1)] {
        let request = topic.fetch(&[(0, 0)]).with_min_bytes(min_bytes).with_max_wait_ms(max_wait_ms);
        assert_eq!(offsets(client, &request), [[0; 0]]);
    }
    assert!(offsets(client, &topic.poll(&[])).is_empty());
}

#[test]
fn deleting_a_topic_ends_the_fetches_that_wait_on_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let waiting = [12, 13].map(|version| parked(&broker, version, &topic.poll(&[(0, 0)])));
    client.delete_topic(&topic.name);
    for (mut consumer, sent) in waiting {
        // Each of these sends a consumer back to Metadata, and which one Kafka gives depends on timing.
        let code = error(fetched(consumer.receive(sent))[0].error_code);
        assert!(
            matches!(code, Some(UnknownTopicOrPartition | UnknownTopicId | NotLeaderOrFollower)),
            "{code:?}"
        );
    }
}

#[test]
fn a_topic_made_again_is_empty_and_does_not_answer_to_its_old_id() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (old, _) = filled(client, 1, 1);
    client.delete_topic(&old.name);
    let new = Topic { id: client.create_topic(&old.name, 1), name: old.name.clone() };
    assert_eq!(error(fetched(client.call(13, &old.fetch(&[(0, 0)])))[0].error_code), Some(UnknownTopicId));
    let data = fetched(client.call(13, &new.fetch(&[(0, 0)]))).remove(0);
    assert_eq!((error(data.error_code), data.high_watermark, offsets_in(&data)), (None, 0, vec![]));
}

#[test]
fn whatever_was_acknowledged_can_be_fetched_at_once() {
    let broker = Broker::start();
    let (producer, consumer) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(producer, 1, &[]);
    for offset in 0..100 {
        producer.produce(&topic.name, 0, &["a"]);
        assert_eq!(offsets(consumer, &topic.fetch(&[(0, offset)])), [[offset]]);
    }
}

#[test]
fn a_wide_fetch_gathers_its_minimum_over_several_commits_and_answers_in_order() {
    let broker = Broker::start();
    let (producer, consumer) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(producer, 3500, &[]);
    let offsets: Vec<_> = (0..3500).map(|index| (index, 0)).collect();
    let sent = consumer.send(12, &topic.poll(&offsets).with_min_bytes(4000));
    for index in [3499, 7, 2000, 7] {
        assert!(!consumer.is_readable(), "the fetch did not wait");
        producer.produce(&topic.name, index, &[[0; 1000]]);
    }
    let [answered] = &consumer.receive(sent).responses[..] else { panic!("the topic was split") };
    assert!(answered.partitions.iter().map(|data| data.partition_index).eq(0..3500));
    let written = answered.partitions.iter().filter(|data| data.high_watermark != 0);
    let written: Vec<_> = written.map(|data| (data.partition_index, offsets_in(data))).collect();
    assert_eq!(written, [(7, vec![0, 1]), (2000, vec![0]), (3499, vec![0])]);
}
