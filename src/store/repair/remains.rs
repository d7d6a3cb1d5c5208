//! What the intact entries add up to, and what the checkpoint and the indexes know beyond that.
//!
//! The checkpoint holds the latest internal record of every key, so a lost topic, committed offset or start
//! offset that it covers is simply written again.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::report::LostOffsets;
use super::rewrite::Edit;
use super::transactions::Transactions;
use crate::batch::{self, Batch, Epoch, Offset, Stamp};
use crate::store::checkpoint::load::Verified;
use crate::store::cleaner::Policy;
use crate::store::commit_log::data_file::{DataFile, DataFiles};
use crate::store::commit_log::envelope::{Entry, Envelope};
use crate::store::consume_queue::IndexEntry;
use crate::store::derived::Derived;
use crate::store::error::{Result, StoreError};
use crate::store::machine::{Lens, Machine, QueueState, Record};
use crate::store::meta::LogId;
use crate::store::{Position, QueueId, starts};

/// What is left of a damaged log, as far as it bears on the catalog.
pub struct Remains {
    /// The catalog's intact records in log order, then those that the checkpoint restores.
    pub catalog: Vec<Record>,
    /// In order, the users' queues that hold records and are newer than anything the checkpoint knows.
    pub recent_queues: Vec<QueueId>,
    /// The highest of each that any entry bears.
    pub last_queue: QueueId,
    pub last_epoch: Epoch,
    pub last_producer_id: i64,
    pub has_lost_entries: bool,
    /// No intact entry follows the last lost one, so nothing tells which epochs had begun.
    pub has_lost_tail: bool,
    /// The position that the repair's first record gets.
    pub end: Position,
}

type Key = (QueueId, Vec<u8>);

#[derive(Default)]
struct Queue {
    /// As the intact entries have them.
    start: Offset,
    end: Offset,
    /// As the checkpoint or an index has them.
    known_start: Offset,
    known_end: Offset,
    is_in_checkpoint: bool,
    /// The position of its last batch that holds records.
    last_records: Option<Position>,
    /// How many holes lie before its last entry.
    holes_passed: u64,
    gaps: Vec<Range<Offset>>,
}

struct CatalogEntry {
    base: Position,
    places: Range<u64>,
    envelope: Envelope,
    batch: Vec<u8>,
}

#[derive(Default)]
pub struct Tally {
    pub entries: u64,
    pub time_ms: i64,
    /// The checkpoint's position.
    saved_at: Position,
    queues: HashMap<QueueId, Queue>,
    /// The latest intact record of each internal key, and where it lies.
    logged: BTreeMap<Key, (Option<Vec<u8>>, Position)>,
    saved: BTreeMap<Key, Option<Vec<u8>>>,
    catalog_entries: Vec<CatalogEntry>,
    catalog: Vec<Record>,
    transactions: Transactions,
    last_epoch: Epoch,
    last_producer_id: i64,
    holes: u64,
    ends_in_hole: bool,
}

pub fn is_among(record: &Record, catalog_keys: &[Vec<u8>]) -> bool {
    record.queue == QueueId::CATALOG && catalog_keys.contains(&record.key)
}

impl Tally {
    pub fn new(saved_at: Position) -> Self {
        Self { saved_at, last_producer_id: -1, ..Self::default() }
    }

    pub fn logged_end(&self, id: QueueId) -> Offset {
        self.queues.get(&id).map_or(Offset(0), |queue| queue.end)
    }

    pub fn note_hole(&mut self) {
        (self.holes, self.ends_in_hole) = (self.holes + 1, true);
    }

    /// Zero if there is no checkpoint, or it is of no use.
    pub fn saved_at(&self) -> Position {
        self.saved_at
    }

    pub fn start_of(&self, id: QueueId) -> Offset {
        self.queues.get(&id).map_or(Offset(0), |queue| queue.start.max(queue.known_start))
    }

    /// Notes a lost entry that an index knows of.
    pub fn note_listed_loss(&mut self, id: QueueId, entry: &IndexEntry) {
        let queue = self.queues.entry(id).or_default();
        queue.known_end = queue.known_end.max(entry.last_offset().next());
        self.transactions.note_listed_loss(id, entry);
    }

    /// Notes a batch of one offset that the repair puts in.
    pub fn note_insertion(&mut self, id: QueueId, offset: Offset) {
        let queue = self.queues.entry(id).or_default();
        queue.end = queue.end.max(offset.next());
    }

