//! Elections, reassignments, the quorum and replication factors on a lone broker.

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::*;

use crate::harness::{Broker, new_topic, topic_name, versions};

#[test]
fn no_election_is_needed_and_no_partition_can_move() {
    let broker = Broker::start_with(&["node.id=7"]);
    let client = &mut broker.connect();
    client.create_topic("orders", 3);
    for version in versions::<ElectLeadersRequest>() {
        let topic =
            TopicPartitions::default().with_topic(topic_name("orders")).with_partitions(vec![2, 3, -1]);
        let response =
            client.call(version, &ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic])));
        let results = response.replica_election_results[0].partition_result.iter();
        assert_eq!(Vec::from_iter(results.map(|it| it.error_code)), [84, 3, 3]);
    }
    for version in versions::<AlterPartitionReassignmentsRequest>() {
        let partitions = (0..).zip([Some(7), Some(8), None, Some(7)]).map(|(index, node)| {
            let replicas = node.map(|node| vec![BrokerId(node)]);
            ReassignablePartition::default().with_partition_index(index).with_replicas(replicas)
        });
        let topic = ReassignableTopic::default()
            .with_name(topic_name("orders"))
            .with_partitions(partitions.collect());
        let response =
            client.call(version, &AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]));
        assert_eq!(
            Vec::from_iter(response.responses[0].partitions.iter().map(|it| it.error_code)),
            [0, 39, 85, 3]
        );
    }
    let ongoing = client.call(0, &ListPartitionReassignmentsRequest::default().with_topics(None));
    assert_eq!((ongoing.error_code, ongoing.topics), (0, Vec::new()));
}

#[test]
fn the_quorum_is_this_broker_with_its_epoch_and_its_catalog() {
    let mut broker = Broker::start_with(&["node.id=7"]);
    let topic = TopicData::default()
        .with_topic_name(topic_name("__cluster_metadata"))
        .with_partitions(vec![PartitionData::default()]);
    let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
    let before = broker.connect().call(0, &request).topics.remove(0).partitions.remove(0);
    broker.connect().create_topic("orders", 1);
    broker.kill();
    broker.restart();
    for version in versions::<DescribeQuorumRequest>() {
        let after = broker.connect().call(version, &request).topics.remove(0).partitions.remove(0);
        assert_eq!(
            (after.error_code, after.leader_id.0, after.leader_epoch),
            (0, 7, before.leader_epoch + 1)
        );
        assert!(after.high_watermark > before.high_watermark);
        let voters = after.current_voters.iter().map(|voter| (voter.replica_id.0, voter.log_end_offset));
        assert_eq!(Vec::from_iter(voters), [(7, after.high_watermark)]);
    }
}

#[test]
fn three_copies_are_refused_unless_the_setting_for_development_makes_them_one() {
    let request = CreateTopicsRequest::default()
        .with_topics(vec![new_topic("orders", 1, &[]).with_replication_factor(3)]);
    assert_eq!(Broker::start().connect().call(7, &request).topics[0].error_code, 38);
    let broker = Broker::start_with(&["replication.factor.cap.enable=true"]);
    let created = broker.connect().call(7, &request).topics.remove(0);
    assert_eq!((created.error_code, created.replication_factor), (0, 1));
}
