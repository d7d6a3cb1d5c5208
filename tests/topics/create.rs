//! CreateTopics.

use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::{BrokerId, CreateTopicsRequest};

use super::{OFFSETS_TOPIC, shapes};
use crate::harness::{Broker, Client, new_topic, text, versions};

fn assigned(name: &str, assignments: &[(i32, &[i32])]) -> CreatableTopic {
    let assignment = |&(partition, nodes): &(i32, &[i32])| {
        CreatableReplicaAssignment::default()
            .with_partition_index(partition)
            .with_broker_ids(nodes.iter().copied().map(BrokerId).collect())
    };
    let assignments = assignments.iter().map(assignment).collect();
    new_topic(name, -1, &[]).with_replication_factor(-1).with_assignments(assignments)
}

/// Sends the topics in one request and expects each one's error.
#[track_caller]
fn expect(client: &mut Client, version: i16, cases: &[(CreatableTopic, i16)]) {
    let request =
        CreateTopicsRequest::default().with_topics(cases.iter().map(|case| case.0.clone()).collect());
    let results = client.call(version, &request).topics;
    let mut expected: Vec<_> = cases.iter().map(|(topic, error)| (&topic.name, *error)).collect();
    expected.dedup();
    assert_eq!(Vec::from_iter(results.iter().map(|result| (&result.name, result.error_code))), expected);
    for result in results {
        assert_eq!(result.error_message.is_some(), result.error_code != 0, "{result:?}");
        if result.error_code != 0 {
            assert_eq!((result.num_partitions, result.replication_factor), (-1, -1));
            assert_eq!((result.topic_id.is_nil(), result.configs), (true, Some(vec![])));
        }
    }
}

#[test]
fn every_version_creates_a_topic_and_reports_what_it_got() {
    let broker = Broker::start_with(&["num.partitions=3", "log.retention.bytes=9"]);
    let mut client = broker.connect();
    for version in versions::<CreateTopicsRequest>() {
        let name = format!("t{version}");
        let topic = new_topic(&name, -1, &[("retention.ms", "x"), ("retention.ms", "5")]);
        let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(-1)]);
        let result = client.call(version, &request).topics.remove(0);
        assert_eq!((result.name.as_str(), result.error_code, result.error_message), (&*name, 0, None));
        let described = client.describe_topic(&name);
        assert_eq!(described.partitions.len(), 3);
        assert_eq!(result.topic_id == described.topic_id, version >= 7);
        if version >= 5 {
            assert_eq!((result.num_partitions, result.replication_factor), (3, 1));
            let configs = result.configs.unwrap();
            assert!(configs.is_sorted_by_key(|config| config.name.as_str()));
            for (name, value, source) in
                [("retention.ms", "5", 1), ("retention.bytes", "9", 4), ("cleanup.policy", "delete", 5)]
            {
                let config = configs.iter().find(|config| config.name.as_str() == name).unwrap();
                assert_eq!((config.value.as_deref(), config.config_source), (Some(value), source));
                assert!(!config.read_only && !config.is_sensitive);
            }
        }
    }
}

#[test]
fn each_bad_topic_gets_its_own_error_and_spares_the_rest() {
    let broker = Broker::start();
    let mut client = broker.connect();
    client.create_topic("a.b", 1);
    let null_config = CreatableTopicConfig::default().with_name(text("retention.ms")).with_value(None);
    for version in versions::<CreateTopicsRequest>() {
        let cases = [
            (new_topic("a.b", 0, &[("x", "y")]), 36),
            (new_topic("a_b", 1, &[]), 17),
            (new_topic("", 1, &[]), 17),
            (new_topic(&"x".repeat(250), 1, &[]), 17),
            (new_topic(&"\u{1}".repeat(32_767), 1, &[]), 17),
            (new_topic("twice", 1, &[]), 42),
            (new_topic("twice", 2, &[]), 42),
            (new_topic("__cluster_metadata", 1, &[]), 42),
            (new_topic("good", 2, &[]), 0),
            (new_topic("none", 0, &[]).with_replication_factor(2), 37),
            (new_topic("negative", -2, &[]), 37),
            (new_topic("huge", i32::MAX, &[]), 44),
            (new_topic("no-copy", 0, &[]).with_replication_factor(0), 38),
            (new_topic("two-copies", 1, &[]).with_replication_factor(2), 38),
            (new_topic("unknown-key", 0, &[("x", "y")]), 40),
            (new_topic("long-key", 1, &[(&"\u{1}".repeat(32_767), "y")]), 40),
            (new_topic("bad-value", 1, &[("cleanup.policy", "shred")]), 40),
            (new_topic("null-value", 1, &[]).with_configs(vec![null_config.clone()]), 40),
        ];
        expect(&mut client, version, &cases);
        assert_eq!(shapes(&mut client), ["a.b:1", "good:2"]);
        client.delete_topic("good");
    }
}

