//! CreatePartitions and DeleteTopics.

use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{BrokerId, CreatePartitionsRequest, DeleteTopicsRequest};
use uuid::Uuid;

use super::{OFFSETS_TOPIC, metadata_for, shapes};
use crate::harness::{Broker, Client, topic_name, versions};

fn growth(name: &str, count: i32, assignments: Option<&[&[i32]]>) -> CreatePartitionsTopic {
    let assignment = |nodes: &&[i32]| {
        CreatePartitionsAssignment::default().with_broker_ids(nodes.iter().copied().map(BrokerId).collect())
    };
    CreatePartitionsTopic::default()
        .with_name(topic_name(name))
        .with_count(count)
        .with_assignments(assignments.map(|assignments| assignments.iter().map(assignment).collect()))
}

fn grow(client: &mut Client, version: i16, topics: Vec<CreatePartitionsTopic>) -> Vec<i16> {
    let results = client.call(version, &CreatePartitionsRequest::default().with_topics(topics)).results;
    results.iter().map(|result| result.error_code).collect()
}

fn target(name: Option<&str>, id: Uuid) -> DeleteTopicState {
    DeleteTopicState::default().with_name(name.map(topic_name)).with_topic_id(id)
}

fn delete(client: &mut Client, version: i16, names: &[&str]) -> Vec<i16> {
    let request = DeleteTopicsRequest::default();
    let request = match version {
        6.. => request.with_topics(names.iter().map(|name| target(Some(name), Uuid::nil())).collect()),
        _ => request.with_topic_names(names.iter().map(|name| topic_name(name)).collect()),
    };
    client.call(version, &request).responses.iter().map(|result| result.error_code).collect()
}

#[test]
fn every_version_adds_partitions_or_says_why_not() {
    let broker = Broker::start_with(&["node.id=1"]);
    let mut client = broker.connect();
    let id = client.create_topic("grows", 1);
    for name in ["same", "fewer", "twice", "short", "elsewhere", "huge"] {
        client.create_topic(name, 2);
    }
    for version in versions::<CreatePartitionsRequest>() {
        let topics = vec![
            growth("same", 2, None),
            growth("fewer", 1, Some(&[&[5]])),
            growth("missing", 3, None),
            growth("bad name", 3, None),
            growth("twice", 3, None),
            growth("twice", 4, None),
            growth("short", 3, Some(&[])),
            growth("elsewhere", 3, Some(&[&[2]])),
            growth("huge", i32::MAX, None),
            growth("grows", i32::from(version) + 2, (version % 2 == 0).then_some(&[&[1]])),
        ];
        assert_eq!(grow(&mut client, version, topics), [37, 37, 3, 3, 42, 39, 39, 44, 0]);
    }
    let request = CreatePartitionsRequest::default().with_topics(vec![growth("same", 9, None)]);
    assert_eq!(client.call(3, &request.with_validate_only(true)).results[0].error_code, 0);
    assert_eq!(
        shapes(&mut client),
        ["elsewhere:2", "fewer:2", "grows:5", "huge:2", "same:2", "short:2", "twice:2"]
    );
    assert_eq!(client.describe_topic("grows").topic_id, id);
}

#[test]
fn every_version_deletes_by_name() {
    let broker = Broker::start();
    let mut client = broker.connect();
    client.create_topic("twice", 1);
    for version in versions::<DeleteTopicsRequest>() {
        client.create_topic("goes", 2);
        assert_eq!(
            delete(&mut client, version, &["missing", "twice", "goes", "twice", "b d"]),
            [3, 42, 0, 3]
        );
        assert_eq!(shapes(&mut client), ["twice:1"]);
    }
}

