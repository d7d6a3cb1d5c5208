//! A member whose disk has harmed its log, and the last copy of a set.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::*;
use crate::harness::{Cluster, Launch, Layout, fetched, wait_until};

const RECORDS: usize = 60;

fn value(offset: usize) -> String {
    format!("<{offset:07}>").repeat(10_000)
}

/// Each member has a sealed segment and an open one.
fn filled() -> (Cluster, Topic) {
    let layout = Layout::one_set(3).separate_controllers(1).set(PATIENT);
    let cluster = layout.set("mappedFileSizeCommitLog=4194304").set("min.insync.replicas=3");
    let cluster = cluster.set("replication.ack=in-sync").start();
    let client = &mut cluster.connect(cluster.master());
    let topic = Topic::create(client, 1, &[]);
    (0..RECORDS).for_each(|offset| _ = client.produce(&topic.name, 0, &[value(offset)]));
    (cluster, topic)
}

fn first_segment(cluster: &Cluster, node: i32) -> PathBuf {
    cluster.node(node).data_dir().join("commitlog/00000000000000000000")
}

fn harm(cluster: &Cluster, node: i32, place: impl FnOnce(&[u8]) -> usize) {
    let path = first_segment(cluster, node);
    let place = place(&fs::read(&path).unwrap());
    File::options().write(true).open(path).unwrap().write_all_at(b"?", place as u64).unwrap();
}

fn in_record_7(bytes: &[u8]) -> usize {
    bytes.windows(9).position(|it| it == b"<0000007>").unwrap()
}

#[track_caller]
fn assert_whole(client: &mut Client, topic: &Topic) {
    assert!(client.read_texts(&topic.name, 0) == Vec::from_iter((0..RECORDS).map(value)));
}

#[track_caller]
fn assert_sound(cluster: &mut Cluster, node: i32) {
    cluster.stop(node);
    let output = cluster.node(node).command(&["store", "verify"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn damage_that_a_read_meets_is_mended_from_a_peer() {
    let (mut cluster, topic) = filled();
    let master = cluster.master();
    harm(&cluster, master, in_record_7);
    let client = &mut cluster.connect(master);
    let mut seventh = || error(fetched(client.call(12, &topic.fetch(&[(0, 7)])))[0].error_code);
    assert_eq!(seventh(), Some(ResponseError::CorruptMessage));
    wait_until("the record to be served", || seventh().is_none());
    assert_whole(client, &topic);
    assert_eq!(cluster.master(), master);
    assert_sound(&mut cluster, master);
    assert!(cluster.node(master).log().contains("mended a damaged segment"));
}

#[test]
fn damage_that_a_start_meets_is_mended_from_a_peer() {
    let (mut cluster, _) = filled();
    let replica = cluster.replicas()[0];
    cluster.stop(replica);
    harm(&cluster, replica, in_record_7);
    fs::remove_dir_all(cluster.node(replica).data_dir().join("consumequeue")).unwrap();
    cluster.restart(replica);
    assert!(cluster.node(replica).log().contains("mended a damaged segment"));
    assert_sound(&mut cluster, replica);
}

#[test]
fn a_master_with_damage_that_no_peer_can_mend_hands_over_and_copies_the_log() {
    let layout = Layout::one_set(3).separate_controllers(1).set(PATIENT);
    let mut cluster = layout.set("mappedFileSizeCommitLog=4194304").start();
    let master = cluster.master();
    let client = &mut cluster.connect(master);
    let topic = Topic::create(client, 1, &[]);
    (0..RECORDS).for_each(|offset| _ = client.produce(&topic.name, 0, &[value(offset)]));
    // No sound entry follows the last one of a file.
    harm(&cluster, master, |bytes| bytes.iter().rposition(|byte| *byte == b'>').unwrap() - 100);
    (0..RECORDS as i64).for_each(|offset| _ = client.try_call(12, &topic.fetch(&[(0, offset)])));

    wait_until("another master", || cluster.master() != master);
    assert_whole(&mut cluster.connect(cluster.master()), &topic);
    wait_until("the copy", || {
        let log = cluster.node(master).log();
        log.rsplit_once("copying the master's log").is_some_and(|(_, since)| since.contains("takes clients"))
    });
    cluster.wait_for_full_isr();
    assert_sound(&mut cluster, master);
}

#[test]
fn the_last_copy_of_a_set_is_detached_and_served_by_a_lone_broker() {
    let (mut cluster, topic) = filled();
    let last = cluster.replicas()[0];
    cluster.brokers().into_iter().for_each(|node| cluster.kill(node));
    let lone = Launch::new().data_dir(cluster.node(last).data_dir()).set(&format!("node.id={last}"));
    assert!(lone.refusal().contains("trunkline store detach"));
    assert!(cluster.node(last).repair().unwrap_err().contains("detach"));

    assert!(cluster.node(last).command(&["store", "detach"]).output().unwrap().status.success());
    let broker = lone.start();
    assert_whole(&mut broker.connect(), &topic);
    assert_eq!(broker.connect().produce(&topic.name, 0, &["more"]), RECORDS as i64);
}
