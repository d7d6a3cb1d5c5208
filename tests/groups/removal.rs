//! Groups and offsets that are deleted or expire stay gone.

use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};

use super::consumers::Consumer;
use super::*;

const INVALID_REQUEST: i16 = 42;
const NON_EMPTY_GROUP: i16 = 68;
const GROUP_SUBSCRIBED_TO_TOPIC: i16 = 86;

impl Member {
    fn delete_group(&mut self) -> i16 {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.group.clone()]);
        self.client.call(2, &request).results[0].error_code
    }

    fn delete_offset(&mut self, topic: &str) -> i16 {
        let topic = OffsetDeleteRequestTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![OffsetDeleteRequestPartition::default()]);
        let request =
            OffsetDeleteRequest::default().with_group_id(self.group.clone()).with_topics(vec![topic]);
        self.client.call(0, &request).topics[0].partitions[0].error_code
    }

    /// Commits to the first partition of both topics, to be kept for a millisecond.
    fn commit_briefly(&mut self) {
        let request = self.commit_request(&[("read", vec![at(0, 1)]), ("unread", vec![at(0, 2)])]);
        let response = self.client.call(4, &request.with_retention_time_ms(1));
        assert!(response.topics.iter().all(|topic| topic.partitions[0].error_code == 0));
    }
}

fn with_topics(broker: Broker) -> Broker {
    for topic in ["read", "unread"] {
        broker.connect().create_topic(topic, 1);
    }
    broker
}

fn listed(broker: &Broker) -> Vec<String> {
    let groups = broker.connect().call(5, &ListGroupsRequest::default()).groups;
    groups.iter().map(|group| group.group_id.to_string()).collect()
}

#[test]
fn deletions_spare_what_is_in_use_and_outlast_a_kill() {
    let mut broker = with_topics(start());
    let (mut classic, mut consumer) =
        (Member::new(&broker, "old"), Consumer::join(&broker, "new", "a", "read"));
    classic.consume("read", &[0]);
    for member in [&mut classic, &mut consumer.member] {
        assert_eq!(["read", "unread"].map(|topic| member.commit(9, topic, 0, 1)), [0, 0]);
        assert_eq!(
            ["read", "unread"].map(|topic| member.delete_offset(topic)),
            [GROUP_SUBSCRIBED_TO_TOPIC, 0]
        );
        assert_eq!(member.delete_group(), NON_EMPTY_GROUP);
    }
    crash(&mut broker, &mut [&mut classic, &mut consumer.member]);
    classic.leave(5);
    consumer.leave();
    for member in [&mut classic, &mut consumer.member] {
        assert_eq!(member.fetch(9, None), [plain("read", 0, 1)]);
        assert_eq!(member.delete_group(), 0);
    }
    crash(&mut broker, &mut [&mut classic, &mut consumer.member]);
    assert_eq!(listed(&broker), [""; 0]);
    for member in [&mut classic, &mut consumer.member] {
        assert_eq!((member.fetch(9, None), member.delete_group()), (vec![], GROUP_ID_NOT_FOUND));
    }
}

#[test]
fn unread_offsets_expire_and_a_group_goes_with_its_last() {
    let settings = ["offsets.retention.check.interval.ms=10", "group.initial.rebalance.delay.ms=0"];
    let mut broker = with_topics(Broker::start_with(&settings));
    let (mut member, mut lasting) = (Member::new(&broker, "brief"), Member::new(&broker, "lasting"));
    assert_eq!(lasting.commit(9, "unread", 0, 3), 0);
    member.consume("read", &[0]);
    member.commit_briefly();
    wait_until("the unread offset to expire", || member.fetch(9, None) == [plain("read", 0, 1)]);

    crash(&mut broker, &mut [&mut member]);
    assert_eq!(member.fetch(9, None), [plain("read", 0, 1)]);
    member.leave(5);
    wait_until("the group to expire", || listed(&broker) == ["lasting"]);
    crash(&mut broker, &mut [&mut member, &mut lasting]);
    assert_eq!((member.fetch(9, None), lasting.fetch(9, None)), (vec![], vec![plain("unread", 0, 3)]));
}

/// Has offsets in all partitions of a new topic, whose tombstones take several slices.
fn long_named(broker: &Broker, topic: &str) -> Member {
    broker.connect().create_topic(topic, 600);
    let mut member = Member::new(broker, &"g".repeat(32_767));
    let offsets = (0..600).map(|partition| at(partition, 1)).collect();
    assert_eq!(member.commit_all(9, &[(topic, offsets)]), [0; 600]);
    member
}

#[test]
fn a_deletion_of_offsets_in_slices_answers_every_repeat() {
    let broker = start();
    let mut member = long_named(&broker, "wide");
    let indexes = || std::iter::repeat_n(0, 40_000).chain(2..=600);
    let partitions =
        indexes().map(|index| OffsetDeleteRequestPartition::default().with_partition_index(index));
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(topic_name("wide"))
        .with_partitions(partitions.collect());
    let request = OffsetDeleteRequest::default().with_group_id(member.group.clone()).with_topics(vec![topic]);
    let answers = member.client.call(0, &request).topics.remove(0).partitions;
    let expected = indexes().map(|index| (index, if index == 600 { UNKNOWN_TOPIC_OR_PARTITION } else { 0 }));
    assert!(answers.iter().map(|answer| (answer.partition_index, answer.error_code)).eq(expected));
    assert_eq!(member.fetch(9, None), [plain("wide", 1, 1)]);
}

#[test]
fn a_topic_with_very_many_offsets_loses_them_only_if_it_is_deleted() {
    let mut broker = with_topics(start());
    let mut member = long_named(&broker, "wide");
    assert_eq!(member.commit(9, "read", 0, 2), 0);
    let twice = DeleteTopicsRequest::default().with_topic_names(vec![topic_name("wide"); 2]);
    assert_eq!(member.client.call(5, &twice).responses[0].error_code, INVALID_REQUEST);
    assert_eq!(member.fetch(9, None).len(), 601);
    member.client.delete_topic("wide");
    member.client.create_topic("wide", 600);
    crash(&mut broker, &mut [&mut member]);
    assert_eq!(member.fetch(9, None), [plain("read", 0, 2)]);
}
