//! The cleaner: it pays the three costs of a shared log. It lets each topic expire on its own, compacts,
//! and clusters scattered data for catch-up reads.
//!
//! Cheapest step first: retention only moves starts; a segment with nothing live is emptied without a
//! copy; the others are rewritten when that is worth it. Bytes go only on a durable order, which is a
//! start record, a topic's deletion, or a later record with the same key.

mod census;
mod choice;
mod compaction;
mod policy;
mod retention;
mod rewrite;
mod runs;
mod window;

use self::census::Censuses;
pub use self::choice::Reason;
use self::choice::{Candidate, Conditions};
use self::compaction::Compactor;
pub use self::policy::{Compaction, Policy};
use self::retention::Retention;
use self::rewrite::{Fate, rewrite};
use self::runs::Segment;
use super::error::{Result, StoreError};
use super::machine::Machine;
use super::segments::LogView;
use super::{Position, Store};

/// Starts are moved this many to a unit, so that the store's lock is never held for long.
const MOVES_A_UNIT: usize = 2048;
/// Damage stays until it is repaired, and each attempt at compaction would only meet it again.
const DAMAGE_PAUSE_MS: i64 = 3_600_000;

/// How the cleaner yields to producers.
pub trait Pace {
    /// Called between small pieces of work. It may sleep, or end the work with [`StoreError::Interrupted`].
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the disk has time for work that can wait.
    fn has_spare_time(&self) -> bool {
        true
    }
}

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
    compaction_paused_until_ms: i64,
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
        let cleaner = &mut *self.cleaner.lock();
        cleaner.catch_up(self.lock().state.derived.revision());
        let moves = cleaner.retention.decide(self, now_ms, pace)?;
        for moves in moves.chunks(MOVES_A_UNIT) {
            let mut log = self.lock();
            cleaner.catch_up(log.state.derived.revision());
            // A retention that was raised meanwhile has been acknowledged, and must hold.
            let standing = moves.iter().filter(|it| log.machine().policy(it.queue) == Some(it.policy));
            let starts: Vec<_> = standing.map(|it| (it.queue, it.start)).collect();
            log.trim(starts, now_ms);
            // Unlike anyone else's, these moves are known to touch only some segments.
            cleaner.revision = log.state.derived.revision();
            drop(log);
            moves.iter().for_each(|it| cleaner.censuses.expire(it.bases.clone()));
        }
        Ok(moves.len())
    }

    /// Takes the most useful step there is.
    pub fn clean(&self, now_ms: i64, pace: &mut dyn Pace) -> Result<Step> {
        let cleaner = &mut *self.cleaner.lock();
        let (log, revision, policy_revision) = {
            let log = self.lock();
            (log.log(), log.state.derived.revision(), log.machine().policy_revision())
        };
        cleaner.catch_up(revision);
        if cleaner.censuses.refresh(self, &log, now_ms, pace)? {
            cleaner.compactor.due_ms = i64::MIN;
        }
        if self.lock().machine().policy_revision() != policy_revision {
            cleaner.censuses.doubt_policies(&log);
        }
        let step = cleaner.step(self, &log, now_ms, pace)?;
        if step != Step::Idle {
            // The old files are freed only when the last view of them goes.
            drop(log);
            self.measure_space()?;
        }
        Ok(step)
    }
}

impl Cleaner {
    fn step<M: Machine>(
        &mut self,
        store: &Store<M>,
        log: &LogView,
        now_ms: i64,
        pace: &mut dyn Pace,
    ) -> Result<Step> {
        let conditions = Conditions {
            settings: &store.settings,
            now_ms,
            is_disk_low: store.is_disk_low(),
            has_spare_time: pace.has_spare_time(),
            free_bytes: store.rewrite_space()?,
        };
        let candidates = log.sealed.iter().map(|segment| Candidate {
            census: self.censuses.of(segment.data.header.base),
            times: segment.summary().times,
            is_clustered: !segment.data.header.is_original(),
        });
        let candidates: Vec<_> = candidates.collect();
        let (reclaim, tidy) = (conditions.reclaim(&candidates), conditions.tidy(&candidates));

        if reclaim.is_none() && now_ms >= self.compactor.due_ms.max(self.compaction_paused_until_ms) {
            match self.compactor.run(store, log, &mut self.censuses, now_ms, pace) {
                Ok(None) => {}
                Ok(Some(cleaned)) => return Ok(Step::Cleaned(cleaned)),
                Err(error) if error.is_damage() => {
                    self.compaction_paused_until_ms = now_ms.saturating_add(DAMAGE_PAUSE_MS);
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        let open = Segment::Unsealed(log.open_segment());
        if reclaim.is_none() && conditions.should_roll(self.censuses.of(open.base()), open.times()) {
            return store.roll_from(open.base()).map(|()| Step::Rolled);
        }
        let Some((group, reason)) = reclaim.or(tidy) else { return Ok(Step::Idle) };

        let sources = &log.sealed[group];
        let old_bytes = sources.iter().map(|source| self.censuses.of(source.data.header.base).bytes).sum();
        let written_bytes = rewrite(store, sources, pace, |_| Ok(Fate::Keep)).inspect_err(|error| {
            if let StoreError::Damaged { path, .. } = error {
                let damaged = sources.iter().find(|source| source.data.path == *path).unwrap_or(&sources[0]);
                self.censuses.mark_damaged(damaged.data.header.base);
            }
        })?;
        sources.iter().for_each(|source| self.censuses.forget(source.positions()));
        Ok(Step::Cleaned(Cleaned { reason, segments: sources.len(), old_bytes, written_bytes }))
    }
}
