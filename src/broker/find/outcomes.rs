//! Whether the transactions that a search meets were committed.
//!
//! A consumer stops at the first open transaction. A search does not, since a record can be found as soon as it is
//! acknowledged: beyond that point it looks for each transaction's own marker.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::batch::{Batch, Marker, Offset, Outcome};
use crate::store::read::{self, MAX_READ_BYTES, Reach, Want, aborted};
use crate::store::{LogView, QueueId, QueueView, StoreError};

#[derive(Default)]
pub(super) struct Outcomes {
    queue: QueueId,
    /// For each producer whose marker was looked for: the offsets for which the answer holds.
    unstable: HashMap<i64, (Range<Offset>, bool)>,
}

impl Outcomes {
    pub fn is_committed(
        &mut self,
        log: &LogView,
        queue: &QueueView,
        batch: Batch<'_>,
    ) -> Result<bool, Arc<StoreError>> {
        let (first, producer_id) = (batch.base_offset(), batch.producer_id());
        if !batch.is_transactional() {
            return Ok(true);
        }
        if first < queue.stable_end() {
            let aborts = aborted::between(log, queue, first..first.next(), Reach::Disk);
            let aborts = aborts.expect("a read that may use the disk does not ask for it")?;
            return Ok(!aborts.iter().any(|aborted| aborted.covers(batch)));
        }
        if std::mem::replace(&mut self.queue, queue.id) != queue.id {
            self.unstable.clear();
        }
        if self.unstable.get(&producer_id).is_none_or(|(offsets, _)| !offsets.contains(&first)) {
            let (end, outcome) = next_marker(log, queue, batch)?;
            self.unstable.insert(producer_id, (first..end, outcome == Some(Outcome::Commit)));
        }
        Ok(self.unstable[&producer_id].1)
    }
}

/// Where the batch's transaction ends, and how. An open one reaches to the end of the queue.
fn next_marker(
    log: &LogView,
    queue: &QueueView,
    batch: Batch<'_>,
) -> Result<(Offset, Option<Outcome>), Arc<StoreError>> {
    let mut from = batch.last_offset().next();
    loop {
        let markers = read::read_one(
            log,
            Want { queue: queue.clone().markers(), from, max_bytes: MAX_READ_BYTES / 64 },
        )?;
        let own = markers.iter().filter(|it| it.producer_id() == batch.producer_id());
        if let Some((offset, marker)) = own.filter_map(|it| Some((it.base_offset(), Marker::of(it)?))).next()
        {
            return Ok((offset, Some(marker.outcome)));
        }
        match markers.end() {
            Some(end) if markers.is_partial => from = end,
            _ => return Ok((queue.end(), None)),
        }
    }
}
