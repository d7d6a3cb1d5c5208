//! What each segment holds that is still wanted. A census is kept until something may have changed it, so
//! an idle broker reads no directory.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::Pace;
use super::runs::{Seen, Version, age_from_ms};
use super::spent::Decay;
use crate::store::consume_queue::INDEX_ENTRY_BYTES;
use crate::store::consume_queue::sealed::Times;
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::{LogView, Segment};
use crate::store::{Position, Store};

/// Larger batches read well enough wherever they lie.
const SMALL_BATCH_BYTES: u64 = 64 << 10;
/// A shorter run would save too few reads to be worth a rewrite.
const LONG_RUN_ENTRIES: usize = 8;
/// Data that expires sooner is not worth clustering.
const LONG_LIFE_MS: i64 = 3_600_000;

/// Byte counts include envelopes.
#[derive(Clone, Default)]
pub struct Census {
    pub bytes: u64,
    pub live_bytes: u64,
    pub live_entries: u64,
    /// Live, but about to expire: to copy them would be waste.
    pub dying_bytes: u64,
    /// How long that may take.
    pub dying_ms: i64,
    /// In long-lived runs of many small batches, which clustering would bring together.
    pub scattered_bytes: u64,
    pub compactable_bytes: u64,
    /// A user's compacted queue is in it, whose tombstones the erase deadline covers.
    pub may_hold_deletions: bool,
    /// The directory's runs that belong to compacted queues.
    pub compactable_runs: Vec<Range<u32>>,
    /// The shortest stay in the open segment that any of its queues allows.
    pub segment_ms: Option<i64>,
    /// Since when it has held dead bytes.
    pub dead_since_ms: Option<i64>,
    /// Some of it could not be read, so it is neither rewritten nor compacted.
    pub is_damaged: bool,
    /// When more of it dies though no start moves.
    decay_ms: Option<i64>,
}

impl Census {
    pub fn dead_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.live_bytes)
    }

    /// The most that rewriting it writes, with its index.
    pub fn rewrite_bytes(&self) -> u64 {
        self.live_bytes + self.live_entries * 3 * INDEX_ENTRY_BYTES
    }

    /// Takes back what [`Census::count`] took for live, of the batches that die on their own.
    fn count_spent(&mut self, segment: Segment<'_>, seen: &Seen, times: Times, now_ms: i64) -> Result<()> {
        let live = seen.live.as_ref().filter(|(standing, _)| standing.policy.has_spent_batches());
        let Some((standing, _)) = live else { return Ok(()) };
        segment.visit_marks(seen, |entry, marks| {
            let Some(decay) = Decay::of(standing, entry, marks, times, now_ms) else { return };
            self.live_bytes = self.live_bytes.saturating_sub(decay.dead_bytes(now_ms));
            self.decay_ms = self.decay_ms.into_iter().chain(decay.next_ms(now_ms)).min();
            if (now_ms + 1..=now_ms.saturating_add(self.dying_ms)).contains(&decay.last_ms) {
                self.dying_bytes += decay.bytes;
            }
        })
    }

    fn count(&mut self, seen: &Seen, times: Times, now_ms: i64, segment_bytes: u64) {
        self.bytes += seen.run.bytes;
        let Some((standing, part)) = &seen.live else { return };
        let policy = standing.policy;
        self.live_bytes += part.bytes;
        self.live_entries += part.entries.len() as u64;
        // The open segment is never compacted, so a deadline for compaction is one for a roll too.
        let max_lag_ms = policy.compaction.and_then(|rules| rules.max_lag_ms);
        self.segment_ms = [self.segment_ms, policy.segment_ms, max_lag_ms].into_iter().flatten().min();

        let newest_ms = age_from_ms(seen.run.max_timestamp_ms, times);
        let expiry_ms =
            policy.retention_ms.map_or(i64::MAX, |retention_ms| newest_ms.saturating_add(retention_ms));
        let is_shrinking = policy.retention_bytes.is_some() && part.entries != seen.run.entries;
        if expiry_ms <= now_ms.saturating_add(self.dying_ms) || is_shrinking {
            self.dying_bytes += part.bytes;
        } else if expiry_ms.saturating_sub(now_ms) >= LONG_LIFE_MS
            && part.entries.len() >= LONG_RUN_ENTRIES
            && part.bytes / (part.entries.len() as u64) < SMALL_BATCH_BYTES
            && part.bytes < segment_bytes / 4
        {
            self.scattered_bytes += part.bytes;
        }

        if policy.compaction.is_some() {
            self.compactable_bytes += part.bytes;
            self.may_hold_deletions |= !seen.run.queue.is_internal();
            match self.compactable_runs.last_mut() {
                Some(numbers) if numbers.end >= seen.number => numbers.end = seen.number + 1,
                _ => self.compactable_runs.push(seen.number..seen.number + 1),
            }
        }
    }
}

