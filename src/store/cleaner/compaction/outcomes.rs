//! What one pass knows of a queue's transactions: which were aborted, and which have no batch left.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use crate::batch::{Batch, Offset};
use crate::store::error::StoreError;
use crate::store::read::{Reach, aborted};
use crate::store::{Aborted, LogView, QueueView};

#[derive(Default)]
pub struct Outcomes {
    /// By producer, then by offset.
    aborted: Vec<Aborted>,
    /// The producers that have a batch after their last marker, among the batches met so far.
    unmarked: HashSet<i64>,
    /// In the segment at hand, in order: the markers whose transaction has no batch left.
    spent_markers: Vec<Offset>,
    /// Some batches cannot be met, so any marker may still be needed.
    pub has_blind_spot: bool,
}

impl Outcomes {
    /// Also says how far they hold, which is less than `offsets` if they would take more than `room_bytes`.
    /// The first abort is taken regardless, so that every queue makes progress.
    pub fn load(
        log: &LogView,
        queue: &QueueView,
        offsets: Range<Offset>,
        room_bytes: &mut u64,
    ) -> Result<(Outcomes, Offset), Arc<StoreError>> {
        let mut end = offsets.end;
        let found = aborted::until(log, queue, offsets.clone(), Reach::Disk, |last, count| {
            if (count * size_of::<Aborted>()) as u64 >= *room_bytes && last.stable > offsets.start {
                end = end.min(last.stable);
            }
            last.stable >= end
        });
        let mut aborted = found.expect("a read that may use the disk does not ask for it")?;
        *room_bytes = room_bytes.saturating_sub(size_of_val(&aborted[..]) as u64);
        aborted.sort_unstable_by_key(|it| (it.producer_id, it.marker));
        Ok((Outcomes { aborted, ..Outcomes::default() }, end))
    }

    pub fn is_aborted(&self, batch: Batch<'_>) -> bool {
        let place = (batch.producer_id(), batch.base_offset());
        let next = self.aborted.partition_point(|it| (it.producer_id, it.marker) < place);
        self.aborted.get(next).is_some_and(|it| it.covers(batch))
    }

    /// Must meet each batch of the queue once, from its start on. An emptied batch counts like any other,
    /// since a rebuild would take it for an open transaction if its marker were gone.
    pub fn meet(&mut self, batch: Batch<'_>) {
        if batch.is_control() {
            if !self.unmarked.remove(&batch.producer_id()) && !self.has_blind_spot {
                self.spent_markers.push(batch.base_offset());
            }
        } else if batch.is_transactional() {
            self.unmarked.insert(batch.producer_id());
        }
    }

    pub fn is_spent(&self, marker: Batch<'_>) -> bool {
        self.spent_markers.binary_search(&marker.base_offset()).is_ok()
    }

    pub fn leave_segment(&mut self) {
        self.spent_markers = Vec::new();
    }
}
