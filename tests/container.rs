//! The container's entry point, run without a container. A scratch directory stands for the image's root.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Client, assert_says, column, free_address, wait_for};
use crate::security::certificates::Authority;

struct Image(TempDir);

impl Image {
    fn new() -> Image {
        Image(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    fn mount(&self, path: &str, content: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn run(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_trunkline")).parent().unwrap();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/config/container/entrypoint"));
        command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
        command.env("TRUNKLINE_ROOT", self.0.path()).envs(variables.iter().copied()).args(arguments);
        command
    }

    #[track_caller]
    fn check(&self, variables: &[(&str, &str)]) -> Value {
        let output = self.run(variables, &["config", "check", "--json"]).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }
}

#[test]
fn variables_beat_a_mounted_file_which_beats_the_defaults() {
    let image = Image::new();
    let plain = image.check(&[]);
    assert_eq!((&plain["data"], &plain["warnings"]), (&json!("/var/lib/kafka/data"), &json!([])));
    let listener = json!({"listener": "PLAINTEXT", "protocol": "PLAINTEXT", "address": ":9092", "advertised": "localhost:9092"});
    assert_eq!(plain["listeners"], json!([listener]));
    image.mount(
        "mnt/shared/config/server.properties",
        "node.id=5\nlisteners=OUT://:7\nlistener.security.protocol.map=OUT:PLAINTEXT",
    );
    assert_eq!(
        (&image.check(&[])["node"], &image.check(&[("KAFKA_NODE_ID", "6")])["node"]),
        (&json!(5), &json!(6))
    );
}

#[test]
fn listeners_follow_the_advertised_ones_and_a_keystore_is_named_among_the_secrets() {
    let image = Image::new();
    image.mount("etc/kafka/secrets/broker.pem", &Authority::new().keystore("broker"));
    let advertised = ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://inside:19092,SSL://[::1]:9093");
    let checked = image.check(&[advertised, ("KAFKA_SSL_KEYSTORE_FILENAME", "broker.pem")]);
    assert_eq!(column(&checked["listeners"], "address"), json!([":19092", ":9093"]));
    assert_eq!(checked["warnings"], json!([]));
}

#[test]
fn a_compose_file_for_apache_kafka_starts_a_broker_that_stops_on_a_signal() {
    let (image, address) = (Image::new(), free_address());
    let (data, listeners) =
        (image.0.path().join("data"), format!("PLAINTEXT://{address},CONTROLLER://127.0.0.1:1"));
    let variables = [
        ("KAFKA_NODE_ID", "1"),
        ("KAFKA_PROCESS_ROLES", "broker,controller"),
        ("KAFKA_LISTENERS", &listeners),
        ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
        ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT"),
        ("KAFKA_CONTROLLER_QUORUM_VOTERS", "1@localhost:1"),
        ("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR", "1"),
        ("KAFKA_LOG_DIRS", data.to_str().unwrap()),
        ("KAFKA_HEAP_OPTS", "-Xmx1G"),
        ("KAFKA_ADMIN_LISTENER", ""),
    ];
    let broker = image.run(&variables, &[]).stderr(Stdio::piped()).spawn().unwrap();
    let written = std::panic::catch_unwind(|| {
        let mut client = wait_for("the broker", || Client::try_connect(address));
        client.create_topic("t", 1);
        client.produce("t", 0, &["a"])
    });
    let listed = image.run(&[], &["topic", "list", "-b", &address.to_string()]).output().unwrap();
    kill_process(Pid::from_child(&broker), Signal::TERM).unwrap();
    let output = broker.wait_with_output().unwrap();
    assert!(output.status.success() && written.is_ok(), "{output:?}");
    assert_says(String::from_utf8(listed.stdout).unwrap(), "t\t1\t1");
}