    pub fn note_entry(&mut self, data: &DataFile, entry: &Entry<'_>) -> Result<()> {
        let Entry { envelope, batch, place, size } = *entry;
        (self.entries, self.ends_in_hole) = (self.entries + 1, false);
        self.time_ms = self.time_ms.max(envelope.time_ms);
        self.last_epoch = self.last_epoch.max(envelope.epoch);
        self.last_producer_id = self.last_producer_id.max(batch.producer_id());

        let queue = self.queues.entry(envelope.queue).or_default();
        if queue.holes_passed < self.holes && queue.end < batch.base_offset() {
            queue.gaps.push(queue.end..batch.base_offset());
            self.transactions.meet_gap(envelope.queue, queue.end..batch.base_offset());
        }
        self.transactions.meet(data, entry);
        (queue.end, queue.holes_passed) = (queue.end.max(batch.last_offset().next()), self.holes);
        if batch.record_count() > 0 {
            queue.last_records = Some(envelope.position);
        }
        if envelope.queue == QueueId::CATALOG {
            let (base, places) = (data.header.base, place..place + size as u64);
            self.catalog_entries.push(CatalogEntry { base, places, envelope, batch: batch.bytes().to_vec() });
        }
        if envelope.queue.is_internal() && self.note_records(envelope, batch).is_none() {
            let what = format!("an unknown internal record at position {}", envelope.position);
            return Err(StoreError::Newer { path: data.path.clone(), what });
        }
        Ok(())
    }

    fn note_records(&mut self, Envelope { queue, position, .. }: Envelope, batch: Batch<'_>) -> Option<()> {
        for record in batch.records().ok()?.iter() {
            let record = record.ok()?;
            let (key, value) = (record.key?.to_vec(), record.value.map(<[u8]>::to_vec));
            if queue == QueueId::STARTS {
                let (trimmed, start) = starts::decode(&key, value.as_deref())?;
                let trimmed = self.queues.entry(trimmed).or_default();
                trimmed.start = trimmed.start.max(start);
                continue;
            }
            if queue == QueueId::CATALOG {
                self.catalog.push(Record { queue, key: key.clone(), value: value.clone() });
            }
            self.logged.insert((queue, key), (value, position));
        }
        Some(())
    }

    /// Takes in what the checkpoint knows.
    pub fn consult<S: QueueState>(
        &mut self,
        checkpoint: Verified,
        data_files: &Arc<DataFiles>,
        log: &LogId,
    ) -> Result<()> {
        let mut derived = Derived::new(Latest::<S>(BTreeMap::new(), PhantomData));
        if super::intact(checkpoint.load_state(&mut derived, data_files, log))?.is_none() {
            self.forgo_checkpoint();
            return Ok(());
        }
        self.saved = derived.machine.0;
        self.time_ms = self.time_ms.max(derived.time_ms);
        derived.queues.snapshot(true).drain(|id, saved| {
            let queue = self.queues.entry(id).or_default();
            (queue.known_start, queue.is_in_checkpoint) = (saved.head.start, true);
            queue.known_end = queue.known_end.max(saved.head.end);
            Ok(())
        })
    }

    pub fn forgo_checkpoint(&mut self) {
        self.saved_at = Position(0);
    }

    /// The records that bring the log's state back to the checkpoint's, for keys not written since.
    pub fn restored_records(&self) -> Vec<Record> {
        let record = |(queue, key): &Key, value| Record { queue: *queue, key: key.clone(), value };
        let unlogged =
            self.saved.iter().filter(|(key, value)| value.is_some() && !self.logged.contains_key(key));
        let mut records: Vec<_> = unlogged.map(|(key, value)| record(key, value.clone())).collect();
        for (key, (value, position)) in &self.logged {
            let saved = self.saved.get(key).unwrap_or(&None);
            if *position < self.saved_at && saved != value {
                records.push(record(key, saved.clone()));
            }
        }
        let trimmed = self.sorted_queues().into_iter().filter(|(_, queue)| queue.known_start > queue.start);
        records.extend(trimmed.map(|(id, queue)| starts::encode(id, queue.known_start)));
        records
    }

    pub fn remains(&self, restored: &[Record], end: Position) -> Remains {
        let restored = restored.iter().filter(|record| record.queue == QueueId::CATALOG);
        let recent = self.sorted_queues().into_iter().filter(|(id, queue)| {
            !id.is_internal()
                && !id.is_aborts()
                && !queue.is_in_checkpoint
                && queue.last_records.is_some_and(|position| position >= self.saved_at)
        });
        Remains {
            catalog: self.catalog.iter().chain(restored).cloned().collect(),
            recent_queues: recent.map(|(id, _)| id).collect(),
            last_queue: self.queues.keys().map(|id| id.owner()).max().unwrap_or_default(),
            last_epoch: self.last_epoch,
            last_producer_id: self.last_producer_id,
            has_lost_entries: self.holes > 0,
            has_lost_tail: self.ends_in_hole,
            end,
        }
    }

