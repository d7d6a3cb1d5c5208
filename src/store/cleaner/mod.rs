//! The cleaner: it pays the three costs of a shared log. It lets each topic expire on its own, compacts,
//! and clusters scattered data for catch-up reads.
//!
//! Cheapest step first: retention only moves starts; a segment with nothing live is emptied without a
//! copy; the others are rewritten when that is worth it. Bytes go only on a durable order, which is a
//! start record, a topic's deletion, a later record with the same key, a time to live, or a delivery.

mod census;
mod choice;
mod compaction;
mod eraser;
mod outline;
mod policy;
mod retention;
mod rewrite;
mod runs;
mod spent;
mod window;

use std::ops::Range;
use std::path::Path;

use self::census::Censuses;
pub use self::choice::Reason;
use self::choice::{Candidate, Conditions};
use self::compaction::Compactor;
pub(super) use self::eraser::Eraser;
pub(super) use self::outline::Findings;
pub use self::policy::{Compaction, Policy};
use self::retention::Retention;
use self::rewrite::{Fate, rewrite};
use super::error::{Result, StoreError};
use super::machine::Machine;
use super::segments::Segment;
use super::{Position, Store};

/// The most files that the cleaner holds open: a rewrite's sources, and those that wait to be erased.
pub(super) const MAX_OPEN_FILES: usize = choice::MAX_SOURCES + eraser::MAX_FILES;
/// Starts are moved this many to a unit, so that the store's lock is never held for long.
const MOVES_A_UNIT: usize = 2048;

/// How the cleaner, and the building of indexes, yield to producers.
pub trait Pace {
    /// Called between small pieces of work. It may sleep, or end the work with [`StoreError::Interrupted`].
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }

    /// Like [`Pace::rest`], for work that must keep up with producers. It never sleeps.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the log may be rolled now. One busy topic with a short `segment.ms` must not roll it without end.
    fn claim_roll(&mut self) -> bool {
        true
    }

    /// Whether the disk has time for work that can wait.
    fn has_spare_time(&self) -> bool {
        true
    }
}

/// Full speed.
impl Pace for () {}

/// What one step of the cleaner did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Idle,
    Rolled,
    Cleaned(Cleaned),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cleaned {
    pub reason: Reason,
    pub segments: usize,
    /// The bytes of entries in those segments, before and after.
    pub old_bytes: u64,
    pub written_bytes: u64,
}

impl Cleaned {
    fn compaction() -> Self {
        Self { reason: Reason::Compact, segments: 0, old_bytes: 0, written_bytes: 0 }
    }

    fn add(&mut self, old_bytes: u64, written_bytes: u64) {
        self.segments += 1;
        self.old_bytes += old_bytes;
        self.written_bytes += written_bytes;
    }
}

/// What the cleaner remembers so as not to repeat itself. None of it needs to survive a restart.
#[derive(Default)]
pub(super) struct Cleaner {
    censuses: Censuses,
    retention: Retention,
    compactor: Compactor,
    was_disk_low: bool,
    /// Where the segments that it may rewrite ended.
    cleanable_end: Position,
    /// The state's revision that all of the above hold for.
    revision: u64,
}

impl Cleaner {
    fn catch_up(&mut self, revision: u64) {
        if std::mem::replace(&mut self.revision, revision) != revision {
            self.censuses.expire(Position(0)..=Position(u64::MAX));
            self.retention.forget_all();
        }
    }
}

impl<M: Machine> Store<M> {
    /// Moves the start of every queue whose policy asks for it, and returns how many moved.
    pub fn enforce_retention(&self, now_ms: i64, pace: &mut dyn Pace) -> Result<usize> {
        // Every read would wait for a start record that cannot be committed.
        if !self.state.lock().is_leading || self.is_stalled() {
            return Ok(0);
        }
        let cleaner = &mut *self.cleaner.lock();
        cleaner.catch_up(self.lock().revision());
        let moves = cleaner.retention.decide(self, now_ms, pace)?;
        for moves in moves.chunks(MOVES_A_UNIT) {
            let mut log = self.lock();
            if !log.state.is_leading {
                return Err(StoreError::Interrupted);
            }
            cleaner.catch_up(log.revision());
            // A retention that was raised meanwhile has been acknowledged, and must hold.
            let standing = moves.iter().filter(|it| log.machine().policy(it.queue) == Some(it.policy));
            let starts: Vec<_> = standing.map(|it| (it.queue, it.start)).collect();
            log.trim(starts, now_ms);
            // Unlike anyone else's, these moves are known to touch only some segments.
            cleaner.revision = log.revision();
            drop(log);
            moves.iter().for_each(|it| cleaner.censuses.expire(it.bases.clone()));
        }
        Ok(moves.len())
    }

