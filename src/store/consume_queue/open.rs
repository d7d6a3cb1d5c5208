//! The index of a segment that is not sealed yet: an append-only array in memory.
//!
//! Slots are numbered across segments, and each points back to the previous slot of its queue, so an
//! append touches nothing but the queue's head and the array's end. A second pointer skips back many
//! slots at once, for consumers that are far behind.
//!
//! The sequencer alone appends. A slot never changes, and a reader learns its number under the store's
//! lock, so readers need no lock of their own and no ordering beyond that.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{IndexEntry, join, split};
use crate::store::QueueId;

const BLOCK_SLOTS: usize = 1024;
const SKIP_SLOTS: u8 = 128;

/// A slot's number. Numbering starts at one, so zero is before every index.
pub type SlotNumber = u64;

/// A queue's way into the open indexes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chain {
    pub last: SlotNumber,
    skip: SlotNumber,
    since_skip: u8,
}

pub struct Slot {
    pub queue: QueueId,
    pub entry: IndexEntry,
    pub previous: SlotNumber,
    /// An earlier slot of the same queue, at most [`SKIP_SLOTS`] of its slots back.
    pub skip: SlotNumber,
}

type Words = [AtomicU64; 6];

pub struct OpenIndex {
    first: SlotNumber,
    blocks: Box<[OnceLock<Box<[Words]>>]>,
    length: AtomicUsize,
}

impl OpenIndex {
    pub fn new(first: SlotNumber, capacity: usize) -> Self {
        let blocks = (0..capacity.div_ceil(BLOCK_SLOTS)).map(|_| OnceLock::new()).collect();
        Self { first, blocks, length: AtomicUsize::new(0) }
    }

    pub fn entry_count(&self) -> usize {
        self.length.load(Relaxed)
    }

    pub fn numbers(&self) -> Range<SlotNumber> {
        self.first..self.first + self.entry_count() as u64
    }

    pub fn push(&self, queue: QueueId, entry: IndexEntry, chain: &mut Chain) {
        let index = self.entry_count();
        let number = self.first + index as u64;
        // A slot too far back to point at was sealed long ago.
        let distance = |earlier: SlotNumber| u32::try_from(number - earlier).unwrap_or(u32::MAX);
        let [a, b, c, d] = entry.to_words();
        let words = [a, b, c, d, queue.0, join(distance(chain.last), distance(chain.skip))];
        let block = self.blocks[index / BLOCK_SLOTS]
            .get_or_init(|| (0..BLOCK_SLOTS).map(|_| Words::default()).collect());
        for (cell, word) in block[index % BLOCK_SLOTS].iter().zip(words) {
            cell.store(word, Relaxed);
        }
        self.length.store(index + 1, Relaxed);

        // Skips end at the queue's first slot here, so a reader of sealed data soon knows that it is one.
        if std::mem::replace(&mut chain.last, number) < self.first {
            chain.since_skip = 0;
        }
        if chain.since_skip == 0 {
            chain.skip = number;
        }
        chain.since_skip = (chain.since_skip + 1) % SKIP_SLOTS;
    }

    /// `None` if the slot lies before this index.
    pub fn get(&self, number: SlotNumber) -> Option<Slot> {
        let index = number.checked_sub(self.first)? as usize;
        let block = self.blocks.get(index / BLOCK_SLOTS)?.get()?;
        let [a, b, c, d, queue, distances] =
            block[index % BLOCK_SLOTS].each_ref().map(|cell| cell.load(Relaxed));
        let (previous, skip) = split(distances);
        Some(Slot {
            queue: QueueId(queue),
            entry: IndexEntry::from_words([a, b, c, d]),
            previous: number.saturating_sub(previous.into()),
            skip: number.saturating_sub(skip.into()),
        })
    }

    pub fn slots(&self, numbers: Range<SlotNumber>) -> impl Iterator<Item = Slot> {
        numbers.filter_map(|number| self.get(number))
    }

    /// All entries by queue, and within a queue by offset.
    pub fn sorted(&self) -> impl Iterator<Item = Slot> {
        let mut order: Vec<_> =
            self.slots(self.numbers()).map(|slot| slot.queue).zip(self.numbers()).collect();
        order.sort_unstable();
        order.into_iter().filter_map(|(_, number)| self.get(number))
    }
}
