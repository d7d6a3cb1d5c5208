//! Which queues are due for compaction. This reads directories only.

use std::sync::Arc;

use foldhash::HashMap;

use crate::batch::Offset;
use crate::store::cleaner::census::Censuses;
use crate::store::cleaner::choice::LOW_DISK_SHARE;
use crate::store::cleaner::runs::{Seen, Standing, age_from_ms, part_from, visit_runs};
use crate::store::cleaner::{Compaction, Pace};
use crate::store::consume_queue::IndexEntry;
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::SealedSegment;
use crate::store::{QueueId, Store};

/// How soon a queue is looked at again while an open transaction holds it back.
const UNSTABLE_PAUSE_MS: i64 = 60_000;

/// A compacted queue's sealed data.
pub struct Backlog {
    pub rules: Compaction,
    pub clean: Offset,
    pub revisit_ms: Option<i64>,
    /// The end of the batches that may be compacted: they are old enough, and no transaction is open before them.
    pub limit: Offset,
    /// Of the batches below `limit`: all, and those not examined yet.
    bytes: u64,
    dirty_bytes: u64,
    /// When it is due however little of it is dirty.
    deadline_ms: i64,
    /// When the first batch beyond `limit` may be ready.
    ripe_ms: Option<i64>,
    examined: Offset,
    min_dirty_ratio: f64,
    erase_deadline_ms: Option<i64>,
}

impl Backlog {
    /// When it is due, if nothing more is sealed.
    fn due_ms(&self) -> i64 {
        let is_dirty =
            self.dirty_bytes > 0 && self.dirty_bytes as f64 >= self.min_dirty_ratio * self.bytes as f64;
        if is_dirty { i64::MIN } else { self.deadline_ms }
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
        // The stable offset is at least the start, which may lie within a batch of an open transaction.
        let is_stable = |entry: IndexEntry| entry.last_offset() < standing.stable;
        if ripe_ms(run.max_timestamp_ms) > now_ms
            || ripe_ms(part.first.max_timestamp_ms) > now_ms
            || !is_stable(entry(run.entries.end - 1)?)
        {
            (run.entries, run.batch_bytes, bytes) = (part.entries.start..part.entries.start, 0, 0);
            for at in part.entries.clone() {
                let entry = entry(at)?;
                young = Some(ripe_ms(entry.max_timestamp_ms)).filter(|&ripe_ms| ripe_ms > now_ms);
                young = young.or((!is_stable(entry)).then(|| now_ms.saturating_add(UNSTABLE_PAUSE_MS)));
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
            segment.with_index(|index| part_from(index, &run, standing.start.max(self.examined)))?
        {
            self.dirty_bytes += dirty.bytes;
            let time_ms = age_from_ms(dirty.first.max_timestamp_ms, times);
            let lag_ms = self.rules.max_lag_ms.map(|lag_ms| time_ms.saturating_add(lag_ms));
            let appended_ms = time_ms.clamp(times.oldest_ms, times.newest_ms);
            let erase_ms = self.erase_deadline_ms.map(|deadline_ms| appended_ms.saturating_add(deadline_ms));
            self.deadline_ms = lag_ms.into_iter().chain(erase_ms).fold(self.deadline_ms, i64::min);
        }
        Ok(())
    }
}

/// The queues that are due, and when to look again if none is and nothing changes.
///
/// `examined` says how far earlier passes have looked, though they may have left some garbage in place.
pub fn find<M: Machine>(
    store: &Store<M>,
    segments: &[Arc<SealedSegment>],
    censuses: &Censuses,
    examined: &mut HashMap<QueueId, Offset>,
    now_ms: i64,
    pace: &mut dyn Pace,
) -> Result<(HashMap<QueueId, Backlog>, i64)> {
    let mut backlogs: HashMap<QueueId, Backlog> = HashMap::default();
    let is_disk_low = store.is_disk_low();
    let new_backlog = |queue: QueueId, standing: &Standing, rules: Compaction| {
        // A deadline or a full disk concerns the garbage that earlier passes left, too.
        let examined = examined.get(&queue).filter(|_| rules.max_lag_ms.is_none() && !is_disk_low);
        Backlog {
            rules,
            clean: standing.clean,
            revisit_ms: standing.revisit_ms,
            limit: Offset(0),
            examined: examined.copied().unwrap_or(standing.clean),
            min_dirty_ratio: if is_disk_low {
                rules.min_dirty_ratio.min(LOW_DISK_SHARE)
            } else {
                rules.min_dirty_ratio
            },
            erase_deadline_ms: Some(store.settings.erase_deadline_ms).filter(|_| !queue.is_internal()),
            bytes: 0,
            dirty_bytes: 0,
            deadline_ms: standing.revisit_ms.unwrap_or(i64::MAX),
            ripe_ms: None,
        }
    };
    for segment in segments {
        let census = censuses.of(segment.data.header.base);
        for numbers in census.compactable_runs.iter().filter(|_| !census.is_damaged) {
            visit_runs(store, segment, numbers.clone(), pace, |seen| {
                let Some((standing, _)) = &seen.live else { return Ok(()) };
                let Some(rules) = standing.policy.compaction else { return Ok(()) };
                let queue = seen.run.queue;
                backlogs
                    .entry(queue)
                    .or_insert_with(|| new_backlog(queue, standing, rules))
                    .add(segment, &seen, now_ms)
            })?;
        }
    }
    examined.retain(|queue, _| backlogs.contains_key(queue));
    let next_ms =
        backlogs.values().map(|backlog| backlog.due_ms().min(backlog.ripe_ms.unwrap_or(i64::MAX))).min();
    backlogs.retain(|_, backlog| backlog.due_ms() <= now_ms);
    Ok((backlogs, next_ms.unwrap_or(i64::MAX)))
}
