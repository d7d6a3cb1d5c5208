//! `trunkline find`, and the admin listener behind it.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::cleaner::eager;
use crate::harness::system::files_under;
use crate::harness::{Broker, Launch, wait_until};
use crate::transactions::producer::{Producer, Protocol};

fn found(broker: &Broker, arguments: &[&str]) -> Vec<Value> {
    let lines = broker.find(&[arguments, &["--json"]].concat()).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn values(broker: &Broker, arguments: &[&str]) -> Vec<String> {
    found(broker, arguments).iter().map(|record| record["value"].as_str().unwrap().to_owned()).collect()
}

/// The status and the body.
fn get(broker: &Broker, target: &str) -> (u16, String) {
    let (address, mut reply) = (broker.admin_address().unwrap(), String::new());
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {target} HTTP/1.0\r\nHost: {address}\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply.split(' ').nth(1).unwrap().parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn records_are_found_by_key_by_time_by_both_and_by_id() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("orders", 2);
    client.create_topic("other", 1);
    let at = |timestamp_ms, records| filled(fresh(Codec::Gzip), timestamp_ms, records);
    let start_ms = now_ms() - 3 * 3_600_000;
    let mut spread = fresh(Codec::None);
    spread.push_record(start_ms + 1000, Some(b"a"), Some(b"4"), &[]);
    spread.push_record(now_ms(), None, Some(b"5"), &[]);
    client.produce_all([
        ("orders", 0, at(start_ms, &["a=1 tag:x", "b=2"])),
        ("other", 0, at(start_ms, &["a=0"])),
    ]);
    client.produce_all([("orders", 0, at(start_ms + 2000, &["a=3"])), ("orders", 1, spread.finish())]);

    let [first, second, third] = [0, 1000, 2000].map(|after_ms| (start_ms + after_ms).to_string());
    assert_eq!(values(&broker, &["orders", "--key", "a"]), ["1", "3", "4"]);
    assert_eq!(values(&broker, &["orders"]), ["1", "2", "3", "4", "5"]);
    assert_eq!(values(&broker, &["orders", "--since", &second, "--until", &third]), ["3", "4"]);
    assert_eq!(values(&broker, &["orders", "--key", "a", "--until", &second]), ["1", "4"]);
    assert_eq!(values(&broker, &["orders", "--since", "-2h"]), ["5"]);
    assert_eq!(values(&broker, &["orders", "--since", &first, "--limit", "1"]), ["1"]);
    assert_eq!(broker.find(&["orders", "--key", "c"]).unwrap(), "");

    for record in found(&broker, &["orders"]) {
        assert_eq!(found(&broker, &["--id", record["id"].as_str().unwrap()]), [record]);
    }
    let record = found(&broker, &["orders", "--key", "a"]).remove(0);
    let topic_id = record["id"].as_str().unwrap().strip_suffix(":0:0").unwrap();
    let expected = json!({"id": record["id"], "topic": "orders", "partition": 0, "offset": 0, "timestamp": start_ms,
        "key": "a", "value": "1", "headers": [{"key": "tag", "value": "x"}]});
    assert_eq!(record, expected);
    for place in ["0:3", "2:0"] {
        assert!(
            broker
                .find(&["--id", &format!("{topic_id}:{place}")])
                .unwrap_err()
                .contains("No record has this id")
        );
    }
}

#[test]
fn text_is_shown_as_text_and_cannot_act_on_a_terminal() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let mut builder = Builder::new(0);
    let value = "{\"city\": \"Zürich हिन्दी\"}\x1b[2J\u{9b}\u{202e}\nid      forged";
    builder.push_record(
        1500,
        Some(b"\xff\xfe"),
        Some(value.as_bytes()),
        &[Header { key: b"a\rb", value: None }],
    );
    offer(client, &topic, builder.finish()).unwrap();
    let shown = broker.find(&[&topic.name, "--key-base64", "//4="]).unwrap();
    let expected = [
        "time    1970-01-01T00:00:01.500Z",
        "key     (base64) //4=",
        r"header  a\rb=(null)",
        r#"value   {"city": "Zürich हिन्दी"}\u{1b}[2J\u{9b}\u{202e}\nid      forged"#,
    ];
    assert_eq!(Vec::from_iter(shown.lines().skip(2)), expected);
    assert!(!broker.find(&[&topic.name, "--json"]).unwrap().trim_end().contains(char::is_control));
    let record = found(&broker, &[&topic.name]).remove(0);
    assert_eq!((&record["key"], &record["value"]), (&json!({"base64": "//4="}), &json!(value)));
}

#[test]
fn only_committed_transactions_are_found_also_behind_an_open_one() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let (mut open, mut busy) =
        (Producer::new(client, Protocol::Second), Producer::new(client, Protocol::Older));
    open.write(client, &topic, "k=open");
    for (record, commits) in [("k=aborted", false), ("k=committed", true), ("k=aborted", false)] {
        busy.write(client, &topic, record);
        busy.try_end(client, commits).unwrap();
    }
    write(client, &topic, &["k=plain"]);
    for arguments in [&[&*topic.name, "--key", "k"][..], &[&topic.name]] {
        assert_eq!(values(&broker, arguments), ["committed", "plain"]);
    }
    open.commit(client);
    assert_eq!(values(&broker, &[&topic.name, "--key", "k"]), ["open", "committed", "plain"]);
}

