//! The timer index: one item for each delayed record, in the order in which they are delivered.
//!
//! A timer names a queue and an offset, so it outlives a rewrite of its segment, and deliveries go on from the old
//! part while the new one is built.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};

use bytes::{Buf, BufMut};
use foldhash::HashSet;

use super::Kind;
use super::entries::{self, Extent, USERS_QUEUES};
use super::merge::Merge;
use super::run::{Item, Run};
use crate::batch::{Offset, Record, Timing};
use crate::store::block::Format;
use crate::store::cleaner::Policy;
use crate::store::commit_log::envelope::Entry;
use crate::store::consume_queue::{Contents, IndexEntry};
use crate::store::error::Result;
use crate::store::segments::Segment;
use crate::store::{Machine, QueueId, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub due_ms: i64,
    pub queue: QueueId,
    pub offset: Offset,
}

impl Timer {
    /// It lies before every timer that is due at this time, and after every earlier one.
    pub const fn first_at(due_ms: i64) -> Timer {
        Timer { due_ms, queue: QueueId(0), offset: Offset(0) }
    }
}

impl Item for Timer {
    const BYTES: usize = 20;
    const LEAST: Timer = Timer::first_at(i64::MIN);

    fn put(self, out: &mut &mut [u8]) {
        out.put_uint_le(self.due_ms as u64, 6);
        out.put_uint_le(self.queue.0, 6);
        out.put_i64_le(self.offset.0);
    }

    fn get(mut bytes: &[u8]) -> Timer {
        let (due_ms, queue) = (bytes.get_uint_le(6) as i64, QueueId(bytes.get_uint_le(6)));
        Timer { due_ms, queue, offset: Offset(bytes.get_i64_le()) }
    }
}

pub(in crate::store) struct Timers;

impl Kind for Timers {
    type Item = Timer;
    const FORMAT: Format = Format { magic: *b"TRNKtime", version: 1, name: "header" };
    /// A record without a timer is never delivered.
    const AWAITS_MENDING: bool = true;

    fn concerns(contents: &Contents, delivered_before_ms: i64) -> bool {
        contents.last_due_ms >= delivered_before_ms
    }

    fn wants(_: &IndexEntry, timing: Timing, delivered_before_ms: i64) -> bool {
        matches!(timing, Timing::Due(schedule) if schedule.last_ms >= delivered_before_ms)
    }

    fn needs_entry(_: &Policy) -> bool {
        true
    }

    fn of_unread(_: Extent, _: &Policy) -> Option<Timer> {
        None
    }

    fn of_record(entry: &Entry<'_>, _: &Policy, record: &Record<'_>) -> Option<Timer> {
        let Timing::Due(schedule) = entry.envelope.marks.timing else { return None };
        Some(Timer { due_ms: schedule.due_ms(record), queue: entry.envelope.queue, offset: record.offset })
    }
}

/// The timers of one moment. Some are of records that have been delivered or deleted.
pub struct TimerSurvey {
    runs: Vec<Arc<Run<Timer>>>,
    /// No timer that it lacks, or that is yet to be appended, is due before this.
    pub horizon_ms: i64,
    /// When the first of those that it lacks is due, though appended: not committed, or in a part being rebuilt.
    pub lacking_ms: Option<i64>,
}

/// The runs that an earlier survey had.
#[derive(Default)]
pub struct SeenTimers(Vec<Weak<Run<Timer>>>);

impl TimerSurvey {
    pub fn seen(&self) -> SeenTimers {
        SeenTimers(self.runs.iter().map(Arc::downgrade).collect())
    }

    /// Visits timers in order from one on, until `each` breaks. It may leave out those that were `seen`.
    pub fn visit<M: Machine>(
        &self,
        store: &Store<M>,
        (from, seen): (Timer, &SeenTimers),
        mut each: impl FnMut(Timer) -> ControlFlow<()>,
    ) -> Result<()> {
        let seen: HashSet<_> = seen.0.iter().map(Weak::as_ptr).collect();
        let runs: Vec<_> =
            self.runs.iter().filter(|run| !seen.contains(&Arc::as_ptr(run))).cloned().collect();
        let visited = Merge::from(&runs, from).and_then(|mut merge| {
            while merge.next()?.is_some_and(|timer| each(timer).is_continue()) {}
            Ok(())
        });
        visited.map_err(|unreadable| store.record_indexes.timers.discard(*unreadable))
    }
}

impl<M: Machine> Store<M> {
    /// Takes in the timers that were committed since the last call. Only one thread may call it at a time. May
    /// wait for the disk.
    pub fn survey_timers(&self, now_ms: i64) -> Result<TimerSurvey> {
        let (log, delivered_before_ms) = self.lock_then(|log| {
            // A record is never due before its append. Its producer may have read the clock long ago.
            log.state.derived.time_ms = log.time_ms(now_ms);
            (log.log(), log.machine().delivered_before_ms())
        });
        let index = &self.record_indexes.timers;
        index.follow(self, (&log, self.committed_position()), |_| None, &mut || Ok(()))?;

        let mut lacking_ms = i64::MAX;
        let mut parts = index.parts.lock();
        let covered = log.sealed.partition_point(|segment| segment.seal.end <= parts.covered_before);
        for segment in &log.sealed[covered..] {
            let contents = segment.summary().contents;
            if Timers::concerns(&contents, delivered_before_ms) && !parts.covers(segment) {
                lacking_ms = lacking_ms.min(contents.first_due_ms);
            } else if lacking_ms == i64::MAX {
                parts.covered_before = segment.seal.end;
            }
        }
        let runs = parts.by_base.values().flat_map(|part| part.runs.iter().cloned()).collect();
        let next_places =
            log.unsealed.iter().map(|it| parts.of(&it.data.header).map_or(0, |part| part.next_place));
        let next_places: Vec<_> = next_places.collect();
        drop(parts);

        for (segment, next_place) in log.unsealed.iter().zip(next_places) {
            if Timers::concerns(&segment.index.contents(), delivered_before_ms) {
                entries::visit(
                    self,
                    Segment::Unsealed(segment),
                    (USERS_QUEUES, next_place),
                    |_, _, timing| {
                        if let Timing::Due(schedule) = timing {
                            lacking_ms = lacking_ms.min(schedule.first_ms);
                        }
                    },
                )?;
            }
        }
        Ok(TimerSurvey {
            runs,
            horizon_ms: now_ms.min(lacking_ms),
            lacking_ms: Some(lacking_ms).filter(|ms| *ms < i64::MAX),
        })
    }
}
