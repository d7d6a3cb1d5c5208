//! Reading scattered entries in few requests.
//!
//! Entries that lie close together form a span. A span in the page cache is read through the mapping, and the
//! others by [`super::cold`].

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::cold::{ColdReads, Unread};
use super::{NeedsDisk, Reach};
use crate::batch::Batch;
use crate::store::QueueId;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::{Checked, Entry, Fault};
use crate::store::consume_queue::IndexEntry;
use crate::store::error::Result;
use crate::store::fs::Advice;

/// Reading across a gap this small is cheaper than another request.
const MAX_GAP_BYTES: u64 = 8 << 10;
/// With the rest of their first and last blocks, four fill a buffer for direct reads.
const MAX_SPAN_BYTES: u64 = 504 << 10;
/// A commit queues behind whatever the disk has been asked for. While commits are frequent, this holds instead.
const MAX_BUSY_SPAN_BYTES: u64 = 128 << 10;
/// The most requests that reading ahead makes at once.
const MAX_AHEAD_SPANS: usize = 2048;

/// One entry to read.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub queue: QueueId,
    pub data: &'a Arc<DataFile>,
    pub entry: IndexEntry,
}

impl Piece<'_> {
    /// Checks that `bytes` are whole, and are the batch that the index means.
    pub fn verify<'b>(&self, bytes: &'b [u8]) -> Result<Entry<'b>> {
        let place = self.entry.place.into();
        let is_meant = |batch: &Batch<'_>| {
            (batch.base_offset(), batch.last_offset()) == (self.entry.first_offset, self.entry.last_offset())
                && batch.bytes().len() <= self.entry.batch_bytes()
        };
        verify(bytes, place, self.queue, is_meant).map_err(|fault| self.data.damage(place, fault))
    }
}

/// Checks that `bytes` are a whole entry of this queue, with a batch that `is_meant`.
pub fn verify(
    bytes: &[u8],
    place: u64,
    queue: QueueId,
    is_meant: impl FnOnce(&Batch<'_>) -> bool,
) -> Result<Entry<'_>, Fault> {
    let checked = Checked::read(bytes)?;
    let envelope = checked.envelope;
    let batch = checked.batch(bytes)?.filter(|batch| envelope.queue == queue && is_meant(batch));
    Ok(Entry { envelope, batch: batch.ok_or(Fault::Misplaced)?, place, size: bytes.len() })
}

/// Consecutive bytes of a data file.
pub struct Span {
    pub(super) bytes: Bytes,
    pub(super) place: u64,
    pub(super) source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// It was in memory.
    Mapping,
    /// A copy from the page cache.
    Copy,
    /// A copy from the page cache that is mostly gaps.
    SparseCopy,
    Direct,
}

impl Span {
    /// A handle on a part of the span. It holds at most twice the heap that its pieces need.
    pub fn keep(&self, part: &[u8]) -> Bytes {
        if self.source == Source::SparseCopy {
            Bytes::copy_from_slice(part)
        } else {
            self.bytes.slice_ref(part)
        }
    }

    pub fn entry(&self, piece: &Piece<'_>) -> &[u8] {
        &self.bytes[(u64::from(piece.entry.place) - self.place) as usize..][..piece.entry.size as usize]
    }
}

/// Reads all pieces, roughly in the order of the log, and gives `each` every span with the numbers of its pieces.
pub fn read(
    pieces: &[Piece<'_>],
    reach: Reach,
    mut each: impl FnMut(&[usize], Result<Span>),
) -> Result<(), NeedsDisk> {
    let order = log_order(pieces);
    let mut cold = ColdReads::default();
    for members in by_file(pieces, &order) {
        let Piece { data, entry, .. } = pieces[members[0]];
        data.recycling().note_read(data.header.position_near(entry.place.into()));
        let open = match reach {
            Reach::Memory => Ok(data.if_open().ok_or(NeedsDisk)?),
            Reach::Disk => data.open(),
        };
        let open = match open {
            Ok(open) => open,
            Err(error) => {
                each(members, Err(error));
                continue;
            }
        };
        let mut unread = Vec::new();
        for (places, members) in spans(pieces, members) {
            if open.is_resident(places.clone()) {
                let (place, bytes) = (places.start, open.mapping.clone().share(places));
                each(members, Ok(Span { bytes, place, source: Source::Mapping }));
            } else if reach == Reach::Memory {
                return Err(NeedsDisk);
            } else {
                unread.push(Unread::new(pieces, places, members));
            }
        }
        cold.add(data, &open, unread, &mut each);
    }
    cold.finish(&mut each);
    Ok(())
}

/// Starts reading the pieces into the page cache, unless the last of them is there already.
pub fn advise(pieces: &[Piece<'_>]) {
    let is_resident =
        |piece: &Piece<'_>| piece.data.if_open().is_some_and(|open| open.is_resident(piece.entry.places()));
    if pieces.last().is_none_or(is_resident) {
        return;
    }
    let order = log_order(pieces);
    let all_spans = by_file(pieces, &order).flat_map(|members| spans(pieces, members));
    for (places, members) in all_spans.take(MAX_AHEAD_SPANS) {
        // The read itself will report a failure.
        let Ok(open) = pieces[members[0]].data.open() else { return };
        open.file.advise(places, Advice::WillRead);
    }
}

fn log_order(pieces: &[Piece<'_>]) -> Vec<usize> {
    // File, place and number as one integer, which compares without branches.
    let key = |(number, piece): (usize, &Piece<'_>)| {
        u128::from(piece.data.header.base.0) << 64 | u128::from(piece.entry.place) << 32 | number as u128
    };
    let mut keys: Vec<_> = pieces.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32 as usize).collect()
}

fn by_file<'a>(pieces: &'a [Piece<'_>], order: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
    order.chunk_by(|&one, &other| Arc::ptr_eq(pieces[one].data, pieces[other].data))
}

/// Cuts the sorted pieces of one file into spans.
fn spans<'a>(
    pieces: &[Piece<'_>],
    mut members: &'a [usize],
) -> impl Iterator<Item = (Range<u64>, &'a [usize])> {
    let is_busy = pieces[members[0]].data.is_disk_busy();
    let max_bytes = if is_busy { MAX_BUSY_SPAN_BYTES } else { MAX_SPAN_BYTES };
    std::iter::from_fn(move || {
        let mut ranges = members.iter().map(|&number| pieces[number].entry.places());
        let (span, joined) = join(ranges.next()?, ranges, max_bytes);
        Some((span, members.split_off(..=joined)?))
    })
}

/// Extends a span over the sorted ranges that follow it closely, and says how many it took.
pub fn join(
    mut span: Range<u64>,
    later: impl Iterator<Item = Range<u64>>,
    max_bytes: u64,
) -> (Range<u64>, usize) {
    let mut joined = 0;
    for next in later {
        if next.start > span.end + MAX_GAP_BYTES || next.end > span.start + max_bytes {
            break;
        }
        (span.end, joined) = (span.end.max(next.end), joined + 1);
    }
    (span, joined)
}
