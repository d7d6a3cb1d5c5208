//! ListOffsets: a partition's start, its end, or the first record at or after a time.

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse, TopicName};
use kafka_protocol::protocol::VersionRange;
use tokio::time::Instant;

use super::partition::{is_read_committed, open_queue, read_error};
use super::{Call, Check};
use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::batch::{Epoch, Offset};
use crate::broker::{Broker, Pending, queues_changed_at};
use crate::store::read::search::{self, Found};
use crate::store::{LogView, QueueView, StoreError};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 10 };
pub const CHECK: Check = Check(&[(Describe, Kind::Topic)]);

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

const NO_TIMESTAMP: i64 = -1;
const FIRST_WITH_EPOCHS: i16 = 4;
/// The most topics and partitions that are answered on a runtime thread.
const MAX_INLINE_ITEMS: usize = 1000;
/// After this long a request lets others have its thread. Each partition may have a huge batch to decompress.
const TURN: Duration = Duration::from_millis(20);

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
    let (is_quick, opens_batches) = (is_quick(&request), opens_batches(&request));
    let mut listing = Listing::new(call.clone(), request);
    if is_quick {
        listing.work(None);
    }
    while !listing.questions.is_empty() {
        let _turn = match opens_batches {
            true => Some(call.client.in_slow_lane(call.broker().memory.searchers.acquire()).await),
            false => None,
        };
        listing = Broker::off_runtime(move || {
            listing.work(Some(Instant::now() + TURN));
            listing
        })
        .await;
    }
    call.settle(listing.answers).await
}

fn opens_batches(request: &ListOffsetsRequest) -> bool {
    let mut partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    partitions.any(|wanted| wanted.timestamp >= 0 || wanted.timestamp == MAX_TIMESTAMP)
}

/// Whether it is small and needs no disk, so that it need not queue behind reads that do.
fn is_quick(request: &ListOffsetsRequest) -> bool {
    let mut partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    request.topics.len() + partitions.clone().count() <= MAX_INLINE_ITEMS
        && partitions.all(|wanted| wanted.timestamp == LATEST)
}

/// Each partition once, with what is asked of it. `None` if it is named more than once.
type Partitions = IndexMap<i32, Option<ListOffsetsPartition>>;

/// A request that is being answered.
struct Listing {
    call: Call,
    isolation_level: i8,
    /// Those that are left, each with the number of its topic among the answers.
    questions: VecDeque<(usize, indexmap::map::IntoIter<i32, Option<ListOffsetsPartition>>)>,
    answers: Pending<ListOffsetsResponse>,
}

impl Listing {
    fn new(call: Call, request: ListOffsetsRequest) -> Self {
        let mut topics = IndexMap::<TopicName, Partitions>::default();
        for topic in request.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
            let partitions = topics.entry(topic.name).or_default();
            for wanted in topic.partitions {
                partitions
                    .entry(wanted.partition_index)
                    .and_modify(|twice| *twice = None)
                    .or_insert(Some(wanted));
            }
        }
        let named = topics.keys().map(|name| ListOffsetsTopicResponse::default().with_name(name.clone()));
        let answers = Pending::now(ListOffsetsResponse::default().with_topics(named.collect()));
        let questions = topics.into_values().map(Partitions::into_iter).enumerate().collect();
        Self { call, isolation_level: request.isolation_level, questions, answers }
    }

    fn work(&mut self, deadline: Option<Instant>) {
        let Self { call, isolation_level, questions, answers: Pending { value: response, after } } = self;
        let (broker, version) = (call.broker(), call.version);
        let is_over = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        while let Some((number, partitions)) = questions.front_mut() {
            let ListOffsetsTopicResponse { name, partitions: answers, .. } = &mut response.topics[*number];
            let verdict = call.require(Describe, Resource::Topic(name));
            while let Some((index, wanted)) = partitions.next() {
                let find = || {
                    verdict?;
                    let is_read_committed = is_read_committed(*isolation_level)?;
                    let wanted = wanted.ok_or(ResponseError::InvalidRequest)?;
                    if version < first_version_with(wanted.timestamp) {
                        return Err(ResponseError::UnsupportedVersion);
                    }
                    let log = broker.store.lock();
                    *after = queues_changed_at(&log);
                    let topic = log.machine().catalog.topic(name);
                    let queue = open_queue(
                        (&log, &call.routing),
                        (topic, index),
                        wanted.current_leader_epoch,
                        broker.clock.wall_ms(),
                    )?;
                    let (view, epoch) = (log.log(), log.epoch());
                    drop(log);
                    let end = if is_read_committed { queue.stable_end() } else { queue.end() };
                    look_up(&view, &queue, (end, epoch), wanted.timestamp).map_err(|error| read_error(&error))
                };
                let answer = ListOffsetsPartitionResponse::default().with_partition_index(index);
                answers.push(match find() {
                    Ok(Some(found)) => answer
                        .with_offset(found.offset.0)
                        .with_timestamp(found.timestamp_ms)
                        .with_leader_epoch(if version >= FIRST_WITH_EPOCHS { found.epoch.0 } else { -1 }),
                    Ok(None) => answer,
                    Err(error) => answer.with_error_code(error.code()),
                });
                if partitions.len() > 0 && is_over() {
                    return;
                }
            }
            questions.pop_front();
            if is_over() {
                return;
            }
        }
    }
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
        MAX_TIMESTAMP => match search::largest_timestamp(log, queue)? {
            None => search::first_at_or_after(log, queue, NO_TIMESTAMP).map(if_visible),
            found => Ok(if_visible(found)),
        },
        LATEST_TIERED => Ok(None),
        time_ms => search::first_at_or_after(log, queue, time_ms).map(if_visible),
    }
}
