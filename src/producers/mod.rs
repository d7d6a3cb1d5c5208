//! Idempotence: what one queue remembers of each producer, so that a retry is not appended twice.
//!
//! The state follows from the queue's batches and their append times alone. It grows as producers times
//! partitions, so an entry is small and a queue with no idempotent producer allocates nothing.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::batch::{Batch, Offset};
use crate::store::QueueState;

/// A client has at most this many requests in flight, so any retry is of one of these.
pub const REMEMBERED_BATCHES: usize = 5;

/// What to do with a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Append,
    /// Append it, which takes a new entry.
    AppendFirst,
    /// It was appended before.
    Duplicate {
        base_offset: Offset,
        timestamp_ms: i64,
    },
    OutOfOrder {
        expected: i32,
    },
    Fenced {
        epoch: i16,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Producers {
    /// Sorted by id. Ids are handed out in order, so new ones mostly go at the end.
    producers: Vec<Producer>,
}

/// The remembered batches are consecutive, so one sequence number and their sizes give all the others.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Producer {
    id: i64,
    epoch: i16,
    next_sequence: i32,
    /// The append time of its last batch.
    seen_ms: i64,
    /// Newest first. A size of zero ends the list.
    sizes: [u32; REMEMBERED_BATCHES],
    offsets: [Offset; REMEMBERED_BATCHES],
    timestamps_ms: [i64; REMEMBERED_BATCHES],
}

/// Sequences wrap from the largest `i32` to zero.
fn add_to_sequence(sequence: i32, records: i64) -> i32 {
    ((i64::from(sequence) + records) & i64::from(i32::MAX)) as i32
}

/// By offsets rather than by count, since compaction may have removed some of its records.
fn size_of_batch(batch: Batch<'_>) -> u32 {
    (batch.last_offset_delta() as u32).saturating_add(1)
}

impl Producers {
    fn find(&self, id: i64) -> Result<usize, usize> {
        self.producers.binary_search_by_key(&id, |producer| producer.id)
    }

    /// Judges a batch. Producers last seen before `live_since_ms` have expired.
    pub fn check(&self, batch: Batch<'_>, live_since_ms: i64) -> Verdict {
        if batch.producer_id() < 0 {
            return Verdict::Append;
        }
        // A producer that is not known may have expired or been trimmed away, so any sequence is taken.
        let Ok(index) = self.find(batch.producer_id()) else { return Verdict::AppendFirst };
        let producer = &self.producers[index];
        let expected = match batch.producer_epoch().cmp(&producer.epoch) {
            _ if producer.seen_ms < live_since_ms => return Verdict::Append,
            std::cmp::Ordering::Less => return Verdict::Fenced { epoch: producer.epoch },
            std::cmp::Ordering::Greater => 0,
            std::cmp::Ordering::Equal => match producer.duplicate_of(batch) {
                Some(duplicate) => return duplicate,
                None => producer.next_sequence,
            },
        };
        if batch.base_sequence() == expected { Verdict::Append } else { Verdict::OutOfOrder { expected } }
    }

    /// Notes a batch that was appended, and stamped, at `time_ms`.
    pub fn apply(&mut self, batch: Batch<'_>, time_ms: i64, live_since_ms: i64) {
        let id = batch.producer_id();
        if id < 0 || batch.is_control() {
            return;
        }
        let index = self.find(id).unwrap_or_else(|_| {
            // Only when the list would have to grow, which keeps the cost constant for each newcomer.
            if self.producers.len() == self.producers.capacity() {
                self.expire(live_since_ms);
            }
            self.insert(Producer::new(id))
        });
        self.producers[index].remember(batch, time_ms);
    }

    fn insert(&mut self, producer: Producer) -> usize {
        let index = self.producers.partition_point(|other| other.id < producer.id);
        if self.producers.len() == self.producers.capacity() {
            self.producers.reserve_exact(1 + self.producers.len() / 4);
        }
        self.producers.insert(index, producer);
        index
    }

    pub fn expire(&mut self, live_since_ms: i64) {
        self.producers.retain(|producer| producer.seen_ms >= live_since_ms);
        self.producers.shrink_to_fit();
    }

