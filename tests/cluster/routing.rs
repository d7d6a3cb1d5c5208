//! What each node says of the cluster, and of requests that belong elsewhere.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::*;

use super::*;
use crate::harness::{Cluster, Layout, fetched, new_topic, wait_for, wait_until};

fn ids(nodes: &[BrokerId]) -> Vec<i32> {
    nodes.iter().map(|id| id.0).collect()
}

fn metadata(client: &mut Client) -> MetadataResponse {
    client.call(12, &MetadataRequest::default().with_topics(Some(Vec::new())))
}

fn await_topic(client: &mut Client, topic: &Topic) {
    wait_until("the topic to arrive", || client.describe_topic(&topic.name).error_code == 0);
}

#[test]
fn every_node_describes_the_same_cluster() {
    let mut cluster = Cluster::start_with(&[PATIENT]);
    let (master, replicas) = (cluster.master(), cluster.replicas());
    let topic = Topic::create(&mut cluster.connect(master), 3, &[]);
    let epoch = topic.leader_epoch(&mut cluster.connect(master));
    let addresses = Vec::from_iter((1..=3).map(|id| (id, cluster.address(id).to_string())));
    for node in cluster.brokers() {
        let client = &mut cluster.connect(node);
        await_topic(client, &topic);
        let described = metadata(client);
        let brokers = described.brokers.iter().map(|it| (it.node_id.0, format!("{}:{}", it.host, it.port)));
        assert_eq!((Vec::from_iter(brokers), described.controller_id.0), (addresses.clone(), master));
        let described = client.call(2, &DescribeClusterRequest::default());
        let brokers = described.brokers.iter().map(|it| (it.broker_id.0, format!("{}:{}", it.host, it.port)));
        assert_eq!(
            (Vec::from_iter(brokers), described.cluster_id.as_str()),
            (addresses.clone(), Cluster::ID)
        );

        let expected = vec![(master, epoch, [&[master], &replicas[..]].concat(), vec![1, 2, 3]); 3];
        let partitions = client.describe_topic(&topic.name).partitions.into_iter();
        let told = partitions
            .map(|it| (it.leader_id.0, it.leader_epoch, ids(&it.replica_nodes), ids(&it.isr_nodes)));
        assert_eq!(Vec::from_iter(told), expected);
        let wanted = vec![TopicRequest::default().with_name(topic_name(&topic.name))];
        let mut page = client.call(0, &DescribeTopicPartitionsRequest::default().with_topics(wanted));
        let partitions = page.topics.remove(0).partitions.into_iter();
        let told = partitions
            .map(|it| (it.leader_id.0, it.leader_epoch, ids(&it.replica_nodes), ids(&it.isr_nodes)));
        assert_eq!(Vec::from_iter(told), expected);

        for key_type in [0, 1] {
            let found = client
                .call(3, &FindCoordinatorRequest::default().with_key_type(key_type).with_key(text("a")));
            assert_eq!((found.error_code, found.node_id.0), (0, master));
            assert_eq!(found.port, i32::from(cluster.address(master).port()));
        }
    }

    cluster.kill(replicas[0]);
    cluster.wait_for_full_isr();
    let client = &mut cluster.connect(master);
    wait_until("the dead broker to be dropped", || metadata(client).brokers.len() == 2);
    assert_eq!(ids(&client.describe_topic(&topic.name).partitions[0].offline_replicas), [replicas[0]]);
    let all = client.call(2, &DescribeClusterRequest::default().with_include_fenced_brokers(true)).brokers;
    assert_eq!(Vec::from_iter(all.iter().filter(|it| it.is_fenced).map(|it| it.broker_id.0)), [replicas[0]]);
}

#[test]
fn a_replica_sends_clients_to_its_master() {
    let cluster = Cluster::start_with(&[PATIENT]);
    let (master, client) = (cluster.master(), &mut cluster.connect(cluster.replicas()[0]));
    let topic = Topic::create(client, 1, &[]);
    let (epoch, port) = (topic.leader_epoch(client), i32::from(cluster.address(master).port()));

    let response = client.call(12, &one(&topic, -1, "a"));
    assert_eq!(
        Vec::from_iter(response.node_endpoints.iter().map(|it| (it.node_id.0, it.port))),
        [(master, port)]
    );
    let answer = produced(response).remove(0);
    assert_eq!((error(answer.error_code), answer.base_offset), (Some(NotLeaderOrFollower), -1));
    assert_eq!((answer.current_leader.leader_id.0, answer.current_leader.leader_epoch), (master, epoch));

    let response = client.call(16, &topic.poll(&[(0, 0)]));
    assert_eq!(
        Vec::from_iter(response.node_endpoints.iter().map(|it| (it.node_id.0, it.port))),
        [(master, port)]
    );
    let answer = fetched(response).remove(0);
    assert_eq!(error(answer.error_code), Some(NotLeaderOrFollower));
    assert_eq!((answer.current_leader.leader_id.0, answer.current_leader.leader_epoch), (master, epoch));

    for (claimed, expected) in
        [(-1, NotLeaderOrFollower), (epoch, NotLeaderOrFollower), (epoch + 1, UnknownLeaderEpoch)]
    {
        let partition = ListOffsetsPartition::default().with_timestamp(-1).with_current_leader_epoch(claimed);
        let wanted =
            ListOffsetsTopic::default().with_name(topic_name(&topic.name)).with_partitions(vec![partition]);
        let listed = client.call(7, &ListOffsetsRequest::default().with_topics(vec![wanted]));
        assert_eq!(error(listed.topics[0].partitions[0].error_code), Some(expected));
    }

    assert_eq!(commit_offset(client, "g", &topic, 1), Err(NotCoordinator));
    assert_eq!(committed_offset(client, "g", &topic), Err(NotCoordinator));
    assert_eq!(error(client.call(5, &join_request("g")).error_code), Some(NotCoordinator));
    let init = InitProducerIdRequest::default().with_transactional_id(Some(text("t").into()));
    assert_eq!(
        error(client.call(4, &init.with_transaction_timeout_ms(1000)).error_code),
        Some(NotCoordinator)
    );

    // Tools ask every broker, and add the lists up.
    let at_master = &mut cluster.connect(master);
    assert_eq!(commit_offset(at_master, "g", &topic, 1), Ok(()));
    Topic::create(client, 1, &[]);
    let listed = [at_master, client].map(|it| it.call(4, &ListGroupsRequest::default()));
    assert_eq!(listed.map(|it| (it.error_code, it.groups.len())), [(0, 1), (0, 0)]);

    // Closing is all that can tell a producer that wants no answer.
    let client = &mut cluster.connect(cluster.replicas()[0]);
    client.send(12, &one(&topic, 0, "b"));
    assert_eq!(client.receive_frame(), None);
    assert!(cluster.connect(master).read(&topic.name, 0).is_empty());
}

