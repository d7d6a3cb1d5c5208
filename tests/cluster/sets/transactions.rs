//! Transactions whose coordinator, partitions and groups are on different sets.

use std::collections::HashSet;

use kafka_protocol::ResponseError;

use super::*;
use crate::cluster::committed_offset;
use crate::harness::wait_for;
use crate::transactions::producer::{PROTOCOLS, Producer, Protocol};
use crate::transactions::reader::{committed, stored};

fn producer_on(cluster: &Cluster, set: u32, protocol: Protocol, timeout_ms: i32) -> Producer {
    Producer::start(&mut cluster.at_master(set), &cluster.id_on(TRANSACTION, set), protocol, timeout_ms)
}

/// Takes the sets of the coordinator and of the topic.
fn write(cluster: &Cluster, producer: &mut Producer, (own, set): (u32, u32), topic: &Topic, record: &str) {
    if producer.protocol == Protocol::Older {
        producer.add(&mut cluster.at_master(own), topic, &[0]).unwrap();
    }
    producer.send(&mut cluster.at_master(set), topic, &[0], record).unwrap();
}

fn wait_for_state(cluster: &Cluster, producer: &Producer, set: u32, state: &str) {
    wait_until(state, || producer.describe(&mut cluster.at_master(set)).transaction_state.as_str() == state);
}

#[test]
fn a_transaction_ends_the_same_way_on_every_set() {
    let cluster = pair();
    for (own, protocol) in [0, 1].into_iter().flat_map(|set| PROTOCOLS.map(|it| (set, it))) {
        let topics = [0, 1].map(|set| (set, cluster.topic_on(set)));
        let mut producer = producer_on(&cluster, own, protocol, 600_000);
        for (record, commits) in [("a=1", true), ("b=2", false), ("c=3", true)] {
            topics.iter().for_each(|(set, topic)| write(&cluster, &mut producer, (own, *set), topic, record));
            for (set, topic) in &topics {
                assert!(!committed(&mut cluster.at_master(*set), topic).contains(&record.to_owned()));
            }
            producer.try_end(&mut cluster.at_master(own), commits).unwrap();
            wait_for_state(
                &cluster,
                &producer,
                own,
                if commits { "CompleteCommit" } else { "CompleteAbort" },
            );
        }
        for (set, topic) in &topics {
            let client = &mut cluster.at_master(*set);
            assert_eq!(committed(client, topic), ["a=1", "c=3"]);
            assert_eq!(stored(client, topic), ["a=1", "commit", "b=2", "abort", "c=3", "commit"]);
        }
    }
}

#[test]
fn a_batch_that_its_coordinator_does_not_expect_is_refused() {
    let cluster = pair();
    let (topic, data, coordinator) = (cluster.topic_on(1), &mut cluster.connect(2), &mut cluster.connect(1));
    let mut producer = producer_on(&cluster, 0, Protocol::Older, 600_000);
    assert_eq!(producer.send(data, &topic, &[0], "early=1"), Err(ResponseError::InvalidTxnState));
    write(&cluster, &mut producer, (0, 1), &topic, "a=1");
    producer.commit(coordinator);
    wait_for_state(&cluster, &producer, 0, "CompleteCommit");
    assert_eq!(producer.send(data, &topic, &[0], "late=1"), Err(ResponseError::InvalidTxnState));
    assert_eq!(stored(data, &topic), ["a=1", "commit"]);
}

#[test]
fn a_fenced_producer_can_write_neither_records_nor_offsets_on_another_set() {
    let cluster = pair();
    let (topic, group, id) = (cluster.topic_on(1), cluster.id_on(GROUP, 1), cluster.id_on(TRANSACTION, 0));
    let (data, coordinator) = (&mut cluster.connect(2), &mut cluster.connect(1));
    let mut zombie = Producer::start(coordinator, &id, Protocol::Second, 600_000);
    assert_eq!(zombie.send_offsets(data, &group, &topic, 1, 5), [0]);
    Producer::start(coordinator, &id, Protocol::Second, 600_000);
    let fenced = ResponseError::InvalidProducerEpoch;
    assert_eq!(zombie.send(data, &topic, &[0], "a=1"), Err(fenced));
    assert_eq!(zombie.send_offsets(data, &group, &topic, 1, 6), [fenced.code()]);
    assert_eq!((stored(data, &topic).len(), committed_offset(data, &group, &topic)), (0, Ok(-1)));
}

#[test]
fn offsets_on_another_set_count_when_their_transaction_commits() {
    let cluster = pair();
    let topic = cluster.topic(1, &[]);
    for (own, other) in [(0, 1), (1, 0)] {
        let (group, client) = (cluster.id_on(GROUP, other), &mut cluster.at_master(other));
        let mut producer = producer_on(&cluster, own, Protocol::Second, 600_000);
        for (offset, commits, before, after) in [(5, true, -1, 5), (9, false, 5, 5)] {
            assert_eq!(producer.send_offsets(client, &group, &topic, 1, offset), [0]);
            assert_eq!(committed_offset(client, &group, &topic), Ok(before));
            producer.try_end(&mut cluster.at_master(own), commits).unwrap();
            wait_for_state(
                &cluster,
                &producer,
                own,
                if commits { "CompleteCommit" } else { "CompleteAbort" },
            );
            assert_eq!(committed_offset(client, &group, &topic), Ok(after));
        }
    }
}

