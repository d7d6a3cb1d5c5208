//! Data directories that a release wrote, with every kind of record. Every later version must open them whole.
//!
//! Never change or remove one. A release with a new format adds its own, under another name:
//! `FIXTURE=format-2 cargo test --test main write_a_fixture -- --ignored`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use trunkline::unstable::acl::Operation;

use crate::features::{batch, configure};
use crate::groups::consumers::Consumer;
use crate::harness::{Broker, Cluster, Launch, Layout, Topic, assert_says, column, wait_until};
use crate::transactions::producer::{PROTOCOLS, Producer};
use crate::{acls, admin, groups, limits, shares};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const NODES: [i32; 3] = [1, 2, 101];
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
const DERIVED: [&str; 3] = ["checkpoint", "consumequeue", "index"];

/// Nothing expires, however much later it is opened.
fn lasting() -> Launch {
    let settings = [
        "log.retention.ms=-1",
        "offsets.retention.minutes=2147483647",
        "authorizer.class.name=StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
        "group.initial.rebalance.delay.ms=0",
    ];
    settings.into_iter().fold(Launch::new(), Launch::set)
}

fn two_sets() -> Cluster {
    Layout::sets(&[1, 1])
        .separate_controllers(1)
        .launched_as(lasting())
        .set("replication.ack=majority")
        .prepare()
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
}

fn export(broker: &Broker) -> Value {
    serde_json::from_slice(&broker.command(&["store", "export"]).output().unwrap().stdout).unwrap()
}

fn named(broker: &Broker, name: &str, configs: &[(&str, &str)]) -> Topic {
    Topic { id: broker.connect().create_topic_with(name, 1, configs), name: name.to_owned() }
}

