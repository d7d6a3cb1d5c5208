//! Finding a queue's batches: a binary search over segments and then within one run, or a walk back
//! along its chain in memory. None of it needs the store's lock.

use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

use super::IndexEntry;
use super::head::Head;
use super::open::{Slot, SlotNumber};
use super::sealed::{Run, partition_point};
use crate::batch::{Filter, Marks, Offset};
use crate::store::QueueId;
use crate::store::commit_log::data_file::DataFile;
use crate::store::error::Result;
use crate::store::segments::{LogView, SealedSegment, UnsealedSegment};

/// One queue at one moment. It must be used with the [`LogView`] of the same moment.
#[derive(Clone, Debug)]
pub struct QueueView {
    pub id: QueueId,
    /// The queue that holds its batches. For a view, that is its source.
    pub(in crate::store) stored: QueueId,
    pub(in crate::store) filter: Option<Box<Filter>>,
    pub(in crate::store) head: Head,
    /// Of the queue that notes its aborts, if it has any.
    aborts: Option<Box<Head>>,
    pub(in crate::store) is_stable_only: bool,
}

impl QueueView {
    pub(in crate::store) fn new(id: QueueId, head: &Head, aborts: &Head) -> Self {
        let aborts = (aborts.committed_end > head.start).then(|| Box::new(aborts.clone()));
        Self { id, stored: id, filter: None, head: head.clone(), aborts, is_stable_only: false }
    }

    /// The queue as a reader of committed transactions has it: it ends at the last stable offset, and a read
    /// of it names the transactions that were aborted.
    #[must_use]
    pub fn up_to_stable(mut self) -> Self {
        (self.head.committed_end, self.is_stable_only) = (self.stable_end(), true);
        self
    }

    /// The queue without the batches that begin at or after `end`.
    #[must_use]
    pub fn up_to(mut self, end: Offset) -> Self {
        self.head.committed_end = self.head.committed_end.min(end);
        self
    }

    /// The queue without most of the batches that have no record of these times.
    #[must_use]
    pub fn within(mut self, timestamps_ms: RangeInclusive<i64>) -> Self {
        self.filter.get_or_insert_default().timestamps_ms = timestamps_ms;
        self
    }

    /// The queue with nothing but its transactions' markers.
    #[must_use]
    pub fn markers(self) -> Self {
        self.within(RangeInclusive::new(1, 0))
    }

    pub(in crate::store) fn aborts(&self) -> Option<QueueView> {
        self.aborts.as_ref().map(|head| Self::new(self.stored.aborts(), head, &Head::default()))
    }

    /// The last stable offset: where the oldest open transaction begins, or else the end.
    pub fn stable_end(&self) -> Offset {
        self.head.stable()
    }

    /// The log start offset.
    pub fn start(&self) -> Offset {
        self.head.start
    }

    /// The high watermark: the end of what is committed.
    #[expect(clippy::misnamed_getters, reason = "to a reader, this is the end")]
    pub fn end(&self) -> Offset {
        self.head.committed_end
    }

    /// The end of what is appended, committed or not.
    pub fn appended_end(&self) -> Offset {
        self.head.end
    }
}

/// A walk over a queue's committed batches. It starts at the last batch for which `is_at_or_before`
/// holds, or at the first batch if there is none; that test must not turn true again once false.
pub struct Walk<'a, F> {
    log: &'a LogView,
    queue: &'a QueueView,
    is_at_or_before: F,
    /// The slot that it starts at, if that is in memory.
    first_slot: Option<SlotNumber>,
}

/// Walks from the batch that holds `offset`, or from the one before a gap that holds it.
pub fn walk_from<'a>(
    log: &'a LogView,
    queue: &'a QueueView,
    offset: Offset,
) -> Walk<'a, impl Fn(&IndexEntry) -> bool + use<>> {
    Walk::new(log, queue, move |entry: &IndexEntry| entry.first_offset <= offset)
}

impl<'a, F: Fn(&IndexEntry) -> bool> Walk<'a, F> {
    pub fn new(log: &'a LogView, queue: &'a QueueView, is_at_or_before: F) -> Self {
        let (mut number, mut first_slot) = (queue.head.chain.last, None);
        while let Some((_, slot)) = log.slot(number) {
            if is_at_or_before(&slot.entry) {
                first_slot = Some(number);
                break;
            }
            let may_skip = log.slot(slot.skip).is_some_and(|(_, far)| !is_at_or_before(&far.entry));
            number = if may_skip { slot.skip } else { slot.previous };
        }
        Self { log, queue, is_at_or_before, first_slot }
    }

    /// Whether it reads sealed indexes, and so may wait for the disk.
    pub fn needs_disk(&self) -> bool {
        !self.sealed_segments().is_empty()
    }

