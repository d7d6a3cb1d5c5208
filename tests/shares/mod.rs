//! Share groups, through the real binary.

mod delivery;
mod offsets;
mod restart;

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::share_acknowledge_request::{
    AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch,
};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::*;
use uuid::Uuid;

use crate::harness::{Broker, Client, FOR_EVER_MS, Topic, error, records_in, text, topic_name, wait_for};

pub const GROUP: &str = "workers";
pub const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;

/// An acquired record's offset, its value and its count of deliveries.
type Got = (i64, String, i16);

pub fn group_id() -> GroupId {
    GroupId(text(GROUP))
}

/// Each value is its offset, so that a record that comes under another's offset shows.
pub fn write(client: &mut Client, topic: &Topic, offsets: RangeInclusive<i64>) {
    let values: Vec<_> = offsets.clone().map(|offset| offset.to_string()).collect();
    assert_eq!(client.produce(&topic.name, 0, &values), *offsets.start());
}

pub fn got(offsets: impl IntoIterator<Item = i64>, deliveries: i16) -> Vec<Got> {
    offsets.into_iter().map(|offset| (offset, offset.to_string(), deliveries)).collect()
}

fn acquired(response: ShareFetchResponse) -> Vec<Got> {
    assert_eq!(error(response.error_code), None);
    let mut all = Vec::new();
    for partition in response.responses.iter().flat_map(|topic| &topic.partitions) {
        assert_eq!(error(partition.error_code), None);
        for record in records_in(partition.records.as_ref().unwrap()) {
            let mut ranges = partition.acquired_records.iter();
            let range = ranges.find(|it| (it.first_offset..=it.last_offset).contains(&record.offset));
            all.extend(range.map(|range| (record.offset, record.text().to_owned(), range.delivery_count)));
        }
    }
    all
}

/// Takes each partition's index and start.
fn moves(topic: &Topic, starts: impl Iterator<Item = (i32, i64)>) -> AlterShareGroupOffsetsRequestTopic {
    let partition = AlterShareGroupOffsetsRequestPartition::default();
    let starts =
        starts.map(|(index, start)| partition.clone().with_partition_index(index).with_start_offset(start));
    let moves = AlterShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name(&topic.name));
    moves.with_partitions(starts.collect())
}

fn alter(
    client: &mut Client,
    group: &str,
    topics: Vec<AlterShareGroupOffsetsRequestTopic>,
) -> Option<ResponseError> {
    let request = AlterShareGroupOffsetsRequest::default().with_group_id(GroupId(text(group)));
    error(client.call(0, &request.with_topics(topics)).error_code)
}

pub fn move_to(client: &mut Client, topic: &Topic, start: i64) -> Option<ResponseError> {
    alter(client, GROUP, vec![moves(topic, [(0, start)].into_iter())])
}

/// The topics of which the group keeps anything.
fn known_topics(client: &mut Client) -> Vec<String> {
    let group = DescribeShareGroupOffsetsRequestGroup::default().with_group_id(group_id()).with_topics(None);
    let response = client.call(0, &DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]));
    response.groups[0].topics.iter().map(|topic| topic.topic_name.to_string()).collect()
}

/// A topic that holds one batch, and a group that starts at its first record.
fn queue(broker: &Broker, offsets: RangeInclusive<i64>) -> Topic {
    let mut client = broker.connect();
    let topic = Topic::create(&mut client, 1, &[]);
    write(&mut client, &topic, offsets);
    assert_eq!(move_to(&mut client, &topic, 0), None);
    topic
}

/// A consumer of partition 0, with a connection of its own.
pub struct Member {
    client: Client,
    id: &'static str,
    topic: Uuid,
    pub epoch: i32,
    session_epoch: i32,
}

impl Member {
    pub fn new(broker: &Broker, id: &'static str, topic: &Topic) -> Member {
        Member { client: broker.connect(), id, topic: topic.id, epoch: 0, session_epoch: 0 }
    }

    pub fn beat(&mut self, topic: Option<&Topic>) -> ShareGroupHeartbeatResponse {
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(group_id())
            .with_member_id(text(self.id))
            .with_member_epoch(self.epoch)
            .with_subscribed_topic_names(topic.map(|topic| vec![topic_name(&topic.name)]));
        let response = self.client.call(1, &request);
        self.epoch = response.member_epoch;
        response
    }

    pub fn join(&mut self, topic: &Topic) {
        wait_for("an assignment", || self.beat(Some(topic)).assignment?.topic_partitions.pop());
    }

    fn next_session_epoch(&mut self) -> i32 {
        self.session_epoch += 1;
        self.session_epoch - 1
    }

    fn request(&mut self, max_wait_ms: i32) -> ShareFetchRequest {
        let topic = FetchTopic::default().with_topic_id(self.topic);
        ShareFetchRequest::default()
            .with_group_id(Some(group_id()))
            .with_member_id(Some(text(self.id)))
            .with_share_session_epoch(self.next_session_epoch())
            .with_max_wait_ms(max_wait_ms)
            .with_min_bytes(1)
            .with_max_records(10)
            .with_batch_size(10)
            .with_topics(vec![topic.with_partitions(vec![FetchPartition::default()])])
    }

    pub fn fetch(&mut self, max_wait_ms: i32) -> Vec<Got> {
        let request = self.request(max_wait_ms);
        acquired(self.client.call(1, &request))
    }

    /// Waits until there is something.
    pub fn take(&mut self) -> Vec<Got> {
        self.fetch(FOR_EVER_MS)
    }

    pub fn acknowledge(&mut self, offsets: RangeInclusive<i64>, types: &[i8]) -> Option<ResponseError> {
        let batch = AcknowledgementBatch::default()
            .with_first_offset(*offsets.start())
            .with_last_offset(*offsets.end())
            .with_acknowledge_types(types.into());
        let partition = AcknowledgePartition::default().with_acknowledgement_batches(vec![batch]);
        let topic = AcknowledgeTopic::default().with_topic_id(self.topic).with_partitions(vec![partition]);
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(Some(group_id()))
            .with_member_id(Some(text(self.id)))
            .with_share_session_epoch(self.next_session_epoch())
            .with_topics(vec![topic]);
        let response = self.client.call(1, &request);
        error(response.error_code).or_else(|| error(response.responses[0].partitions[0].error_code))
    }
}
