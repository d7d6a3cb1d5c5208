//! The work that follows the log at a distance: sealing segments, checkpoints and the synced mark.
//! No acknowledgement waits for any of it.

use std::sync::Arc;

use super::commit_log::header::Seal;
use super::error::{Result, StoreError};
use super::machine::Machine;
use super::purpose::Purpose;
use super::segments::{SealedSegment, Segment};
use super::{Position, Store, directory};

/// A checkpoint has to wait while the set commits nothing.
fn unless_postponed(result: Result<()>) -> Result<()> {
    match result {
        Err(StoreError::Interrupted) => Ok(()),
        other => other,
    }
}

impl<M: Machine> Store<M> {
    /// Does whatever is due.
    pub fn upkeep(&self) -> Result<()> {
        let checkpointer = &mut *self.upkeep.lock();
        self.measure_space()?;
        self.data_files.review_traffic(self.flushed_position() < self.commits.written());
        self.recycle_pages();
        self.advance_mark()?;
        self.seal_closed_segments()?;
        if checkpointer.is_due(self) { unless_postponed(checkpointer.take(self)) } else { Ok(()) }
    }

    /// Syncs and seals all there is, and takes a checkpoint at the end of the log.
    pub fn checkpoint(&self) -> Result<()> {
        let checkpointer = &mut *self.upkeep.lock();
        self.sync_for(Purpose::LogBeforeSealing)?;
        self.seal_closed_segments()?;
        checkpointer.take(self)?;
        self.advance_mark()
    }

    fn recycle_pages(&self) {
        let kept_bytes = self.settings.cached_tail_bytes;
        let Some(range) = self.data_files.recycling.turn(self.written_position(), kept_bytes) else { return };
        let (log, mut end) = (self.lock().log(), range.end);
        for data in Segment::all(&log).rev().map(Segment::data).skip_while(|it| it.header.base >= range.end) {
            let (header, start) = (&data.header, data.header.base.max(range.start));
            if let Some(open) = data.if_open().filter(|_| header.is_original()) {
                open.give_back(header.place_of(start)..header.place_of(end));
                self.metrics().recycled_bytes.inc_by(end.since(start));
            }
            if start == range.start {
                break;
            }
            end = start;
        }
    }

    fn advance_mark(&self) -> Result<()> {
        self.meta.lock().advance_mark(self.synced_position())
    }

    /// Ends the segment that starts at `base`, if it is still the open one, and seals it.
    pub(super) fn roll_from(&self, base: Position) -> Result<()> {
        let mut log = self.lock();
        if log.log().open_segment().data.header.base == base {
            log.roll();
        }
        drop(log);
        self.sync_for(Purpose::CleanerRoll)?;
        self.upkeep()
    }

    /// Leaves the files so that the next start has nothing to replay. Nothing may be appended after it.
    pub fn close(&self) -> Result<()> {
        unless_postponed(self.checkpoint())?;
        self.advance_mark()?;
        self.commits.release_space()?;
        directory::mark_stopped(&self.files, &self.settings)
    }

    /// The caller holds the upkeep lock, so nothing else seals meanwhile.
    fn seal_closed_segments(&self) -> Result<()> {
        // Those that close meanwhile wait for the next round, or a busy log would starve the checkpoint.
        let rolled = self.commits.rolled();
        let unsealed = self.state.lock().log.unsealed.clone();
        for [segment, successor] in unsealed.array_windows() {
            let end = successor.data.header.base;
            // A roll makes a segment durable, but only a commit makes it visible. Those who go by a sealed
            // segment's directory count on all of it being both.
            if end > rolled || !self.is_committed(end) {
                break;
            }
            let seal = Seal::close(&segment.data.header, end, &segment.data.open()?.file)?;
            let index = self.indexes.write(&segment.data, seal, segment.times(), segment.index.sorted())?;
            segment.data.unpin();

            let mut state = self.state.lock();
            let log = Arc::make_mut(&mut state.log);
            log.unsealed.remove(0);
            log.sealed.push(SealedSegment::new(segment.data.clone(), seal, &self.indexes, index));
            self.update_room(&state);
            self.bells.index.ring();
            self.commits.tell_observer();
        }
        Ok(())
    }
}
