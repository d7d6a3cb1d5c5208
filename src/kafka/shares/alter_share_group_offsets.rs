//! AlterShareGroupOffsets: moves where an empty share group starts. It makes the group if there is none.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse, TopicName};
use kafka_protocol::protocol::VersionRange;

use super::rights::require;
use crate::acl::Operation::Read;
use crate::acl::{Kind, Resource};
use crate::batch::Offset;
use crate::broker::Pending;
use crate::broker::shares::NO_SUCH_PARTITION;
use crate::catalog::Topic;
use crate::kafka::fields::text;
use crate::kafka::{Call, Check};
use crate::shares::Refusal;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Read, Kind::Topic)]);

/// Any start below 0 leaves the choice to `share.auto.offset.reset`.
const UNCHOSEN: i64 = -1;

pub async fn handle(call: Call, request: AlterShareGroupOffsetsRequest) -> AlterShareGroupOffsetsResponse {
    call.settle(respond(&call, request).await).await
}

async fn respond(
    call: &Call,
    request: AlterShareGroupOffsetsRequest,
) -> Pending<AlterShareGroupOffsetsResponse> {
    let mut topics: IndexMap<&str, Vec<_>, RandomState> = IndexMap::default();
    for topic in &request.topics {
        let starts =
            topic.partitions.iter().map(|it| (it.partition_index, Offset(it.start_offset.max(UNCHOSEN))));
        topics.entry(&topic.topic_name).or_default().extend(starts);
    }
    let (topics, denied): (Vec<_>, _) =
        topics.into_iter().partition(|(name, _)| call.may(Read, Resource::Topic(name)));
    let done = match require(call, Read, Resource::Group(&request.group_id)) {
        Ok(()) => call.broker().restart_shares_everywhere(&request.group_id, &topics).await,
        Err(refusal) => Pending::now(Err(refusal)),
    };
    let response = AlterShareGroupOffsetsResponse::default();
    done.map(|outcome| match outcome {
        Ok(found) => {
            let found = found.iter().map(|topic| topic.as_deref().ok_or(NO_SUCH_PARTITION));
            let denials = std::iter::repeat(Err(Refusal::denied(ResponseError::TopicAuthorizationFailed)));
            let all = topics.iter().zip(found).chain(denied.iter().zip(denials));
            response.with_responses(all.map(|((name, starts), found)| answer(name, starts, found)).collect())
        }
        Err(Refusal(error, reason)) => {
            response.with_error_code(error.code()).with_error_message(Some(reason.into()))
        }
    })
}

fn answer(
    name: &str,
    starts: &[(i32, Offset)],
    found: Result<&Topic, Refusal>,
) -> AlterShareGroupOffsetsResponseTopic {
    let partition = |&(index, _): &(i32, Offset)| {
        let partition = AlterShareGroupOffsetsResponsePartition::default().with_partition_index(index);
        match found.and_then(|topic| topic.queue(index).ok_or(NO_SUCH_PARTITION)) {
            Ok(_) => partition,
            Err(Refusal(error, reason)) => {
                partition.with_error_code(error.code()).with_error_message(Some(reason.into()))
            }
        }
    };
    AlterShareGroupOffsetsResponseTopic::default()
        .with_topic_name(TopicName(text(name)))
        .with_topic_id(found.map(|topic| topic.id).unwrap_or_default())
        .with_partitions(starts.iter().map(partition).collect())
}
