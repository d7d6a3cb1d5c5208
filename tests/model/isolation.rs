//! What a `read_committed` consumer must get: every record of a committed transaction below the oldest open
//! one, and no other transaction's.

use std::collections::{BTreeMap, BTreeSet};

use trunkline::unstable::batch::{Marker, Outcome};
use trunkline::unstable::store::QueueView;
use trunkline::unstable::store::read::Batches;

use super::expected::{Part, Queue};
use super::run::Run;
use super::served::{Served, split};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Committed, or in no transaction.
    Counts,
    Aborted,
    Open,
    Marker,
}

impl Queue {
    /// For each offset.
    pub fn fates(&self) -> Vec<Fate> {
        let (mut fates, mut outcomes) = (vec![Fate::Counts; self.end() as usize], BTreeMap::new());
        for batch in self.batches.iter().rev() {
            let Some(Part { producer, marker }) = batch.sent.part else { continue };
            outcomes.extend(marker.map(|outcome| (producer.id, outcome)));
            fates[batch.base as usize..batch.end() as usize].fill(match outcomes.get(&producer.id) {
                _ if marker.is_some() => Fate::Marker,
                Some(Outcome::Commit) => Fate::Counts,
                Some(Outcome::Abort) => Fate::Aborted,
                None => Fate::Open,
            });
        }
        fates
    }

    /// The first record of an open transaction from the start on, or else the end.
    pub fn first_open(&self, fates: &[Fate]) -> i64 {
        (self.start..self.end()).find(|&offset| fates[offset as usize] == Fate::Open).unwrap_or(self.end())
    }
}

pub fn check_stable_end(view: &QueueView, queue: &Queue) {
    let (fates, found) = (queue.fates(), view.stable_end().0);
    let (id, start, first_open) = (view.id, view.start().0, queue.first_open(&fates));
    // A rebuild cannot tell which transactions were open below the start.
    let least = if start > 0 && fates.contains(&Fate::Open) { start } else { first_open };
    assert!(
        (least..=first_open.max(start)).contains(&found),
        "queue {id} is stable to {found}, not {first_open}"
    );
}

/// Filters one reply as a client does.
pub fn check_reply(run: &mut Run, view: &QueueView, queue: &Queue, reply: &Batches) {
    let (fates, bytes) = (queue.fates(), reply.parts.concat());
    let (mut listed, mut aborting) = (reply.aborted.clone(), BTreeSet::new());
    for batch in split(&bytes) {
        aborting.extend(listed.extract_if(.., |it| it.first <= batch.last_offset()).map(|it| it.producer_id));
        if Marker::of(batch).is_some_and(|marker| marker.outcome == Outcome::Abort) {
            aborting.remove(&batch.producer_id());
        } else if !batch.is_control() && batch.record_count() > 0 {
            let is_hidden = batch.is_transactional() && aborting.contains(&batch.producer_id());
            let (base, taken_for) =
                (batch.base_offset().0, if is_hidden { Fate::Aborted } else { Fate::Counts });
            assert_eq!(taken_for, fates[base as usize], "offset {base} of queue {}", view.id);
            run.note_if(is_hidden, "aborted batch hidden");
        }
    }
}

/// A marker may be missing only if no batch of its transaction is left.
pub fn check_markers(run: &mut Run, queue: &Queue, served: &[Served]) {
    let (bases, mut unmarked) = (BTreeSet::from_iter(served.iter().map(|it| it.base)), BTreeSet::new());
    for batch in queue.batches.iter().filter(|batch| batch.end() > queue.start) {
        let Some(Part { producer, marker }) = batch.sent.part else { continue };
        match (marker, bases.contains(&batch.base)) {
            (None, true) => _ = unmarked.insert(producer.id),
            (None, false) => {}
            (Some(_), true) => _ = unmarked.remove(&producer.id),
            (Some(_), false) => {
                assert!(
                    !unmarked.contains(&producer.id),
                    "the marker at {} went before its batches",
                    batch.base
                );
                run.events.insert("marker removed");
            }
        }
    }
}
