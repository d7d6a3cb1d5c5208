//! Compaction of a topic that transactions write to.

use super::eager;
use super::producer::{Producer, Protocol};
use super::reader::{committed, stored};
use crate::harness::{Client, Topic, wait_until};

fn compacted(client: &mut Client, delete_retention_ms: &str) -> Topic {
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "50"), ("min.cleanable.dirty.ratio", "0")];
    Topic::create(client, 1, &[&eager[..], &[("delete.retention.ms", delete_retention_ms)]].concat())
}

#[test]
fn an_aborted_record_goes_and_replaces_nothing() {
    let broker = eager().start();
    let client = &mut broker.connect();
    let topic = compacted(client, "3600000");
    let mut producer = Producer::new(client, Protocol::Older);
    producer.write(client, &topic, "a=1");
    producer.commit(client);
    producer.write(client, &topic, "a=2");
    producer.abort(client);
    wait_until("compaction", || stored(client, &topic) == ["a=1", "commit", "abort"]);
    assert_eq!(committed(client, &topic), ["a=1"]);
}

#[test]
fn an_open_transaction_replaces_nothing_until_it_commits() {
    let broker = eager().start();
    let client = &mut broker.connect();
    let topic = compacted(client, "3600000");
    let mut producer = Producer::new(client, Protocol::Second);
    producer.write(client, &topic, "a=1");
    producer.write(client, &topic, "a=2");
    producer.commit(client);
    producer.write(client, &topic, "a=3");
    wait_until("compaction", || stored(client, &topic) == ["a=2", "commit", "a=3"]);
    producer.commit(client);
    wait_until("compaction", || stored(client, &topic) == ["commit", "a=3", "commit"]);
}

#[test]
fn a_marker_goes_once_its_records_have_gone() {
    let mut broker = eager().start();
    let client = &mut broker.connect();
    let topic = compacted(client, "0");
    let mut producer = Producer::new(client, Protocol::Second);
    for (record, commits) in [("a=1", true), ("b=1", false), ("c=1", true), ("a=2", true)] {
        producer.write(client, &topic, record);
        producer.try_end(client, commits).unwrap();
    }
    // The pass that drops a transaction's records leaves its marker to a later one.
    // Each filler has a key of its own, so that later passes change nothing that a consumer reads.
    let mut fillers = (0..).map(|number| format!("z{number}=1"));
    wait_until("compaction", || {
        producer.write(client, &topic, &fillers.next().unwrap());
        producer.commit(client);
        stored(client, &topic)[..4] == ["c=1", "commit", "a=2", "commit"]
    });
    broker.stop();
    std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    broker.restart();
    assert_eq!(committed(&mut broker.connect(), &topic)[..3], ["c=1", "a=2", "z0=1"]);
}
