//! One pass: map the keys of all queues that are due, then sift their segments oldest first.

use std::sync::Arc;

use foldhash::HashMap;

use super::due::Backlog;
use super::key_map::KeyMap;
use super::outcomes::Outcomes;
use super::sieve::{Finding, Sieve, Subject};
use super::stretches::Stretches;
use crate::batch::{BatchError, Offset};
use crate::store::cleaner::Pace;
use crate::store::cleaner::census::Census;
use crate::store::cleaner::choice::{LOW_DISK_SHARE, WORTHWHILE_SHARE};
use crate::store::cleaner::rewrite::{Fate, rewrite};
use crate::store::commit_log::envelope::Entry;
use crate::store::error::{Result, StoreError};
use crate::store::machine::Machine;
use crate::store::segments::SealedSegment;
use crate::store::{QueueId, Store, starts};

/// A segment below this fraction of the full size is rewritten for any garbage at all.
const SMALL_FRACTION: u64 = 64;
/// Beside the key map, a pass takes this fraction of its size for the aborts of all queues.
const ABORTS_FRACTION: u64 = 4;

pub struct Pass<'a, M: Machine> {
    store: &'a Store<M>,
    pub subjects: HashMap<QueueId, Subject>,
    map: KeyMap,
    is_map_full: bool,
    now_ms: i64,
}

fn unreadable(segment: &SealedSegment, entry: &Entry<'_>) -> impl FnOnce(BatchError) -> StoreError {
    move |error| segment.data.damage(entry.place, error)
}

impl<'a, M: Machine> Pass<'a, M> {
    pub fn new(store: &'a Store<M>, backlogs: &HashMap<QueueId, Backlog>, now_ms: i64) -> Self {
        let mut room_bytes = store.settings.key_map_bytes / ABORTS_FRACTION;
        let subjects = backlogs.iter().map(|(&id, &Backlog { rules, clean, limit, .. })| {
            let log = store.lock();
            let mut remembered = log.machine().remembered_offsets(log.queue_state(id), now_ms);
            let (view, queue) = (log.log(), log.queue(id));
            drop(log);
            remembered.sort_unstable();
            // Notes that cannot be read have been reported. Without them, no record may supersede another.
            let (outcomes, limit) =
                Outcomes::load(&view, &queue, clean.max(queue.start())..limit, &mut room_bytes)
                    .unwrap_or((Outcomes::default(), clean));
            let subject = Subject {
                rules,
                clean,
                limit,
                mapped_end: clean,
                held_at: Offset(i64::MAX),
                end: queue.stable_end(),
                remembered,
                outcomes,
                horizon_ms: i64::MAX,
                erase_ms: i64::MAX,
            };
            (id, subject)
        });
        let records =
            backlogs.values().map(|backlog| (backlog.limit.0 - backlog.clean.0).max(0) as u64).sum();
        let map = KeyMap::new(store.settings.key_map_bytes, records);
        Self { store, subjects: subjects.collect(), map, is_map_full: false, now_ms }
    }

    /// Leaves alone the queues whose rules are no longer those that the pass began with.
    pub fn drop_changed_subjects(&mut self) {
        let rules_of = |queue| self.store.lock().machine().policy(queue).and_then(|policy| policy.compaction);
        self.subjects.retain(|&queue, subject| rules_of(queue) == Some(subject.rules));
    }

    /// A segment that cannot be read may hold any key of the queues that reach into it.
    pub fn hold_back_for(&mut self, segment: &SealedSegment) {
        for (&queue, subject) in &mut self.subjects {
            if self.store.lock().queue(queue).head.spans.overlap(&segment.positions()) {
                (subject.held_at, subject.outcomes.has_blind_spot) = (subject.clean, true);
            }
        }
    }

    pub fn map_keys(&mut self, segment: &SealedSegment, census: &Census, pace: &mut dyn Pace) -> Result<()> {
        if self.is_map_full {
            return Ok(());
        }
        let range = |queue| self.subjects.get(&queue).map(|subject| subject.clean..subject.limit);
        Stretches::find(self.store, segment, census, pace, range)?.visit(pace, |entry| {
            self.is_map_full |= !self.map.has_room_for(entry.batch.record_count().max(0) as usize);
            let queue = entry.envelope.queue;
            let Some(subject) = self.subjects.get_mut(&queue).filter(|_| !self.is_map_full) else {
                return Ok(());
            };
            subject.mapped_end = entry.batch.last_offset().next();
            if entry.batch.is_control() || subject.outcomes.is_aborted(entry.batch) {
                return Ok(());
            }
            // From half the deadline on, so that the passes which it forces are at least that far apart.
            let deadline_ms = self.store.settings.erase_deadline_ms;
            let is_overdue = self.now_ms - entry.envelope.time_ms >= deadline_ms / 2;
            for record in entry.batch.records().map_err(unreadable(segment, &entry))?.iter() {
                let record = record.map_err(unreadable(segment, &entry))?;
                let is_deletion = record.value.is_none() && !queue.is_internal();
                if is_deletion && !is_overdue {
                    subject.erase_ms =
                        subject.erase_ms.min(entry.envelope.time_ms.saturating_add(deadline_ms));
                }
                if let Some(key) = record.key {
                    self.map.put(queue, key, record.offset, is_deletion && is_overdue);
                }
            }
            Ok(())
        })
    }

