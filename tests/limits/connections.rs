//! The limits on connections: their number, their rate, and their idle time.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{self, InvalidRequest};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{ApiVersionsRequest, IncrementalAlterConfigsRequest};
use trunkline::{Server, Settings};

use super::quotas::alter;
use crate::harness::{Broker, Client, Launch, Topic, error, text, wait_for};

/// A connection, unless the broker closes it.
fn served(address: SocketAddr) -> Option<Client> {
    let mut client = Client::connect(address);
    client.try_call(0, &ApiVersionsRequest::default()).map(|_| client)
}

fn set(client: &mut Client, key: &str, value: &str) -> Option<ResponseError> {
    let change = AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
    let resource = AlterConfigsResource::default().with_resource_type(4).with_configs(vec![change]);
    error(
        client.call(1, &IncrementalAlterConfigsRequest::default().with_resources(vec![resource])).responses
            [0]
        .error_code,
    )
}

#[test]
fn a_connection_beyond_a_count_is_closed_until_another_has_gone() {
    let overrides = ["max.connections.per.ip=0", "max.connections.per.ip.overrides=[::1]:9, 127.0.0.1:2"];
    for settings in [
        &["max.connections=2"][..],
        &["max.connections.per.ip=2"],
        &["listener.name.plaintext.max.connections=2"],
        &overrides,
    ] {
        let broker = Broker::start_with(settings);
        let [first, _second] = [(); 2].map(|()| served(broker.address()).unwrap());
        assert!(served(broker.address()).is_none(), "{settings:?}");
        assert!(broker.log().contains("refusing connections beyond max.connections"));
        drop(first);
        wait_for("a place", || served(broker.address()));
    }
}

#[test]
fn the_hard_limit_on_open_files_counts_and_not_the_soft_one() {
    let broker = Launch::new().open_file_limit(1024).soft_open_file_limit(64).start();
    let clients = Vec::from_iter((0..100).map_while(|_| served(broker.address())));
    assert_eq!(clients.len(), 100);
}

#[test]
fn a_limit_that_is_set_while_running_closes_nobody() {
    let broker = Broker::start();
    let [mut admin, mut other] = [(); 2].map(|()| served(broker.address()).unwrap());
    for key in ["max.connections", "max.connections.per.ip", "listener.name.plaintext.max.connections"] {
        assert_eq!(set(&mut admin, key, "1"), None);
        assert!(served(broker.address()).is_none(), "{key}");
        assert_eq!(set(&mut other, key, "100"), None);
        assert!(served(broker.address()).is_some(), "{key}");
        assert_eq!(set(&mut admin, key, "-1"), Some(InvalidRequest));
    }
}

#[test]
fn the_listener_between_brokers_lets_an_operator_in_when_the_others_are_full() {
    let directory = tempfile::tempdir().unwrap();
    let settings = Settings::builder()
        .set("log.dirs", directory.path().to_str().unwrap())
        .set("admin.listener", "")
        .set("listeners", "CLIENTS://127.0.0.1:0,INSIDE://127.0.0.1:0")
        .set("listener.security.protocol.map", "CLIENTS:PLAINTEXT,INSIDE:PLAINTEXT")
        .set("inter.broker.listener.name", "INSIDE")
        .set("max.connections", "0")
        .set("max.connections.per.ip", "0")
        .set("listener.name.inside.max.connections", "1");
    let server = Server::start(settings.build().unwrap()).unwrap();
    let connections = [0, 1, 1].map(|listener| served(server.addresses()[listener]));
    assert_eq!(connections.each_ref().map(Option::is_some), [false, true, false]);
}

#[test]
fn a_host_name_among_the_overrides_is_refused() {
    let refusal = Launch::new().set("max.connections.per.ip.overrides=localhost:5").refusal();
    assert!(refusal.contains("expected a list of IP_ADDRESS:COUNT"), "{refusal}");
}

#[test]
fn connections_beyond_a_rate_wait_and_those_far_beyond_it_are_closed() {
    let broker = Broker::start_with(&["quota.window.num=1"]);
    let admin = &mut broker.connect();
    let five_take_a_second = || {
        let start = Instant::now();
        assert!((0..5).all(|_| served(broker.address()).is_some()));
        assert!(start.elapsed() >= Duration::from_millis(900));
    };
    for key in ["max.connection.creation.rate", "listener.name.plaintext.max.connection.creation.rate"] {
        assert_eq!(set(admin, key, "0"), None);
        assert!(served(broker.address()).is_none());
        assert_eq!(set(admin, key, "5"), None);
        five_take_a_second();
        assert_eq!(set(admin, key, "1000000"), None);
    }
    assert_eq!(alter(admin, ("ip", None), "connection_creation_rate", Some(1_000_000)), None);
    assert_eq!(alter(admin, ("ip", Some("::ffff:127.0.0.1")), "connection_creation_rate", Some(5)), None);
    five_take_a_second();
    let mut flood = Vec::from_iter((0..200).map(|_| broker.connect()));
    let mut last = flood.iter_mut().rev().take(20);
    assert!(last.any(|client| client.try_call(0, &ApiVersionsRequest::default()).is_none()));
}

#[test]
fn an_idle_connection_is_closed_and_one_that_waits_for_the_broker_is_not() {
    let broker = Broker::start_with(&["connections.max.idle.ms=1000"]);
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    let (mut idle, mut unfinished, mut waiting) = (broker.connect(), broker.connect(), broker.connect());
    unfinished.send_bytes(&[0, 0, 1, 0, 0]);
    assert!(waiting.try_call(12, &topic.poll(&[(0, 0)]).with_max_wait_ms(2500)).is_some());
    assert_eq!((idle.receive_frame(), unfinished.receive_frame()), (None, None));
}