/// What the cleaner is to rewrite: compacted, trimmed, expired and deleted records, and both ends of a transaction.
fn write_history(broker: &Broker) {
    let client = &mut broker.connect();
    let table = named(broker, "table", &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")]);
    for line in ["a=old", "b=old", "a=new", "b="] {
        broker.feed("produce table -K = -Z", line).unwrap();
    }
    for codec in CODECS {
        broker
            .feed(&format!("produce plain -z {codec} -k {codec} -H h=v"), format!("{codec} 1\n{codec} 2"))
            .unwrap();
    }
    broker.feed("produce trimmed", "gone\nkept").unwrap();
    broker.run("topic trim trimmed --before 1").unwrap();
    broker.feed("produce deleted", "gone").unwrap();
    broker.run("topic delete deleted").unwrap();
    broker.run("topic alter plain -p 2").unwrap();
    named(broker, "expiring", &[("ttl.enable", "true")]).offer(client, batch(&["k=gone ttl-ms:1", "k=kept"]));
    let ledger = named(broker, "ledger", &[]);
    for protocol in PROTOCOLS {
        let mut producer = Producer::new(client, protocol);
        producer.write(client, &ledger, "k=aborted");
        producer.abort(client);
        producer.write(client, &ledger, "k=committed");
        assert_eq!(producer.send_offsets(client, "transacting", &ledger, 1, 1), [0]);
        producer.commit(client);
    }
    configure(client, &table.name, "segment.ms", Some("1")).unwrap();
    wait_until("compaction", || broker.run("consume table --format %k=%v,").unwrap() == "a=new,b=,");
}

/// What is still under way, in the open segment.
fn write_present(broker: &Broker) {
    let client = &mut broker.connect();
    named(broker, "tagged", &[]).offer(client, batch(&["k=x tag:x", "k=y tag:y"]));
    named(broker, "view", &[("view.source", "tagged"), ("view.filter", "x")]);
    named(broker, "due", &[]);
    named(broker, "later", &[("delay.target", "due")])
        .offer(client, batch(&["k=soon delay-ms:1", "k=late delay-ms:31536000000"]));
    wait_until("a delivery", || broker.run("consume due").unwrap() == "soon\n");
    let open = named(broker, "open", &[]);
    let mut producer = Producer::new(client, PROTOCOLS[1]);
    producer.write(client, &open, "k=undecided");
    assert_eq!(producer.send_offsets(client, "undecided", &open, 1, 1), [0]);

    broker.run("consume plain -g reader -n 3").unwrap();
    groups::found_classic(broker, "classic", "plain");
    Consumer::join(broker, "modern", "member", "plain");
    let queue = named(broker, "queue", &[]);
    shares::write(client, &queue, 0..=4);
    assert_eq!(shares::move_to(client, &queue, 0), None);
    let mut worker = shares::Member::new(broker, "worker", &queue);
    worker.join(&queue);
    worker.take();
    assert_eq!(worker.acknowledge(0..=1, &[shares::ACCEPT]), None);
    assert_eq!(worker.acknowledge(3..=3, &[shares::ACCEPT]), None);

    broker.feed("user create alice", "password").unwrap();
    acls::deny(client, Operation::Write, "plain");
    assert_eq!(
        limits::quotas::alter(client, ("user", Some("alice")), "producer_byte_rate", Some(12345)),
        None
    );
    assert_eq!(admin::alter(client, (admin::BROKER, ""), &["message.max.bytes=12345"]), None);
    assert_eq!(
        admin::alter(client, (admin::GROUP, shares::GROUP), &["share.auto.offset.reset=earliest"]),
        None
    );
}

#[test]
#[ignore = "it writes into the repository"]
fn write_a_fixture() {
    let fixture = Path::new(ROOT).join(std::env::var("FIXTURE").expect("FIXTURE names the new one"));
    fs::create_dir_all(ROOT).and_then(|()| fs::create_dir(&fixture)).unwrap();
    let mut broker = lasting().set("log.cleaner.backoff.ms=20").start();
    write_history(&broker);
    configure(&mut broker.connect(), "table", "segment.ms", None).unwrap();
    broker.stop();
    broker.restart();
    write_present(&broker);
    // A stop would release the worker's records.
    broker.kill();
    broker.restart();
    broker.stop();
    copy(&broker.data_dir(), &fixture.join("lone"));
    fs::write(fixture.join("lone.json"), export(&broker).to_string() + "\n").unwrap();

    let mut cluster = two_sets();
    cluster.start_all();
    cluster.wait_for_full_isr();
    let spread = Topic::create(&mut cluster.connect(1), 2, &[]);
    cluster.leader_of(&spread.name, 1);
    let own = cluster.coordinator(1, "spanning");
    let mut producer = Producer::start(&mut cluster.connect(own), "spanning", PROTOCOLS[1], 60_000);
    for partition in [0, 1] {
        let leader = &mut cluster.connect(cluster.leader_of(&spread.name, partition));
        wait_until("the write", || producer.try_write(leader, &spread, &[partition], "k=both").is_ok());
    }
    producer.commit(&mut cluster.connect(own));
    for node in NODES {
        cluster.stop(node);
        copy(&cluster.node(node).data_dir(), &fixture.join(format!("node-{node}")));
    }
}

fn fixtures() -> Vec<PathBuf> {
    let found = Vec::from_iter(fs::read_dir(ROOT).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!found.is_empty());
    found
}

/// A later version may export more fields.
#[track_caller]
fn assert_contains(now: &Value, then: &Value) {
    match (now, then) {
        (_, Value::Object(fields)) => fields.iter().for_each(|(name, it)| assert_contains(&now[name], it)),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_contains(now, then));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn a_lone_brokers_directory_opens_whole_with_or_without_its_derived_files() {
    for (fixture, removed) in fixtures().iter().flat_map(|it| [(it, &[][..]), (it, &DERIVED)]) {
        let mut broker = Broker::not_started(lasting());
        copy(&fixture.join("lone"), &broker.data_dir());
        assert!(
            Command::new("rm")
                .arg("-rf")
                .args(removed)
                .current_dir(broker.data_dir())
                .status()
                .unwrap()
                .success()
        );
        assert_contains(
            &export(&broker),
            &serde_json::from_slice(&fs::read(fixture.join("lone.json")).unwrap()).unwrap(),
        );

        broker.restart();
        let read = |words: &str| broker.run(&format!("consume {words}")).unwrap().replace('\n', ",");
        let plain = CODECS.map(|it| format!("{it}/{it} 1/h=v,{it}/{it} 2/h=v,")).concat();
        assert_eq!(read("plain --format %k/%v/%h,"), plain);
        let expected = [
            ("table -n 1", "new,"),
            ("trimmed", "kept,"),
            ("expiring", "kept,"),
            ("ledger", "committed,committed,"),
            ("view", "x,"),
            ("due -n 1", "soon,"),
            ("open", ""),
            ("open --uncommitted", "undecided,"),
            ("plain -g reader -n 1", "gzip 2,"),
        ];
        expected.into_iter().for_each(|(words, records)| assert_eq!(read(words), records, "{words}"));
        assert_says(broker.find(&["plain", "--key", "zstd"]).unwrap(), "zstd 2");
        assert_says(broker.feed("produce plain", "a").unwrap_err(), "TopicAuthorizationFailed");
        assert_eq!(column(&broker.run_for_json("user list"), "user"), json!(["alice", "alice"]));
        assert_eq!(admin::value(&mut broker.connect(), (admin::BROKER, ""), "message.max.bytes"), "12345/3");
        assert_eq!(broker.get_json(&format!("/v1/group?id={}", shares::GROUP))["lag_records"], 2);
        for group in ["classic", "modern"] {
            assert_eq!(
                broker.run_for_json(&format!("group describe {group}"))["members"][0]["partitions"],
                2
            );
        }
        broker.feed("produce trimmed", "new").unwrap();
        assert_eq!(read("trimmed"), "kept,new,");
    }
}

#[test]
fn a_cluster_of_two_sets_starts_from_its_directories() {
    for fixture in fixtures() {
        let mut cluster = two_sets();
        NODES
            .into_iter()
            .for_each(|node| copy(&fixture.join(format!("node-{node}")), &cluster.node(node).data_dir()));
        cluster.start_all();
        cluster.wait_for_full_isr();
        let listed = cluster.node(2).run_for_json("topic list ^topic-");
        assert_eq!(
            cluster.node(2).run(&format!("consume {}", listed[0]["topic"].as_str().unwrap())).unwrap(),
            "both\nboth\n"
        );
    }
}
