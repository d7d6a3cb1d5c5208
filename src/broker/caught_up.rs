//! Where a group stands in a partition whose consumers get only some of its records.
//!
//! Most clients commit the offset after the last record that they got. In a view that lies short of the end for
//! ever, and tools would show a lag that no consumer can work off. So an offset from which nothing more would be
//! served is told as the partition's end, which means the same to a consumer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Broker;
use super::sets::Question;
use crate::batch::{Offset, Record};
use crate::store::QueueId;
use crate::store::read::{self, Want};

/// Most consumers that are behind are so by their very next batch, so the first read is of that alone.
const READ_BYTES: [usize; 3] = [1, 64 << 10, 1 << 20];
/// What finding out whether a group has caught up may take: for a request, and for each partition.
const MAX_READS: usize = 256;
const OWN_READS: usize = 2;
/// The committed offset is as right an answer, so another set is not waited for long.
const PATIENCE: Duration = Duration::from_millis(500);

impl Broker {
    /// The queue's end for each of these offsets from which no record would be served, as far as that can be found out.
    pub async fn ends_if_caught_up(
        self: &Arc<Self>,
        offsets: Vec<(QueueId, Offset)>,
    ) -> HashMap<(QueueId, Offset), Offset> {
        let mut sets = BTreeMap::<Option<u32>, Vec<_>>::new();
        for (queue, offset) in offsets {
            let set = self.other_set_of(&self.store.lock().machine().catalog, queue);
            sets.entry(set).or_default().push((queue, offset));
        }
        let mut all = HashMap::default();
        for (set, offsets) in sets {
            let ends = match set {
                None => self.tell_caught_up(offsets.clone()).await,
                Some(set) => {
                    let answer = self.ask(set, &Question::CaughtUp(offsets.clone()), PATIENCE).await;
                    answer.map(|(ends, _)| ends).unwrap_or_default()
                }
            };
            all.extend(offsets.into_iter().zip(ends).filter_map(|(asked, end)| Some((asked, end?))));
        }
        all
    }

    pub(super) async fn tell_caught_up(
        self: &Arc<Self>,
        offsets: Vec<(QueueId, Offset)>,
    ) -> Vec<Option<Offset>> {
        let (broker, mut reads) = (self.clone(), MAX_READS);
        let end = move |(queue, offset)| {
            reads += OWN_READS;
            broker.end_if_caught_up(queue, offset, &mut reads)
        };
        Self::off_runtime(move || offsets.into_iter().map(end).collect()).await
    }

    /// The queue's end, if it would serve no record from `offset` on. It gives up when it has used `reads`, each
    /// of a bounded stretch. May wait for the disk.
    pub(super) fn end_if_caught_up(&self, id: QueueId, offset: Offset, reads: &mut usize) -> Option<Offset> {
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
