//! Metadata.

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use uuid::Uuid;

use super::{OFFSETS_TOPIC, metadata_for, shapes};
use crate::harness::{Broker, text, topic_name, versions};

/// Each topic's name, error and number of partitions, sorted.
fn outcomes(response: &MetadataResponse) -> Vec<(&str, i16, usize)> {
    let mut outcomes = Vec::new();
    for topic in &response.topics {
        let name = topic.name.as_ref().map_or("(null)", |name| name.as_str());
        outcomes.push((name, topic.error_code, topic.partitions.len()));
    }
    outcomes.sort();
    outcomes
}

fn by_id(id: Uuid, name: Option<&str>) -> MetadataRequestTopic {
    MetadataRequestTopic::default().with_topic_id(id).with_name(name.map(topic_name))
}

#[test]
fn every_version_describes_the_broker_and_a_topic() {
    let broker = Broker::start_with(&["node.id=7", "broker.rack=r1"]);
    let mut client = broker.connect();
    // More partitions than a one-byte varint counts.
    let id = client.create_topic("orders", 130);
    let epoch = client.describe_topic("orders").partitions[0].leader_epoch;
    assert!(!id.is_nil() && epoch >= 0);
    for version in versions::<MetadataRequest>() {
        let response = client.call(version, &metadata_for(&["orders"]));
        let [node] = &response.brokers[..] else { panic!("{response:?}") };
        assert_eq!((node.node_id.0, node.host.as_str()), (7, "127.0.0.1"));
        assert_eq!(node.port, i32::from(broker.address().port()));
        assert_eq!(node.rack, (version >= 1).then(|| text("r1")));
        assert_eq!(response.controller_id.0, if version >= 1 { 7 } else { -1 });
        assert_eq!(response.cluster_id.as_ref().map(|id| id.len()), (version >= 2).then_some(22));
        assert_eq!((response.error_code, response.cluster_authorized_operations), (0, i32::MIN));
        assert_eq!(outcomes(&response), [("orders", 0, 130)]);

        let topic = &response.topics[0];
        assert_eq!(topic.topic_id, if version >= 10 { id } else { Uuid::nil() });
        assert_eq!((topic.is_internal, topic.topic_authorized_operations), (false, i32::MIN));
        for (index, partition) in (0..).zip(&topic.partitions) {
            assert_eq!(
                (partition.error_code, partition.partition_index, partition.leader_id.0),
                (0, index, 7)
            );
            assert_eq!(partition.leader_epoch, if version >= 7 { epoch } else { -1 });
            assert_eq!([&partition.replica_nodes, &partition.isr_nodes], [&[BrokerId(7)]; 2]);
            assert!(partition.offline_replicas.is_empty());
        }
    }
}

#[test]
fn an_empty_list_means_all_topics_only_in_version_0() {
    let broker = Broker::start();
    let mut client = broker.connect();
    client.create_topic("a", 1);
    client.create_topic("b", 2);
    let all = [("a", 0, 1), ("b", 0, 2)];
    assert_eq!(outcomes(&client.call(0, &metadata_for(&[]))), all);
    for version in versions::<MetadataRequest>().skip(1) {
        assert_eq!(outcomes(&client.call(version, &metadata_for(&[]))), []);
        assert_eq!(outcomes(&client.call(version, &MetadataRequest::default().with_topics(None))), all);
    }
}

/// Kafka answers error 3 first and the topic on a retry.
#[test]
fn a_missing_topic_is_created_and_described_at_once() {
    let broker = Broker::start_with(&["num.partitions=2"]);
    let mut client = broker.connect();
    client.create_topic("a.b", 1);
    for version in versions::<MetadataRequest>() {
        let name = format!("new{version}");
        let request =
            metadata_for(&[&name, "bad name", "", &name, "a_b", "__cluster_metadata", "a.b", "a.b"]);
        assert_eq!(
            outcomes(&client.call(version, &request)),
            [
                ("", 17, 0),
                ("__cluster_metadata", 3, 0),
                ("a.b", 0, 1),
                ("a_b", 3, 0),
                ("bad name", 17, 0),
                (&name, 0, 2)
            ]
        );
    }
    assert_eq!(client.list_topics().len(), 1 + versions::<MetadataRequest>().len());
}

