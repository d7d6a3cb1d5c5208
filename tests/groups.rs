//! Consumer groups and their offsets, over the wire. Error codes and reply fields are Apache Kafka 4.4's.

mod admin;
pub mod consumers;
mod membership;
mod offsets;
mod removal;
mod restart;

use bytes::Bytes;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::harness::{Broker, Client, text, topic_name, versions, wait_until};

const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
const OFFSET_METADATA_TOO_LARGE: i16 = 12;
const ILLEGAL_GENERATION: i16 = 22;
const INCONSISTENT_GROUP_PROTOCOL: i16 = 23;
const INVALID_GROUP_ID: i16 = 24;
const UNKNOWN_MEMBER_ID: i16 = 25;
const INVALID_SESSION_TIMEOUT: i16 = 26;
const REBALANCE_IN_PROGRESS: i16 = 27;
const GROUP_ID_NOT_FOUND: i16 = 69;
const MEMBER_ID_REQUIRED: i16 = 79;
const GROUP_MAX_SIZE_REACHED: i16 = 81;
const FENCED_INSTANCE_ID: i16 = 82;

/// Outlasts every test.
const LONG_MS: i32 = 600_000;

fn start() -> Broker {
    Broker::start_with(&[
        "group.initial.rebalance.delay.ms=0",
        "group.min.session.timeout.ms=10",
        "group.max.size=3",
        "group.consumer.assignment.interval.ms=0",
    ])
}

/// Makes a classic group whose one member holds partitions 0 and 1 of a topic.
pub fn found_classic(broker: &Broker, group: &str, topic: &str) {
    assert_eq!(Member::new(broker, group).consume(topic, &[0, 1]), [0, 1]);
}

/// Commits offset 1 of partition 0 in a version that names how long it is kept.
pub fn commit_with_retention(broker: &Broker, group: &str, topic: &str, retention_ms: i64) {
    let mut member = Member::new(broker, group);
    let request = member.commit_request(&[(topic, vec![at(0, 1)])]).with_retention_time_ms(retention_ms);
    assert_eq!(member.client.call(2, &request).topics[0].partitions[0].error_code, 0);
}

fn crash(broker: &mut Broker, members: &mut [&mut Member]) {
    broker.kill();
    broker.restart();
    for member in members {
        member.client = broker.connect();
    }
}

fn group_id(group: &str) -> GroupId {
    GroupId(text(group))
}

/// A group member with a connection of its own.
pub struct Member {
    client: Client,
    group: GroupId,
    id: StrBytes,
    instance_id: Option<StrBytes>,
    generation: i32,
}

impl Member {
    pub fn new(broker: &Broker, group: &str) -> Member {
        Member {
            client: broker.connect(),
            group: group_id(group),
            id: text(""),
            instance_id: None,
            generation: -1,
        }
    }

    fn new_static(broker: &Broker, group: &str, instance_id: &str) -> Member {
        Member { instance_id: Some(text(instance_id)), ..Member::new(broker, group) }
    }

    /// Makes a stable group of one, which is assigned "all".
    fn found(mut self) -> Member {
        assert_eq!(self.join(if self.instance_id.is_some() { 9 } else { 3 }).error_code, 0);
        assert_eq!(self.sync(5, &[(&self.id.clone(), "all")]).assignment, "all");
        self
    }

    /// Joins the group of one that `leader` founded, and leaves both waiting to sync.
    fn join_beside(mut self, leader: &mut Member) -> Member {
        let version = if self.instance_id.is_some() { 9 } else { 3 };
        let parked = self.client.send(version, &self.join_request());
        wait_until("the rebalance to start", || leader.heartbeat(4) == REBALANCE_IN_PROGRESS);
        assert_eq!(leader.join(9).members.len(), 2);
        let joined = self.client.receive(parked);
        assert_eq!((joined.error_code, &joined.leader, joined.members.len()), (0, &leader.id, 0));
        (self.id, self.generation) = (joined.member_id, joined.generation_id);
        self
    }

    fn join_request(&self) -> JoinGroupRequest {
        let range =
            JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata("topics".into());
        JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_session_timeout_ms(LONG_MS)
            .with_rebalance_timeout_ms(LONG_MS)
            .with_protocol_type(text("workers"))
            .with_protocols(vec![range])
    }

    fn join(&mut self, version: i16) -> JoinGroupResponse {
        self.join_with(version, &self.join_request())
    }

    fn join_with(&mut self, version: i16, request: &JoinGroupRequest) -> JoinGroupResponse {
        let response = self.client.call(version, request);
        (self.id, self.generation) = (response.member_id.clone(), response.generation_id);
        response
    }

