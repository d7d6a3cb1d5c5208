//! The end of the log in memory: the commit group being formed, and what waits to be published.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::commit_log::data_file::DataFile;
use super::commit_log::writer::Chunk;
use super::{Position, QueueId};
use crate::batch::Offset;

/// Small enough to be written while it is still in the processor's cache.
const CHUNK_BYTES: usize = 512 << 10;
const MAX_SPARE_BUFFERS: usize = 16;

/// A queue's new end and last stable offset, to be shown once the log is committed up to `after`.
pub struct Publication {
    pub after: Position,
    pub queue: QueueId,
    pub end: Offset,
    pub stable: Offset,
}

#[derive(Default)]
pub struct Tail {
    /// The position that the next entry gets.
    pub end: Position,
    pub publications: VecDeque<Publication>,
    /// Units that are committed only once synced, whatever the flush mode.
    pub need_sync: VecDeque<Range<Position>>,
    /// Entries appended since the last checkpoint was taken.
    pub unsaved_entries: u64,
    forming: Vec<Chunk>,
    spare: Vec<Vec<u8>>,
}

impl Tail {
    pub fn at(end: Position) -> Self {
        Self { end, ..Self::default() }
    }

    /// The buffer for the next `bytes` of the log.
    pub fn buffer(&mut self, data: &Arc<DataFile>, bytes: usize) -> &mut Vec<u8> {
        let fits = |chunk: &Chunk| {
            Arc::ptr_eq(&chunk.data, data) && chunk.bytes.capacity() - chunk.bytes.len() >= bytes
        };
        if !self.forming.last().is_some_and(fits) {
            let spare = if bytes <= CHUNK_BYTES { self.spare.pop() } else { None };
            let bytes = spare.unwrap_or_else(|| Vec::with_capacity(bytes.max(CHUNK_BYTES)));
            self.forming.push(Chunk { data: data.clone(), position: self.end, bytes });
        }
        &mut self.forming.last_mut().expect("one was just ensured").bytes
    }

    /// Of the buffer that was last asked for.
    pub fn last_bytes(&self, count: usize) -> &[u8] {
        let bytes = &self.forming.last().expect("a buffer was asked for").bytes;
        &bytes[bytes.len() - count..]
    }

    pub fn unwritten_bytes(&self) -> u64 {
        self.forming.first().map_or(0, |chunk| self.end.since(chunk.position))
    }

    /// Trades the chunks that were written for those formed since.
    pub fn exchange(&mut self, chunks: &mut Vec<Chunk>) {
        for Chunk { mut bytes, .. } in chunks.drain(..) {
            if bytes.capacity() == CHUNK_BYTES && self.spare.len() < MAX_SPARE_BUFFERS {
                bytes.clear();
                self.spare.push(bytes);
            }
        }
        std::mem::swap(&mut self.forming, chunks);
    }
}
