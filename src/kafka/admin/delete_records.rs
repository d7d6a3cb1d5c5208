//! DeleteRecords: moves partitions' starts forward. The cleaner gives the space back later.
//!
//! It answers once the move is committed, and ignores its timeout.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse, TopicName};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::Delete;
use crate::acl::{Kind, Resource};
use crate::batch::Offset;
use crate::broker::{Pending, Sequencer, queues_changed_at};
use crate::kafka::{Call, Check};
use crate::store::QueueId;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Delete, Kind::Topic)]);

const HIGH_WATERMARK: i64 = -1;
/// Producers wait while the store's lock is held, so a long request takes it several times.
const PARTITIONS_PER_UNIT: usize = 2048;

pub fn handle(call: &Call, request: DeleteRecordsRequest) -> Pending<DeleteRecordsResponse> {
    // As in Kafka, a partition that is named twice is answered once, and its last offset counts.
    let mut wanted = IndexMap::<(&TopicName, i32), i64, RandomState>::default();
    for topic in &request.topics {
        wanted.extend(topic.partitions.iter().map(|it| ((&topic.name, it.partition_index), it.offset)));
    }

    let broker = call.broker();
    let mut results = Pending::now(IndexMap::<&TopicName, Vec<_>, RandomState>::default());
    for wanted in Vec::from_iter(wanted).chunks(PARTITIONS_PER_UNIT) {
        let mut log = broker.store.lock();
        let moves: Vec<_> = wanted
            .iter()
            .map(|&((name, index), offset)| {
                call.require(Delete, Resource::Topic(name))?;
                new_start(call, &log, name, index, offset)
            })
            .collect();
        log.trim(moves.iter().flatten().copied(), broker.clock.wall_ms());
        for (&((name, index), _), outcome) in wanted.iter().zip(moves) {
            let result = DeleteRecordsPartitionResult::default().with_partition_index(index);
            results.value.entry(name).or_default().push(match outcome {
                Ok((queue, _)) => result.with_low_watermark(log.queue_start(queue).0),
                Err(error) => result.with_low_watermark(-1).with_error_code(error.code()),
            });
        }
        results.after = queues_changed_at(&log);
    }
    results.map(|results| {
        let topics = results.into_iter().map(|(name, partitions)| {
            DeleteRecordsTopicResult::default().with_name(name.clone()).with_partitions(partitions)
        });
        DeleteRecordsResponse::default().with_topics(topics.collect())
    })
}

fn new_start(
    call: &Call,
    log: &Sequencer<'_>,
    name: &str,
    partition: i32,
    offset: i64,
) -> Result<(QueueId, Offset), ResponseError> {
    let topic = log.machine().catalog.topic(name).ok_or(ResponseError::UnknownTopicOrPartition)?;
    let queue = topic.queue(partition).ok_or(ResponseError::UnknownTopicOrPartition)?;
    call.require_leader(&log.machine().catalog, queue)?;
    if topic.is_internal() || topic.config.role.is_view() {
        return Err(ResponseError::InvalidTopicException);
    }
    if topic.config.cleanup_compact && !topic.config.cleanup_delete {
        return Err(ResponseError::PolicyViolation);
    }
    let end = log.queue(queue).end();
    match offset {
        HIGH_WATERMARK => Ok((queue, end)),
        _ if (0..=end.0).contains(&offset) => Ok((queue, Offset(offset))),
        _ => Err(ResponseError::OffsetOutOfRange),
    }
}