#[test]
fn a_transaction_of_thousands_of_partitions_that_times_out_is_aborted_on_every_set() {
    let cluster = pair();
    let topic = cluster.topic(5000, &[]);
    let producer = producer_on(&cluster, 1, Protocol::Older, 1);
    producer.add(&mut cluster.connect(2), &topic, &Vec::from_iter(0..5000)).unwrap();
    wait_for_state(&cluster, &producer, 1, "CompleteAbort");
    for (node, partitions) in [(1, 0..2500), (2, 2500..5000)] {
        let request = topic.fetch(&Vec::from_iter(partitions.map(|it| (it, 0))));
        let answers = crate::harness::fetched(cluster.connect(node).call(12, &request));
        assert!(answers.len() == 2500 && answers.iter().all(|it| it.high_watermark == 1));
    }
}

#[test]
fn no_two_sets_give_out_the_same_producer_id() {
    let mut cluster = pair();
    let mut ids = HashSet::new();
    for _ in 0..2 {
        for set in [0, 1, 0, 1] {
            assert!(ids.insert(producer_on(&cluster, set, Protocol::Second, 600_000).id));
        }
        cluster.kill(2);
        cluster.restart(2);
    }
}

#[test]
fn an_open_transaction_survives_a_failover_of_either_set() {
    let mut cluster = layout(&[3, 3]).start();
    let (topics, group) = ([0, 1].map(|set| cluster.topic_on(set)), cluster.id_on(GROUP, 0));
    let mut producer = producer_on(&cluster, 1, Protocol::Second, 600_000);
    write(&cluster, &mut producer, (1, 0), &topics[0], "a=1");
    assert_eq!(producer.send_offsets(&mut cluster.at_master(0), &group, &topics[0], 1, 5), [0]);
    for set in [0, 1] {
        cluster.kill(cluster.master_of(set));
        write(&cluster, &mut producer, (1, set), &topics[set as usize], "b=2");
    }
    producer.commit(&mut cluster.at_master(1));
    wait_for_state(&cluster, &producer, 1, "CompleteCommit");
    assert_eq!(committed(&mut cluster.at_master(0), &topics[0]), ["a=1", "b=2"]);
    assert_eq!(committed(&mut cluster.at_master(1), &topics[1]), ["b=2"]);
    assert_eq!(committed_offset(&mut cluster.at_master(0), &group, &topics[0]), Ok(5));
}

#[test]
fn a_new_coordinator_sends_the_markers_that_the_old_one_could_not() {
    let mut cluster = layout(&[3, 1]).start();
    let (topic, group) = (cluster.topic_on(1), cluster.id_on(GROUP, 1));
    let mut producer = producer_on(&cluster, 0, Protocol::Older, 600_000);
    write(&cluster, &mut producer, (0, 1), &topic, "a=1");
    let mut consumer = producer_on(&cluster, 0, Protocol::Second, 600_000);
    assert_eq!(consumer.send_offsets(&mut cluster.at_master(1), &group, &topic, 1, 5), [0]);

    cluster.kill(4);
    for producer in [&mut producer, &mut consumer] {
        producer.commit(&mut cluster.at_master(0));
    }
    cluster.kill(cluster.master());
    let coordinator = &mut cluster.at_master(0);
    assert_eq!(producer.describe(coordinator).transaction_state.as_str(), "PrepareCommit");
    assert_eq!(producer.add(coordinator, &topic, &[0]), Err(ResponseError::ConcurrentTransactions));

    cluster.restart(4);
    [&producer, &consumer].into_iter().for_each(|it| wait_for_state(&cluster, it, 0, "CompleteCommit"));
    assert_eq!(committed(&mut cluster.at_master(1), &topic), ["a=1"]);
    assert_eq!(committed_offset(&mut cluster.at_master(1), &group, &topic), Ok(5));
}

#[test]
fn a_marker_that_a_frozen_master_never_took_goes_to_its_successor_and_ends_no_later_transaction() {
    let mut cluster = layout(&[1, 3]).start();
    let topic = cluster.topic_on(1);
    let mut producer = producer_on(&cluster, 0, Protocol::Older, 600_000);
    write(&cluster, &mut producer, (0, 1), &topic, "a=1");
    let (frozen, coordinator) = (cluster.master_of(1), &mut cluster.connect(1));
    cluster.pause(frozen);
    producer.commit(coordinator);
    wait_for_state(&cluster, &producer, 0, "CompleteCommit");

    write(&cluster, &mut producer, (0, 1), &topic, "b=2");
    cluster.resume(frozen);
    cluster.wait_for_full_isr();
    producer.abort(coordinator);
    wait_for_state(&cluster, &producer, 0, "CompleteAbort");
    assert_eq!(committed(&mut cluster.at_master(1), &topic), ["a=1"]);
}

#[test]
fn a_first_batch_is_to_be_retried_while_its_coordinator_is_down() {
    let mut cluster = pair();
    let topic = cluster.topic_on(0);
    let mut producer = producer_on(&cluster, 1, Protocol::Second, 600_000);
    cluster.kill(2);
    let data = &mut cluster.connect(1);
    assert_eq!(producer.send(data, &topic, &[0], "a=1"), Err(ResponseError::NotEnoughReplicas));
    cluster.restart(2);
    wait_for("the coordinator", || producer.send(data, &topic, &[0], "a=1").ok());
    producer.commit(&mut cluster.at_master(1));
    wait_for_state(&cluster, &producer, 1, "CompleteCommit");
    assert_eq!(committed(data, &topic), ["a=1"]);
}
