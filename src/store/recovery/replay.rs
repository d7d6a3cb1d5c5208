//! Bringing the state from a checkpoint, or from nothing, to the end of the log. No data file is changed.

use std::sync::Arc;

use super::last_segment;
use super::survey::{Closed, Survey};
use crate::store::checkpoint::Checkpointer;
use crate::store::checkpoint::load::Verified;
use crate::store::commit_log::data_file::{DataFile, DataFiles};
use crate::store::commit_log::envelope::Entry;
use crate::store::commit_log::scan::scan_durable;
use crate::store::consume_queue::open::OpenIndex;
use crate::store::consume_queue::sealed::SealedIndex;
use crate::store::derived::{Derived, Site};
use crate::store::error::{Result, StoreError};
use crate::store::files::NamedFile;
use crate::store::segments::{Indexes, SealedSegment, UnsealedSegment};
use crate::store::{Machine, Position};

const MIN_RECORDS_TO_COMPACT_BYTES: usize = 16 << 20;

pub struct Replay<M: Machine> {
    pub derived: Derived<M>,
    pub checkpointer: Checkpointer,
    /// The state already holds everything before this.
    from: Position,
    /// Roughly where the log ends, to show progress.
    goal: Position,
    pub neighbour: Position,
    pub entries: u64,
    shown_percent: Option<u64>,
    compact_at_bytes: usize,
}

impl<M: Machine> Replay<M> {
    /// Loads the checkpoint, if there is one. `file` is that of the `last` segment.
    pub fn resume(
        machine: M,
        checkpoint: Option<Verified>,
        goal: Position,
        last: &UnsealedSegment,
        file: &NamedFile,
    ) -> Result<Self> {
        let mut derived = Derived::new(machine);
        let checkpointer = match checkpoint {
            Some(checkpoint) => {
                last_segment::check_reaches(&last.data, file, checkpoint.position())?;
                checkpoint.load(&mut derived, last)?
            }
            None => Checkpointer::default(),
        };
        Ok(Self {
            derived,
            from: checkpointer.position(),
            checkpointer,
            goal,
            neighbour: Position(0),
            entries: 0,
            shown_percent: None,
            compact_at_bytes: MIN_RECORDS_TO_COMPACT_BYTES,
        })
    }

    fn apply(&mut self, data: &DataFile, entry: &Entry<'_>, index: Option<&OpenIndex>) -> Result<()> {
        if entry.envelope.position < self.from {
            return Ok(());
        }
        self.entries += 1;
        self.derived.apply(entry, Site { neighbour: self.neighbour, index }).map_err(|what| {
            StoreError::Newer {
                path: data.path.clone(),
                what: format!("{what} at position {}", entry.envelope.position),
            }
        })?;
        if self.derived.records.bytes().len() >= self.compact_at_bytes {
            self.derived.records = self.derived.records.compacted(true);
            self.compact_at_bytes = MIN_RECORDS_TO_COMPACT_BYTES + 2 * self.derived.records.bytes().len();
        }
        Ok(())
    }

    /// Replays the part of a segment that the checkpoint lacks, and rebuilds its index if that is lost.
    pub fn closed_segment(
        &mut self,
        &Closed { ref header, seal, .. }: &Closed,
        index: Option<SealedIndex>,
        data_files: &Arc<DataFiles>,
        indexes: &Arc<Indexes>,
    ) -> Result<Arc<SealedSegment>> {
        let data = data_files.name(header.clone());
        if index.is_none() || self.from == Position(0) {
            self.show_progress(header.base);
        }
        let index = match index {
            None => indexes.rebuild(&data, seal, |entry| self.apply(&data, entry, None))?,
            Some(index) if seal.end <= self.from => index,
            Some(index) => {
                let start = header.place_near(self.from.max(header.base));
                scan_durable(&data, &data.open()?.file, start..seal.end_place, |entry| {
                    self.apply(&data, &entry, None)
                })?;
                index
            }
        };
        self.neighbour = header.base;
        Ok(SealedSegment::new(data, seal, indexes, index))
    }

    /// Replays the last segment, after all closed ones, and returns where the log ends.
    pub fn finish(
        &mut self,
        survey: &Survey,
        last: &UnsealedSegment,
        file: &NamedFile,
        mark: Position,
    ) -> Result<Position> {
        let (data, base) = (&last.data, last.data.header.base);
        let end = last_segment::replay(data, file, self.from.max(base), mark, |entry| {
            self.apply(data, entry, Some(&last.index))
        })?;
        let mut replayed = survey.closed.iter().filter(|closed| closed.seal.end > self.from);
        self.derived.settle(replayed.any(|closed| !closed.header.is_original()));
        if end > base {
            last.note_time(last_segment::first_time_ms(file)?.unwrap_or(self.derived.time_ms));
            last.note_time(self.derived.time_ms);
        }
        Ok(end)
    }

    fn show_progress(&mut self, position: Position) {
        let percent = (u128::from(position.0) * 100 / u128::from(self.goal.max(position).0.max(1))) as u64;
        if self.shown_percent.is_none_or(|shown| percent >= shown + 5) {
            self.shown_percent = Some(percent);
            tracing::info!("rebuilding from the log: {percent}%");
        }
    }
}
