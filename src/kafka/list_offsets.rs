//! ListOffsets: a partition's start, its end, or the first record at or after a time.

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use kafka_protocol::protocol::VersionRange;

use super::Call;
use super::partition::{READ_COMMITTED, open_queue, read_error};
use crate::batch::{Epoch, Offset};
use crate::broker::{Broker, Pending, queues_changed_at};
use crate::store::read::search::{self, Found};
use crate::store::{LogView, Position, QueueView, StoreError};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 10 };

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

const FIRST_WITH_EPOCHS: i16 = 4;
/// The most topics and partitions that are answered on a runtime thread.
const MAX_INLINE_ITEMS: usize = 1000;

fn first_version_with(timestamp: i64) -> i16 {
    match timestamp {
        EARLIEST.. => VERSIONS.min,
        MAX_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        _ => i16::MAX,
    }
}

pub async fn handle(call: Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let pending = if is_quick(&request) {
        answer(call.broker(), request, call.version)
    } else {
        let (broker, version) = (call.client.service.broker.clone(), call.version);
        Broker::off_runtime(move || answer(&broker, request, version)).await
    };
    call.broker().settle(pending).await
}

/// Whether it is small and needs no disk, so that it need not queue behind reads that do.
fn is_quick(request: &ListOffsetsRequest) -> bool {
    let mut partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    request.topics.len() + partitions.clone().count() <= MAX_INLINE_ITEMS
        && partitions.all(|wanted| wanted.timestamp == LATEST)
}

fn answer(broker: &Broker, request: ListOffsetsRequest, version: i16) -> Pending<ListOffsetsResponse> {
    let mut mentions: HashMap<&str, HashMap<i32, usize>> = HashMap::default();
    for topic in &request.topics {
        let mentions = mentions.entry(topic.name.as_str()).or_default();
        for partition in &topic.partitions {
            *mentions.entry(partition.partition_index).or_default() += 1;
        }
    }
    let (mut response, mut after) = (ListOffsetsResponse::default(), Position(0));
    for topic in &request.topics {
        let mentions = &mentions[topic.name.as_str()];
        let answers = topic.partitions.iter().map(|wanted| {
            let index = wanted.partition_index;
            let mut find = || {
                if mentions[&index] > 1 {
                    return Err(ResponseError::InvalidRequest);
                }
                if version < first_version_with(wanted.timestamp) {
                    return Err(ResponseError::UnsupportedVersion);
                }
                let log = broker.store.lock();
                after = queues_changed_at(&log);
                let queue = open_queue(
                    &log,
                    log.machine().catalog.topic(&topic.name),
                    index,
                    wanted.current_leader_epoch,
                )?;
                let (view, epoch) = (log.log(), log.epoch());
                drop(log);
                let end =
                    if request.isolation_level == READ_COMMITTED { queue.stable_end() } else { queue.end() };
                look_up(&view, &queue, (end, epoch), wanted.timestamp).map_err(|error| read_error(&error))
            };
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(index);
            match find() {
                Ok(Some(found)) => answer
                    .with_offset(found.offset.0)
                    .with_timestamp(found.timestamp_ms)
                    .with_leader_epoch(if version >= FIRST_WITH_EPOCHS { found.epoch.0 } else { -1 }),
                Ok(None) => answer,
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        response.topics.push(
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(answers.collect()),
        );
    }
    Pending { value: response, after }
}

/// `end` is how far the reader may see.
fn look_up(
    log: &LogView,
    queue: &QueueView,
    (end, epoch): (Offset, Epoch),
    timestamp: i64,
) -> Result<Option<Found>, StoreError> {
    let if_visible = |found: Option<Found>| found.filter(|found| found.offset < end);
    match timestamp {
        LATEST => Ok(Some(Found { offset: end, timestamp_ms: -1, epoch })),
        EARLIEST | EARLIEST_LOCAL => {
            let epoch = search::epoch_at(log, queue, queue.start())?.unwrap_or(epoch);
            Ok(Some(Found { offset: queue.start(), timestamp_ms: -1, epoch }))
        }
        MAX_TIMESTAMP => search::largest_timestamp(log, queue).map(if_visible),
        LATEST_TIERED => Ok(None),
        time_ms => search::first_at_or_after(log, queue, time_ms).map(if_visible),
    }
}
