//! Everything that is derived from the log, and the one function that changes it.

use std::ops::Range;

use super::checkpoint::records::Records;
use super::commit_log::envelope::Entry;
use super::consume_queue::IndexEntry;
use super::consume_queue::open::OpenIndex;
use super::consume_queue::table::QueueTable;
use super::machine::{Machine, QueueState};
use super::{Position, QueueId, starts};
use crate::batch::{Offset, Timing};

pub struct Derived<M: Machine> {
    pub machine: M,
    pub queues: QueueTable<M::QueueState>,
    /// The internal records that no checkpoint holds yet.
    pub records: Records,
    /// The newest append time.
    pub time_ms: i64,
    trims: u64,
}

/// Where an entry lies.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The first position of the segment before the entry's own.
    pub neighbour: Position,
    /// The index of its segment, unless that is sealed.
    pub index: Option<&'a OpenIndex>,
}

impl<M: Machine> Derived<M> {
    pub fn new(machine: M) -> Self {
        Self { machine, queues: QueueTable::default(), records: Records::default(), time_ms: 0, trims: 0 }
    }

    /// A number that grows whenever bytes anywhere in the log may have died, or their policy changed.
    pub fn revision(&self) -> u64 {
        self.machine.policy_revision() + self.trims
    }

    /// Notes a finished compaction, unless the queue was dropped during it.
    pub fn note_compaction(&mut self, id: QueueId, clean: Offset, revisit_ms: Option<i64>) {
        if self.machine.policy(id).is_some() {
            self.queues.change(id, |queue| {
                queue.head.clean = queue.head.clean.max(clean);
                queue.head.revisit_ms = revisit_ms.unwrap_or(0);
            });
        }
    }

    /// Applies an entry, and returns the other queues that it trimmed or dropped.
    ///
    /// A queue's entries must come in order, but those of different queues need not: a clustered segment
    /// keeps no such order. So a queue is never asked to exist before its entries arrive.
    pub fn apply(&mut self, entry: &Entry<'_>, site: Site<'_>) -> Result<Vec<Range<QueueId>>, String> {
        let (id, time_ms) = (entry.envelope.queue, entry.envelope.time_ms);
        self.time_ms = self.time_ms.max(time_ms);
        self.queues.change(id, |queue| {
            queue.head.end = queue.head.end.max(entry.batch.last_offset().next());
            queue.head.spans.note(entry.envelope.position, site.neighbour);
            if let Timing::Due(schedule) = entry.envelope.marks.timing {
                queue.head.last_due_ms = queue.head.last_due_ms.max(schedule.last_ms);
            }
            if let Some(index) = site.index {
                index.push(id, IndexEntry::of(entry), &entry.envelope.marks, &mut queue.head.chain);
            }
            if !id.is_internal() {
                self.machine.apply_batch(&mut queue.state, entry.batch, time_ms);
            }
        });
        if id.is_internal() { self.apply_internal(id, entry) } else { Ok(Vec::new()) }
    }

    fn apply_internal(&mut self, id: QueueId, entry: &Entry<'_>) -> Result<Vec<Range<QueueId>>, String> {
        let mut affected = Vec::new();
        for record in entry.batch.records().map_err(|error| error.to_string())?.iter() {
            let record = record.map_err(|error| error.to_string())?;
            let key = record.key.ok_or("an internal record without a key")?;
            if id == QueueId::STARTS {
                let (trimmed, start) = starts::decode(key, record.value).ok_or("an unknown start record")?;
                self.queues.change(trimmed, |queue| {
                    queue.head.start = queue.head.start.max(start);
                    queue.head.end = queue.head.end.max(start);
                    queue.head.forget_deleted_delays();
                });
                self.trims += 1;
                affected.push(trimmed..trimmed.plus(1));
            } else {
                affected.extend(self.apply_record(id, key, record.value)?);
                self.records.push(id, key, record.value);
            }
        }
        Ok(affected)
    }

    pub fn apply_record(
        &mut self,
        id: QueueId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Vec<Range<QueueId>>, String> {
        let dropped = self.machine.apply_record(id, key, value)?;
        for ids in &dropped {
            self.queues.drop_range(ids);
            self.queues.drop_range(&(ids.start.aborts()..ids.start.aborts().plus(ids.end.0 - ids.start.0)));
        }
        Ok(dropped)
    }

    /// Ends a recovery: all that it found is committed, and entries of deleted queues, which the cleaner
    /// may not have reached yet, leave nothing behind.
    pub fn settle(&mut self, replayed_cleaned_log: bool) {
        for page in self.queues.page_numbers() {
            self.queues.retain_in_page(page, |id, queue| {
                if replayed_cleaned_log {
                    queue.state.forget_below(queue.head.start);
                }
                queue.head.forget_deleted_delays();
                (queue.head.committed_end, queue.head.committed_stable) = (queue.head.end, queue.stable());
                self.machine.policy(id.owner()).is_some()
            });
        }
    }
}
