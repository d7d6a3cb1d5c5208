//! What the store asks of the state that is built from its log.
//!
//! The store calls these for every entry, in the same way for live traffic and for recovery. There is no
//! other way for durable state to change.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::QueueId;
use super::cleaner::Policy;
use crate::batch::{Batch, Offset, TagFilter};

pub trait Machine: Send + 'static {
    type QueueState: QueueState;

    /// Applies a record of an internal queue, and returns the queues that it drops.
    ///
    /// The state must be a function of the latest record of each key, because the checkpoint and
    /// compaction keep no others. An error means that the record comes from a later version.
    fn apply_record(
        &mut self,
        queue: QueueId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Vec<Range<QueueId>>, String>;

    /// Applies a batch of a user's queue to that queue's own state.
    fn apply_batch(&self, state: &mut Self::QueueState, batch: Batch<'_>, time_ms: i64);

    /// What to keep of a queue. `None` means that it was deleted.
    fn policy(&self, queue: QueueId) -> Option<Policy>;

    /// `None` for a queue whose consumers get its own batches as they are.
    fn lens(&self, queue: QueueId) -> Option<Lens>;

    /// Every delayed record that is due before this time has been delivered.
    fn delivered_before_ms(&self) -> i64;

    /// A number that grows whenever a queue is deleted or its policy changes.
    fn policy_revision(&self) -> u64;

    /// The base offsets of the batches whose headers a queue's state is rebuilt from.
    fn remembered_offsets(&self, state: &Self::QueueState, now_ms: i64) -> Vec<Offset>;
}

/// What the consumers of a queue get.
pub struct Lens {
    /// The queue that holds the batches.
    pub source: QueueId,
    pub tags: SmallVec<[Arc<TagFilter>; 1]>,
    pub expires_records: bool,
}

/// State that belongs to one queue. It lives beside the queue's head, and in the checkpoint.
pub trait QueueState: Clone + Default + Send + Sync + 'static {
    /// Writes at least the parts that changed at or after the given append time.
    fn save(&self, since_ms: i64, out: &mut Vec<u8>) -> postcard::Result<()>;

    /// Merges in what `save` wrote, and returns the bytes after it.
    fn load<'a>(&mut self, bytes: &'a [u8]) -> postcard::Result<&'a [u8]>;

    /// Drops whatever was learnt only from batches below `start`. A rebuild from a cleaned log has met
    /// some of those and not others, so what they left behind may be out of date.
    fn forget_below(&mut self, start: Offset);

    /// The first offset of the oldest open transaction.
    fn first_unstable(&self) -> Option<Offset>;

    fn heap_bytes(&self) -> usize;
}

/// A record for an internal queue. No value is a tombstone.
#[derive(Clone, Debug)]
pub struct Record {
    pub queue: QueueId,
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}
