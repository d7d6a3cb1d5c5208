//! Fetching a plan's batches from the data files, and verifying them.
//!
//! Batches that lie close together form a span. A span in the page cache is read through the mapping. The
//! others are all advised first, so the disk gets them as one deep queue, and then read with `pread`, so a
//! bad sector is an error rather than a signal. Large batches go out as they lie; small ones are copied
//! together, which the socket takes faster than many slices.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Batches, NeedsDisk, Piece, Reach};
use crate::batch::Batch;
use crate::store::QueueId;
use crate::store::commit_log::data_file::{DataFile, OpenFile};
use crate::store::commit_log::envelope::{Checked, Fault};
use crate::store::consume_queue::IndexEntry;
use crate::store::error::{Result, StoreError};
use crate::store::fs::Advice;

const MAX_COPIED_BYTES: usize = 16 << 10;
/// Reading across a gap this small is cheaper than another request.
const MAX_GAP_BYTES: u64 = 8 << 10;
const MAX_SPAN_BYTES: u64 = 1 << 20;

/// What became of a piece.
#[derive(Clone)]
enum Outcome {
    /// It belongs at this range of the shared buffer.
    Copied(Range<usize>),
    Alone(Bytes),
    Failed(Arc<StoreError>),
}

struct Span<'a> {
    places: Range<u64>,
    /// The numbers of its pieces.
    members: &'a [usize],
    is_resident: bool,
}

struct Gathering<'a> {
    pieces: &'a [Piece<'a>],
    outcomes: Vec<Outcome>,
    buffer: Vec<u8>,
}

pub(super) fn gather(pieces: &[Piece<'_>], results: &mut [Batches], reach: Reach) -> Result<(), NeedsDisk> {
    let mut copied_bytes = 0;
    let outcomes = pieces.iter().map(|piece| match piece.entry.batch_bytes() {
        bytes if bytes > MAX_COPIED_BYTES => Outcome::Alone(Bytes::new()),
        bytes => {
            copied_bytes += bytes;
            Outcome::Copied(copied_bytes - bytes..copied_bytes)
        }
    });
    let mut gathering = Gathering { pieces, outcomes: outcomes.collect(), buffer: vec![0; copied_bytes] };

    let mut order: Vec<_> = (0..pieces.len()).collect();
    order.sort_by_cached_key(|&number| (pieces[number].data.header.base, pieces[number].entry.place));
    for members in order.chunk_by(|&one, &other| Arc::ptr_eq(pieces[one].data, pieces[other].data)) {
        gathering.read_file(members, reach)?;
    }
    gathering.deliver(results);
    Ok(())
}

impl Gathering<'_> {
    fn read_file(&mut self, members: &[usize], reach: Reach) -> Result<(), NeedsDisk> {
        let data = self.pieces[members[0]].data;
        let open = match reach {
            Reach::Memory => data.if_open().ok_or(NeedsDisk)?,
            Reach::Disk => match data.open() {
                Ok(open) => open,
                Err(error) => {
                    self.fail(members, error);
                    return Ok(());
                }
            },
        };
        let spans = self.spans(members, &open);
        for span in spans.iter().filter(|span| !span.is_resident) {
            if reach == Reach::Memory {
                return Err(NeedsDisk);
            }
            open.file.advise(span.places.clone(), Advice::WillRead);
        }
        for span in spans {
            let bytes = match span.is_resident {
                true => Ok(open.mapping.clone().share(span.places.clone())),
                false => open.file.read(span.places.clone()).map(Bytes::from),
            };
            match bytes {
                Ok(bytes) => {
                    span.members.iter().for_each(|&number| self.take(number, &bytes, span.places.start))
                }
                Err(error) => self.fail(span.members, error),
            }
        }
        Ok(())
    }

    fn spans<'m>(&self, mut members: &'m [usize], open: &OpenFile) -> Vec<Span<'m>> {
        let mut spans = Vec::new();
        while let Some(&first) = members.first() {
            let mut places = self.pieces[first].entry.places();
            let joins = |&&number: &&usize| {
                let next = self.pieces[number].entry.places();
                let is_close =
                    next.start <= places.end + MAX_GAP_BYTES && next.end <= places.start + MAX_SPAN_BYTES;
                if is_close {
                    places.end = places.end.max(next.end);
                }
                is_close
            };
            let (joined, rest) = members.split_at(1 + members[1..].iter().take_while(joins).count());
            let is_resident = places.end <= open.mapped_bytes && open.mapping.is_resident(places.clone());
            spans.push(Span { places, members: joined, is_resident });
            members = rest;
        }
        spans
    }

    fn take(&mut self, number: usize, span: &Bytes, span_place: u64) {
        let Piece { queue, data, entry, .. } = self.pieces[number];
        let bytes = &span[(u64::from(entry.place) - span_place) as usize..][..entry.size as usize];
        match (verify(data, queue, &entry, bytes), &mut self.outcomes[number]) {
            (Ok(batch), Outcome::Copied(range)) => {
                range.end = range.start + batch.bytes().len();
                self.buffer[range.clone()].copy_from_slice(batch.bytes());
            }
            (Ok(batch), outcome) => *outcome = Outcome::Alone(span.slice_ref(batch.bytes())),
            (Err(error), _) => self.fail(&[number], error),
        }
    }

    fn fail(&mut self, members: &[usize], error: StoreError) {
        let first = &self.pieces[members[0]];
        first.data.report(first.entry.place.into(), &error);
        let error = Arc::new(error);
        members.iter().for_each(|&number| self.outcomes[number] = Outcome::Failed(error.clone()));
    }

    fn deliver(self, results: &mut [Batches]) {
        let buffer = Bytes::from(self.buffer);
        let mut outcomes = self.pieces.iter().map(|piece| piece.want).zip(self.outcomes).peekable();
        while let Some((want, outcome)) = outcomes.next() {
            let result = &mut results[want];
            let part = match outcome {
                Outcome::Alone(bytes) => bytes,
                Outcome::Copied(mut range) => {
                    let continues = |next: &(usize, Outcome), end| {
                        next.0 == want && matches!(&next.1, Outcome::Copied(next) if next.start == end)
                    };
                    while let Some((_, Outcome::Copied(next))) =
                        outcomes.next_if(|next| continues(next, range.end))
                    {
                        range.end = next.end;
                    }
                    buffer.slice(range)
                }
                Outcome::Failed(error) => {
                    result.is_partial = true;
                    result.error = result.parts.is_empty().then_some(error);
                    while outcomes.next_if(|next| next.0 == want).is_some() {}
                    continue;
                }
            };
            result.bytes += part.len();
            result.parts.push(part);
        }
    }
}

/// Checks that `bytes` are whole, and are the batch that the index means.
pub(in crate::store) fn verify<'a>(
    data: &DataFile,
    queue: QueueId,
    entry: &IndexEntry,
    bytes: &'a [u8],
) -> Result<Batch<'a>> {
    let verified = Checked::read(bytes).and_then(|checked| {
        let is_meant =
            |batch: &Batch<'_>| checked.envelope.queue == queue && batch.base_offset() == entry.first_offset;
        checked.batch(bytes)?.filter(is_meant).ok_or(Fault::Misplaced)
    });
    verified.map_err(|fault| data.damage(entry.place.into(), fault))
}
