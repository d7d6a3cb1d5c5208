//! Retention: moving queues' starts past the batches that their policies no longer keep.
//!
//! There is no timer for a queue. Each segment remembers when anything in it can next expire, and its
//! directory is walked only then, or when its contents or some policy changed.

use std::collections::hash_map::Entry;
use std::ops::{ControlFlow, RangeInclusive};

use foldhash::HashMap;

use super::runs::{Version, age_from_ms};
use super::{Pace, Policy};
use crate::batch::{Marks, Offset, Timing};
use crate::store::consume_queue::lookup::{QueueView, walk_from};
use crate::store::error::{Result, StoreError};
use crate::store::machine::Machine;
use crate::store::read::search::live_bytes;
use crate::store::segments::{LogView, Segment};
use crate::store::{Position, QueueId, Store};

const DAMAGE_PAUSE_MS: i64 = 3_600_000;

#[derive(Default)]
pub struct Retention {
    /// For each segment as it was when last walked: when to walk it again.
    due_ms: HashMap<Position, (Version, i64)>,
}

/// A start that should move.
pub struct Move {
    pub queue: QueueId,
    pub start: Offset,
    /// What it was decided under.
    pub policy: Policy,
    /// The first positions of the segments in which bytes die.
    pub bases: RangeInclusive<Position>,
}

impl Retention {
    pub fn forget_all(&mut self) {
        self.due_ms.clear();
    }

    pub fn decide<M: Machine>(
        &mut self,
        store: &Store<M>,
        now_ms: i64,
        pace: &mut dyn Pace,
    ) -> Result<Vec<Move>> {
        let log = store.lock().log();
        let (mut moves, mut due_ms) = (Vec::new(), HashMap::default());
        // The queues that this pass has judged, each with when its first batch will next expire.
        let mut judged: HashMap<QueueId, i64> = HashMap::default();
        for segment in Segment::all(&log) {
            let (version, times) = (segment.version(), segment.times());
            let known = self.due_ms.get(&segment.base()).filter(|(known, _)| *known == version);
            if let Some(&known) = known.filter(|(_, due_ms)| *due_ms > now_ms) {
                due_ms.insert(segment.base(), known);
                continue;
            }
            let mut next_ms = i64::MAX;
            // It was reported where it was met, and must not stop retention everywhere else.
            let postpone = |error: StoreError| {
                if error.is_unreadable() { Ok(now_ms.saturating_add(DAMAGE_PAUSE_MS)) } else { Err(error) }
            };
            let visited = segment.visit(store, version, 0, pace, |seen| {
                let Some((standing, part)) = seen.live else { return Ok(()) };
                let (queue, policy) = (seen.run.queue, standing.policy);
                let mut expiry_ms = policy.expiry_ms(age_from_ms(part.first.max_timestamp_ms, times));
                if expiry_ms <= now_ms || policy.retention_bytes.is_some() {
                    // Nothing in a queue expires before its first batch does.
                    expiry_ms = match judged.entry(queue) {
                        Entry::Occupied(judged) => *judged.get(),
                        Entry::Vacant(new) => {
                            *new.insert(judge(store, queue, policy, now_ms, &mut moves).or_else(postpone)?)
                        }
                    };
                }
                next_ms = next_ms.min(expiry_ms);
                Ok(())
            });
            let retry_ms = visited.map(|()| i64::MAX).or_else(postpone)?;
            due_ms.insert(segment.base(), (version, next_ms.min(retry_ms)));
        }
        self.due_ms = due_ms;
        Ok(moves)
    }
}

/// Notes where a queue should start, and returns when it should be judged again.
fn judge<M: Machine>(
    store: &Store<M>,
    id: QueueId,
    policy: Policy,
    now_ms: i64,
    moves: &mut Vec<Move>,
) -> Result<i64> {
    let (log, queue, delivered_before_ms) = {
        let log = store.lock();
        (log.log(), log.queue(id), log.machine().delivered_before_ms())
    };
    let mut excess_bytes = match policy.retention_bytes {
        Some(limit) => live_bytes(&log, &queue)?.saturating_sub(limit),
        None => 0,
    };
    let mut last_gone: Option<(Offset, RangeInclusive<Position>)> = None;
    let first_kept_ms = walk_from(&log, &queue, queue.start()).visit_marked(
        true,
        |_, _| true,
        |data, entry, marks| {
            if entry.last_offset() < queue.start() {
                return ControlFlow::Continue(());
            }
            let (base, bytes) = (data.header.base, entry.batch_bytes() as u64);
            let expiry_ms = policy.expiry_ms(timestamp_ms(&log, base, entry.max_timestamp_ms));
            if expiry_ms > now_ms && bytes > excess_bytes {
                return ControlFlow::Break(expiry_ms);
            }
            if let Some(Marks { timing: Timing::Due(schedule), .. }) = marks
                && schedule.last_ms >= delivered_before_ms
            {
                return ControlFlow::Break(schedule.last_ms);
            }
            excess_bytes = excess_bytes.saturating_sub(bytes);
            let first_base = last_gone.as_ref().map_or(base, |(_, bases)| *bases.start());
            last_gone = Some((entry.last_offset().next(), first_base..=base));
            ControlFlow::Continue(())
        },
    )?;
    moves.extend(last_gone.map(|(start, bases)| Move { queue: id, start, policy, bases }));
    Ok(if has_uncommitted(&queue) { now_ms } else { first_kept_ms.unwrap_or(i64::MAX) })
}

/// The walk did not see such batches, and their segment may never change again.
fn has_uncommitted(queue: &QueueView) -> bool {
    queue.appended_end() > queue.end()
}

fn timestamp_ms(log: &LogView, base: Position, max_timestamp_ms: i64) -> i64 {
    if max_timestamp_ms >= 0 {
        return max_timestamp_ms;
    }
    let sealed = log.sealed.binary_search_by_key(&base, |segment| segment.data.header.base).ok();
    let unsealed = || {
        log.unsealed.iter().find(|segment| segment.data.header.base == base).map(|it| Segment::Unsealed(it))
    };
    let segment = sealed.map(|number| Segment::Sealed(&log.sealed[number])).or_else(unsealed);
    age_from_ms(max_timestamp_ms, segment.expect("a walk stays within its view").times())
}
