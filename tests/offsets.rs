//! ListOffsets, OffsetForLeaderEpoch, and the leader epoch that they share with Metadata and Fetch.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::offset_for_leader_epoch_response::EpochEndOffset;
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest};
use trunkline::unstable::batch::{Batch, Builder, Codec, set_max_timestamp};

use crate::harness::{Broker, Client, Topic, batch_of, error, fetched, topic_name, versions};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

/// The timestamps in these tests are from 1970.
const KEEP_FOR_EVER: &[(&str, &str)] = &[("retention.ms", "-1")];

fn at(partition: i32, timestamp: i64) -> ListOffsetsPartition {
    ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp)
}

fn list_request(topic: &Topic, partitions: Vec<ListOffsetsPartition>) -> ListOffsetsRequest {
    let topic = ListOffsetsTopic::default().with_name(topic_name(&topic.name)).with_partitions(partitions);
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_timeout_ms(60_000)
        .with_topics(vec![topic])
}

fn list(
    client: &mut Client,
    version: i16,
    topic: &Topic,
    wanted: ListOffsetsPartition,
) -> ListOffsetsPartitionResponse {
    client.call(version, &list_request(topic, vec![wanted])).topics.remove(0).partitions.remove(0)
}

/// The offset and the timestamp that partition 0 answers with.
#[track_caller]
fn find(client: &mut Client, version: i16, topic: &Topic, timestamp: i64) -> (i64, i64) {
    let found = list(client, version, topic, at(0, timestamp));
    assert_eq!(error(found.error_code), None, "v{version} for {timestamp}");
    (found.offset, found.timestamp)
}

fn of_epoch(partition: i32, epoch: i32) -> OffsetForLeaderPartition {
    OffsetForLeaderPartition::default().with_partition(partition).with_leader_epoch(epoch)
}

fn epoch_end(
    client: &mut Client,
    version: i16,
    topic: &Topic,
    wanted: OffsetForLeaderPartition,
) -> EpochEndOffset {
    let topic =
        OffsetForLeaderTopic::default().with_topic(topic_name(&topic.name)).with_partitions(vec![wanted]);
    let request =
        OffsetForLeaderEpochRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    client.call(version, &request).topics.remove(0).partitions.remove(0)
}

fn batch_at(codec: Codec, timestamps_ms: &[i64]) -> Vec<u8> {
    let mut builder = Builder::new(0).codec(codec);
    for &timestamp_ms in timestamps_ms {
        builder.push_record(timestamp_ms, None, Some(b"value"), &[]);
    }
    builder.finish()
}

fn restart(broker: &mut Broker) -> Client {
    broker.stop();
    broker.restart();
    broker.connect()
}

#[test]
fn every_version_lists_both_ends_of_a_partition() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    let epoch = topic.leader_epoch(client);
    client.produce(&topic.name, 0, &["a", "b", "c"]);
    for version in versions::<ListOffsetsRequest>() {
        for (partition, timestamp, offset) in
            [(0, EARLIEST, 0), (0, LATEST, 3), (1, EARLIEST, 0), (1, LATEST, 0)]
        {
            for isolation_level in 0..=i8::from(version >= 2) {
                let request = list_request(&topic, vec![at(partition, timestamp)])
                    .with_isolation_level(isolation_level);
                let found = client.call(version, &request).topics.remove(0).partitions.remove(0);
                assert_eq!((error(found.error_code), found.partition_index), (None, partition));
                let expected = (offset, -1, if version < 4 { -1 } else { epoch });
                assert_eq!((found.offset, found.timestamp, found.leader_epoch), expected, "v{version}");
            }
        }
    }
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it_however_times_are_ordered() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, KEEP_FOR_EVER);
    let batches = [[20, 10, 30], [-1, 15, 25], [40, 70, 50], [60, 35, 70], [5, 80, 75]];
    for (codec, timestamps_ms) in Codec::ALL.into_iter().zip(batches) {
        let mut batch = batch_at(codec, &timestamps_ms);
        // As older versions of Sarama leave it.
        set_max_timestamp(&mut batch, -1, false);
        client.produce_all([(&*topic.name, 0, batch)]);
    }
    let check = |client: &mut Client| {
        for (target_ms, version) in (0..=81).zip(versions::<ListOffsetsRequest>().cycle()) {
            let expected = (0..).zip(batches.concat()).find(|&(_, timestamp_ms)| timestamp_ms >= target_ms);
            assert_eq!(
                find(client, version, &topic, target_ms),
                expected.unwrap_or((-1, -1)),
                "at {target_ms}"
            );
        }
    };
    check(client);
    check(&mut restart(&mut broker));
}