#[test]
fn results_follow_deletion_and_compaction() {
    let broker = eager().start();
    let client = &mut broker.connect();
    let plain = Topic::create(client, 1, &[]);
    for records in [["k=1", "k=2"], ["k=3", "k=4"], ["k=5", "other=6"]] {
        write(client, &plain, &records);
    }
    assert_eq!(client.trim(&plain.name, 0, 3), Ok(3));
    assert_eq!(values(&broker, &[&plain.name, "--key", "k"]), ["4", "5"]);

    let configs =
        [("cleanup.policy", "compact,delete"), ("segment.ms", "50"), ("max.compaction.lag.ms", "50")];
    let topic = Topic::create(client, 1, &configs);
    write(client, &topic, &["gone=1", "k=2"]);
    write(client, &topic, &["k=3", "last=4"]);
    assert_eq!(client.trim(&topic.name, 0, 1), Ok(1));
    assert!(values(&broker, &[&topic.name, "--key", "gone"]).is_empty());
    wait_until("compaction", || !client.table(&topic.name).contains(&"1:k=2".into()));
    assert_eq!(values(&broker, &[&topic.name, "--key", "k"]), ["3"]);
}

#[test]
fn every_key_is_found_whatever_becomes_of_the_index() {
    let mut broker = eager().start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[("index.keys", "false")]);
    assert!(broker.find(&[&topic.name, "--key", "k"]).unwrap_err().contains("index.keys=false"));
    for round in 0..30 {
        let records: Vec<_> = (0..3000).map(|number| format!("{round}-{number}={number:0100}")).collect();
        write(client, &topic, &Vec::from_iter(records.iter().map(String::as_str).chain(["hot=1"])));
        if round == 14 {
            wait_until("the first index", || broker.data_dir().join("index/00000000000000000000").exists());
            configure(client, &topic.name, "index.keys", None).unwrap();
        }
    }
    let check = |broker: &Broker| {
        for round in [0, 16, 29] {
            assert_eq!(
                found(broker, &[&topic.name, "--key", &format!("{round}-7")])[0]["offset"],
                round * 3001 + 7
            );
        }
        assert_eq!(found(broker, &[&topic.name, "--key", "hot"]).len(), 30);
    };
    let dir = broker.data_dir().join("index");
    let indexes =
        || Vec::from_iter(files_under(&dir).unwrap().into_iter().filter(|path| path.extension().is_none()));
    wait_until("both indexes", || indexes().len() == 2);
    check(&broker);

    broker.stop();
    let [damaged, removed] = &indexes()[..] else { unreachable!() };
    let mut bytes = fs::read(damaged).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(damaged, &bytes).and_then(|()| fs::remove_file(removed)).unwrap();
    broker.restart();
    wait_until("the indexes to be rebuilt", || {
        check(&broker);
        removed.exists() && fs::read(damaged).unwrap() != bytes
    });
    check(&broker);
}

#[test]
fn a_damaged_batch_fails_the_search_and_is_not_taken_for_absent() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    write(client, &topic, &["k=first"]);
    write(client, &topic, &["k=DAMAGED"]);
    broker.stop();
    let path = broker.data_dir().join("commitlog/00000000000000000000");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(7).position(|it| it == b"DAMAGED").unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    broker.restart();
    assert!(broker.find(&[&topic.name, "--key", "k"]).unwrap_err().contains("is damaged"));
}

#[test]
fn a_request_that_makes_no_sense_is_told_why() {
    let broker = Broker::start();
    broker.connect().create_topic("orders", 1);
    let cases = [
        ("/v1/records?topic=nothing", 404, "does not exist"),
        ("/v1/records?id=AAAAAAAAAAAAAAAAAAAAAA:0:0", 404, "does not exist"),
        ("/v1/records?id=17", 400, "TOPIC_ID:PARTITION:OFFSET"),
        ("/v1/records", 400, "Give a topic"),
        ("/v1/records?topic=orders&since=2&until=1", 400, "ends before it begins"),
        ("/v1/records?topic=orders&since=today", 400, "since"),
        ("/v1/records?topic=orders&keys=a", 400, "unknown field"),
        ("/v1/records?topic=orders&key_base64=*", 400, "base64"),
        ("/nothing", 404, "no such route"),
    ];
    for (target, status, words) in cases {
        let (found_status, body) = get(&broker, target);
        let failure: Value = serde_json::from_str(&body).unwrap();
        assert!(
            found_status == status && failure["error"].as_str().unwrap().contains(words),
            "{target}: {body}"
        );
    }
    assert_eq!(get(&broker, "/v1/records?topic=orders&key=a%20b"), (200, String::new()));
    assert!(broker.find(&["orders", "--since", "yesterday"]).unwrap_err().contains("such as -2h"));

    let mut misdirected = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    let output =
        misdirected.args(["find", "orders", "--admin", &broker.address().to_string()]).output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("no admin listener"));
}

#[test]
fn two_brokers_start_with_the_default_admin_port_but_a_chosen_one_must_be_free() {
    let [first, second] = [(); 2].map(|()| Launch::new().default_admin_listener().start());
    assert_ne!(first.admin_address(), second.admin_address());
    assert!(second.log().contains("port 9644 is taken"));
    assert!(second.find(&["nothing"]).unwrap_err().contains("does not exist"));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let with =
        |address: &str| Launch::new().default_admin_listener().set(&format!("admin.listener={address}"));
    assert!(with(&taken.local_addr().unwrap().to_string()).refusal().contains("`admin.listener`"));
    assert!(with("9644").refusal().contains("expected HOST:PORT"));
    assert_eq!(with("").start().admin_address(), None);
}
