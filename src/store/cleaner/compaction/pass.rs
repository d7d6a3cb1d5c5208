//! One pass: map the keys of all queues that are due, then sift their segments oldest first.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::due::Backlog;
use super::key_map::KeyMap;
use super::sieve::{Finding, Sieve, Subject};
use crate::batch::{BatchError, Offset};
use crate::store::cleaner::Pace;
use crate::store::cleaner::census::Census;
use crate::store::cleaner::choice::{LOW_DISK_SHARE, WORTHWHILE_SHARE};
use crate::store::cleaner::rewrite::{Fate, rewrite};
use crate::store::cleaner::runs::{part_from, visit_runs};
use crate::store::cleaner::window::Window;
use crate::store::commit_log::envelope::Entry;
use crate::store::error::{Result, StoreError};
use crate::store::machine::Machine;
use crate::store::read::spans::Piece;
use crate::store::segments::SealedSegment;
use crate::store::{QueueId, Store, starts};

/// A segment below this fraction of the full size is rewritten for any garbage at all.
const SMALL_FRACTION: u64 = 64;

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

/// Visits a segment's entries of each compacted queue, within the offsets that `range` gives for it.
fn visit_entries<M: Machine>(
    store: &Store<M>,
    segment: &SealedSegment,
    census: &Census,
    pace: &mut dyn Pace,
    range: impl Fn(QueueId) -> Option<Range<Offset>>,
    mut each: impl FnMut(Entry<'_>) -> Result<()>,
) -> Result<()> {
    let mut parts = Vec::new();
    for numbers in &census.compactable_runs {
        visit_runs(store, segment, numbers.clone(), pace, |seen| {
            if let (Some((standing, _)), Some(range)) = (&seen.live, range(seen.run.queue)) {
                let part = segment
                    .with_index(|index| part_from(index, &seen.run, range.start.max(standing.start)))?;
                parts.extend(part.map(|part| (seen.run.queue, part.entries, range.end)));
            }
            Ok(())
        })?;
    }
    let mut window = Window::default();
    for (queue, entries, end) in parts {
        for at in entries {
            let entry = segment.with_index(|index| index.entry(at))?;
            if entry.first_offset >= end {
                break;
            }
            window.push(Piece { queue, data: &segment.data, entry }, pace, &mut each)?;
        }
    }
    window.drain(pace, &mut each)
}

impl<'a, M: Machine> Pass<'a, M> {
    pub fn new(store: &'a Store<M>, backlogs: &HashMap<QueueId, Backlog>, now_ms: i64) -> Self {
        let subjects = backlogs.iter().map(|(&id, &Backlog { rules, clean, .. })| {
            let log = store.lock();
            let queue = log.state.derived.queues.get(id);
            let mut remembered = log.machine().remembered_offsets(&queue.state, now_ms);
            remembered.sort_unstable();
            let (end, held_at) = (queue.head.end, Offset(i64::MAX));
            (
                id,
                Subject {
                    rules,
                    clean,
                    mapped_end: clean,
                    held_at,
                    end,
                    remembered,
                    horizon_ms: i64::MAX,
                    erase_ms: i64::MAX,
                },
            )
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
                subject.held_at = subject.clean;
            }
        }
    }

    pub fn map_keys(
        &mut self,
        segment: &SealedSegment,
        census: &Census,
        backlogs: &HashMap<QueueId, Backlog>,
        pace: &mut dyn Pace,
    ) -> Result<()> {
        if self.is_map_full {
            return Ok(());
        }
        let range = |queue| backlogs.get(&queue).map(|backlog| backlog.clean..backlog.limit);
        visit_entries(self.store, segment, census, pace, range, |entry| {
            self.is_map_full |= !self.map.has_room_for(entry.batch.record_count() as usize);
            let queue = entry.envelope.queue;
            let Some(subject) = self.subjects.get_mut(&queue).filter(|_| !self.is_map_full) else {
                return Ok(());
            };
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
            subject.mapped_end = entry.batch.last_offset().next();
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
        // For each queue: the first record that supersedes one here, and the first horizon.
        let mut marks: HashMap<QueueId, (Offset, i64)> = HashMap::default();
        let usual_share = if self.store.is_disk_low() { LOW_DISK_SHARE } else { WORTHWHILE_SHARE };
        let (mut garbage_bytes, mut needed_share) = (0, f64::INFINITY);
        let range = |queue| self.subjects.get(&queue).map(|subject| Offset(0)..subject.mapped_end);
        visit_entries(self.store, segment, census, pace, range, |entry| {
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
            *held_at = finding.superseded_by.unwrap_or(*held_at).min(*held_at);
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
            .then(|| rewrite(self.store, std::slice::from_ref(segment), pace, decide))
            .transpose()?;
        for (queue, (held_at, horizon_ms)) in marks {
            let subject = self.subjects.get_mut(&queue).expect("only subjects are examined");
            if is_rewritten || needed_share.is_infinite() {
                subject.horizon_ms = subject.horizon_ms.min(horizon_ms.max(self.now_ms + 1));
            } else {
                subject.held_at = subject.held_at.min(held_at);
            }
        }
        Ok(written_bytes)
    }
}