#[test]
fn creation_needs_the_consent_of_both_request_and_broker() {
    for (setting, allowed, first_version) in [("true", false, 4), ("false", true, 0)] {
        let broker = Broker::start_with(&[&format!("auto.create.topics.enable={setting}")]);
        let mut client = broker.connect();
        let request = metadata_for(&[OFFSETS_TOPIC, "b d", "new"]).with_allow_auto_topic_creation(allowed);
        for version in versions::<MetadataRequest>().skip(first_version) {
            let response = client.call(version, &request);
            assert_eq!(outcomes(&response), [(OFFSETS_TOPIC, 3, 0), ("b d", 17, 0), ("new", 3, 0)]);
            assert_eq!(
                response.topics.iter().filter(|topic| topic.is_internal).count(),
                usize::from(version >= 1)
            );
        }
        assert_eq!(client.list_topics(), []);
    }
}

#[test]
fn a_topic_that_would_pass_the_partition_limit_stays_unknown_and_the_log_says_why() {
    let broker = Broker::start_with(&["max.partitions=3", "num.partitions=2"]);
    let response = broker.connect().call(12, &metadata_for(&["first", "second"]));
    assert_eq!(outcomes(&response), [("first", 0, 2), ("second", 3, 0)]);
    assert!(broker.log().lines().any(|line| line.contains("second") && line.contains("max.partitions")));
}

#[test]
fn asking_for_the_offsets_topic_makes_it_appear_in_its_own_shape() {
    let broker = Broker::start_with(&["offsets.topic.num.partitions=5"]);
    let response = broker.connect().call(12, &metadata_for(&[OFFSETS_TOPIC]));
    assert_eq!(outcomes(&response), [(OFFSETS_TOPIC, 0, 5)]);
    assert!(response.topics[0].is_internal);
}

#[test]
fn topics_are_found_by_id_from_version_12() {
    let broker = Broker::start();
    let mut client = broker.connect();
    let (id, unknown) = (client.create_topic("orders", 1), Uuid::from_u128(77));
    // Once a request has an id, its names count for nothing.
    let topics =
        vec![by_id(id, None), by_id(id, Some("")), by_id(unknown, Some("x")), by_id(Uuid::nil(), Some("y"))];
    let request = MetadataRequest::default().with_topics(Some(topics));
    for version in [12, 13] {
        let response = client.call(version, &request);
        assert_eq!(outcomes(&response), [("(null)", 100, 0), ("orders", 0, 1)]);
        assert!(response.topics.iter().any(|topic| (topic.topic_id, topic.error_code) == (unknown, 100)));
    }
    for version in [10, 11] {
        let response = client.call(version, &request);
        assert_eq!(outcomes(&response), [("", 42, 0), ("", 42, 0), ("x", 42, 0), ("y", 42, 0)]);
    }
    assert_eq!(shapes(&mut client), ["orders:1"]);
}

#[test]
fn a_topic_with_neither_name_nor_id_fails_the_request() {
    let broker = Broker::start();
    let request = MetadataRequest::default().with_topics(Some(vec![by_id(Uuid::nil(), None)]));
    for version in 10..=13 {
        let response = broker.connect().call(version, &request);
        assert_eq!(outcomes(&response), [("", if version >= 12 { -1 } else { 42 }, 0)]);
        assert_eq!(response.error_code, if version >= 13 { -1 } else { 0 });
    }
}

#[test]
fn without_an_authorizer_every_operation_is_allowed() {
    let broker = Broker::start();
    for version in versions::<MetadataRequest>().skip(8) {
        let request = metadata_for(&["orders", "bad name"])
            .with_include_topic_authorized_operations(true)
            .with_include_cluster_authorized_operations(version <= 10);
        let response = broker.connect().call(version, &request);
        assert_eq!(response.cluster_authorized_operations, if version <= 10 { 8096 } else { i32::MIN });
        assert_eq!(
            Vec::from_iter(response.topics.iter().map(|topic| topic.topic_authorized_operations)),
            [3576; 2]
        );
    }
}

#[test]
fn a_restart_keeps_ids_and_raises_the_leader_epoch() {
    let mut broker = Broker::start();
    let id = broker.connect().create_topic("orders", 1);
    let mut before = broker.connect().call(12, &metadata_for(&["orders"]));
    for end in [Broker::kill, Broker::stop] {
        end(&mut broker);
        broker.restart();
        let after = broker.connect().call(12, &metadata_for(&["orders"]));
        assert_eq!((&after.cluster_id, after.topics[0].topic_id), (&before.cluster_id, id));
        assert!(after.topics[0].partitions[0].leader_epoch > before.topics[0].partitions[0].leader_epoch);
        before = after;
    }
}
