//! The index of a segment that is not sealed yet: an append-only array in memory.
//!
//! Slots are numbered across segments, and each points back to the previous slot of its queue, so an
//! append seldom touches more than the queue's head and the array's end. A second pointer skips further back,
//! so that a consumer that is far behind finds its slot in few steps. Every sixteenth slot of a queue is an
//! anchor, and the others skip to the last anchor. The anchors skip as in a Fenwick tree: the nth to the one
//! whose count is n without its lowest bit.
//!
//! The sequencer alone appends. A slot never changes, and a reader learns its number under the store's
//! lock, so readers need no lock of their own and no ordering beyond that.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Contents, IndexEntry, Listing, join, split, words_of};
use crate::batch::Marks;
use crate::store::QueueId;

const BLOCK_SLOTS: usize = 1024;
const GATHERED_SLOTS: usize = 256;
const SLOTS_AN_ANCHOR: u32 = 16;

/// A slot's number. Numbering starts at one, so zero is before every index.
pub type SlotNumber = u64;

/// A queue's way into the open indexes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chain {
    pub last: SlotNumber,
    anchor: SlotNumber,
    /// Its slots in the index that holds the last.
    count: u32,
}

pub struct Slot {
    pub number: SlotNumber,
    pub queue: QueueId,
    pub entry: IndexEntry,
    pub previous: SlotNumber,
    /// An earlier slot of the same queue.
    pub skip: SlotNumber,
}

/// Some words for each slot, in blocks that are made at their first use.
struct Column<const N: usize>(Box<[OnceLock<Block<N>>]>);
type Block<const N: usize> = Box<[[AtomicU64; N]]>;

impl<const N: usize> Column<N> {
    fn new(capacity: usize) -> Self {
        Self((0..capacity.div_ceil(BLOCK_SLOTS)).map(|_| OnceLock::new()).collect())
    }

    fn set(&self, index: usize, words: [u64; N]) {
        let new_block = || (0..BLOCK_SLOTS).map(|_| std::array::from_fn(|_| AtomicU64::new(0))).collect();
        let block = self.0[index / BLOCK_SLOTS].get_or_init(new_block);
        for (cell, word) in block[index % BLOCK_SLOTS].iter().zip(words) {
            cell.store(word, Relaxed);
        }
    }

    fn get(&self, index: usize) -> Option<[u64; N]> {
        let block = self.0.get(index / BLOCK_SLOTS)?.get()?;
        Some(block[index % BLOCK_SLOTS].each_ref().map(|cell| cell.load(Relaxed)))
    }
}

pub struct OpenIndex {
    first: SlotNumber,
    slots: Column<6>,
    marks: Column<4>,
    contents: Mutex<Contents>,
    length: AtomicUsize,
}

impl OpenIndex {
    pub fn new(first: SlotNumber, capacity: usize) -> Self {
        let (slots, marks) = (Column::new(capacity), Column::new(capacity));
        Self { first, slots, marks, contents: Mutex::new(Contents::NONE), length: AtomicUsize::new(0) }
    }

    pub fn contents(&self) -> Contents {
        *self.contents.lock()
    }

    pub fn entry_count(&self) -> usize {
        self.length.load(Relaxed)
    }

    pub fn numbers(&self) -> Range<SlotNumber> {
        self.first..self.first + self.entry_count() as u64
    }

    pub fn push(&self, queue: QueueId, entry: IndexEntry, marks: &Marks, chain: &mut Chain) {
        let index = self.entry_count();
        let number = self.first + index as u64;
        // Anchors are counted afresh in each index, so a reader of sealed data soon knows that it is one.
        let count = if chain.last < self.first { 0 } else { chain.count };
        let is_anchor = count.is_multiple_of(SLOTS_AN_ANCHOR);
        let hops = if is_anchor && count > 0 { (count / SLOTS_AN_ANCHOR).trailing_zeros() } else { 0 };
        let skip =
            (0..hops).fold(chain.anchor, |anchor, _| self.get(anchor).expect("it was counted here").skip);
        // A slot too far back to point at was sealed long ago.
        let distance = |earlier: SlotNumber| u32::try_from(number - earlier).unwrap_or(u32::MAX);
        let [a, b, c, d] = entry.to_words();
        let words = [a, b, c, d, queue.0, join(distance(chain.last), distance(skip))];
        self.slots.set(index, words);
        if entry.marks_bytes() > 0 {
            self.marks.set(index, words_of(marks));
        }
        if entry.flags != 0 {
            self.contents.lock().include(Contents::of(&entry, Some(marks)));
        }
        self.length.store(index + 1, Relaxed);
        *chain =
            Chain { last: number, anchor: if is_anchor { number } else { chain.anchor }, count: count + 1 };
    }

    /// `None` if the slot lies before this index.
    pub fn get(&self, number: SlotNumber) -> Option<Slot> {
        let index = number.checked_sub(self.first)? as usize;
        let [a, b, c, d, queue, distances] = self.slots.get(index)?;
        let (previous, skip) = split(distances);
        Some(Slot {
            number,
            queue: QueueId(queue),
            entry: IndexEntry::from_words([a, b, c, d]),
            previous: number.saturating_sub(previous.into()),
            skip: number.saturating_sub(skip.into()),
        })
    }

    pub fn marks(&self, Slot { number, entry, .. }: &Slot) -> Marks {
        let words = || self.marks.get((number - self.first) as usize).expect("they came with the entry");
        let Ok(marks) = entry.marks::<Infallible>(|| Ok(words()));
        marks
    }

    pub fn slots(&self, numbers: Range<SlotNumber>) -> impl Iterator<Item = Slot> {
        numbers.filter_map(|number| self.get(number))
    }

    /// All entries by queue, and within a queue by offset.
    pub fn sorted(&self) -> impl Iterator<Item = Listing> {
        let mut order: Vec<_> =
            self.slots(self.numbers()).map(|slot| slot.queue).zip(self.numbers()).collect();
        order.sort_unstable();
        // Nearly every slot misses the processor's cache. In a tight loop, those misses overlap.
        let slots = (0..order.len()).step_by(GATHERED_SLOTS).flat_map(move |first| {
            let numbers = order[first..].iter().take(GATHERED_SLOTS);
            Vec::from_iter(numbers.filter_map(|(_, number)| self.get(*number)))
        });
        slots.map(|slot| Listing::new(slot.queue, slot.entry, self.marks(&slot)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_slot_of_a_long_chain_is_few_steps_from_the_last() {
        const SLOTS: usize = 1 << 18;
        let (index, mut chains) = (OpenIndex::new(1, SLOTS), [Chain::default(); 2]);
        for number in 0..SLOTS {
            index.push(
                QueueId(number as u64 % 2),
                IndexEntry::from_words([0; 4]),
                &Marks::NONE,
                &mut chains[number % 2],
            );
        }
        for wanted in (1..SLOTS as u64).step_by(2 * 97) {
            let back = |number: &SlotNumber| {
                let slot = index.get(*number).filter(|_| *number > wanted)?;
                Some(if slot.skip >= wanted { slot.skip } else { slot.previous })
            };
            let steps = Vec::from_iter(std::iter::successors(Some(chains[0].last), back));
            assert!(steps.last() == Some(&wanted) && steps.len() < 150, "{wanted}: {steps:?}");
        }
    }
}
