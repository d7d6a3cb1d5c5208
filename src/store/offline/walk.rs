//! Showing some of the log's entries in the order of its files, and the damage among them.

use std::ops::{ControlFlow, Range, RangeInclusive};
use std::path::Path;

use super::{Progress, Stopped};
use crate::batch::{Batch, Epoch};
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::commit_log::header::FIRST_PLACE;
use crate::store::consume_queue::sealed::SealedIndex;
use crate::store::error::{Result, StoreError};
use crate::store::repair::Damage;
use crate::store::repair::inspection::{Inspection, Visitor};
use crate::store::repair::layout::Tile;
use crate::store::{Identity, Position, QueueId};

/// An entry must match all of it. Segments whose index shows no match are not read.
pub struct Selection {
    pub queues: Vec<Range<QueueId>>,
    pub positions: RangeInclusive<Position>,
    pub append_times_ms: RangeInclusive<i64>,
}

pub enum Met<'a> {
    Entry {
        path: &'a Path,
        places: Range<u64>,
        position: Position,
        queue: QueueId,
        epoch: Epoch,
        append_time_ms: i64,
        batch: Batch<'a>,
    },
    /// It follows the entries of its segment.
    Damage(Damage),
}

struct Walker<'a, F> {
    selection: &'a Selection,
    each: F,
    /// Where the next entry lies, unless the segment has lost it.
    next_place: u64,
    /// In this segment. Damage is known only at its end, so the walk must get there.
    has_passed_damage: bool,
    has_seen_enough: bool,
}

impl<F: FnMut(Met<'_>) -> ControlFlow<()>> Walker<'_, F> {
    fn show(&mut self, met: Met<'_>) {
        self.has_seen_enough |= (self.each)(met).is_break();
    }

    fn go_on(&self) -> Result<()> {
        if self.has_seen_enough && !self.has_passed_damage { Err(StoreError::Interrupted) } else { Ok(()) }
    }
}

impl<F: FnMut(Met<'_>) -> ControlFlow<()>> Visitor for Walker<'_, F> {
    fn wants(&mut self, segment: Range<Position>, index: Option<&SealedIndex>) -> bool {
        let Selection { queues, positions, append_times_ms: times_ms } = self.selection;
        let may_match = |index: &SealedIndex| {
            let is_absent = |queues: &Range<QueueId>| matches!([queues.start, queues.end].map(|it| index.first_run_from(it)), [Ok(one), Ok(other)] if one == other);
            let times = index.summary.times;
            times.oldest_ms <= *times_ms.end()
                && times.newest_ms >= *times_ms.start()
                && !queues.iter().all(is_absent)
        };
        segment.start <= *positions.end() && segment.end > *positions.start() && index.is_none_or(may_match)
    }

    fn visit(&mut self, data: &DataFile, &Entry { envelope, batch, place, size }: &Entry<'_>) -> Result<()> {
        let Selection { queues, positions, append_times_ms } = self.selection;
        self.has_passed_damage |= std::mem::replace(&mut self.next_place, place + size as u64) != place;
        if !self.has_seen_enough
            && positions.contains(&envelope.position)
            && append_times_ms.contains(&envelope.time_ms)
            && queues.iter().any(|queues| queues.contains(&envelope.queue))
        {
            self.show(Met::Entry {
                path: &data.path,
                places: place..place + size as u64,
                position: envelope.position,
                queue: envelope.queue,
                epoch: envelope.epoch,
                append_time_ms: envelope.time_ms,
                batch,
            });
        }
        self.go_on()
    }

    fn leave(&mut self, tile: &Tile) -> Result<()> {
        tile.damage().for_each(|damage| self.show(Met::Damage(damage)));
        (self.next_place, self.has_passed_damage) = (FIRST_PLACE, false);
        self.go_on()
    }
}

impl Stopped {
    /// Goes on until `each` breaks, and has been shown the damage up to there. `new_identity` stands in for a lost one.
    pub fn walk(
        &self,
        selection: &Selection,
        new_identity: Identity,
        progress: &mut dyn Progress,
        each: impl FnMut(Met<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut walker = Walker {
            selection,
            each,
            next_place: FIRST_PLACE,
            has_passed_damage: false,
            has_seen_enough: false,
        };
        match Inspection::of(&self.files, &self.settings, new_identity, &mut walker, progress) {
            Ok(_) | Err(StoreError::Interrupted) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
