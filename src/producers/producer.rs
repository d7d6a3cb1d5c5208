//! One producer in one queue: its epoch, its sequence, and its last few batches.

use serde::{Deserialize, Serialize};

use super::{REMEMBERED_BATCHES, Verdict};
use crate::batch::{Batch, Marker, Offset};

/// In place of the next sequence, when a producer is known by a marker alone. A rebuild may have forgotten
/// batches of the same epoch.
const ANY_SEQUENCE: i32 = -1;

/// The remembered batches are consecutive, so one sequence number and their sizes give all the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Producer {
    pub id: i64,
    pub epoch: i16,
    pub next_sequence: i32,
    /// The append time of its last batch or marker.
    pub seen_ms: i64,
    pub last: Last,
    /// Of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// Newest first. A size of zero ends the list.
    pub sizes: [u32; REMEMBERED_BATCHES],
    pub offsets: [Offset; REMEMBERED_BATCHES],
    pub timestamps_ms: [i64; REMEMBERED_BATCHES],
}

/// What a producer last added to the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Last {
    Batch,
    /// A batch of a transaction, which is therefore open.
    TransactionalBatch,
    Marker,
}

/// Sequences wrap from the largest `i32` to zero.
fn add_to_sequence(sequence: i32, records: i64) -> i32 {
    ((i64::from(sequence) + records) & i64::from(i32::MAX)) as i32
}

/// By offsets rather than by count, since compaction may have removed some of its records.
fn size_of_batch(batch: Batch<'_>) -> u32 {
    (batch.last_offset_delta() as u32).saturating_add(1)
}

impl Producer {
    pub fn new(id: i64) -> Self {
        let (sizes, offsets, timestamps_ms) = Default::default();
        let (last, coordinator_epoch) = (Last::Batch, -1);
        Self {
            id,
            epoch: -1,
            next_sequence: 0,
            seen_ms: 0,
            last,
            coordinator_epoch,
            sizes,
            offsets,
            timestamps_ms,
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.last == Last::TransactionalBatch
    }

    /// Nobody expires in the middle of a transaction.
    pub fn is_live(&self, live_since_ms: i64) -> bool {
        self.seen_ms >= live_since_ms || self.is_in_transaction()
    }

    pub fn batch_count(&self) -> usize {
        self.sizes.iter().take_while(|size| **size != 0).count()
    }

    /// -1 if it has no batch in this epoch.
    pub fn last_sequence(&self) -> i32 {
        if self.batch_count() == 0 { -1 } else { add_to_sequence(self.next_sequence, -1) }
    }

    pub fn last_timestamp_ms(&self) -> i64 {
        if self.last == Last::Marker { self.seen_ms } else { self.timestamps_ms[0] }
    }

    pub fn check(&self, batch: Batch<'_>) -> Verdict {
        let expected = match batch.producer_epoch().cmp(&self.epoch) {
            std::cmp::Ordering::Less => return Verdict::Fenced { epoch: self.epoch },
            std::cmp::Ordering::Greater => 0,
            std::cmp::Ordering::Equal => match self.duplicate_of(batch) {
                Some(duplicate) => return duplicate,
                None => self.next_sequence,
            },
        };
        if batch.base_sequence() != expected && expected != ANY_SEQUENCE {
            Verdict::OutOfOrder { expected }
        } else if self.is_in_transaction() && !batch.is_transactional() {
            Verdict::NotTransactional
        } else {
            Verdict::Append
        }
    }

    fn duplicate_of(&self, batch: Batch<'_>) -> Option<Verdict> {
        let mut sequence = self.next_sequence;
        let number = self.sizes[..self.batch_count()].iter().position(|&size| {
            sequence = add_to_sequence(sequence, -i64::from(size));
            sequence == batch.base_sequence() && size == size_of_batch(batch)
        })?;
        Some(Verdict::Duplicate {
            base_offset: self.offsets[number],
            timestamp_ms: self.timestamps_ms[number],
        })
    }

    pub fn remember(&mut self, batch: Batch<'_>, time_ms: i64) {
        if batch.producer_epoch() != self.epoch || batch.base_sequence() != self.next_sequence {
            self.restart(batch.producer_epoch());
        }
        push_front(&mut self.sizes, size_of_batch(batch));
        push_front(&mut self.offsets, batch.base_offset());
        push_front(&mut self.timestamps_ms, batch.max_timestamp_ms());
        self.next_sequence = add_to_sequence(batch.base_sequence(), self.sizes[0].into());
        self.seen_ms = time_ms;
        self.last = if batch.is_transactional() { Last::TransactionalBatch } else { Last::Batch };
    }

    pub fn remember_marker(&mut self, marker: Marker, time_ms: i64) {
        if self.epoch < 0 {
            (self.epoch, self.next_sequence) = (marker.epoch, ANY_SEQUENCE);
        } else if marker.epoch > self.epoch {
            self.restart(marker.epoch);
        }
        (self.seen_ms, self.last, self.coordinator_epoch) = (time_ms, Last::Marker, marker.coordinator_epoch);
    }

    pub fn forget_sequence(&mut self) {
        (self.sizes, self.offsets, self.timestamps_ms) = Default::default();
        self.next_sequence = ANY_SEQUENCE;
    }

    fn restart(&mut self, epoch: i16) {
        *self = Self { epoch, coordinator_epoch: self.coordinator_epoch, ..Self::new(self.id) };
    }
}

fn push_front<T: Copy>(list: &mut [T; REMEMBERED_BATCHES], value: T) {
    list.copy_within(..REMEMBERED_BATCHES - 1, 1);
    list[0] = value;
}
