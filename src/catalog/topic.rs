//! A topic, and the map between its partitions and their queues.
//!
//! The map is a list of ranges, so a topic's size does not depend on its partition count.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use uuid::Uuid;

use crate::settings::TopicConfig;
use crate::store::QueueId;

/// A topic as of one record. A change replaces it, so it can be read outside any lock.
#[derive(Clone, Debug)]
pub struct Topic {
    pub id: Uuid,
    pub name: Arc<str>,
    /// The broker's defaults with `overrides` laid over them.
    pub config: Arc<TopicConfig>,
    pub overrides: BTreeMap<String, String>,
    pub(super) ranges: QueueRanges,
}

impl Topic {
    pub fn partition_count(&self) -> i32 {
        self.ranges.partition_count()
    }

    pub fn queue(&self, partition: i32) -> Option<QueueId> {
        let spans = &self.ranges.0;
        let span = spans.get(spans.partition_point(|span| span.partitions.end <= partition))?;
        (partition >= 0).then(|| span.first_queue.plus((partition - span.partitions.start) as u64))
    }

    pub fn partition_of(&self, queue: QueueId) -> Option<i32> {
        let spans = &self.ranges.0;
        let span = spans.get(spans.partition_point(|span| span.queues().end <= queue))?;
        queue.0.checked_sub(span.first_queue.0).map(|index| span.partitions.start + index as i32)
    }

    /// The replica set of a partition. That of a view's is its source's: see [`super::Catalog::holder`].
    pub fn set_of(&self, partition: i32) -> Option<u32> {
        self.ranges.set_of(partition)
    }

    /// The topic's queues in partition order: one range for its creation and one for each growth, on each set.
    pub fn queue_ranges(&self) -> impl Iterator<Item = Range<QueueId>> {
        self.ranges.iter()
    }

    /// Whether its consumers may get other records than its queues hold.
    pub fn is_filtered(&self) -> bool {
        self.config.role.is_view() || self.config.expires_records
    }

    /// What keeps its keys apart from other topics' in the key index.
    pub fn key_space(&self) -> QueueId {
        self.queue(0).expect("a topic has a partition")
    }

    pub fn is_internal(&self) -> bool {
        self.queue(0).is_some_and(QueueId::is_internal)
    }

    /// What the topic counts towards the broker's limit on partitions.
    pub(super) fn user_partitions(&self) -> u64 {
        if self.is_internal() { 0 } else { self.partition_count() as u64 }
    }
}

/// Non-empty ranges of queue ids, ascending and below [`QueueId::LIMIT`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct QueueRanges(SmallVec<[Span; 1]>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    first_queue: QueueId,
    partitions: Range<i32>,
    set: u32,
}

impl Span {
    fn queues(&self) -> Range<QueueId> {
        self.first_queue..self.first_queue.plus(self.partitions.len() as u64)
    }
}

impl QueueRanges {
    /// Adds `count` partitions, or returns `None` if that would break the invariant or Kafka's numbering.
    pub fn push(&mut self, first_queue: QueueId, count: u32, set: u32) -> Option<()> {
        let floor = self.0.last().map_or(QueueId::FIRST_GROUP, |span| span.queues().end);
        let ceiling = QueueId(QueueId::LIMIT.0 - u64::from(count));
        let partitions = self.partition_count()..self.partition_count().checked_add_unsigned(count)?;
        (count > 0 && (floor..=ceiling).contains(&first_queue))
            .then(|| self.0.push(Span { first_queue, partitions, set }))
    }

    pub fn partition_count(&self) -> i32 {
        self.0.last().map_or(0, |span| span.partitions.end)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<QueueId>> {
        self.0.iter().map(Span::queues)
    }

    /// The set of each range, and how many partitions it has.
    pub fn runs(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().map(|span| (span.set, span.partitions.len() as u32))
    }

    pub fn set_of(&self, partition: i32) -> Option<u32> {
        self.0.get(self.0.partition_point(|span| span.partitions.end <= partition)).map(|span| span.set)
    }

    pub fn starts_with(&self, earlier: &QueueRanges) -> bool {
        self.0.starts_with(&earlier.0)
    }
}
