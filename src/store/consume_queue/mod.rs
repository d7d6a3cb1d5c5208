//! The ConsumeQueues: for every queue, where in the log each of its batches lies.
//!
//! There is no file per queue. The entries of unsealed segments are in memory, chained by queue. Sealing
//! writes a segment's entries as one immutable file in which each queue is one contiguous run. All of it
//! is derived, and can be rebuilt from the log.

pub mod head;
pub mod lookup;
pub mod open;
pub mod sealed;
pub mod table;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::commit_log::envelope::{ENVELOPE_BYTES, Entry};
use crate::batch::{Epoch, Offset};

/// The bytes of an [`IndexEntry`] on disk.
pub const INDEX_ENTRY_BYTES: u64 = 32;

/// What a ConsumeQueue knows of one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEntry {
    pub first_offset: Offset,
    pub last_offset_delta: u32,
    /// Where in the data file its envelope starts.
    pub place: u32,
    /// The bytes of the envelope and the batch.
    pub size: u32,
    pub epoch: Epoch,
    /// The batch's own largest timestamp, which need not follow the order of the log.
    pub max_timestamp_ms: i64,
}

impl IndexEntry {
    pub fn of(entry: &Entry<'_>) -> Self {
        Self {
            first_offset: entry.batch.base_offset(),
            last_offset_delta: entry.batch.last_offset_delta() as u32,
            place: entry.place as u32,
            size: entry.size as u32,
            epoch: entry.envelope.epoch,
            max_timestamp_ms: entry.batch.max_timestamp_ms(),
        }
    }

    pub fn last_offset(&self) -> Offset {
        self.first_offset.plus(self.last_offset_delta.into())
    }

    pub fn places(&self) -> Range<u64> {
        self.place.into()..u64::from(self.place) + u64::from(self.size)
    }

    pub fn batch_bytes(&self) -> usize {
        (self.size as usize).saturating_sub(ENVELOPE_BYTES)
    }

    fn to_words(self) -> [u64; 4] {
        [
            self.first_offset.0 as u64,
            join(self.last_offset_delta, self.epoch.0 as u32),
            join(self.place, self.size),
            self.max_timestamp_ms as u64,
        ]
    }

    fn from_words([first_offset, numbers, extent, max_timestamp_ms]: [u64; 4]) -> Self {
        let ((last_offset_delta, epoch), (place, size)) = (split(numbers), split(extent));
        Self {
            first_offset: Offset(first_offset as i64),
            last_offset_delta,
            place,
            size,
            epoch: Epoch(epoch as i32),
            max_timestamp_ms: max_timestamp_ms as i64,
        }
    }
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}
