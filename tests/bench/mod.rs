//! `trunkline bench` against the real broker, directly and through a proxy that changes its replies.

mod check;
mod cluster;
mod options;
mod proxy;
mod runs;

use std::net::SocketAddr;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::harness::Broker;

/// Several batches for each partition. So many are in flight that a slow broker does not make them fewer.
const LIGHT: &str = "--partitions 4 --connections 1 --in-flight 100 --rate 800 --warm-up 0 --duration 0.5";

fn bench(address: SocketAddr, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    command.args(["bench", "--bootstrap-server", &address.to_string()]).args(options.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The JSON of a run that must succeed.
#[track_caller]
fn report(address: SocketAddr, options: &str) -> Value {
    let output = bench(address, options).arg("--json").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The last line of a run that must fail, and not by a crash.
#[track_caller]
fn failure(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.stdout.is_empty() && !log.contains("panicked"), "{log}");
    log.lines().rfind(|line| line.starts_with("error: ")).unwrap().to_owned()
}

#[track_caller]
fn assert_fails(address: SocketAddr, options: &str, reason: &str) {
    let line = failure(bench(address, options).output().unwrap());
    assert!(line.starts_with("error: ") && line.contains(reason), "{line}");
}

fn topic_names(broker: &Broker) -> Vec<String> {
    let topics = broker.connect().list_topics().into_iter().filter(|topic| !topic.is_internal);
    topics.map(|topic| topic.name.unwrap().to_string()).collect()
}
