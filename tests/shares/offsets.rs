//! Moving and reading a share group's offsets.

use ResponseError::{InvalidGroupId, InvalidRequest};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic;

use super::*;
use crate::harness::system::proc_number;

fn starts(client: &mut Client, group: &str, topic: &Topic, partitions: Vec<i32>) -> Vec<i64> {
    let topic = DescribeShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name(&topic.name));
    let group = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(GroupId(text(group)))
        .with_topics(Some(vec![topic.with_partitions(partitions)]));
    let response = client.call(0, &DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]));
    response.groups[0].topics[0].partitions.iter().map(|partition| partition.start_offset).collect()
}

fn peak_memory_mib(broker: &Broker) -> u64 {
    proc_number(format!("/proc/{}/status", broker.process_id()), "VmHWM:").unwrap() >> 10
}

#[test]
fn requests_that_would_write_too_much_are_refused() {
    let broker = Broker::start();
    let mut client = broker.connect();
    let topic = Topic::create(&mut client, 1, &[]);
    let mut alter = |id_bytes: usize, partitions: i32| {
        alter(
            &mut client,
            &"g".repeat(id_bytes),
            vec![moves(&topic, (0..partitions).map(|index| (index, 0)))],
        )
    };
    assert_eq!(alter(1024, 1), None);
    assert_eq!(alter(1025, 1), Some(InvalidGroupId));
    assert_eq!(alter(1024, 260_000), Some(InvalidRequest));
}

#[test]
fn a_partition_that_is_named_often_moves_once() {
    let broker = Broker::start();
    let (mut client, group) = (broker.connect(), "g".repeat(1024));
    let topic = Topic::create(&mut client, 1, &[]);
    let before_mib = peak_memory_mib(&broker);
    assert_eq!(alter(&mut client, &group, vec![moves(&topic, (1..=100_000).map(|start| (0, start)))]), None);
    assert_eq!(starts(&mut client, &group, &topic, vec![0]), [100_000]);
    assert!(peak_memory_mib(&broker) < before_mib + 100);
}

#[test]
fn thousands_of_partitions_move_in_one_request() {
    let broker = Broker::start();
    let mut client = broker.connect();
    let topics = [2500, 500, 1200].map(|count| (Topic::create(&mut client, count, &[]), count));
    let all = topics.iter().map(|(topic, count)| moves(topic, (0..*count).rev().map(|it| (it, it.into()))));
    assert_eq!(alter(&mut client, GROUP, all.collect()), None);
    for (topic, count) in topics {
        assert_eq!(starts(&mut client, GROUP, &topic, (0..count).collect()), Vec::from_iter(0..count.into()));
    }
}

#[test]
fn describing_a_partition_does_not_cost_its_records_in_flight() {
    let broker = Broker::start();
    let topic = queue(&broker, 0..=1999);
    let mut member = Member::new(&broker, "a", &topic);
    assert_eq!(member.take().len(), 2000);
    assert_eq!(member.acknowledge(0..=1999, &[RELEASE, ACCEPT].repeat(1000)), None);
    let before_mib = peak_memory_mib(&broker);
    assert_eq!(starts(&mut member.client, GROUP, &topic, vec![0; 10_000]), [0; 10_000]);
    assert!(peak_memory_mib(&broker) < before_mib + 100);
}
