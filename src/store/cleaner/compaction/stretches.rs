//! The entries of one segment that a pass has to read.

use std::ops::Range;

use crate::batch::Offset;
use crate::store::cleaner::Pace;
use crate::store::cleaner::census::Census;
use crate::store::cleaner::runs::{part_from, visit_runs};
use crate::store::cleaner::window::Window;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::read::spans::Piece;
use crate::store::segments::SealedSegment;
use crate::store::{QueueId, Store};

pub struct Stretches<'a> {
    segment: &'a SealedSegment,
    /// For each queue: its entries from the first that is wanted, and the offset at which to stop.
    parts: Vec<(QueueId, Range<u32>, Offset)>,
}

impl<'a> Stretches<'a> {
    /// Those of each compacted queue, within the offsets that `range` gives for it.
    pub fn find<M: Machine>(
        store: &Store<M>,
        segment: &'a SealedSegment,
        census: &Census,
        pace: &mut dyn Pace,
        range: impl Fn(QueueId) -> Option<Range<Offset>>,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        for numbers in &census.compactable_runs {
            visit_runs(store, segment, numbers.clone(), pace, |seen| {
                if let (Some((standing, _)), Some(range)) = (&seen.live, range(seen.run.queue)) {
                    let part = segment
                        .with_index(|index| part_from(index, &seen.run, range.start.max(standing.start)))?;
                    parts.extend(part.map(|part| (seen.run.queue, part.entries, range.end)));
                }
                Ok(())
            })?;
        }
        Ok(Self { segment, parts })
    }

    /// Visits by queue, and within a queue by offset.
    pub fn visit(self, pace: &mut dyn Pace, mut each: impl FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
        let (mut window, mut each) = (Window::default(), |_: &DataFile, entry: Entry<'_>| each(entry));
        for (queue, entries, end) in self.parts {
            for at in entries {
                let entry = self.segment.with_index(|index| index.entry(at))?;
                if entry.first_offset >= end {
                    break;
                }
                window.push(Piece { queue, data: &self.segment.data, entry }, pace, &mut each)?;
            }
        }
        window.drain(pace, &mut each)
    }
}
