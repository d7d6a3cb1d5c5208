//! The ConsumeQueues: for every queue, where in the log each of its batches lies.
//!
//! There is no file per queue. The entries of unsealed segments are in memory, chained by queue. Sealing
//! writes a segment's entries as one immutable file in which each queue is one contiguous run. All of it
//! is derived, and can be rebuilt from the log.
//!
//! A batch's marks lie in a column beside the entries, which only those who ask for them touch.

pub mod head;
pub mod lookup;
pub mod open;
mod pages;
pub mod sealed;
pub mod table;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::QueueId;
use super::commit_log::envelope::{ENVELOPE_BYTES, Entry, OFFSET_DELTA_BITS, are_possible_offsets};
use super::commit_log::header::FIRST_PLACE;
use crate::batch::{Epoch, HEADER_BYTES, MARKS_BYTES, Marks, Offset, TAGS_BYTES, Timing};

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
    flags: u8,
}

/// The flags share a word with the last offset delta.
const FLAGS_SHIFT: u32 = OFFSET_DELTA_BITS;
const KEYED: u8 = 4;
/// The other two bits hold one of these, or zero for a batch of records without marks.
const TAGGED: u8 = 1;
const MARKED: u8 = 2;
const CONTROL: u8 = 3;

/// An entry on its way into a sealed index.
pub struct Listing {
    pub queue: QueueId,
    pub entry: IndexEntry,
    /// Boxed, since a million of these wait in memory and most have none.
    marks: Option<Box<Marks>>,
}

impl Listing {
    pub fn new(queue: QueueId, entry: IndexEntry, marks: Marks) -> Self {
        Self { queue, entry, marks: (entry.marks_bytes() > 0).then(|| Box::new(marks)) }
    }

    pub fn of(entry: &Entry<'_>) -> Self {
        Self::new(entry.envelope.queue, IndexEntry::of(entry), entry.envelope.marks)
    }
}

/// What a segment holds for the indexes of records.
#[derive(Clone, Copy)]
pub struct Contents {
    pub has_keys: bool,
    /// When its first and its last delayed record are due. Without any, the first lies after the last.
    pub first_due_ms: i64,
    pub last_due_ms: i64,
}

impl Contents {
    pub const NONE: Contents = Contents { has_keys: false, first_due_ms: i64::MAX, last_due_ms: i64::MIN };

    fn of(entry: &IndexEntry, marks: Option<&Marks>) -> Self {
        let has_keys = entry.is_keyed();
        match marks.map(|marks| marks.timing) {
            Some(Timing::Due(it)) => Self { has_keys, first_due_ms: it.first_ms, last_due_ms: it.last_ms },
            _ => Self { has_keys, ..Self::NONE },
        }
    }

    fn include(&mut self, other: Self) {
        self.has_keys |= other.has_keys;
        self.first_due_ms = self.first_due_ms.min(other.first_due_ms);
        self.last_due_ms = self.last_due_ms.max(other.last_due_ms);
    }
}

impl IndexEntry {
    pub fn of(entry: &Entry<'_>) -> Self {
        let marks = &entry.envelope.marks;
        let shape = match marks.size_bytes() {
            _ if entry.batch.is_control() => CONTROL,
            0 => 0,
            TAGS_BYTES => TAGGED,
            _ => MARKED,
        };
        Self {
            flags: shape | if marks.is_keyed { KEYED } else { 0 },
            first_offset: entry.batch.base_offset(),
            last_offset_delta: entry.batch.last_offset_delta() as u32,
            place: entry.place as u32,
            size: entry.size as u32,
            epoch: entry.envelope.epoch,
            max_timestamp_ms: entry.batch.max_timestamp_ms(),
        }
    }

    /// Whether it could be an entry of a data file whose entries end at this place.
    pub fn fits(&self, end_place: u64) -> bool {
        let places = self.places();
        are_possible_offsets(self.first_offset, self.last_offset_delta)
            && self.flags <= KEYED | CONTROL
            && self.batch_bytes() >= HEADER_BYTES
            && places.start >= FIRST_PLACE
            && places.end <= end_place
    }

    pub fn last_offset(&self) -> Offset {
        self.first_offset.plus(self.last_offset_delta.into())
    }

    pub fn places(&self) -> Range<u64> {
        self.place.into()..u64::from(self.place) + u64::from(self.size)
    }

    pub fn batch_bytes(&self) -> usize {
        (self.size as usize).saturating_sub(ENVELOPE_BYTES + self.marks_bytes())
    }

    pub fn is_control(&self) -> bool {
        self.flags & !KEYED == CONTROL
    }

    pub fn is_keyed(&self) -> bool {
        self.flags & KEYED != 0
    }

    pub fn marks_bytes(&self) -> usize {
        match self.flags & !KEYED {
            TAGGED => TAGS_BYTES,
            MARKED => MARKS_BYTES,
            _ => 0,
        }
    }

    /// Its marks, given a way to get its words of the column.
    fn marks<E>(&self, words: impl FnOnce() -> Result<[u64; 4], E>) -> Result<Marks, E> {
        if self.marks_bytes() == 0 {
            return Ok(Marks::decode(&[], self.is_keyed()));
        }
        Ok(Marks::decode(words()?.map(u64::to_le_bytes).as_flattened(), self.is_keyed()))
    }

    pub fn to_words(self) -> [u64; 4] {
        [
            self.first_offset.0 as u64,
            join(self.last_offset_delta | u32::from(self.flags) << FLAGS_SHIFT, self.epoch.0 as u32),
            join(self.place, self.size),
            self.max_timestamp_ms as u64,
        ]
    }

    fn from_words([first_offset, numbers, extent, max_timestamp_ms]: [u64; 4]) -> Self {
        let ((delta_and_flags, epoch), (place, size)) = (split(numbers), split(extent));
        Self {
            first_offset: Offset(first_offset as i64),
            last_offset_delta: delta_and_flags & (u32::MAX >> (u32::BITS - FLAGS_SHIFT)),
            flags: (delta_and_flags >> FLAGS_SHIFT) as u8,
            place,
            size,
            epoch: Epoch(epoch as i32),
            max_timestamp_ms: max_timestamp_ms as i64,
        }
    }
}

fn words_of(marks: &Marks) -> [u64; 4] {
    let bytes = marks.encode();
    std::array::from_fn(|number| u64::from_le_bytes(bytes.as_chunks().0[number]))
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}
