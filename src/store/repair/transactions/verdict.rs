//! Judging each break in a transaction, and writing the markers and notes that follow from that.
//!
//! A transaction is committed only on proof. One that is known to have ended, but not how, is aborted: its records
//! stay in the log, where a reader of uncommitted records finds them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::evidence::Evidence;
use super::{Break, Spot, Step};
use crate::batch::{Marker, Marks, Offset, Outcome, Stamp};
use crate::store::commit_log::envelope::Envelope;
use crate::store::repair::report::{Ending, MendedTransaction};
use crate::store::repair::rewrite::Edit;
use crate::store::{Aborted, Position, QueueId};

/// The entries to put in, by queue and offset.
#[derive(Default)]
pub struct Insertions(BTreeMap<(QueueId, Offset), (Spot, Vec<u8>)>);

impl Insertions {
    pub fn offsets(&self) -> impl Iterator<Item = (QueueId, Offset)> {
        self.0.keys().copied()
    }

    /// Each with its segment's base. Those for one place must stay in this order.
    pub fn into_edits(self) -> impl Iterator<Item = (Position, Edit)> {
        self.0.into_iter().map(|((queue, base_offset), (spot, batch))| {
            let Spot { base, place, position, epoch, time_ms } = spot;
            let envelope =
                Envelope { position, queue, epoch, time_ms, unit_continues: false, marks: Marks::NONE };
            let mut bytes = Vec::new();
            envelope.encode(&batch, Stamp { base_offset, epoch }, &mut bytes);
            (base, Edit { places: place..place, bytes })
        })
    }
}

/// What is known of the lost entries.
pub struct Losses {
    /// The bases of the segments with lost entries that no index lists.
    pub unlisted: BTreeSet<Position>,
    /// The checkpoint covers them all, so the coordinator's latest records are not lost for good.
    pub are_saved: bool,
}

impl Losses {
    /// A note lies in its marker's segment, so this holds for the notes of a break too.
    fn are_listed(&self, it: &Break) -> bool {
        let last_base = it.next.map_or(Position(u64::MAX), |next| next.spot.base);
        self.unlisted.range(it.last.spot.base..=last_base).next().is_none()
    }
}

impl Break {
    fn spot_of(&self, offset: Offset) -> Option<Spot> {
        self.gaps.iter().find(|(offsets, _)| offsets.contains(&offset)).map(|(_, spot)| *spot)
    }

    fn end(&self) -> Offset {
        self.next.map_or(Offset(i64::MAX), |next| next.offset)
    }
}

impl Evidence {
    /// Nothing below a queue's start needs mending.
    pub fn conclude(
        &self,
        losses: &Losses,
        start_of: impl Fn(QueueId) -> Offset,
    ) -> (Vec<MendedTransaction>, Insertions) {
        let (mut mended, mut insertions) = (Vec::new(), Insertions::default());
        for &(queue, producer_id, ref story) in &self.suspects {
            let mut first = story.first;
            let mut report = |offsets, ending| mended.push(MendedTransaction { queue, offsets, ending });
            for it in story.breaks.iter().filter(|it| it.last.offset >= start_of(queue)) {
                let Some(ending) = self.judge((queue, producer_id), it, losses) else { continue };
                let site = self.site((queue, producer_id), it, &insertions);
                let Some((outcome, (marker, spot))) = ending.outcome().zip(site) else {
                    report(first..it.last.offset.next(), Ending::InDoubt);
                    continue;
                };
                let (epoch, coordinator_epoch) = (it.last.producer_epoch, spot.epoch.0);
                let batch = Marker { producer_id, epoch, outcome, coordinator_epoch }.encode(spot.time_ms);
                insertions.0.insert((queue, marker), (spot, batch));
                if outcome == Outcome::Abort {
                    self.ensure_note((queue, producer_id), first..marker, spot, &mut insertions);
                }
                report(first..marker, ending);
                first = it.end();
            }
            let Step { offset: marker, spot, outcome, .. } = story.last;
            if outcome == Some(Outcome::Abort)
                && first.max(start_of(queue)) < marker
                && self.ensure_note((queue, producer_id), first..marker, spot, &mut insertions)
            {
                report(first..marker, Ending::Known(Outcome::Abort));
            }
        }
        (mended, insertions)
    }

