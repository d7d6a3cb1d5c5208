//! Where a group stands in a partition whose consumers get only some of its records.
//!
//! Most clients commit the offset after the last record that they got. In a view that lies short of the end for
//! ever, and tools would show a lag that no consumer can work off. So an offset from which nothing more would be
//! served is told as the partition's end, which means the same to a consumer.

use super::Broker;
use crate::batch::{Offset, Record};
use crate::store::QueueId;
use crate::store::read::{self, Want};

/// Most consumers that are behind are so by their very next batch, so the first read is of that alone.
const READ_BYTES: [usize; 3] = [1, 64 << 10, 1 << 20];

impl Broker {
    /// The queue's end, if it would serve no record from `offset` on. It gives up when it has used `reads`, each
    /// of a bounded stretch. May wait for the disk.
    pub fn end_if_caught_up(&self, id: QueueId, offset: Offset, reads: &mut usize) -> Option<Offset> {
        let now_ms = self.clock.wall_ms();
        let (log, queue) = self.store.lock_then(|log| (log.log(), log.served_queue(id, now_ms)));
        // Below the start, a consumer's own reset policy decides.
        let mut from = Some(offset).filter(|offset| (queue.start()..queue.end()).contains(offset))?;
        for max_bytes in READ_BYTES.into_iter().chain(std::iter::repeat(READ_BYTES[2])) {
            *reads = reads.checked_sub(1)?;
            let batches = read::read_one(&log, Want { queue: queue.clone(), from, max_bytes }).ok()?;
            for batch in batches.iter().filter(|batch| !batch.is_control() && batch.record_count() > 0) {
                let is_ahead = |record: Record<'_>| record.offset >= offset;
                if batch.base_offset() >= offset || batch.records().ok()?.iter().flatten().any(is_ahead) {
                    return None;
                }
            }
            if !batches.is_partial {
                break;
            }
            from = batches.end()?;
        }
        Some(queue.end())
    }
}
