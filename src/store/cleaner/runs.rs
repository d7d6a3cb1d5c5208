//! A segment's directory, joined with what the present state says of each queue.

use std::ops::Range;

use super::{Pace, Policy};
use crate::batch::{Marks, Offset};
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::sealed::{Run, SealedIndex, Times, partition_point};
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::{SealedSegment, Segment, UnsealedSegment};
use crate::store::sequencer::LOOKUPS;
use crate::store::{QueueId, Sequencer, Store};

/// What the state says of a queue that exists.
#[derive(Clone, Copy)]
pub struct Standing {
    pub policy: Policy,
    pub start: Offset,
    pub clean: Offset,
    pub stable: Offset,
    pub revisit_ms: Option<i64>,
    pub delivered_before_ms: i64,
}

pub fn standing<M: Machine>(log: &Sequencer<'_, M>, queue: QueueId) -> Option<Standing> {
    let head = &log.state.derived.queues.get(queue.owner()).head;
    let revisit_ms = Some(head.revisit_ms).filter(|ms| *ms != 0);
    let policy = log.machine().policy(queue.owner())?;
    let delivered_before_ms = log.machine().delivered_before_ms();
    let standing = Standing {
        policy,
        start: head.start,
        clean: head.clean,
        stable: head.stable(),
        revisit_ms,
        delivered_before_ms,
    };
    // A note is needed while its transaction has records, and compaction leaves none below the clean offset.
    let of_aborts = || Standing { policy: Policy::default(), start: head.start.max(head.clean), ..standing };
    Some(if queue.is_aborts() { of_aborts() } else { standing })
}

/// The entries of a run from some offset on. Never empty.
pub struct Part {
    pub entries: Range<u32>,
    pub first: IndexEntry,
    /// With their envelopes.
    pub bytes: u64,
}

/// The part of a run that holds offsets at or after `from`.
pub fn part_from(index: &SealedIndex, run: &Run, from: Offset) -> Result<Option<Part>> {
    let first = index.entry(run.entries.start)?;
    if first.last_offset() >= from {
        return Ok(Some(Part { entries: run.entries.clone(), first, bytes: run.bytes }));
    }
    let entries = partition_point(run.entries.clone(), |at| Ok(index.entry(at)?.last_offset() < from))?
        ..run.entries.end;
    if entries.is_empty() {
        return Ok(None);
    }
    let bytes = entries.clone().map(|at| Ok(u64::from(index.entry(at)?.size))).sum::<Result<u64>>()?;
    Ok(Some(Part { first: index.entry(entries.start)?, entries, bytes }))
}

pub struct Seen {
    /// Its place in the directory, or among the slots.
    pub number: u32,
    pub run: Run,
    /// `None` if its queue is deleted, or starts after it.
    pub live: Option<(Standing, Part)>,
}

/// Tells a segment's contents from what they were or will be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Sealed { generation: u64 },
    Unsealed { entries: usize },
}

impl Version {
    pub fn unsealed_entries(self) -> Option<usize> {
        match self {
            Self::Sealed { .. } => None,
            Self::Unsealed { entries } => Some(entries),
        }
    }
}

/// To the cleaner, each entry of an unsealed segment is a run of its own.
impl Segment<'_> {
    pub fn version(self) -> Version {
        match self {
            Self::Sealed(segment) => Version::Sealed { generation: segment.data.header.generation },
            Self::Unsealed(segment) => Version::Unsealed { entries: segment.index.entry_count() },
        }
    }

    /// Visits the live entries of a run, with their marks.
    pub fn visit_marks(self, seen: &Seen, mut each: impl FnMut(&IndexEntry, &Marks)) -> Result<()> {
        let Some((_, part)) = &seen.live else { return Ok(()) };
        match self {
            Self::Sealed(segment) => part.entries.clone().try_for_each(|at| {
                let read =
                    |index: &SealedIndex| index.entry(at).and_then(|it| Ok((it, index.marks(at, &it)?)));
                segment.with_index(read).map(|(entry, marks)| each(&entry, &marks))
            }),
            Self::Unsealed(UnsealedSegment { index, .. }) => {
                let slot = index.get(index.numbers().start + u64::from(seen.number)).expect("it was seen");
                each(&slot.entry, &index.marks(&slot));
                Ok(())
            }
        }
    }

    /// Visits the runs of one `version` of the segment, after the first `skipped`.
    pub fn visit<M: Machine>(
        self,
        store: &Store<M>,
        version: Version,
        skipped: usize,
        pace: &mut dyn Pace,
        mut each: impl FnMut(Seen) -> Result<()>,
    ) -> Result<()> {
        let segment = match self {
            Self::Sealed(segment) => {
                return visit_runs(store, segment, skipped as u32..segment.summary().run_count, pace, each);
            }
            Self::Unsealed(segment) => segment,
        };
        // Taking the lock after counting them makes all of those slots visible here.
        drop(store.lock());
        let first_slot = segment.index.numbers().start;
        let numbers =
            first_slot + skipped as u64..first_slot + version.unsealed_entries().unwrap_or(0) as u64;
        for first in numbers.clone().step_by(LOOKUPS) {
            let slots: Vec<_> = segment.index.slots(first..numbers.end.min(first + LOOKUPS as u64)).collect();
            for (slot, standing) in slots.iter().zip(standings(store, slots.iter().map(|slot| slot.queue))) {
                let (entry, entries) = (slot.entry, 0..1);
                let part = Part { entries: entries.clone(), first: entry, bytes: entry.size.into() };
                let live = standing
                    .filter(|standing| entry.last_offset() >= standing.start)
                    .map(|standing| (standing, part));
                let (batch_bytes, max_timestamp_ms) = (entry.batch_bytes() as u64, entry.max_timestamp_ms);
                each(Seen {
                    number: (slot.number - first_slot) as u32,
                    run: Run {
                        queue: slot.queue,
                        entries,
                        batch_bytes,
                        bytes: entry.size.into(),
                        max_timestamp_ms,
                    },
                    live,
                })?;
            }
            pace.rest()?;
        }
        Ok(())
    }
}

pub fn visit_runs<M: Machine>(
    store: &Store<M>,
    segment: &SealedSegment,
    numbers: Range<u32>,
    pace: &mut dyn Pace,
    mut each: impl FnMut(Seen) -> Result<()>,
) -> Result<()> {
    for first in numbers.clone().step_by(LOOKUPS) {
        let numbers = first..numbers.end.min(first + LOOKUPS as u32);
        let runs: Vec<_> =
            segment.with_index(|index| numbers.clone().map(|number| index.run(number)).collect())?;
        let standings = standings(store, runs.iter().map(|run| run.queue));
        for ((number, run), standing) in numbers.zip(runs).zip(standings) {
            let part =
                standing.map(|standing| segment.with_index(|index| part_from(index, &run, standing.start)));
            each(Seen { number, live: standing.zip(part.transpose()?.flatten()), run })?;
        }
        pace.rest()?;
    }
    Ok(())
}

fn standings<M: Machine>(store: &Store<M>, queues: impl Iterator<Item = QueueId>) -> Vec<Option<Standing>> {
    let log = store.lock();
    queues.map(|queue| standing(&log, queue)).collect()
}

/// The time that a batch's age counts from. One without a timestamp is as old as its segment's last append.
pub fn age_from_ms(max_timestamp_ms: i64, times: Times) -> i64 {
    if max_timestamp_ms < 0 { times.newest_ms } else { max_timestamp_ms }
}