    /// The producer's first intact note after the start of a break.
    fn next_note(&self, (queue, producer_id): (QueueId, i64), it: &Break) -> Option<Aborted> {
        let mut later = self.notes[&queue].range(it.last.offset..).map(|(_, (note, _))| *note);
        later.find(|note| note.producer_id == producer_id)
    }

    /// How the transaction ended within a break, or `None` if it went on.
    fn judge(&self, name: (QueueId, i64), it: &Break, losses: &Losses) -> Option<Ending> {
        let note = self.next_note(name, it);
        if let Some(note) = note.filter(|note| note.first <= it.last.offset) {
            return (note.marker < it.end()).then_some(Ending::Known(Outcome::Abort));
        }
        let testimony = self.testimony(name.1, &it.last);
        let is_in_break = |position| it.next.is_none_or(|next| position < next.spot.position);
        let epochs_passed = |next: Step| i32::from(next.producer_epoch) - i32::from(it.last.producer_epoch);
        let has_ended = testimony.succeeded_at.is_some_and(is_in_break)
            || note.is_some_and(|note| note.first <= it.end() && it.next.is_some())
            || match (it.next, testimony.decision) {
                (None, decision) => decision.is_some() || !testimony.is_open,
                // A marker may bear the epoch after that of its batches.
                (Some(next @ Step { outcome: Some(own), .. }), decision) => {
                    epochs_passed(next) > 1 || decision.is_some_and(|(_, outcome)| outcome != own)
                }
                (Some(next), decision) => {
                    epochs_passed(next) > 0 || decision.is_some_and(|(position, _)| is_in_break(position))
                }
            };
        let is_listed =
            |queue| self.listed_losses.range((queue, it.last.offset)..(queue, it.end())).next().is_some();
        let may_be_aborted = !losses.are_listed(it) || is_listed(name.0.aborts());
        match testimony.decision {
            Some((_, outcome)) => has_ended.then_some(Ending::Known(outcome)),
            None if has_ended && !may_be_aborted && is_listed(name.0) => Some(Ending::Known(Outcome::Commit)),
            None if has_ended => Some(Ending::Unknown),
            None if testimony.is_open => {
                let may_have_lost_marker = !losses.are_listed(it) || is_listed(name.0);
                (may_have_lost_marker && !losses.are_saved).then_some(Ending::InDoubt)
            }
            // If it was committed in the break, then either the next was too, or that one's note spares it.
            None if !may_be_aborted => None,
            None if losses.are_listed(it) => Some(Ending::Unknown),
            None => Some(Ending::InDoubt),
        }
    }

    /// Where the marker goes. Unless a note says so, that is as early as can be: each note after the true place
    /// promises that no later abort begins before it.
    fn site(&self, name: (QueueId, i64), it: &Break, insertions: &Insertions) -> Option<(Offset, Spot)> {
        let is_free = |offset: &Offset| {
            !self.notes[&name.0].contains_key(offset) && !insertions.0.contains_key(&(name.0, *offset))
        };
        let own =
            self.next_note(name, it).filter(|note| note.first <= it.last.offset).map(|note| note.marker);
        let mut lost = it.gaps.iter().flat_map(|(offsets, _)| (offsets.start.0..offsets.end.0).map(Offset));
        let offset = own.or_else(|| lost.find(is_free))?;
        Some((offset, it.spot_of(offset)?))
    }

    /// Returns whether the note was missing.
    fn ensure_note(
        &self,
        (queue, producer_id): (QueueId, i64),
        Range { start: first, end: marker }: Range<Offset>,
        marker_spot: Spot,
        insertions: &mut Insertions,
    ) -> bool {
        let notes = &self.notes[&queue];
        if notes.contains_key(&marker) {
            return false;
        }
        // A clustered segment has a queue's notes together, after its markers.
        let spot = notes.range(..marker).next_back().map_or(marker_spot, |(_, (_, it))| marker_spot.max(*it));
        // A stable offset that is too low only makes a reader look at the next note too.
        let note = Aborted { producer_id, first, marker, stable: Offset(0) };
        insertions.0.insert((queue.aborts(), marker), (spot, note.encode(spot.time_ms)));
        true
    }
}
