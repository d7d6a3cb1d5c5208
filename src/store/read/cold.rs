//! Reading the spans that are not in the page cache.
//!
//! A long span that is wanted whole is read past the cache, unless commits compete for the disk. That takes a
//! fraction of the processor time, and a reader that catches up does not push out what the others are about to
//! read. The rest go through the cache: advised well ahead, so that the disk gets them as one deep queue, and
//! then read with `pread`. Either way a bad sector is an error rather than a signal.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::spans::{Piece, Source, Span};
use crate::store::commit_log::data_file::{DataFile, OpenFile};
use crate::store::error::Result;
use crate::store::fs::Advice;

const MIN_DIRECT_BYTES: u64 = 32 << 10;
/// Enough to keep the disk busy.
const MAX_ASKED_BYTES: usize = 2 << 20;
/// A commit queues behind whatever the disk has been asked for. While commits are frequent, this holds instead.
const MAX_BUSY_ASKED_BYTES: usize = 64 << 10;
/// A smaller request takes the disk as long.
const MIN_COST_BYTES: usize = 8 << 10;
/// Each is held open until it has been read.
const MAX_ADVISED_FILES: usize = 4;
/// A direct read opens its file a second time.
pub const MAX_OPEN_FILES: usize = MAX_ADVISED_FILES + 1;

/// A span that has yet to be read.
pub(super) struct Unread<'a> {
    places: Range<u64>,
    /// The numbers of its pieces.
    members: &'a [usize],
    wanted_bytes: u64,
}

impl<'a> Unread<'a> {
    pub fn new(pieces: &[Piece<'_>], places: Range<u64>, members: &'a [usize]) -> Self {
        let wanted_bytes = members.iter().map(|&number| u64::from(pieces[number].entry.size)).sum();
        Self { places, members, wanted_bytes }
    }

    fn bytes(&self) -> u64 {
        self.places.end - self.places.start
    }

    fn is_direct(&self) -> bool {
        self.wanted_bytes >= MIN_DIRECT_BYTES.max(self.bytes() / 8 * 7)
    }

    fn cost_bytes(&self) -> usize {
        MIN_COST_BYTES.max(self.bytes() as usize)
    }
}

fn max_asked_bytes(data: &DataFile) -> usize {
    if data.is_disk_busy() { MAX_BUSY_ASKED_BYTES } else { MAX_ASKED_BYTES }
}

/// What one read has advised, and not yet read.
#[derive(Default)]
pub(super) struct ColdReads<'a> {
    advised: VecDeque<(Arc<OpenFile>, Unread<'a>)>,
    advised_bytes: usize,
    /// How often the file changes from one span to the next.
    file_changes: usize,
}

impl<'a> ColdReads<'a> {
    /// Reads spans of one file, but may leave the last few to a later call.
    pub fn add(
        &mut self,
        data: &DataFile,
        open: &Arc<OpenFile>,
        spans: Vec<Unread<'a>>,
        each: &mut impl FnMut(&[usize], Result<Span>),
    ) {
        // A direct read keeps the disk occupied without a pause, and every commit would wait behind one.
        let is_disk_free = !data.is_disk_busy();
        let (direct, cached): (Vec<_>, Vec<_>) =
            spans.into_iter().partition(|span| is_disk_free && span.is_direct());
        for span in read_direct(data, open, direct, each).chain(cached) {
            open.file.advise(span.places.clone(), Advice::WillRead);
            self.advised_bytes += span.cost_bytes();
            self.file_changes += usize::from(is_another_file(open, self.advised.back()));
            self.advised.push_back((open.clone(), span));
            while self.advised_bytes > max_asked_bytes(data) || self.file_changes + 1 >= MAX_ADVISED_FILES {
                self.read_first(each);
            }
        }
    }

    pub fn finish(mut self, each: &mut impl FnMut(&[usize], Result<Span>)) {
        while !self.advised.is_empty() {
            self.read_first(each);
        }
    }

    fn read_first(&mut self, each: &mut impl FnMut(&[usize], Result<Span>)) {
        let Some((open, span)) = self.advised.pop_front() else { return };
        self.advised_bytes -= span.cost_bytes();
        self.file_changes -= usize::from(is_another_file(&open, self.advised.front()));
        let source = if span.wanted_bytes * 2 < span.bytes() { Source::SparseCopy } else { Source::Copy };
        let place = span.places.start;
        each(
            span.members,
            open.file.read(span.places).map(|bytes| Span { bytes: bytes.into(), place, source }),
        );
    }
}

fn is_another_file(open: &Arc<OpenFile>, neighbour: Option<&(Arc<OpenFile>, Unread<'_>)>) -> bool {
    neighbour.is_some_and(|(other, _)| !Arc::ptr_eq(open, other))
}

/// Returns the spans that could not be read in this way.
fn read_direct<'a>(
    data: &DataFile,
    open: &OpenFile,
    spans: Vec<Unread<'a>>,
    each: &mut dyn FnMut(&[usize], Result<Span>),
) -> impl Iterator<Item = Unread<'a>> + use<'a> {
    let ranges: Vec<_> = spans.iter().map(|span| span.places.clone()).collect();
    let mut left: Vec<_> = spans.into_iter().map(Some).collect();
    if !ranges.is_empty() {
        open.file.read_direct(&ranges, MAX_ASKED_BYTES, data.buffers(), &mut |number, bytes| {
            let span = left[number].take().expect("a range is read once");
            each(span.members, Ok(Span { bytes, place: span.places.start, source: Source::Direct }));
        });
    }
    left.into_iter().flatten()
}
