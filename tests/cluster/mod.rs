//! Clusters of real processes, as clients see them.

mod acks;
mod commands;
mod controller;
mod damage;
mod failover;
mod forwarding;
mod links;
mod load;
mod routing;
mod sets;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{JoinGroupRequest, OffsetCommitRequest, OffsetFetchRequest, ProduceRequest};

use crate::harness::{Client, Topic, batch_of, error, produced, text, topic_name};

/// So that a busy machine does not depose a master that a test relies on.
const PATIENT: &str = "broker.session.timeout.ms=6000";

fn outcome<T>(code: i16, value: T) -> Result<T, ResponseError> {
    error(code).map_or(Ok(value), Err)
}

/// One record for partition 0.
fn one(topic: &Topic, acks: i16, value: &str) -> ProduceRequest {
    topic.produce([(0, batch_of(&[value]))]).with_acks(acks)
}

#[track_caller]
fn write(client: &mut Client, request: &ProduceRequest) -> Result<i64, ResponseError> {
    let answer = produced(client.call(12, request)).remove(0);
    outcome(answer.error_code, answer.base_offset)
}

#[track_caller]
fn commit_offset(client: &mut Client, group: &str, topic: &Topic, offset: i64) -> Result<(), ResponseError> {
    let partitions = vec![OffsetCommitRequestPartition::default().with_committed_offset(offset)];
    let topic =
        OffsetCommitRequestTopic::default().with_name(topic_name(&topic.name)).with_partitions(partitions);
    let request = OffsetCommitRequest::default().with_group_id(text(group).into()).with_topics(vec![topic]);
    outcome(client.call(8, &request).topics[0].partitions[0].error_code, ())
}

#[track_caller]
fn committed_offset(client: &mut Client, group: &str, topic: &Topic) -> Result<i64, ResponseError> {
    let topic =
        OffsetFetchRequestTopic::default().with_name(topic_name(&topic.name)).with_partition_indexes(vec![0]);
    let request =
        OffsetFetchRequest::default().with_group_id(text(group).into()).with_topics(Some(vec![topic]));
    let response = client.call(7, &request);
    outcome(response.error_code, ()).map(|()| response.topics[0].partitions[0].committed_offset)
}

fn join_request(group: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(text(group).into())
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("range"))])
}
