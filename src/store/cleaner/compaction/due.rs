//! Which queues are due for compaction. This reads directories only.

use foldhash::HashMap;

use crate::batch::Offset;
use crate::store::cleaner::census::Censuses;
use crate::store::cleaner::runs::{Seen, age_from_ms, part_from, visit_runs};
use crate::store::cleaner::{Compaction, Pace};
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::{LogView, SealedSegment};
use crate::store::{QueueId, Store};

/// What the last pass over a queue left behind. It only times the next, so a restart may forget it.
#[derive(Clone, Copy)]
pub struct Examined {
    /// A pass has looked at everything below this, though it may have left some garbage in place.
    pub end: Offset,
    /// The first delete horizon among the tombstones that it kept.
    pub horizon_ms: i64,
}

/// A compacted queue's sealed data.
pub struct Backlog {
    pub rules: Compaction,
    pub clean: Offset,
    /// The end of the batches that are old enough to be compacted.
    pub limit: Offset,
    /// Of the batches below `limit`: all, and those not examined yet.
    bytes: u64,
    dirty_bytes: u64,
    first_dirty_ms: Option<i64>,
    /// When the first batch that is too young will be old enough.
    ripe_ms: Option<i64>,
    examined: Examined,
}

impl Backlog {
    /// When it is due, if nothing more is sealed.
    fn due_ms(&self) -> i64 {
        if self.dirty_bytes > 0 && self.dirty_bytes as f64 >= self.rules.min_dirty_ratio * self.bytes as f64 {
            return i64::MIN;
        }
        let lag_ms = self
            .first_dirty_ms
            .zip(self.rules.max_lag_ms)
            .map(|(time_ms, lag_ms)| time_ms.saturating_add(lag_ms));
        lag_ms.unwrap_or(i64::MAX).min(self.examined.horizon_ms)
    }

    fn add(&mut self, segment: &SealedSegment, seen: &Seen, now_ms: i64) -> Result<()> {
        let Some((standing, part)) = seen.live.as_ref().filter(|_| self.ripe_ms.is_none()) else {
            return Ok(());
        };
        let times = segment.summary().times;
        let ripe_ms = |timestamp_ms| match self.rules.min_lag_ms {
            0 => i64::MIN,
            lag_ms => age_from_ms(timestamp_ms, times).saturating_add(lag_ms),
        };
        let (mut run, mut bytes) = (seen.run.clone(), part.bytes);
        let entry = |at| segment.with_index(|index| index.entry(at));
        let mut young = None;
        if ripe_ms(run.max_timestamp_ms) > now_ms || ripe_ms(part.first.max_timestamp_ms) > now_ms {
            (run.entries, run.batch_bytes, bytes) = (part.entries.start..part.entries.start, 0, 0);
            for at in part.entries.clone() {
                let entry = entry(at)?;
                young = Some(ripe_ms(entry.max_timestamp_ms)).filter(|&ripe_ms| ripe_ms > now_ms);
                if young.is_some() {
                    break;
                }
                run.entries.end += 1;
                run.batch_bytes += entry.batch_bytes() as u64;
                bytes += u64::from(entry.size);
            }
        }
        self.ripe_ms = young;
        if run.entries.is_empty() {
            return Ok(());
        }
        self.bytes += bytes;
        self.limit = entry(run.entries.end - 1)?.last_offset().next();
        if let Some(dirty) =
            segment.with_index(|index| part_from(index, &run, standing.start.max(self.examined.end)))?
        {
            self.dirty_bytes += dirty.bytes;
            self.first_dirty_ms.get_or_insert(age_from_ms(dirty.first.max_timestamp_ms, times));
        }
        Ok(())
    }
}

/// The queues that are due, and when to look again if none is and nothing changes.
pub fn find<M: Machine>(
    store: &Store<M>,
    log: &LogView,
    censuses: &Censuses,
    examined: &mut HashMap<QueueId, Examined>,
    now_ms: i64,
    pace: &mut dyn Pace,
) -> Result<(HashMap<QueueId, Backlog>, i64)> {
    let mut backlogs: HashMap<QueueId, Backlog> = HashMap::default();
    for segment in &log.sealed {
        for numbers in &censuses.of(segment.data.header.base).compactable_runs {
            visit_runs(store, segment, numbers.clone(), pace, |seen| {
                let Some((standing, rules)) =
                    seen.live.as_ref().and_then(|(it, _)| Some((it, it.policy.compaction?)))
                else {
                    return Ok(());
                };
                let backlog = backlogs.entry(seen.run.queue).or_insert_with(|| {
                    let clean = standing.clean;
                    let mut examined = examined
                        .get(&seen.run.queue)
                        .copied()
                        .unwrap_or(Examined { end: clean, horizon_ms: i64::MAX });
                    if rules.max_lag_ms.is_some() {
                        // A deadline covers the garbage that earlier passes left, too.
                        examined.end = clean;
                    }
                    Backlog {
                        rules,
                        clean,
                        limit: Offset(0),
                        bytes: 0,
                        dirty_bytes: 0,
                        first_dirty_ms: None,
                        ripe_ms: None,
                        examined,
                    }
                });
                backlog.add(segment, &seen, now_ms)
            })?;
        }
    }
    examined.retain(|queue, _| backlogs.contains_key(queue));
    let next_ms =
        backlogs.values().map(|backlog| backlog.due_ms().min(backlog.ripe_ms.unwrap_or(i64::MAX))).min();
    backlogs.retain(|_, backlog| backlog.due_ms() <= now_ms);
    Ok((backlogs, next_ms.unwrap_or(i64::MAX)))
}