struct Taken {
    census: Census,
    version: Version,
    is_stale: bool,
    /// When it was last taken from the segment's first entry.
    begun_ms: i64,
}

impl Taken {
    /// Records expire one by one, so for their sake it is taken again only as often as retention runs.
    fn holds(&self, now_ms: i64, interval_ms: u64) -> bool {
        let rested_ms = self.begun_ms.saturating_add_unsigned(interval_ms);
        !self.is_stale && self.census.decay_ms.is_none_or(|decay_ms| now_ms < decay_ms.max(rested_ms))
    }
}

#[derive(Default)]
pub struct Censuses {
    by_base: BTreeMap<Position, Taken>,
    is_warm: bool,
}

impl Censuses {
    /// The census of a segment of the view that was last refreshed.
    pub fn of(&self, base: Position) -> &Census {
        &self.by_base[&base].census
    }

    pub fn expire(&mut self, bases: RangeInclusive<Position>) {
        self.by_base.range_mut(bases).for_each(|(_, taken)| taken.is_stale = true);
    }

    /// Keeps the cleaner from picking a segment again and again.
    pub fn mark_damaged(&mut self, base: Position) {
        self.by_base.entry(base).and_modify(|taken| taken.census.is_damaged = true);
    }

    pub fn forget(&mut self, positions: Range<Position>) {
        self.by_base.retain(|base, _| !positions.contains(base));
    }

    /// Returns whether the census of any sealed segment was taken anew.
    pub fn refresh<M: Machine>(
        &mut self,
        store: &Store<M>,
        log: &LogView,
        now_ms: i64,
        pace: &mut dyn Pace,
    ) -> Result<bool> {
        let mut changed = false;
        for segment in Segment::all(log) {
            let (old, version, times) =
                (self.by_base.get(&segment.base()), segment.version(), segment.times());
            let current = old.filter(|old| old.holds(now_ms, store.settings.retention_check_interval_ms));
            if current.is_some_and(|old| old.version == version) {
                continue;
            }
            // Under one retention for all, a segment dies over as long a time as it took to write.
            let span_ms = (times.newest_ms - times.oldest_ms)
                .saturating_add_unsigned(store.settings.retention_check_interval_ms);
            let file_bytes = match segment {
                Segment::Sealed(sealed) => sealed.seal.end_place,
                Segment::Unsealed(_) => 0,
            };
            // An open segment only grows, so its census goes on from where it was.
            let resumed = current.filter(|_| version.unsealed_entries().is_some());
            let begun_ms = resumed.map_or(now_ms, |old| old.begun_ms);
            let (mut census, skipped) = match resumed {
                Some(old) => (old.census.clone(), old.version.unsealed_entries().unwrap_or(0)),
                None => (
                    Census { is_damaged: old.is_some_and(|old| old.census.is_damaged), ..Census::default() },
                    0,
                ),
            };
            census.dying_ms = span_ms;
            let visited = segment.visit(store, version, skipped, pace, |seen| {
                census.count(&seen, times, now_ms, file_bytes);
                census.count_spent(segment, &seen, times, now_ms)
            });
            match visited {
                // Its index and its data are both bad, so nothing in it is known to be dead.
                Err(error) if error.is_unreadable() => {
                    census = Census {
                        bytes: file_bytes,
                        live_bytes: file_bytes,
                        is_damaged: true,
                        ..Census::default()
                    };
                }
                other => other?,
            }
            // What was dead at start may have died at any time since it was written.
            let first_seen_ms = if self.is_warm { now_ms } else { times.oldest_ms };
            let dead_since_ms = old.and_then(|old| old.census.dead_since_ms).unwrap_or(first_seen_ms);
            census.dead_since_ms = (census.dead_bytes() > 0).then_some(dead_since_ms);
            self.by_base.insert(segment.base(), Taken { census, version, is_stale: false, begun_ms });
            changed |= matches!(segment, Segment::Sealed(_));
        }
        self.is_warm = true;
        Ok(changed)
    }
}
