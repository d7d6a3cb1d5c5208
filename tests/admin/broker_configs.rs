//! Broker configs that are changed while the broker runs.

use kafka_protocol::ResponseError::{InvalidConfig, InvalidRequest, MessageTooLarge};

use super::{BROKER, LOGGER, Resource, TOPIC, alter, value};
use crate::harness::{Broker, Client, Topic, batch_of, error};

const CLUSTER: Resource<'_> = (BROKER, "");
const NODE: Resource<'_> = (BROKER, "1");

#[test]
fn a_topic_follows_the_node_then_the_cluster_then_the_settings() {
    let mut broker = Broker::start_with(&["message.max.bytes=4000"]);
    let client = &mut broker.connect();
    let plain = Topic::create(client, 1, &[]);
    let own = Topic::create(client, 1, &[("max.message.bytes", "9000")]);
    let check = |client: &mut Client, limit_bytes: usize, source: i8| {
        assert_eq!(
            value(client, (TOPIC, &plain.name), "max.message.bytes"),
            format!("{limit_bytes}/{source}")
        );
        let [small, large] = [limit_bytes - 100, limit_bytes].map(|bytes| batch_of(&["x".repeat(bytes)]));
        assert_eq!(error(plain.offer(client, small).error_code), None);
        assert_eq!(error(plain.offer(client, large.clone()).error_code), Some(MessageTooLarge));
        assert_eq!(error(own.offer(client, large).error_code), None);
    };
    check(client, 4000, 4);
    assert_eq!(alter(client, CLUSTER, &["message.max.bytes=3000"]), None);
    check(client, 3000, 3);
    assert_eq!(alter(client, (BROKER, "01"), &["message.max.bytes=2000"]), None);
    check(client, 2000, 2);

    broker.kill();
    broker.restart();
    let client = &mut broker.connect();
    check(client, 2000, 2);
    assert_eq!(value(client, CLUSTER, "message.max.bytes"), "3000/3");
    assert_eq!(alter(client, NODE, &["message.max.bytes"]), None);
    check(client, 3000, 3);
    assert_eq!(alter(client, CLUSTER, &["message.max.bytes"]), None);
    broker.stop();
    broker.restart();
    check(&mut broker.connect(), 4000, 4);
}

#[test]
fn a_fixed_key_or_a_bad_value_changes_nothing() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for bad in [
        "log.dirs=/elsewhere",
        "flushDiskType=ASYNC_FLUSH",
        "listener.name.plaintext.ssl.keystore.location=/keys",
        "message.max.bytes=-1",
        "log.retention.ms=0",
        "group.consumer.assignment.interval.ms=15001",
    ] {
        assert_eq!(alter(client, NODE, &["log.retention.bytes=5", bad]), Some(InvalidRequest), "{bad}");
    }
    assert_eq!(value(client, NODE, "log.retention.bytes"), "-1/5");
}

#[test]
fn the_value_of_an_unknown_key_is_withheld() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    assert_eq!(alter(client, NODE, &["plugin.password=hunter2"]), None);
    assert_eq!(value(client, NODE, "plugin.password"), "null/2");
}

#[test]
fn the_log_level_changes_until_the_next_start() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    assert_eq!(alter(client, (LOGGER, "1"), &["root=LOUD"]), Some(InvalidConfig));
    assert_eq!(alter(client, (LOGGER, "1"), &["root=ERROR", "other=ERROR"]), Some(InvalidConfig));
    assert_eq!(value(client, (LOGGER, "1"), "root"), "INFO/6");
    assert_eq!(alter(client, (LOGGER, "1"), &["root=ERROR"]), None);
    assert_eq!(value(client, (LOGGER, "1"), "root"), "ERROR/6");
    broker.stop();
    broker.restart();
    assert_eq!(value(&mut broker.connect(), (LOGGER, "1"), "root"), "INFO/6");
}
