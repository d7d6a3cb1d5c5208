//! OffsetCommit. A commit of a size that Kafka accepts is atomic; a larger one is taken in slices, between
//! which others get the store's lock and the log catches up.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kafka_protocol::protocol::VersionRange;

use super::reading::{error_code, identity};
use crate::broker::{OffsetCommit, Pending};
use crate::groups::{Caller, Committed};
use crate::kafka::reply::encode;
use crate::kafka::{Call, Frame, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 2, max: 9 };

const SLICE_BYTES: usize = 1 << 20;
/// What a record takes besides its group, topic and metadata.
const RECORD_OVERHEAD_BYTES: usize = 40;
const DEFAULT_RETENTION: i64 = -1;

type Entry<'a> = (&'a str, &'a OffsetCommitRequestPartition);
type Outcomes = Vec<Result<(), ResponseError>>;

pub fn handle(call: Call, request: OffsetCommitRequest) -> Result<Reply, Violation> {
    let entries = entries(&request);
    if slice_length(&request, &entries) < entries.len() {
        return Ok(Reply::Later(Box::pin(commit_in_slices(call, request))));
    }
    let Pending { value, after } = commit(&call, &request, &entries);
    Ok(Reply::After(after, respond(&call, &request, value)?))
}

async fn commit_in_slices(call: Call, request: OffsetCommitRequest) -> Result<Frame, Violation> {
    let entries = entries(&request);
    let mut done = Pending::now(Outcomes::with_capacity(entries.len()));
    while let rest @ [_, ..] = &entries[done.value.len()..] {
        call.broker().store.room().await;
        let slice = commit(&call, &request, &rest[..slice_length(&request, rest)]);
        done.value.extend(slice.value);
        done.after = slice.after;
        tokio::task::yield_now().await;
    }
    respond(&call, &request, call.broker().settle(done).await)
}

fn entries(request: &OffsetCommitRequest) -> Vec<Entry<'_>> {
    let topics = request.topics.iter();
    topics
        .flat_map(|topic| topic.partitions.iter().map(|partition| (topic.name.as_str(), partition)))
        .collect()
}

fn metadata(partition: &OffsetCommitRequestPartition) -> &str {
    partition.committed_metadata.as_deref().unwrap_or_default()
}

/// How many of the entries make the next slice: at least one, if there is one.
fn slice_length(request: &OffsetCommitRequest, entries: &[Entry<'_>]) -> usize {
    let mut bytes = 0;
    let last = entries.iter().position(|(topic, partition)| {
        bytes += RECORD_OVERHEAD_BYTES + request.group_id.len() + topic.len() + metadata(partition).len();
        bytes >= SLICE_BYTES
    });
    last.map_or(entries.len(), |last| last + 1)
}

fn commit(call: &Call, request: &OffsetCommitRequest, entries: &[Entry<'_>]) -> Pending<Outcomes> {
    let broker = call.broker();
    let group = Arc::from(request.group_id.as_str());
    let now_ms = broker.clock.wall_ms();
    let expire_time_ms = (request.retention_time_ms != DEFAULT_RETENTION)
        .then(|| now_ms.saturating_add(request.retention_time_ms));
    let commits = entries.iter().map(|&(topic, sent)| {
        let (partition, offset) = (sent.partition_index, sent.committed_offset);
        let committed =
            Committed::new(offset, sent.committed_leader_epoch, metadata(sent), now_ms, expire_time_ms);
        OffsetCommit {
            topic,
            partition,
            record: committed.record(&group, topic, partition, &broker.settings.groups),
        }
    });
    let caller = Caller {
        group: &group,
        generation: request.generation_id_or_member_epoch,
        identity: identity(&request.member_id, &request.group_instance_id),
    };
    broker.commit_offsets(caller, commits.collect())
}

fn respond(call: &Call, request: &OffsetCommitRequest, outcomes: Outcomes) -> Result<Frame, Violation> {
    let mut codes = outcomes.into_iter().map(|outcome| match outcome {
        Err(ResponseError::GroupIdNotFound) if call.version < 9 => ResponseError::IllegalGeneration.code(),
        outcome => error_code(outcome),
    });
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut codes).map(|(partition, code)| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code)
        });
        OffsetCommitResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    encode(&OffsetCommitResponse::default().with_topics(topics.collect()), call.version, call.correlation_id)
}
