//! The configs of groups and of metrics subscriptions.

use kafka_protocol::ResponseError::{InvalidConfig, InvalidRequest};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, GroupId};

use super::{CLIENT_METRICS, GROUP, Resource, alter, listed, value};
use crate::harness::{Broker, Client, text, topic_name};

const WORKERS: Resource<'_> = (GROUP, "workers");
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";

/// What a new member of the group is told.
fn heartbeat_interval_ms(client: &mut Client, group: &str) -> i32 {
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_member_id(text(&uuid::Uuid::new_v4().to_string()))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![topic_name("orders")]))
        .with_topic_partitions(Some(Vec::new()));
    let response = client.call(1, &request);
    assert_eq!(response.error_code, 0, "{response:?}");
    response.heartbeat_interval_ms
}

#[test]
fn a_groups_config_reaches_its_members_and_survives_a_kill() {
    let mut broker = Broker::start();
    assert_eq!(alter(&mut broker.connect(), WORKERS, &["consumer.heartbeat.interval.ms=7000"]), None);
    broker.kill();
    broker.restart();
    let client = &mut broker.connect();
    assert_eq!(value(client, WORKERS, HEARTBEAT), "7000/8");
    assert_eq!(
        [heartbeat_interval_ms(client, "workers"), heartbeat_interval_ms(client, "others")],
        [7000, 5000]
    );
    assert_eq!(listed(client, &[GROUP]), ["32:workers"]);

    assert_eq!(alter(client, WORKERS, &[HEARTBEAT]), None);
    broker.stop();
    broker.restart();
    let client = &mut broker.connect();
    assert_eq!(value(client, WORKERS, HEARTBEAT), "5000/5");
    assert_eq!(heartbeat_interval_ms(client, "workers"), 5000);
}

#[test]
fn a_stored_value_moves_inside_bounds_that_have_narrowed() {
    let mut broker = Broker::start();
    assert_eq!(alter(&mut broker.connect(), WORKERS, &["consumer.heartbeat.interval.ms=15000"]), None);
    broker.stop();
    broker.launch = broker.launch.clone().set("group.consumer.max.heartbeat.interval.ms=6000");
    broker.restart();
    assert_eq!(heartbeat_interval_ms(&mut broker.connect(), "workers"), 6000);
}

#[test]
fn one_bad_value_refuses_the_whole_change() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let long = format!("errors.deadletterqueue.topic.name={}", "x".repeat(40_000));
    for bad in [
        "unknown=1",
        "consumer.session.timeout.ms=1",
        "share.delivery.count.limit=11",
        "share.auto.offset.reset=by_duration:-PT1H",
        &long,
    ] {
        assert_eq!(
            alter(client, WORKERS, &["share.isolation.level=read_committed", bad]),
            Some(InvalidConfig)
        );
    }
    for name in [String::new(), "x".repeat(40_000)] {
        assert_eq!(
            alter(client, (GROUP, &name), &["share.isolation.level=read_committed"]),
            Some(InvalidRequest)
        );
    }
    assert_eq!(listed(client, &[GROUP]), [""; 0]);
}

#[test]
fn every_kind_of_resource_is_listed() {
    let broker = Broker::start_with(&["node.id=7"]);
    let client = &mut broker.connect();
    client.create_topic("orders", 1);
    assert_eq!(alter(client, WORKERS, &["share.auto.offset.reset=earliest"]), None);
    assert_eq!(alter(client, (CLIENT_METRICS, "all"), &["interval.ms=1000", "match=client_id=a.*"]), None);
    assert_eq!(alter(client, (CLIENT_METRICS, "bad"), &["match=client_id=("]), Some(InvalidConfig));
    assert_eq!(value(client, (CLIENT_METRICS, "all"), "interval.ms"), "1000/7");
    assert_eq!(listed(client, &[]), ["16:all", "2:orders", "32:workers", "4:7", "8:7"]);
}
