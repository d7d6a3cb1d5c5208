//! Taking out of the batches that were read the records that a queue's filter refuses.
//!
//! What is left of a batch keeps its range of offsets, and markers always stay. If the last batches leave nothing,
//! an empty one stands for them, so that the consumer moves on.

use bytes::Bytes;

use super::spans::Piece;
use super::{Batches, EmptyBatches};
use crate::batch::{self, Filter, Sifted, Stamp, Verdict, batches_in};
use crate::store::consume_queue::IndexEntry;

/// What one read may decompress, apart from the batch that passes this.
const MAX_WORK_BYTES: usize = 32 << 20;

/// What a plan decided for one filtered queue.
#[derive(Default)]
pub(super) struct Sifting {
    /// For each of its pieces.
    pub verdicts: Vec<Verdict>,
    /// The last batch that the plan passed, if it passed it unread.
    pub skipped_last: Option<IndexEntry>,
}

impl Sifting {
    /// `work_bytes` counts over all the queues of a read.
    pub fn apply(
        self,
        (filter, empty_batches): (&Filter, EmptyBatches),
        pieces: &[Piece<'_>],
        result: &mut Batches,
        work_bytes: &mut usize,
    ) {
        let read = std::mem::take(&mut result.parts);
        let batches = read.iter().flat_map(|part| batches_in(part).map(move |batch| (part, batch)));
        let (mut done, mut passed) = (0, None);
        for ((part, batch), (piece, verdict)) in batches.zip(pieces.iter().zip(self.verdicts)) {
            let sifted = match verdict {
                Verdict::Sift(_) if *work_bytes >= MAX_WORK_BYTES => break,
                Verdict::Sift(timing) => {
                    batch::sift(batch, work_bytes, |record| filter.accepts(record, timing))
                }
                Verdict::Whole | Verdict::Skip => Ok(Sifted::All),
            };
            passed = None;
            match sifted {
                Ok(Sifted::All) => result.parts.push(part.slice_ref(batch.bytes())),
                Ok(Sifted::Part(bytes)) => result.parts.push(bytes.into()),
                Ok(Sifted::Nothing) => passed = Some(piece.entry),
                Err(error) => {
                    let error = piece.data.damage(piece.entry.place.into(), error);
                    piece.data.report(piece.entry.place.into(), &error);
                    result.error = (done == 0).then(|| error.into());
                    break;
                }
            }
            done += 1;
        }
        match pieces.get(done) {
            Some(unread) => (result.next, result.is_partial) = (unread.entry.first_offset, true),
            None => passed = self.skipped_last.or(passed),
        }
        let takes_empty = empty_batches != EmptyBatches::None && result.error.is_none();
        result.parts.extend(passed.filter(|_| takes_empty).map(stand_in));
        result.bytes = result.parts.iter().map(Bytes::len).sum();
    }
}

fn stand_in(entry: IndexEntry) -> Bytes {
    let stamp = Stamp { base_offset: entry.first_offset, epoch: entry.epoch };
    batch::emptied(stamp, entry.last_offset_delta as i32, entry.max_timestamp_ms).into()
}
