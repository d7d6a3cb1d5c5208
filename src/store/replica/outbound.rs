//! Reading the log as it was written, to ship it.

use bytes::Bytes;

use crate::store::error::Result;
use crate::store::fs::Advice;
use crate::store::segments::Segment;
use crate::store::{Machine, Position, Store};

/// For a replica that catches up from the disk, this many further pieces are asked for ahead.
const PIECES_AHEAD: u64 = 8;

impl<M: Machine> Store<M> {
    /// Some of what is written from `from` on, synced or not. It may end inside an entry. `None` if the cleaner has
    /// rewritten that part. May wait for the disk.
    ///
    /// It is a copy, since a mapping must not be read once the file is cut.
    pub fn read_log(&self, from: Position, max_bytes: u64) -> Result<Option<Bytes>> {
        let (written, log) = (self.written_position(), self.lock().log());
        let sealed = &log.sealed[log.sealed.partition_point(|it| it.seal.end <= from)..];
        let unsealed = log.unsealed.iter().map(|it| Segment::Unsealed(it));
        let mut segments = sealed.iter().map(Segment::Sealed).chain(unsealed).peekable();
        let mut segment = segments.next().expect("a log has an open segment");
        while let Some(later) = segments.next_if(|it| it.base() <= from) {
            segment = later;
        }
        let (data, end) = (segment.data(), segments.peek().map_or(written, |next| next.base().min(written)));
        if end <= from {
            return Ok(Some(Bytes::new()));
        }
        if !data.header.is_original() {
            return Ok(None);
        }
        data.recycling().note_read(from);
        let (start, end) = (data.header.place_of(from), data.header.place_of(end));
        let (open, piece_end) = (data.open()?, end.min(start + max_bytes));
        if written.since(from) > PIECES_AHEAD * max_bytes && piece_end < end {
            open.file.advise(piece_end..end.min(piece_end + PIECES_AHEAD * max_bytes), Advice::WillRead);
        }
        Ok(Some(open.file.read(start..piece_end)?.into()))
    }
}
