//! A segment's directory, joined with what the present state says of each queue.

use std::ops::Range;
use std::sync::Arc;

use super::{Pace, Policy};
use crate::batch::Offset;
use crate::store::commit_log::envelope::ENVELOPE_BYTES;
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::sealed::{Run, SealedIndex, Times, partition_point};
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::{LogView, SealedSegment, UnsealedSegment};
use crate::store::{Position, QueueId, Sequencer, Store};

/// How many queues are looked up for each taking of the store's lock.
const LOOKUPS: usize = 256;

/// What the state says of a queue that exists.
#[derive(Clone, Copy)]
pub struct Standing {
    pub policy: Policy,
    pub start: Offset,
    pub clean: Offset,
    pub stable: Offset,
    pub revisit_ms: Option<i64>,
}

pub fn standing<M: Machine>(log: &Sequencer<'_, M>, queue: QueueId) -> Option<Standing> {
    let head = &log.state.derived.queues.get(queue.owner()).head;
    let revisit_ms = Some(head.revisit_ms).filter(|ms| *ms != 0);
    let policy = log.machine().policy(queue.owner())?;
    let standing =
        Standing { policy, start: head.start, clean: head.clean, stable: head.stable(), revisit_ms };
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

fn run_bytes(run: &Run) -> u64 {
    run.batch_bytes + (run.entries.len() * ENVELOPE_BYTES) as u64
}

/// The part of a run that holds offsets at or after `from`.
pub fn part_from(index: &SealedIndex, run: &Run, from: Offset) -> Result<Option<Part>> {
    let first = index.entry(run.entries.start)?;
    if first.last_offset() >= from {
        return Ok(Some(Part { entries: run.entries.clone(), first, bytes: run_bytes(run) }));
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
    /// Its place in the directory.
    pub number: u32,
    pub run: Run,
    /// `None` if its queue is deleted, or starts after it.
    pub live: Option<(Standing, Part)>,
}

impl Seen {
    pub fn bytes(&self) -> u64 {
        run_bytes(&self.run)
    }
}

/// Either kind of segment. To the cleaner, each entry of an unsealed one is a run of its own.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Sealed(&'a Arc<SealedSegment>),
    Unsealed(&'a UnsealedSegment),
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

impl<'a> Segment<'a> {
    pub fn all(log: &'a LogView) -> impl Iterator<Item = Self> {
        log.sealed.iter().map(Self::Sealed).chain(log.unsealed.iter().map(|segment| Self::Unsealed(segment)))
    }

    pub fn base(self) -> Position {
        match self {
            Self::Sealed(segment) => segment.data.header.base,
            Self::Unsealed(segment) => segment.data.header.base,
        }
    }

    pub fn version(self) -> Version {
        match self {
            Self::Sealed(segment) => Version::Sealed { generation: segment.data.header.generation },
            Self::Unsealed(segment) => Version::Unsealed { entries: segment.index.entry_count() },
        }
    }

    pub fn times(self) -> Times {
        match self {
            Self::Sealed(segment) => segment.summary().times,
            Self::Unsealed(segment) => segment.times(),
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
                    number: 0,
                    run: Run { queue: slot.queue, entries, batch_bytes, max_timestamp_ms },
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
