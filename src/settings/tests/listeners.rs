//! What is bound and what is advertised.

use super::*;

/// Each listener as `NAME HOST PORT > ADVERTISED_HOST ADVERTISED_PORT`.
fn summary(pairs: &[&str]) -> Vec<String> {
    let line = |listener: &Listener| {
        let Listener { name, host, port, advertised_host, advertised_port, .. } = listener;
        format!("{name} {host} {port} > {advertised_host} {advertised_port:?}")
    };
    settings(pairs).listeners.iter().map(line).collect()
}

#[test]
fn each_listener_is_advertised_under_its_own_name() {
    let pairs = [
        "listeners=inside://[::1]:0, OUTSIDE://0.0.0.0:9092, CONTROLLER://:9093",
        "advertised.listeners=outside://broker_1.example.com:443",
        "controller.listener.names=controller",
        "listener.security.protocol.map=INSIDE:PLAINTEXT, outside:plaintext",
    ];
    assert_eq!(
        summary(&pairs),
        ["INSIDE ::1 0 > ::1 None", "OUTSIDE 0.0.0.0 9092 > broker_1.example.com Some(443)"]
    );
}

#[test]
fn a_wildcard_advertises_the_host_name() {
    let host_name = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    for host in ["", "0.0.0.0", "[::]"] {
        let settings = settings(&[&format!("listeners=PLAINTEXT://{host}:9092")]);
        assert_eq!(settings.listeners[0].advertised_host, host_name);
    }
}

#[test]
fn a_listener_that_cannot_work_is_refused() {
    let cases: [(&[&str], &str); 12] = [
        (&["listeners=localhost:9092"], "expected NAME://HOST:PORT"),
        (&["listeners=PLAINTEXT://localhost:65536"], "expected NAME://HOST:PORT"),
        (&["listeners=PLAINTEXT://localhost:1:2"], "expected NAME://HOST:PORT"),
        (&["listeners="], "there must be a listener for clients"),
        (&["listeners=C://:1", "controller.listener.names=C"], "there must be a listener for clients"),
        (&["listeners=PLAINTEXT://:1,plaintext://:2"], "two entries are named PLAINTEXT"),
        (&["listeners=A://:1"], "add A:PLAINTEXT to listener.security.protocol.map"),
        (&["listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2"], "listener SASL_PLAINTEXT uses SASL"),
        (&["listener.security.protocol.map=PLAINTEXT:SSL"], "listener PLAINTEXT uses TLS"),
        (&["listener.security.protocol.map=A:TLS"], "expected NAME:PROTOCOL"),
        (&["advertised.listeners=A://a:1"], "listeners has no entry named A"),
        (&["advertised.listeners=PLAINTEXT://0.0.0.0:1"], "clients cannot connect to 0.0.0.0"),
    ];
    for (pairs, message) in cases {
        assert!(refusal(pairs).contains(message), "{}", refusal(pairs));
    }
}
