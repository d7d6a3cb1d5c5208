//! `trunkline config check`, and the log as JSON.

use std::process::{Command, Output};

use serde_json::Value;

use super::*;
use crate::harness::{Launch, closed_pipe, free_address};
use crate::security::Files;

fn check(arguments: &[&str]) -> (Output, Value) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    let output = command.args(["config", "check", "--json"]).args(arguments).env_clear().output().unwrap();
    let sheet = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output, sheet)
}

#[test]
fn a_check_shows_what_a_start_would_do_and_touches_nothing() {
    let (files, broker) = (Files::new(), Broker::start());
    let data = broker.data_dir().with_file_name("untouched");
    let first =
        files.put("first", format!("node.id=7\nnum.partitons=3\nlisteners=PLAINTEXT://{}", broker.address()));
    let arguments = [&first, &files.put("second", "node.id=8"), "--data-dir", data.to_str().unwrap()];
    let (output, sheet) = check(&arguments);
    assert!(output.status.success() && !data.exists(), "{output:?}");
    assert_eq!((&sheet["node"], &sheet["listeners"][0]["advertised"]), (&json!(8), &json!(broker.address())));
    assert_eq!((&sheet["roles"], &sheet["cluster_address"]), (&json!(["broker"]), &Value::Null));
    assert_says(sheet["warnings"].to_string(), "did you mean num.partitions?");
    assert_eq!(check(&[&arguments[..], &["--strict"]].concat()).0.status.code(), Some(1));
}

#[test]
fn a_strict_check_fails_though_nobody_reads_it() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    command.args(["config", "check", "--override", "num.partitons=3"]).env_clear().stdout(closed_pipe());
    assert_eq!(command.output().unwrap().status.code(), Some(0));
    assert_eq!(command.arg("--strict").output().unwrap().status.code(), Some(1));
}

#[test]
fn a_check_finds_a_bad_value_and_a_bad_certificate() {
    let files = Files::new();
    let tls = format!("listeners=SSL://:1\nssl.keystore.location={}", files.put("keys", "nothing"));
    for (text, words) in [("\nnum.partitions=many", "line 2"), (&tls, "keys")] {
        let (output, _) = check(&[&files.put("settings", text)]);
        assert_eq!(output.status.code(), Some(1));
        assert_says(String::from_utf8(output.stderr).unwrap(), words);
    }
}

#[test]
fn every_line_of_a_json_log_is_an_object_even_when_the_start_fails() {
    let launch = Launch::new().environment("TRUNKLINE_LOG_FORMAT", "json").set("odd\"key=1");
    let lines =
        |log: String| Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let address = free_address();
    let mut broker = launch.clone().listen(address).spawn();
    wait_until("the broker to be ready", || broker.log().contains(r#""ready""#));
    let refusal = lines(launch.listen(address).refusal()).pop().unwrap();
    assert_eq!(refusal["level"], "ERROR");
    assert_says(refusal["message"].to_string(), "cannot listen");
    broker.stop();
    let log = lines(broker.log());
    assert!(log.iter().any(|it| it["message"] == "ready" && it["address"] == json!(address)));
    assert!(log.iter().any(|it| it["data"] == json!(broker.data_dir())));
    assert!(log.iter().any(|it| it["level"] == "WARN") && log.iter().all(|it| it["timestamp"].is_string()));
}

#[test]
fn a_check_names_the_roles_of_a_node_in_a_cluster() {
    let (_, sheet) = check(&[
        concat!(env!("CARGO_MANIFEST_DIR"), "/config/cluster/majority.properties"),
        "--override",
        "cluster.secret=0123456789abcdef0123456789",
    ]);
    assert_eq!((&sheet["roles"], &sheet["set"]), (&json!(["broker", "controller"]), &json!(0)));
}