#[test]
fn factors_and_assignments_are_held_against_the_set() {
    let cluster = Cluster::start_with(&[PATIENT]);
    let client = &mut cluster.connect(cluster.replicas()[0]);
    let mut create = |topic| {
        let created =
            client.call(7, &CreateTopicsRequest::default().with_topics(vec![topic])).topics.remove(0);
        outcome(created.error_code, created.replication_factor)
    };
    let refused = Err(InvalidReplicationFactor);
    for (factor, expected) in [(-1, Ok(3)), (1, Ok(3)), (3, Ok(3)), (4, refused), (0, refused)] {
        assert_eq!(
            create(new_topic(&format!("f{factor}"), 1, &[]).with_replication_factor(factor)),
            expected
        );
    }
    let refused = Err(InvalidReplicaAssignment);
    for (nodes, expected) in [(&[1, 4][..], refused), (&[2, 2], refused), (&[], refused), (&[3, 1], Ok(3))] {
        let replicas = CreatableReplicaAssignment::default()
            .with_broker_ids(nodes.iter().map(|&id| id.into()).collect());
        let topic = new_topic("chosen", -1, &[]).with_replication_factor(-1).with_assignments(vec![replicas]);
        assert_eq!(create(topic), expected, "{nodes:?}");
    }
    let present = client.try_partitions("f3").unwrap().remove(0).replica_nodes;
    let (reversed, fewer) = (present.iter().rev().copied().collect(), present[..2].to_vec());
    for (nodes, expected) in [(present, None), (reversed, refused.err()), (fewer, refused.err())] {
        let partition = ReassignablePartition::default().with_replicas(Some(nodes));
        let topic = ReassignableTopic::default().with_name(topic_name("f3")).with_partitions(vec![partition]);
        let moved = client.call(0, &AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]));
        assert_eq!(error(moved.responses[0].partitions[0].error_code), expected);
    }
    let wanted = TopicPartitions::default().with_topic(topic_name("f3")).with_partitions(vec![0]);
    let elected = client.call(2, &ElectLeadersRequest::default().with_topic_partitions(Some(vec![wanted])));
    assert_eq!(
        error(elected.replica_election_results[0].partition_result[0].error_code),
        Some(ElectionNotNeeded)
    );
}

#[test]
fn each_partition_is_led_and_stored_by_its_own_set() {
    let cluster = Layout::sets(&[2, 1]).set(PATIENT).start();
    let masters = [cluster.master_of(0), cluster.master_of(1)];
    let topic = Topic::create(&mut cluster.connect(masters[1]), 2, &[]);
    let partitions = cluster.connect(masters[1]).describe_topic(&topic.name).partitions;
    let told = partitions.iter().map(|it| (it.leader_id.0, ids(&it.isr_nodes)));
    assert_eq!(Vec::from_iter(told), [(masters[0], vec![1, 2]), (3, vec![3])]);
    for (own, other) in [(0, 1), (1, 0)] {
        let client = &mut cluster.connect(masters[own]);
        let answers =
            produced(client.call(12, &topic.produce([(0, batch_of(&["a"])), (1, batch_of(&["b"]))])));
        assert_eq!((answers[own].error_code, answers[own].base_offset), (0, 0));
        assert_eq!(error(answers[other].error_code), Some(NotLeaderOrFollower));
        assert_eq!(answers[other].current_leader.leader_id.0, masters[other]);
        let answers = fetched(client.call(16, &topic.fetch(&[(0, 0), (1, 0)])));
        assert_eq!(
            (answers[own].high_watermark, answers[other].current_leader.leader_id.0),
            (1, masters[other])
        );
        let directory =
            client.call(4, &DescribeLogDirsRequest::default().with_topics(None)).results.remove(0);
        let stored = directory.topics.iter().find(|it| it.name.as_str() == topic.name).unwrap();
        assert_eq!(Vec::from_iter(stored.partitions.iter().map(|it| it.partition_index)), [own as i32]);
    }
    let group =
        (0..).map(|number| format!("g{number}")).find(|it| cluster.coordinator(0, it) == masters[1]).unwrap();
    assert_eq!(commit_offset(&mut cluster.connect(masters[0]), &group, &topic, 1), Err(NotCoordinator));
    let client = &mut cluster.connect(masters[1]);
    wait_for("the coordinator to learn of its place", || commit_offset(client, &group, &topic, 1).ok());
}