    /// `None` for a batch that this pass does not cover.
    fn examine(&self, segment: &SealedSegment, entry: &Entry<'_>) -> Result<Option<Finding>> {
        let queue = entry.envelope.queue;
        let subject =
            self.subjects.get(&queue).filter(|subject| entry.batch.last_offset() < subject.mapped_end);
        // A deleted queue's start record has no tombstone: a topic may have a million of them.
        let is_void = |queue, key: &[u8]| {
            queue == QueueId::STARTS
                && starts::queue_of(key)
                    .is_some_and(|named| self.store.lock().machine().policy(named).is_none())
        };
        let sieve = Sieve { map: &self.map, is_void: &is_void, now_ms: self.now_ms };
        subject
            .map(|subject| sieve.examine(queue, subject, entry.batch))
            .transpose()
            .map_err(unreadable(segment, entry))
    }

    /// Rewrites a segment if that is worth it, and returns the bytes that it then wrote.
    pub fn sift(
        &mut self,
        segment: &Arc<SealedSegment>,
        census: &Census,
        pace: &mut dyn Pace,
    ) -> Result<Option<u64>> {
        // For each queue: how far its garbage here lets it be clean, and the first horizon.
        let mut marks: HashMap<QueueId, (Offset, i64)> = HashMap::default();
        let usual_share = if self.store.is_disk_low() { LOW_DISK_SHARE } else { WORTHWHILE_SHARE };
        let (mut garbage_bytes, mut needed_share) = (0, f64::INFINITY);
        let range = |queue| self.subjects.get(&queue).map(|subject| Offset(0)..subject.mapped_end);
        Stretches::find(self.store, segment, census, pace, range)?.visit(pace, |entry| {
            self.subjects.entry(entry.envelope.queue).and_modify(|it| it.outcomes.meet(entry.batch));
            let Some(finding) = self.examine(segment, &entry)? else { return Ok(()) };
            if finding.is_change() {
                let rules = self.subjects[&entry.envelope.queue].rules;
                let is_forced = rules.max_lag_ms.is_some() || finding.is_overdue;
                let share = if is_forced { 0.0 } else { rules.min_dirty_ratio.min(usual_share) };
                needed_share = needed_share.min(share);
                garbage_bytes += finding.garbage_bytes(entry.batch, entry.size);
            }
            let (held_at, horizon_ms) =
                marks.entry(entry.envelope.queue).or_insert((Offset(i64::MAX), i64::MAX));
            *held_at = finding.holds_at.unwrap_or(*held_at).min(*held_at);
            *horizon_ms = finding.horizon_ms.unwrap_or(i64::MAX).min(*horizon_ms);
            Ok(())
        })?;

        let is_worthwhile = self.is_map_full
            || census.bytes <= self.store.settings.segment_bytes / SMALL_FRACTION
            || garbage_bytes as f64 >= needed_share * census.live_bytes as f64;
        let is_rewritten = needed_share.is_finite()
            && is_worthwhile
            && census.rewrite_bytes().saturating_sub(garbage_bytes) <= self.store.rewrite_space()?;
        let decide = |entry: &Entry<'_>| match self.examine(segment, entry)? {
            Some(finding) => finding.fate(entry.batch).map_err(unreadable(segment, entry)),
            None => Ok(Fate::Keep),
        };
        let written_bytes = is_rewritten
            .then(|| rewrite(self.store, std::slice::from_ref(segment), self.now_ms, pace, decide))
            .transpose()?;
        for (queue, (held_at, horizon_ms)) in marks {
            let subject = self.subjects.get_mut(&queue).expect("only subjects are examined");
            subject.outcomes.leave_segment();
            if is_rewritten || needed_share.is_infinite() {
                subject.horizon_ms = subject.horizon_ms.min(horizon_ms.max(self.now_ms + 1));
            } else {
                subject.held_at = subject.held_at.min(held_at);
            }
        }
        Ok(written_bytes)
    }
}