    fn sync_request(&self, shares: &[(&StrBytes, &'static str)]) -> SyncGroupRequest {
        let assignment = |&(id, share): &(&StrBytes, &'static str)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(id.clone())
                .with_assignment(Bytes::from(share))
        };
        SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text("workers")))
            .with_protocol_name(Some(text("range")))
            .with_assignments(shares.iter().map(assignment).collect())
    }

    fn sync(&mut self, version: i16, shares: &[(&StrBytes, &'static str)]) -> SyncGroupResponse {
        self.client.call(version, &self.sync_request(shares))
    }

    fn heartbeat(&mut self, version: i16) -> i16 {
        let request = HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id(self.generation);
        self.client.call(version, &request).error_code
    }

    fn leave(&mut self, version: i16) -> LeaveGroupResponse {
        let request = LeaveGroupRequest::default().with_group_id(self.group.clone());
        let identity = MemberIdentity::default()
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone());
        let request = if version < 3 {
            request.with_member_id(self.id.clone())
        } else {
            request.with_members(vec![identity])
        };
        self.client.call(version, &request)
    }

    fn commit_request(&self, topics: &[(&str, Vec<OffsetCommitRequestPartition>)]) -> OffsetCommitRequest {
        let topic = |(name, partitions): &(&str, Vec<_>)| {
            OffsetCommitRequestTopic::default()
                .with_name(topic_name(name))
                .with_partitions(partitions.clone())
        };
        OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(topics.iter().map(topic).collect())
    }

    /// Returns each partition's error code.
    fn commit_all(&mut self, version: i16, topics: &[(&str, Vec<OffsetCommitRequestPartition>)]) -> Vec<i16> {
        let response = self.client.call(version, &self.commit_request(topics));
        let mut errors = Vec::new();
        for (topic, partitions) in topics {
            let answers = response.topics.iter().filter(|answer| answer.name.as_str() == *topic);
            let answers: std::collections::HashMap<_, _> = answers
                .flat_map(|topic| &topic.partitions)
                .map(|p| (p.partition_index, p.error_code))
                .collect();
            errors.extend(partitions.iter().map(|partition| answers[&partition.partition_index]));
        }
        errors
    }

    fn commit(&mut self, version: i16, topic: &str, partition: i32, offset: i64) -> i16 {
        self.commit_all(version, &[(topic, vec![at(partition, offset)])])[0]
    }

    /// The group's offsets in these partitions of one topic, or with `None` all of them, sorted.
    fn fetch(&mut self, version: i16, wanted: Option<(&str, &[i32])>) -> Vec<Fetched> {
        // The two shapes of the reply have the same fields in different types.
        macro_rules! flatten {
            ($holder:expr) => {{
                assert_eq!($holder.error_code, 0);
                let partitions = $holder.topics.iter().flat_map(|t| t.partitions.iter().map(move |p| (t, p)));
                let fetched = partitions.map(|(topic, p)| {
                    assert_eq!(p.error_code, 0);
                    let metadata = p.metadata.as_ref().expect("null metadata").to_string();
                    (
                        topic.name.to_string(),
                        p.partition_index,
                        p.committed_offset,
                        p.committed_leader_epoch,
                        metadata,
                    )
                });
                fetched.collect::<Vec<_>>()
            }};
        }
        let mut fetched = if version < 8 {
            let topics = wanted.map(|(name, partitions)| {
                let topic = OffsetFetchRequestTopic::default().with_name(topic_name(name));
                vec![topic.with_partition_indexes(partitions.into())]
            });
            let request = OffsetFetchRequest::default().with_group_id(self.group.clone()).with_topics(topics);
            let response = self.client.call(version, &request);
            flatten!(response)
        } else {
            let topics = wanted.map(|(name, partitions)| {
                let topic = OffsetFetchRequestTopics::default().with_name(topic_name(name));
                vec![topic.with_partition_indexes(partitions.into())]
            });
            let group =
                OffsetFetchRequestGroup::default().with_group_id(self.group.clone()).with_topics(topics);
            let response = self.client.call(version, &OffsetFetchRequest::default().with_groups(vec![group]));
            assert_eq!(response.groups[0].group_id, self.group);
            flatten!(response.groups[0])
        };
        fetched.sort();
        fetched
    }

    fn describe(&mut self, version: i16) -> DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![self.group.clone()]);
        self.client.call(version, &request).groups.remove(0)
    }

    fn state(&mut self) -> String {
        self.describe(5).group_state.to_string()
    }
}

/// Topic, partition, offset, leader epoch and metadata.
type Fetched = (String, i32, i64, i32, String);

fn plain(topic: &str, partition: i32, offset: i64) -> Fetched {
    (topic.into(), partition, offset, -1, String::new())
}

fn at(partition: i32, offset: i64) -> OffsetCommitRequestPartition {
    OffsetCommitRequestPartition::default().with_partition_index(partition).with_committed_offset(offset)
}
