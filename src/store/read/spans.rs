//! Reading scattered entries in few requests.
//!
//! Entries that lie close together form a span. A span in the page cache is read through the mapping. The
//! others are all advised first, so the disk gets them as one deep queue, and then read with `pread`, so a
//! bad sector is an error rather than a signal.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{NeedsDisk, Reach};
use crate::batch::Batch;
use crate::store::QueueId;
use crate::store::commit_log::data_file::{DataFile, OpenFile};
use crate::store::commit_log::envelope::{Checked, Entry, Fault};
use crate::store::consume_queue::IndexEntry;
use crate::store::error::Result;
use crate::store::fs::Advice;

/// Reading across a gap this small is cheaper than another request.
const MAX_GAP_BYTES: u64 = 8 << 10;
const MAX_SPAN_BYTES: u64 = 1 << 20;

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
        let verified = Checked::read(bytes).and_then(|checked| {
            let envelope = checked.envelope;
            let is_meant = |batch: &Batch<'_>| {
                envelope.queue == self.queue && batch.base_offset() == self.entry.first_offset
            };
            let batch = checked.batch(bytes)?.filter(is_meant).ok_or(Fault::Misplaced)?;
            Ok(Entry { envelope, batch, place, size: bytes.len() })
        });
        verified.map_err(|fault| self.data.damage(place, fault))
    }
}

/// Consecutive bytes of a data file.
pub struct Span {
    pub bytes: Bytes,
    place: u64,
}

impl Span {
    pub fn entry(&self, piece: &Piece<'_>) -> &[u8] {
        &self.bytes[(u64::from(piece.entry.place) - self.place) as usize..][..piece.entry.size as usize]
    }
}

/// Reads all pieces in the order of the log, and gives `each` every span with the numbers of its pieces.
pub fn read(
    pieces: &[Piece<'_>],
    reach: Reach,
    mut each: impl FnMut(&[usize], Result<Span>),
) -> Result<(), NeedsDisk> {
    let mut order: Vec<_> = (0..pieces.len()).collect();
    order.sort_by_cached_key(|&number| (pieces[number].data.header.base, pieces[number].entry.place));
    for members in order.chunk_by(|&one, &other| Arc::ptr_eq(pieces[one].data, pieces[other].data)) {
        let data = pieces[members[0]].data;
        let open = match reach {
            Reach::Memory => Ok(data.if_open().ok_or(NeedsDisk)?),
            Reach::Disk => data.open(),
        };
        match open {
            Ok(open) => read_file(&open, pieces, members, reach, &mut each)?,
            Err(error) => each(members, Err(error)),
        }
    }
    Ok(())
}

fn read_file(
    open: &OpenFile,
    pieces: &[Piece<'_>],
    mut members: &[usize],
    reach: Reach,
    each: &mut impl FnMut(&[usize], Result<Span>),
) -> Result<(), NeedsDisk> {
    let mut spans = Vec::new();
    while !members.is_empty() {
        let (places, count) = first_span(members.iter().map(|&number| pieces[number].entry.places()));
        let is_resident = places.end <= open.mapped_bytes && open.mapping.is_resident(places.clone());
        match reach {
            _ if is_resident => {}
            Reach::Memory => return Err(NeedsDisk),
            Reach::Disk => open.file.advise(places.clone(), Advice::WillRead),
        }
        spans.push((places, &members[..count], is_resident));
        members = &members[count..];
    }
    for (places, members, is_resident) in spans {
        let place = places.start;
        let bytes = if is_resident {
            Ok(open.mapping.clone().share(places))
        } else {
            open.file.read(places).map(Bytes::from)
        };
        each(members, bytes.map(|bytes| Span { bytes, place }));
    }
    Ok(())
}

/// The span that sorted ranges start with, and how many of them it covers.
fn first_span(mut ranges: impl Iterator<Item = Range<u64>>) -> (Range<u64>, usize) {
    let (mut span, mut count) = (ranges.next().unwrap_or_default(), 1);
    for next in ranges {
        if next.start > span.end + MAX_GAP_BYTES || next.end > span.start + MAX_SPAN_BYTES {
            break;
        }
        (span.end, count) = (span.end.max(next.end), count + 1);
    }
    (span, count)
}