    /// The base offsets of the batches that unexpired producers are remembered by. Compaction keeps their
    /// headers, so that this state can be rebuilt from the log.
    pub fn remembered_offsets(&self, live_since_ms: i64) -> impl Iterator<Item = Offset> {
        let live = self.producers.iter().filter(move |producer| producer.seen_ms >= live_since_ms);
        live.flat_map(|producer| producer.offsets.into_iter().take(producer.batch_count()))
    }
}

impl Producer {
    fn new(id: i64) -> Self {
        let (sizes, offsets, timestamps_ms) = Default::default();
        Self { id, epoch: -1, next_sequence: 0, seen_ms: 0, sizes, offsets, timestamps_ms }
    }

    fn batch_count(&self) -> usize {
        self.sizes.iter().take_while(|size| **size != 0).count()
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

    fn remember(&mut self, batch: Batch<'_>, time_ms: i64) {
        if batch.producer_epoch() != self.epoch || batch.base_sequence() != self.next_sequence {
            *self = Self { epoch: batch.producer_epoch(), ..Self::new(self.id) };
        }
        push_front(&mut self.sizes, size_of_batch(batch));
        push_front(&mut self.offsets, batch.base_offset());
        push_front(&mut self.timestamps_ms, batch.max_timestamp_ms());
        self.next_sequence = add_to_sequence(batch.base_sequence(), self.sizes[0].into());
        self.seen_ms = time_ms;
    }
}

fn push_front<T: Copy>(list: &mut [T; REMEMBERED_BATCHES], value: T) {
    list.copy_within(..REMEMBERED_BATCHES - 1, 1);
    list[0] = value;
}

/// A producer in the checkpoint. Its batches follow, each as its size and its distance in offset and time
/// from the one before, which take a byte or two each.
#[derive(Serialize, Deserialize)]
struct Saved {
    id: i64,
    epoch: i16,
    next_sequence: i32,
    seen_ms: i64,
    batch_count: u8,
}

impl QueueState for Producers {
    fn save(&self, since_ms: i64, out: &mut Vec<u8>) -> postcard::Result<()> {
        let changed = || self.producers.iter().filter(|producer| producer.seen_ms >= since_ms);
        postcard::to_io(&changed().count(), &mut *out)?;
        for producer @ &Producer { id, epoch, next_sequence, seen_ms, .. } in changed() {
            let batch_count = producer.batch_count();
            postcard::to_io(
                &Saved { id, epoch, next_sequence, seen_ms, batch_count: batch_count as u8 },
                &mut *out,
            )?;
            let mut previous = (0i64, seen_ms);
            for number in 0..batch_count {
                let this = (producer.offsets[number].0, producer.timestamps_ms[number]);
                let saved = (
                    producer.sizes[number],
                    this.0.wrapping_sub(previous.0),
                    this.1.wrapping_sub(previous.1),
                );
                postcard::to_io(&saved, &mut *out)?;
                previous = this;
            }
        }
        Ok(())
    }

    fn load<'a>(&mut self, bytes: &'a [u8]) -> postcard::Result<&'a [u8]> {
        let (count, mut bytes): (usize, _) = postcard::take_from_bytes(bytes)?;
        for _ in 0..count {
            let saved: Saved;
            (saved, bytes) = postcard::take_from_bytes(bytes)?;
            let Saved { id, epoch, next_sequence, seen_ms, batch_count } = saved;
            let mut producer = Producer { epoch, next_sequence, seen_ms, ..Producer::new(id) };
            let mut this = (0i64, seen_ms);
            for number in 0..REMEMBERED_BATCHES.min(batch_count.into()) {
                let saved: (u32, i64, i64);
                (saved, bytes) = postcard::take_from_bytes(bytes)?;
                this = (this.0.wrapping_add(saved.1), this.1.wrapping_add(saved.2));
                producer.sizes[number] = saved.0;
                (producer.offsets[number], producer.timestamps_ms[number]) = (Offset(this.0), this.1);
            }
            match self.find(id) {
                Ok(index) => self.producers[index] = producer,
                Err(_) => _ = self.insert(producer),
            }
        }
        Ok(bytes)
    }

    fn forget_below(&mut self, start: Offset) {
        self.producers.retain(|producer| producer.offsets[0].plus(producer.sizes[0].into()) > start);
    }

    fn heap_bytes(&self) -> usize {
        self.producers.len() * size_of::<Producer>()
    }
}