#[test]
fn a_manual_assignment_must_put_each_partition_on_this_broker() {
    let broker = Broker::start_with(&["node.id=1"]);
    let mut client = broker.connect();
    let cases = [
        (assigned("good", &[(1, &[1]), (0, &[1])]), 0),
        (assigned("gap", &[(1, &[1])]), 39),
        (assigned("negative", &[(-1, &[1])]), 39),
        (assigned("repeated", &[(0, &[1]), (0, &[1])]), 39),
        (assigned("elsewhere", &[(0, &[2])]), 39),
        (assigned("twice-here", &[(0, &[1, 1])]), 39),
        (assigned("nowhere", &[(0, &[])]), 39),
        (assigned("with-count", &[(0, &[1])]).with_num_partitions(1), 42),
        (assigned("with-factor", &[(0, &[1])]).with_replication_factor(1), 42),
    ];
    expect(&mut client, 7, &cases);
    assert_eq!(shapes(&mut client), ["good:2"]);
}

#[test]
fn validating_creates_nothing() {
    let broker = Broker::start();
    let mut client = broker.connect();
    let topics = vec![new_topic("good", 2, &[]), new_topic("bad", 0, &[])];
    let results =
        client.call(7, &CreateTopicsRequest::default().with_topics(topics).with_validate_only(true)).topics;
    assert_eq!(
        Vec::from_iter(results.iter().map(|topic| (topic.error_code, topic.num_partitions))),
        [(0, 2), (37, -1)]
    );
    assert_eq!(client.list_topics(), []);
}

/// Kafka has no such limit, misses a collision within one request, and lets internal topics take any shape.
#[test]
fn the_partition_limit_and_reserved_names_hold_within_a_request() {
    let broker = Broker::start_with(&["max.partitions=4", "offsets.topic.num.partitions=5"]);
    let mut client = broker.connect();
    let cases = [
        (new_topic("a.b", 3, &[]), 0),
        (new_topic("a_b", 1, &[]), 17),
        (new_topic("too-many", 2, &[]), 44),
        (new_topic("__consumer.offsets", 1, &[]), 17),
        (new_topic("__transaction_state", 1, &[]), 42),
        (new_topic(OFFSETS_TOPIC, 1, &[]), 37),
        (new_topic("fits", 1, &[]), 0),
    ];
    expect(&mut client, 7, &cases);
    expect(&mut client, 7, &[(new_topic(OFFSETS_TOPIC, 5, &[("cleanup.policy", "compact")]), 0)]);
    assert_eq!(shapes(&mut client), ["__consumer_offsets:5", "a.b:3", "fits:1"]);
}

#[test]
fn a_request_may_hold_more_than_a_segment() {
    let mut broker = Broker::start_with(&["mappedFileSizeCommitLog=4194304"]);
    let replicas = vec!["1000000:1"; 3000].join(",");
    let configs = [("leader.replication.throttled.replicas", &*replicas)];
    let cases: Vec<_> = (0..200).map(|index| (new_topic(&format!("t{index}"), 1, &configs), 0)).collect();
    expect(&mut broker.connect(), 4, &cases);
    broker.kill();
    broker.restart();
    assert_eq!(broker.connect().list_topics().len(), 200);
}

#[test]
fn of_several_clients_that_create_one_topic_exactly_one_succeeds() {
    let broker = Broker::start();
    let request = CreateTopicsRequest::default().with_topics(vec![new_topic("orders", 1, &[])]);
    let mut clients: Vec<_> = (0..8).map(|_| broker.connect()).collect();
    let sent: Vec<_> = clients.iter_mut().map(|client| client.send(7, &request)).collect();
    let replies = clients.iter_mut().zip(sent).map(|(client, sent)| client.receive(sent));
    let mut errors: Vec<_> = replies.map(|reply| reply.topics[0].error_code).collect();
    errors.sort();
    assert_eq!(errors, [0, 36, 36, 36, 36, 36, 36, 36]);
}