    fn sealed_segments(&self) -> &'a [Arc<SealedSegment>] {
        let sealed = &self.log.sealed;
        match self.queue.head.spans.bounds() {
            Some((first, last)) if self.first_slot.is_none() => {
                let from = sealed.partition_point(|segment| segment.positions().end <= first);
                &sealed[from..sealed.partition_point(|segment| segment.positions().start <= last)]
            }
            _ => &[],
        }
    }

    fn run_in(&self, segment: &SealedSegment) -> Result<Option<Run>> {
        if !self.queue.head.spans.overlap(&segment.positions()) {
            return Ok(None);
        }
        segment.with_index(|index| index.run_of(self.queue.stored))
    }

    /// The first of the numbered segments that holds the queue.
    fn next_run(
        &self,
        segments: &[Arc<SealedSegment>],
        numbers: Range<usize>,
    ) -> Result<Option<(usize, Run)>> {
        for number in numbers {
            if let Some(run) = self.run_in(&segments[number])? {
                return Ok(Some((number, run)));
            }
        }
        Ok(None)
    }

    /// The segment that the walk starts in, and the part of the run that it covers there.
    fn first_run(&self, segments: &[Arc<SealedSegment>]) -> Result<Option<(usize, Run)>> {
        let (mut candidates, mut found) = (0..segments.len(), None);
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            match self.next_run(segments, middle..candidates.end)? {
                Some((number, run)) if self.holds_at(&segments[number], run.entries.start)? => {
                    candidates.start = number + 1;
                    found = Some((number, run));
                }
                _ => candidates.end = middle,
            }
        }
        let Some((number, mut run)) = found else { return self.next_run(segments, 0..segments.len()) };
        run.entries.start =
            partition_point(run.entries.clone(), |at| self.holds_at(&segments[number], at))? - 1;
        Ok(Some((number, run)))
    }

    fn holds_at(&self, segment: &SealedSegment, entry: u32) -> Result<bool> {
        Ok((self.is_at_or_before)(&segment.with_index(|index| index.entry(entry))?))
    }

    /// Visits batches in order until `each` breaks. Sealed runs that `wants_run` refuses are skipped.
    pub fn visit<T>(
        &self,
        wants_run: impl FnMut(&SealedSegment, &Run) -> bool,
        mut each: impl FnMut(&'a Arc<DataFile>, IndexEntry) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        self.visit_marked(false, wants_run, |data, entry, _| each(data, entry))
    }

    /// The same with each batch's marks, if they are wanted.
    pub fn visit_marked<T>(
        &self,
        wants_marks: bool,
        mut wants_run: impl FnMut(&SealedSegment, &Run) -> bool,
        mut each: impl FnMut(&'a Arc<DataFile>, IndexEntry, Option<Marks>) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let mut each = |data, entry: IndexEntry, marks| {
            if entry.first_offset >= self.queue.end() {
                ControlFlow::Break(None)
            } else {
                each(data, entry, marks).map_break(Some)
            }
        };
        let segments = self.sealed_segments();
        let mut next = self.first_run(segments)?;
        while let Some((number, mut run)) = next {
            let segment = &segments[number];
            if wants_run(segment, &run) {
                let flow = segment.with_index(|index| {
                    while !run.entries.is_empty() {
                        let entry = index.entry(run.entries.start)?;
                        let marks =
                            wants_marks.then(|| index.marks(run.entries.start, &entry)).transpose()?;
                        if let ControlFlow::Break(result) = each(&segment.data, entry, marks) {
                            return Ok(ControlFlow::Break(result));
                        }
                        run.entries.start += 1;
                    }
                    Ok(ControlFlow::Continue(()))
                });
                if let ControlFlow::Break(result) = flow? {
                    return Ok(result);
                }
            }
            next = self.next_run(segments, number + 1..segments.len())?;
        }
        let flow = self.visit_memory(|segment, slot| {
            each(&segment.data, slot.entry, wants_marks.then(|| segment.index.marks(slot)))
        });
        Ok(flow.break_value().flatten())
    }

    /// The chain leads backwards, so this stacks the slots on the way to the oldest that is yet to be visited.
    fn visit_memory<T>(
        &self,
        mut each: impl FnMut(&'a UnsealedSegment, &Slot) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let find = |number, floor| (number >= floor).then(|| self.log.slot(number))?;
        let mut floor = self.first_slot.unwrap_or(0);
        let mut stack = Vec::from_iter(find(self.queue.head.chain.last, floor));
        while let Some((segment, slot)) = stack.last() {
            if let Some(earlier) = find(slot.skip, floor).or_else(|| find(slot.previous, floor)) {
                stack.push(earlier);
            } else {
                each(segment, slot)?;
                floor = slot.number + 1;
                stack.pop();
            }
        }
        ControlFlow::Continue(())
    }
}
