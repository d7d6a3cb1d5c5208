//! Finding the aborted transactions that have lost their note, and so look committed to a reader.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::report::LostOffsets;
use crate::batch::{Batch, Marker, Offset, Outcome};
use crate::store::QueueId;

#[derive(Default)]
pub struct Aborts {
    /// By queue and producer, the first record of a transaction whose marker has not been met.
    open: HashMap<(QueueId, i64), Offset>,
    /// By queue and marker, those of which only one half has been met. Either may come first.
    notes: BTreeSet<(QueueId, Offset)>,
    markers: BTreeMap<(QueueId, Offset), Offset>,
}

impl Aborts {
    pub fn meet(&mut self, queue: QueueId, batch: Batch<'_>) {
        let (place, producer) = ((queue.owner(), batch.base_offset()), (queue, batch.producer_id()));
        if queue.is_aborts() {
            if self.markers.remove(&place).is_none() {
                self.notes.insert(place);
            }
        } else if batch.is_control() {
            let (first, is_noted) = (self.open.remove(&producer), self.notes.remove(&place));
            let is_abort = Marker::of(batch).is_some_and(|marker| marker.outcome == Outcome::Abort);
            self.markers.extend(first.filter(|_| is_abort && !is_noted).map(|first| (place, first)));
        } else if batch.is_transactional() && batch.record_count() > 0 {
            self.open.entry(producer).or_insert(batch.base_offset());
        }
    }

    /// From each one's first record to its marker.
    pub fn unnoted(&self) -> impl Iterator<Item = LostOffsets> {
        self.markers.iter().map(|(&(queue, marker), &first)| LostOffsets { queue, offsets: first..marker })
    }
}