#[test]
fn version_6_deletes_by_id_or_name_but_not_both() {
    let broker = Broker::start();
    let mut client = broker.connect();
    let [by_id, by_name, both, twice, two_ways] =
        ["by-id", "by-name", "both", "twice", "two-ways"].map(|name| client.create_topic(name, 1));
    let (nil, unknown) = (Uuid::nil(), Uuid::from_u128(7));
    let request = DeleteTopicsRequest::default().with_topics(vec![
        target(None, by_id),
        target(Some("by-name"), nil),
        target(Some("both"), both),
        target(None, twice),
        target(None, twice),
        target(None, two_ways),
        target(Some("two-ways"), nil),
        target(None, unknown),
        target(None, nil),
    ]);
    let results = client.call(6, &request).responses;
    let outcomes = results.iter().map(|result| {
        assert_eq!(result.error_message.is_some(), result.error_code != 0);
        (result.name.as_ref().map(|name| name.as_str()), result.topic_id, result.error_code)
    });
    assert_eq!(
        Vec::from_iter(outcomes),
        [
            (Some("by-id"), by_id, 0),
            (Some("by-name"), by_name, 0),
            (Some("both"), both, 42),
            (None, twice, 42),
            (Some("two-ways"), two_ways, 42),
            (None, unknown, 100),
            (None, nil, 42),
        ]
    );
    assert_eq!(shapes(&mut client), ["both:1", "twice:1", "two-ways:1"]);
}

#[test]
fn deletion_can_be_turned_off() {
    let broker = Broker::start_with(&["delete.topic.enable=false"]);
    let mut client = broker.connect();
    client.create_topic("stays", 1);
    for version in versions::<DeleteTopicsRequest>() {
        assert_eq!(
            delete(&mut client, version, &["stays", "missing"]),
            [if version < 3 { 42 } else { 73 }; 2]
        );
    }
    assert_eq!(shapes(&mut client), ["stays:1"]);
}

/// Kafka allows both, and loses every group's offsets.
#[test]
fn the_offsets_topic_can_be_neither_grown_nor_deleted() {
    let broker = Broker::start();
    let mut client = broker.connect();
    client.call(12, &metadata_for(&[OFFSETS_TOPIC]));
    assert_eq!(grow(&mut client, 3, vec![growth(OFFSETS_TOPIC, 51, None)]), [42]);
    assert_eq!(delete(&mut client, 6, &[OFFSETS_TOPIC]), [42]);
    assert_eq!(shapes(&mut client), ["__consumer_offsets:50"]);
}

#[test]
fn growth_keeps_records_and_deletion_drops_them_through_crashes_and_rebuilds() {
    let mut broker = Broker::start();
    let mut client = broker.connect();
    client.create_topic("grown", 1);
    let first_id = client.create_topic("reborn", 2);
    client.create_topic("gone", 1);
    for topic in ["grown", "reborn", "gone"] {
        client.produce(topic, 0, &["old"]);
    }
    assert_eq!(grow(&mut client, 3, vec![growth("grown", 3, None)]), [0]);
    assert_eq!(delete(&mut client, 6, &["reborn", "gone"]), [0, 0]);
    let second_id = client.create_topic("reborn", 1);
    assert_ne!(first_id, second_id);
    assert_eq!([client.produce("grown", 2, &["added"]), client.produce("reborn", 0, &["new"])], [0, 0]);

    let check = |broker: &Broker| {
        let mut client = broker.connect();
        assert_eq!(shapes(&mut client), ["grown:3", "reborn:1"]);
        assert_eq!(client.describe_topic("reborn").topic_id, second_id);
        assert_eq!([0, 1, 2].map(|index| client.read_texts("grown", index).join(" ")), ["old", "", "added"]);
        assert_eq!(client.read_texts("reborn", 0), ["new"]);
        client.create_topic("gone", 1);
        assert_eq!(client.read("gone", 0), []);
        client.produce("gone", 0, &["again"]);
        client.delete_topic("gone");
    };
    check(&broker);
    for end in [Broker::kill, Broker::stop] {
        end(&mut broker);
        broker.restart();
        check(&broker);
    }
    broker.stop();
    std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    broker.restart();
    check(&broker);
}
