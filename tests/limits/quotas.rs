//! Quotas over the wire. The differential suite compares the two requests with Kafka's.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{self, InvalidRequest};
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::*;

use crate::harness::{
    Broker, Client, Topic, batch_of, error, fetched, offsets_in, text, topic_name, wait_for,
};

const RATE: usize = 100_000;

/// Without a burst, a client is throttled from its first byte.
fn start() -> Broker {
    Broker::start_with(&["quota.window.num=1"])
}

pub fn alter(
    client: &mut Client,
    (kind, name): (&str, Option<&str>),
    key: &str,
    value: Option<usize>,
) -> Option<ResponseError> {
    let entity = EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text));
    let change = OpData::default()
        .with_key(text(key))
        .with_remove(value.is_none())
        .with_value(value.unwrap_or(0) as f64);
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![change]);
    error(
        client.call(1, &AlterClientQuotasRequest::default().with_entries(vec![entry])).entries[0].error_code,
    )
}

fn write(client: &mut Client, topic: &Topic, bytes: usize) -> i32 {
    client.call(12, &topic.produce([(0, batch_of(&[vec![0; bytes]]))])).throttle_time_ms
}

#[test]
fn a_producer_that_ignores_its_throttle_time_is_slowed_all_the_same() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    assert_eq!(write(client, &topic, RATE), 0);
    assert_eq!(alter(client, ("client-id", Some(Client::ID)), "producer_byte_rate", Some(RATE)), None);
    for acks in [-1, 0] {
        let (request, start) =
            (topic.produce([(0, batch_of(&[[0; RATE / 4]]))]).with_acks(acks), Instant::now());
        let sent = [(); 4].map(|()| client.send(12, &request));
        for sent in sent.into_iter().filter(|_| acks != 0) {
            assert!(client.receive(sent).throttle_time_ms >= 250);
        }
        client.call(0, &ApiVersionsRequest::default());
        assert!(start.elapsed() >= Duration::from_secs(1));
    }
    assert_eq!(client.read(&topic.name, 0).len(), 9);
}

#[test]
fn connections_share_a_quota_which_outlasts_a_crash_until_it_is_removed() {
    let mut broker = start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    let set = |broker: &Broker, entity, value| {
        assert_eq!(alter(&mut broker.connect(), entity, "producer_byte_rate", value), None)
    };
    set(&broker, ("user", Some("ANONYMOUS")), Some(1));
    set(&broker, ("client-id", Some(Client::ID)), Some(1 << 40));
    broker.kill();
    broker.restart();
    assert!(write(&mut broker.connect(), &topic, 10_000) > 10_000_000);
    assert!(write(&mut broker.connect(), &topic, 1) > 9_000_000);
    set(&broker, ("user", Some("ANONYMOUS")), None);
    assert_eq!(write(&mut broker.connect(), &topic, 10_000), 0);
    broker.kill();
    broker.restart();
    assert_eq!(broker.connect().call(1, &DescribeClientQuotasRequest::default()).entries.unwrap().len(), 1);
}

#[test]
fn a_consumer_gets_a_burst_at_a_time_and_then_has_to_wait() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    assert_eq!(alter(client, ("user", None), "consumer_byte_rate", Some(RATE)), None);
    (0..5).for_each(|_| assert_eq!(write(client, &topic, RATE * 2 / 5), 0));
    let start = Instant::now();
    let reply = client.call(12, &topic.fetch(&[(0, 0)]));
    assert!((800..850).contains(&reply.throttle_time_ms));
    assert_eq!(offsets_in(&fetched(reply)[0]), [0, 1]);
    assert_eq!(offsets_in(&fetched(client.call(12, &topic.fetch(&[(0, 2)])))[0]), [2, 3]);
    assert!(start.elapsed() >= Duration::from_millis(800));
}

#[test]
fn a_share_fetch_counts_against_the_consumers_quota() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    assert_eq!(alter(client, ("client-id", None), "consumer_byte_rate", Some(RATE)), None);
    let group = GroupId(text("workers"));
    let beat = ShareGroupHeartbeatRequest::default().with_group_id(group.clone()).with_member_id(text("m"));
    client.call(1, &beat.with_subscribed_topic_names(Some(vec![topic_name(&topic.name)])));
    let wanted =
        FetchTopic::default().with_topic_id(topic.id).with_partitions(vec![FetchPartition::default()]);
    let request = ShareFetchRequest::default().with_group_id(Some(group)).with_member_id(Some(text("m")));
    let request = request.with_max_records(10).with_batch_size(10).with_topics(vec![wanted]);
    let throttle_time_ms = wait_for("a record", || {
        let reply = client.call(1, &request);
        write(client, &topic, RATE / 2);
        let mut partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
        partitions.any(|it| !it.acquired_records.is_empty()).then_some(reply.throttle_time_ms)
    });
    assert!(throttle_time_ms >= 500);
}

#[test]
fn quotas_that_would_not_be_enforced_are_refused() {
    let broker = start();
    let client = &mut broker.connect();
    for key in ["request_percentage", "controller_mutation_rate"] {
        assert_eq!(
            [Some(50), None].map(|value| alter(client, ("user", None), key, value)),
            [Some(InvalidRequest), None]
        );
    }
}
