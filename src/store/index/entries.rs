//! Finding the entries of a segment that an index has a use for, from the ConsumeQueues alone, and reading those.

use std::ops::Range;
use std::sync::Arc;

use crate::batch::{MARKS_BYTES, Timing};
use crate::store::cleaner::Policy;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::sealed::partition_point;
use crate::store::error::{Result, StoreError};
use crate::store::read::spans;
use crate::store::segments::Segment;
use crate::store::sequencer::LOOKUPS;
use crate::store::{Machine, QueueId, Store};

/// Small enough to stay in the processor's cache, and for a commit to wait behind.
const MAX_SPAN_BYTES: u64 = 128 << 10;

pub const USERS_QUEUES: &[Range<QueueId>] = &[QueueId::FIRST_USER..QueueId::LIMIT];

/// Visits the entries of some queues, which must ascend, from a place on. Each queue's come in order.
pub fn visit<M: Machine>(
    store: &Store<M>,
    segment: Segment<'_>,
    (queues, from_place): (&[Range<QueueId>], u64),
    mut each: impl FnMut(QueueId, &IndexEntry, Timing),
) -> Result<()> {
    let is_early = |entry: &IndexEntry| u64::from(entry.place) < from_place;
    let may_be_timed = |entry: &IndexEntry| entry.marks_bytes() == MARKS_BYTES;
    match segment {
        Segment::Sealed(segment) if from_place >= segment.seal.end_place => Ok(()),
        Segment::Sealed(segment) => queues.iter().try_for_each(|queues| {
            let bound = |queue| segment.with_index(|index| index.first_run_from(queue));
            for number in bound(queues.start)?..bound(queues.end)? {
                let run = segment.with_index(|index| index.run(number))?;
                for at in run.entries {
                    let entry = segment.with_index(|index| index.entry(at))?;
                    if !is_early(&entry) {
                        let marks =
                            may_be_timed(&entry).then(|| segment.with_index(|it| it.marks(at, &entry)));
                        each(run.queue, &entry, marks.transpose()?.map_or(Timing::None, |it| it.timing));
                    }
                }
            }
            Ok(())
        }),
        Segment::Unsealed(segment) => {
            let (index, numbers) = (&segment.index, segment.index.numbers());
            // Taking the lock after counting them makes all of those slots visible here.
            drop(store.lock());
            let is_before =
                |at: u32| Ok(index.get(numbers.start + u64::from(at)).is_some_and(|it| is_early(&it.entry)));
            let early = partition_point(0..(numbers.end - numbers.start) as u32, is_before)?;
            for slot in index.slots(numbers.start + u64::from(early)..numbers.end) {
                let range = queues.get(queues.partition_point(|range| range.end <= slot.queue));
                if range.is_some_and(|range| range.contains(&slot.queue)) {
                    let timing =
                        if may_be_timed(&slot.entry) { index.marks(&slot).timing } else { Timing::None };
                    each(slot.queue, &slot.entry, timing);
                }
            }
            Ok(())
        }
    }
}

/// Where an entry lies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub place: u32,
    pub size: u32,
    pub queue: QueueId,
}

impl Extent {
    fn places(&self) -> Range<u64> {
        self.place.into()..u64::from(self.place) + u64::from(self.size)
    }
}

/// Gives `each` the extents whose queues still exist. They must be in the order of the file. One comes with its entry if its
/// policy `needs_entry`, unless that is damaged or unreadable, which is reported.
pub fn read<M: Machine>(
    store: &Store<M>,
    data: &Arc<DataFile>,
    extents: Vec<Extent>,
    needs_entry: fn(&Policy) -> bool,
    mut each: impl FnMut(Extent, &Policy, Option<Entry<'_>>) -> Result<()>,
) -> Result<()> {
    let (mut buffer, mut buffered) = (Vec::new(), 0..0);
    for extents in extents.chunks(LOOKUPS) {
        let log = store.lock();
        let live = extents.iter().filter_map(|extent| Some((*extent, log.machine().policy(extent.queue)?)));
        let live: Vec<_> = live.collect();
        drop(log);
        for (number, (extent, policy)) in live.iter().enumerate() {
            if !needs_entry(policy) {
                each(*extent, policy, None)?;
                continue;
            }
            let places = extent.places();
            if places.end > buffered.end {
                let later = live[number + 1..].iter().filter(|(_, policy)| needs_entry(policy));
                let later = later.map(|(extent, _)| extent.places());
                (buffered, _) = spans::join(places.clone(), later, MAX_SPAN_BYTES);
                let mut outcome = fill(data, &mut buffer, &buffered);
                if outcome.as_ref().is_err_and(StoreError::is_bad_sector) {
                    // It may lie in another entry of the span, or be read at a second attempt.
                    buffered = places.clone();
                    outcome = fill(data, &mut buffer, &buffered);
                }
                match outcome {
                    Err(error) if error.is_bad_sector() => {
                        data.report(places.start, &data.damage(places.start, error));
                        each(*extent, policy, None)?;
                        continue;
                    }
                    other => other?,
                }
            }
            let bytes = &buffer[(places.start - buffered.start) as usize..][..extent.size as usize];
            let entry = spans::verify(bytes, places.start, extent.queue, |_| true);
            let entry =
                entry.inspect_err(|fault| data.report(places.start, &data.damage(places.start, fault)));
            each(*extent, policy, entry.ok())?;
        }
    }
    Ok(())
}

fn fill(data: &Arc<DataFile>, buffer: &mut Vec<u8>, places: &Range<u64>) -> Result<()> {
    let bytes = (places.end - places.start) as usize;
    buffer.resize(bytes.max(buffer.len()), 0);
    data.recycling().note_read(data.header.position_near(places.start));
    data.open()?.file.read_at(&mut buffer[..bytes], places.start)
}
