//! What one queue remembers of each producer: enough that a retry is not appended twice, and which
//! transactions are open.
//!
//! The state follows from the queue's batches and their append times alone. It grows as producers times
//! partitions, so an entry is small and a queue with no idempotent producer allocates nothing.

mod open;
mod producer;
mod saved;
#[cfg(test)]
mod tests;

use self::open::OpenTransactions;
use self::producer::Producer;
use crate::batch::{Batch, Marker, Offset};
use crate::store::Aborted;

/// A client has at most this many requests in flight, so any retry is of one of these.
const REMEMBERED_BATCHES: usize = 5;

/// What one producer takes in one queue.
pub const ENTRY_BYTES: usize = size_of::<Producer>();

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
    /// Its producer has a transaction open, and it is not part of that.
    NotTransactional,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Producers {
    /// Sorted by id. Ids are handed out in order, so new ones mostly go at the end.
    producers: Vec<Producer>,
    open: OpenTransactions,
}

/// One producer in one queue, as tools see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    pub id: i64,
    pub epoch: i16,
    /// -1 if it has no batch in this epoch.
    pub last_sequence: i32,
    pub last_timestamp_ms: i64,
    /// Of its last marker, or -1.
    pub coordinator_epoch: i32,
    pub is_in_transaction: bool,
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
        if producer.is_live(live_since_ms) { producer.check(batch) } else { Verdict::Append }
    }

    /// Notes a batch or a marker that was appended, and stamped, at `time_ms`.
    pub fn apply(&mut self, batch: Batch<'_>, time_ms: i64, live_since_ms: i64) {
        let id = batch.producer_id();
        if id < 0 {
            return;
        }
        let index = self.find(id).unwrap_or_else(|_| {
            // Only when the list would have to grow, which keeps the cost constant for each newcomer.
            if self.producers.len() == self.producers.capacity() {
                self.expire(live_since_ms);
            }
            self.insert(Producer::new(id))
        });
        let producer = &mut self.producers[index];
        let was_in_transaction = producer.is_in_transaction();
        match Marker::of(batch) {
            Some(marker) => producer.remember_marker(marker, time_ms),
            None => producer.remember(batch, time_ms),
        }
        match (was_in_transaction, producer.is_in_transaction()) {
            (false, true) => self.open.open(id, batch.base_offset()),
            (true, false) => self.open.close(id),
            _ => {}
        }
    }

    /// What readers must be told if the producer's transaction is aborted by a marker at this offset. `None` if
    /// it has no batch here.
    pub fn aborting(&self, producer_id: i64, marker: Offset) -> Option<Aborted> {
        let (_, first) = self.open.iter().find(|(id, _)| *id == producer_id)?;
        let stable =
            self.open.iter().find(|(id, _)| *id != producer_id).map_or(marker.next(), |(_, first)| first);
        Some(Aborted { producer_id, first, marker, stable })
    }

    /// Each open transaction's producer id and first offset, oldest first.
    pub fn open_transactions(&self) -> impl Iterator<Item = (i64, Offset)> {
        self.open.iter()
    }

    pub fn describe(&self, id: i64, live_since_ms: i64) -> Option<Description> {
        describe(&self.producers[self.find(id).ok()?], live_since_ms)
    }

    pub fn describe_all(&self, live_since_ms: i64) -> impl Iterator<Item = Description> {
        self.producers.iter().filter_map(move |producer| describe(producer, live_since_ms))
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
        self.producers.retain(|producer| producer.is_live(live_since_ms));
        self.producers.shrink_to_fit();
    }

    /// The base offsets of the batches that unexpired producers are remembered by. Compaction keeps their
    /// headers, so that this state can be rebuilt from the log.
    pub fn remembered_offsets(&self, live_since_ms: i64) -> impl Iterator<Item = Offset> {
        let live = self.producers.iter().filter(move |producer| producer.is_live(live_since_ms));
        live.flat_map(|producer| producer.offsets.into_iter().take(producer.batch_count()))
    }
}

fn describe(producer: &Producer, live_since_ms: i64) -> Option<Description> {
    producer.is_live(live_since_ms).then(|| Description {
        id: producer.id,
        epoch: producer.epoch,
        last_sequence: producer.last_sequence(),
        last_timestamp_ms: producer.last_timestamp_ms(),
        coordinator_epoch: producer.coordinator_epoch,
        is_in_transaction: producer.is_in_transaction(),
    })
}
