//! Views, delay topics, trimming and searches, over partitions on both sets.

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use serde_json::Value;

use super::*;
use crate::cluster::{commit_offset, committed_offset};
use crate::features::batch;
use crate::harness::topic_name;

#[test]
fn a_view_is_served_where_its_source_is() {
    let cluster = pair();
    let source = cluster.topic_on(1);
    let view = cluster.topic(1, &[("view.source", &source.name), ("view.filter", "red")]);
    assert_eq!(cluster.placement(&view), [1]);
    let client = &mut cluster.connect(2);
    client.produce_all([(&*source.name, 0, batch(&["a=1 tag:blue", "b=2 tag:red"]))]);
    assert_eq!(client.read_texts(&view.name, 0), ["2"]);

    client.produce_all([(&*source.name, 0, batch(&["c=3 tag:blue"]))]);
    let (group, coordinator) = (cluster.id_on(GROUP, 0), &mut cluster.connect(1));
    commit_offset(coordinator, &group, &view, 1).unwrap();
    assert_eq!(committed_offset(coordinator, &group, &view), Ok(1));
    commit_offset(coordinator, &group, &view, 2).unwrap();
    wait_until("the group to have no lag", || committed_offset(coordinator, &group, &view) == Ok(3));
}

#[test]
fn a_delay_topic_delivers_on_every_set() {
    let cluster = pair();
    let target = cluster.topic(2, &[]);
    let delay = cluster.topic(1, &[("delay.target", &target.name), ("delay.ms", "50")]);
    assert_eq!(cluster.placement(&delay), [0, 1]);
    for (node, partition) in [(1, 0), (2, 1)] {
        let client = &mut cluster.connect(node);
        client.produce_all([(&*delay.name, partition, batch(&["same=late"]))]);
        wait_until("the delivery", || client.read_texts(&target.name, partition) == ["late"]);
    }
}

#[test]
fn records_on_another_set_are_trimmed_and_expire() {
    let cluster = layout(&[1, 1]).set(PATIENT).set("log.retention.check.interval.ms=50").start();
    let (trimmed, client) = (cluster.topic(2, &[]), &mut cluster.connect(2));
    let start = |client: &mut Client, topic: &Topic, end| {
        crate::harness::fetched(client.call(12, &topic.fetch(&[(1, end)])))[0].log_start_offset
    };
    client.produce(&trimmed.name, 1, &["a", "b"]);
    let partition = DeleteRecordsPartition::default().with_partition_index(1).with_offset(1);
    let topic =
        DeleteRecordsTopic::default().with_name(topic_name(&trimmed.name)).with_partitions(vec![partition]);
    client.call(2, &DeleteRecordsRequest::default().with_topics(vec![topic]));
    assert_eq!(start(client, &trimmed, 2), 1);

    let expiring = cluster.topic(2, &[("retention.ms", "1"), ("segment.ms", "1")]);
    client.produce(&expiring.name, 1, &["a"]);
    wait_until("retention", || start(client, &expiring, 1) == 1);
}

#[test]
fn a_search_covers_every_set_and_says_when_it_cannot() {
    let mut cluster = pair();
    let topic = cluster.topic(2, &[]);
    cluster.connect(1).produce_all([(&*topic.name, 0, batch(&["a=1", "b=2"]))]);
    cluster.connect(2).produce_all([(&*topic.name, 1, batch(&["b=3", "a=4 tag:x"]))]);
    let found = |node, arguments: &[&str]| {
        let lines = cluster.node(node).find(&[arguments, &["--json"]].concat()).unwrap();
        let mut records: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        records.sort_by_key(|record| record["id"].to_string());
        records
    };
    let records = found(1, &[&topic.name, "--key", "a"]);
    assert_eq!(Vec::from_iter(records.iter().map(|it| &it["value"])), ["1", "4"]);
    assert_eq!(found(2, &[&topic.name, "--key", "a"]), records);
    assert_eq!(found(1, &[&topic.name]).len(), 4);
    assert_eq!(found(1, &[&topic.name, "--limit", "3"]).len(), 3);
    assert_eq!(found(1, &["--id", records[1]["id"].as_str().unwrap()]), records[1..]);

    cluster.kill(2);
    let failure = cluster.node(1).find(&[&topic.name, "--key", "a"]).unwrap_err();
    assert!(failure.contains("Replica set 1"), "{failure}");
}
