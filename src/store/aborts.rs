//! What a queue's readers must know of its aborted transactions.
//!
//! That knowledge grows with the backlog, so it is kept in the log and not in memory. Each queue has a
//! companion, [`QueueId::aborts`], with one note for each abort. A note is appended in one unit with its marker
//! and takes the marker's offset, so the usual lookup finds the aborts that end at or after an offset. It
//! lives as long as records that it speaks of may be read.

use bytes::{Buf, BufMut};

#[cfg(doc)]
use super::QueueId;
use crate::batch::{Batch, Builder, Offset};

const VERSION: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aborted {
    pub producer_id: i64,
    /// Of its first batch.
    pub first: Offset,
    pub marker: Offset,
    /// The queue's last stable offset once this had ended. Every later abort begins at or after it.
    pub stable: Offset,
}

impl Aborted {
    pub fn covers(&self, batch: Batch<'_>) -> bool {
        batch.is_transactional()
            && batch.producer_id() == self.producer_id
            && (self.first..self.marker).contains(&batch.base_offset())
    }

    /// The batch to append just before the marker.
    pub fn encode(&self, timestamp_ms: i64) -> Vec<u8> {
        let mut value = vec![VERSION];
        [self.producer_id, self.first.0, self.stable.0].into_iter().for_each(|field| value.put_i64(field));
        let mut builder = Builder::new(timestamp_ms);
        builder.push(None, Some(&value));
        builder.finish()
    }

    pub(super) fn decode(note: Batch<'_>) -> Option<Aborted> {
        let records = note.records().ok()?;
        let mut value = records.iter().next()?.ok()?.value?.strip_prefix(&[VERSION])?;
        let mut field = || value.try_get_i64().ok();
        Some(Aborted {
            producer_id: field()?,
            first: Offset(field()?),
            stable: Offset(field()?),
            marker: note.base_offset(),
        })
    }
}