#[test]
fn a_time_lookup_goes_by_append_time_where_the_topic_uses_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[("message.timestamp.type", "LogAppendTime")]);
    let appended_ms = topic.offer(client, batch_at(Codec::None, &[10, 20])).log_append_time_ms;
    for target in [15, appended_ms, MAX_TIMESTAMP] {
        assert_eq!(find(client, 7, &topic, target), (0, appended_ms));
    }
    assert_eq!(find(client, 7, &topic, appended_ms + 1), (-1, -1));
}

#[test]
fn the_largest_timestamp_is_found_at_its_first_record() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, KEEP_FOR_EVER);
    assert_eq!(find(client, 7, &topic, MAX_TIMESTAMP), (-1, -1));
    assert_eq!(find(client, 7, &topic, 0), (-1, -1));
    for timestamps_ms in [[10, 20, 30], [40, 90, 90], [90, 50, 60]] {
        client.produce_all([(&*topic.name, 0, batch_at(Codec::Lz4, &timestamps_ms))]);
    }
    assert_eq!(find(client, 7, &topic, MAX_TIMESTAMP), (4, 90));
}

#[test]
fn each_special_timestamp_needs_the_version_that_brought_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, KEEP_FOR_EVER);
    client.produce_all([(&*topic.name, 0, batch_at(Codec::None, &[10, 20]))]);
    for version in versions::<ListOffsetsRequest>() {
        for (timestamp, since, offset) in
            [(MAX_TIMESTAMP, 7, 1), (EARLIEST_LOCAL, 8, 0), (LATEST_TIERED, 9, -1), (-99, 99, -1)]
        {
            let found = list(client, version, &topic, at(0, timestamp));
            let expected = if version < since { (Some(UnsupportedVersion), -1) } else { (None, offset) };
            assert_eq!((error(found.error_code), found.offset), expected, "v{version} for {timestamp}");
        }
    }
}

#[test]
fn an_unknown_partition_has_no_offset_and_no_epoch() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let known = Topic::create(client, 1, &[]);
    for (topic, partition) in [(&known, 1), (&known, -1), (&Topic::unknown(), 0)] {
        for version in versions::<ListOffsetsRequest>() {
            let found = list(client, version, topic, at(partition, LATEST));
            assert_eq!(error(found.error_code), Some(UnknownTopicOrPartition));
            assert_eq!((found.offset, found.timestamp, found.leader_epoch), (-1, -1, -1));
        }
        for version in versions::<OffsetForLeaderEpochRequest>() {
            let end = epoch_end(client, version, topic, of_epoch(partition, 0));
            assert_eq!(
                (error(end.error_code), end.leader_epoch, end.end_offset),
                (Some(UnknownTopicOrPartition), -1, -1)
            );
        }
    }
}

#[test]
fn a_partition_that_is_listed_twice_is_refused() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    let response = client.call(7, &list_request(&topic, vec![at(0, LATEST), at(1, LATEST), at(0, EARLIEST)]));
    let partitions = &response.topics[0].partitions;
    assert_eq!(partitions.len(), 2);
    for found in partitions {
        assert_eq!(error(found.error_code), (found.partition_index == 0).then_some(InvalidRequest));
    }
}