    /// Takes the most useful step there is.
    pub fn clean(&self, now_ms: i64, pace: &mut dyn Pace) -> Result<Step> {
        let cleaner = &mut *self.cleaner.lock();
        self.erase(pace)?;
        let step = cleaner.step(self, now_ms, pace).inspect_err(|error| cleaner.avoid(self, error))?;
        if let Step::Cleaned(Cleaned { reason, segments, old_bytes, written_bytes }) = step {
            self.metrics().note_rewrite(&format!("{reason:?}"), segments, old_bytes, written_bytes);
        }
        if step != Step::Idle {
            self.erase(pace)?;
            self.measure_space()?;
        }
        Ok(step)
    }
}

impl Cleaner {
    fn step<M: Machine>(&mut self, store: &Store<M>, now_ms: i64, pace: &mut dyn Pace) -> Result<Step> {
        let (log, revision, policy_revision) = {
            let log = store.lock();
            (log.log(), log.revision(), log.machine().policy_revision())
        };
        self.catch_up(revision);
        let is_disk_low = store.is_disk_low();
        let ran_low = std::mem::replace(&mut self.was_disk_low, is_disk_low) != is_disk_low;
        let cleanable = &log.sealed[..store.cleanable_segments(&log, now_ms)];
        let cleanable_end = cleanable.last().map_or(Position(0), |last| last.seal.end);
        let may_clean_more = std::mem::replace(&mut self.cleanable_end, cleanable_end) < cleanable_end;
        if self.censuses.refresh(store, &log, now_ms, pace)? || ran_low || may_clean_more {
            self.compactor.due_ms = i64::MIN;
        }
        store.findings.publish(&log, &self.censuses);

        let conditions = Conditions {
            settings: &store.settings,
            now_ms,
            is_disk_low,
            has_spare_time: pace.has_spare_time(),
            free_bytes: store.rewrite_space()?,
        };
        let candidates = cleanable.iter().map(|segment| Candidate {
            census: self.censuses.of(segment.data.header.base),
            times: segment.summary().times,
            is_clustered: !segment.data.header.is_original(),
        });
        let candidates: Vec<_> = candidates.collect();
        let (reclaim, tidy) = (conditions.reclaim(&candidates), conditions.tidy(&candidates));
        let open = Segment::Unsealed(log.open_segment());
        let roll =
            Some(open.base()).filter(|&base| conditions.should_roll(self.censuses.of(base), open.times()));
        let covered = (cleanable.len(), policy_revision);
        // A view keeps every file in it on the disk. Only the cleaner renumbers sealed segments.
        drop(log);

        if let Some((group, reason)) = reclaim {
            return self.rewrite(store, (group, reason), now_ms, pace);
        }
        if now_ms >= self.compactor.due_ms
            && let Some(cleaned) = self.compactor.run(store, &mut self.censuses, covered, now_ms, pace)?
        {
            return Ok(Step::Cleaned(cleaned));
        }
        if let Some(base) = roll.filter(|_| pace.claim_roll()) {
            return store.roll_from(base).map(|()| Step::Rolled);
        }
        tidy.map_or(Ok(Step::Idle), |(group, reason)| self.rewrite(store, (group, reason), now_ms, pace))
    }

    fn rewrite<M: Machine>(
        &mut self,
        store: &Store<M>,
        (group, reason): (Range<usize>, Reason),
        now_ms: i64,
        pace: &mut dyn Pace,
    ) -> Result<Step> {
        let sources = store.lock().log().sealed[group].to_vec();
        let old_bytes = sources.iter().map(|source| self.censuses.of(source.data.header.base).bytes).sum();
        let written_bytes = rewrite(store, &sources, now_ms, pace, |_| Ok(Fate::Keep))?;
        sources.iter().for_each(|source| self.censuses.forget(source.positions()));
        Ok(Step::Cleaned(Cleaned { reason, segments: sources.len(), old_bytes, written_bytes }))
    }

    /// Works around a segment that could not be read from now on, so that it holds up no other.
    fn avoid<M: Machine>(&mut self, store: &Store<M>, error: &StoreError) {
        let name = error.path().filter(|_| error.is_unreadable()).and_then(Path::file_name);
        let log = store.lock().log();
        if let Some(segment) = log.sealed.iter().find(|segment| segment.data.path.file_name() == name) {
            self.censuses.mark_damaged(segment.data.header.base);
        }
    }
}
