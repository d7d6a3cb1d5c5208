//! The cleaner shortens a file that it has replaced, but never under someone who still needs it.

use std::fs;

use super::{MIB, eager, numbered};
use crate::harness::{Broker, Topic, fetched, records_in, wait_until};

const PARTITIONS: i32 = 16;
const OFFSETS: i64 = 3;
const VALUE_BYTES: usize = 256 << 10;

/// Starts a broker with one topic that fills three segments.
fn filled() -> (Broker, Topic) {
    let broker = eager().start();
    let mut client = broker.connect();
    let topic = Topic::create(&mut client, PARTITIONS, &[]);
    for partition in 0..PARTITIONS {
        for offset in 0..OFFSETS {
            client.produce(&topic.name, partition, &[numbered(offset, VALUE_BYTES)]);
        }
    }
    (broker, topic)
}

#[test]
fn a_reply_that_waits_for_a_slow_consumer_outlives_its_segments() {
    let (broker, topic) = filled();
    let mut consumer = broker.connect();
    // More than the sockets hold.
    let sent = consumer.send(12, &topic.fetch(&Vec::from_iter((0..PARTITIONS).map(|index| (index, 0)))));
    wait_until("the reply to begin", || consumer.is_readable());

    broker.connect().delete_topic(&topic.name);
    wait_until("the segments to be replaced", || broker.disk_bytes() < 2 * MIB);

    let partitions = fetched(consumer.receive(sent));
    let records = Vec::from_iter(partitions.iter().flat_map(|it| records_in(it.records.as_ref().unwrap())));
    assert!(records.len() >= PARTITIONS as usize);
    assert!(records.iter().all(|record| record.text() == numbered(record.offset, VALUE_BYTES)));
    broker.await_disk_bytes_below(2 * MIB);
}

#[test]
fn a_hard_link_to_a_replaced_segment_stays_whole() {
    let (broker, topic) = filled();
    let first = |dir| broker.data_dir().join(dir).join(format!("{:020}", 0));
    wait_until("the first segment to be sealed", || first("consumequeue").exists());
    let link = broker.data_dir().with_file_name("backup");
    fs::hard_link(first("commitlog"), &link).unwrap();
    let before = fs::read(&link).unwrap();
    assert!(before.len() as u64 > 3 * MIB);

    broker.connect().delete_topic(&topic.name);
    broker.await_disk_bytes_below(2 * MIB);
    assert!(fs::read(&link).unwrap() == before);
}