#[test]
fn a_request_with_another_leader_epoch_is_refused() {
    let mut broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    let client = &mut restart(&mut broker);
    let epoch = topic.leader_epoch(client);
    let cases: [(i32, Option<ResponseError>); 4] = [
        (-1, None),
        (epoch, None),
        (epoch - 1, Some(FencedLeaderEpoch)),
        (epoch + 1, Some(UnknownLeaderEpoch)),
    ];
    for (claimed, expected) in cases {
        for version in 9..=*versions::<FetchRequest>().end() {
            let mut request = topic.fetch(&[(0, 0)]);
            request.topics[0].partitions[0].current_leader_epoch = claimed;
            let response = client.call(version, &request);
            let endpoints = response.node_endpoints.len();
            let data = fetched(response).remove(0);
            assert_eq!(error(data.error_code), expected, "Fetch v{version}");
            let is_told = version >= 16 && expected == Some(FencedLeaderEpoch);
            let told = if is_told { (epoch, 1) } else { (-1, 0) };
            assert_eq!((data.current_leader.leader_epoch, endpoints), told, "the leader in Fetch v{version}");
        }
        for version in 4..=*versions::<ListOffsetsRequest>().end() {
            let found = list(client, version, &topic, at(0, LATEST).with_current_leader_epoch(claimed));
            assert_eq!(error(found.error_code), expected, "ListOffsets v{version}");
        }
        for version in versions::<OffsetForLeaderEpochRequest>() {
            let end =
                epoch_end(client, version, &topic, of_epoch(0, epoch).with_current_leader_epoch(claimed));
            assert_eq!(error(end.error_code), expected, "OffsetForLeaderEpoch v{version}");
        }
    }
}

#[test]
fn each_epoch_ends_where_the_next_ones_records_begin() {
    let mut broker = Broker::start();
    let mut client = broker.connect();
    let topic = Topic::create(&mut client, 1, KEEP_FOR_EVER);
    let first = topic.leader_epoch(&mut client);
    client.produce_all([(&*topic.name, 0, batch_at(Codec::None, &[10, 20]))]);
    let idle = topic.leader_epoch(&mut restart(&mut broker));
    let client = &mut restart(&mut broker);
    let last = topic.leader_epoch(client);
    assert!(first < idle && idle < last);

    let end_of = |client: &mut Client, version, epoch| {
        let end = epoch_end(client, version, &topic, of_epoch(0, epoch));
        assert_eq!(error(end.error_code), None);
        (end.leader_epoch, end.end_offset)
    };
    assert_eq!((end_of(client, 4, first), end_of(client, 4, last)), ((first, 2), (last, 2)));
    client.produce_all([(&*topic.name, 0, batch_of(&["a", "b", "c"]))]);
    for version in versions::<OffsetForLeaderEpochRequest>() {
        assert_eq!(end_of(client, version, first), (first, 2));
        assert!(matches!(end_of(client, version, idle), (epoch, 2) if (first..=idle).contains(&epoch)));
        assert_eq!(end_of(client, version, last), (last, 5));
        assert_eq!(end_of(client, version, last + 1), (-1, -1));
        assert_eq!(end_of(client, version, -1), (-1, -1));
    }

    for (timestamp, epoch) in
        [(EARLIEST, first), (20, first), (21, last), (MAX_TIMESTAMP, last), (LATEST, last)]
    {
        assert_eq!(list(client, 7, &topic, at(0, timestamp)).leader_epoch, epoch, "for {timestamp}");
    }
    for (offset, epoch) in [(0, first), (2, last)] {
        let data = fetched(client.call(12, &topic.fetch(&[(0, offset)]).with_max_bytes(1))).remove(0);
        assert_eq!(Batch::parse(&data.records.unwrap()).unwrap().epoch().0, epoch);
    }
}