    /// In a compacted queue, these may include offsets that compaction had removed.
    pub fn lost_offsets(&self) -> Vec<LostOffsets> {
        let mut lost = Vec::new();
        for (id, queue) in self.sorted_queues().into_iter().filter(|(id, _)| !id.is_aborts()) {
            let start = queue.start.max(queue.known_start);
            let gaps = queue.gaps.iter().cloned().chain(std::iter::once(queue.end..queue.known_end));
            let live = gaps.map(|gap| gap.start.max(start)..gap.end).filter(|gap| !gap.is_empty());
            lost.extend(live.map(|offsets| LostOffsets { queue: id, offsets }));
        }
        lost
    }

    /// Once all entries are met.
    pub fn take_transactions(&mut self) -> Transactions {
        for (id, queue) in self.queues.iter().filter(|(_, queue)| queue.holes_passed < self.holes) {
            self.transactions.meet_gap(*id, queue.end..Offset(i64::MAX));
        }
        std::mem::take(&mut self.transactions)
    }

    /// The latest intact record of each key in the transaction queues.
    pub fn transaction_records(&self) -> BTreeMap<&[u8], Option<&[u8]>> {
        let logged = self.logged.iter().filter(|((queue, _), _)| queue.is_transaction());
        logged.map(|((_, key), (value, _))| (&key[..], value.as_deref())).collect()
    }

    /// Gives out a queue's next offsets, after all that it is known to have used.
    pub fn take_offsets(&mut self, id: QueueId, count: i64) -> Offset {
        let queue = self.queues.entry(id).or_default();
        let first = queue.end.max(queue.known_end).max(queue.start);
        queue.end = first.plus(count);
        first
    }

    /// The queues whose last batches are lost, and where each had ended.
    pub fn lost_ends(&self) -> Vec<(QueueId, Offset)> {
        let queues = self.sorted_queues().into_iter().filter(|(id, _)| !id.is_aborts());
        let cut =
            queues.filter(|(_, queue)| queue.known_end > queue.end.max(queue.start).max(queue.known_start));
        cut.map(|(id, queue)| (id, queue.known_end)).collect()
    }

    /// The edits that take the records of some catalog keys out of the log, each with its segment's base.
    pub fn retractions(&self, keys: &[Vec<u8>]) -> Vec<(Position, Edit)> {
        let retract = |entry: &CatalogEntry| {
            let batch = Batch::parse(&entry.batch).ok()?;
            let mut is_changed = false;
            let keep = |record: &batch::Record<'_>| {
                let is_retracted = keys.iter().any(|key| record.key == Some(key));
                is_changed |= is_retracted;
                !is_retracted
            };
            let kept = batch::retain(batch, None, keep).ok().filter(|_| is_changed)?;
            let (stamp, mut bytes) =
                (Stamp { base_offset: batch.base_offset(), epoch: batch.epoch() }, Vec::new());
            entry.envelope.encode(&kept, stamp, &mut bytes);
            Some((entry.base, Edit { places: entry.places.clone(), bytes }))
        };
        self.catalog_entries.iter().filter_map(retract).collect()
    }

    fn sorted_queues(&self) -> Vec<(QueueId, &Queue)> {
        let mut queues: Vec<_> = self.queues.iter().map(|(id, queue)| (*id, queue)).collect();
        queues.sort_unstable_by_key(|(id, _)| *id);
        queues
    }
}

/// Keeps the latest record of each key, and reads nothing into it.
struct Latest<S>(BTreeMap<Key, Option<Vec<u8>>>, PhantomData<S>);

impl<S: QueueState> Machine for Latest<S> {
    type QueueState = S;

    fn apply_record(
        &mut self,
        queue: QueueId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Vec<Range<QueueId>>, String> {
        self.0.insert((queue, key.to_vec()), value.map(<[u8]>::to_vec));
        Ok(Vec::new())
    }

    fn apply_batch(&self, _: &mut S, _: Batch<'_>, _: i64) {}

    fn policy(&self, _: QueueId) -> Option<Policy> {
        Some(Policy::default())
    }

    fn lens(&self, _: QueueId) -> Option<Lens> {
        None
    }

    fn delivered_before_ms(&self) -> i64 {
        0
    }

    fn policy_revision(&self) -> u64 {
        0
    }

    fn remembered_offsets(&self, _: &S, _: i64) -> Vec<Offset> {
        Vec::new()
    }
}
