//! Puts formed bytes into the open segment's file, and rolls to the next one.
//!
//! Space is reserved ahead of the writes in growing steps. While commit groups are small it is also
//! filled with zeros, because a sync into space that was written before needs no journal commit and
//! takes less than half the time. Large groups would only pay for the extra bytes.

use std::io::ErrorKind;
use std::sync::Arc;

use parking_lot::Mutex;

use super::data_file::{DataFile, OpenFile};
use super::header::FIRST_PLACE;
use crate::store::Position;
use crate::store::error::{Result, StoreError};
use crate::store::fs::{Advice, thread_time};
use crate::store::purpose::Purpose;

const MIN_RESERVE_BYTES: u64 = 1 << 20;
pub const MAX_RESERVE_BYTES: u64 = 32 << 20;
const FILL_BYTES: u64 = 1 << 20;
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
/// A write below this is small.
pub const SMALL_WRITE_BYTES: usize = 128 << 10;

/// Consecutive entries of one segment. One with no bytes only starts its segment.
pub struct Chunk {
    pub data: Arc<DataFile>,
    pub position: Position,
    pub bytes: Vec<u8>,
}

/// Lets one sync of the log run at a time, and none after a failure.
///
/// The kernel reports a failed writeback to one caller only. A second sync, at the same time or later,
/// would succeed and vouch for bytes that the disk does not have.
#[derive(Default)]
pub struct SyncGate {
    failed: Mutex<bool>,
}

impl SyncGate {
    pub fn sync(&self, open: &OpenFile, purpose: Purpose) -> Result<()> {
        let mut failed = self.failed.lock();
        if *failed {
            return Err(StoreError::Poisoned);
        }
        open.file.sync(purpose).inspect_err(|_| *failed = true)
    }
}

pub struct Writer {
    data: Arc<DataFile>,
    open: Arc<OpenFile>,
    written: Position,
    segment_bytes: u64,
    /// Places in the file up to which space is reserved, holds written bytes, and is being written back.
    reserved: u64,
    filled: u64,
    advised: u64,
    failed: bool,
}

impl Writer {
    /// Continues a segment whose file ends at `written`.
    pub fn new(data: Arc<DataFile>, open: Arc<OpenFile>, written: Position, segment_bytes: u64) -> Self {
        let end = data.header.place_of(written);
        Self { data, open, written, segment_bytes, reserved: end, filled: end, advised: end, failed: false }
    }

    pub fn written(&self) -> Position {
        self.written
    }

    pub fn open_file(&self) -> Arc<OpenFile> {
        self.open.clone()
    }

    /// The first position of the segment being written. All before it is durable.
    pub fn base(&self) -> Position {
        self.data.header.base
    }

    pub fn write(&mut self, chunks: &[Chunk], gate: &SyncGate) -> Result<()> {
        if self.failed {
            return Err(StoreError::Poisoned);
        }
        chunks.iter().try_for_each(|chunk| self.write_chunk(chunk, gate)).inspect_err(|_| self.failed = true)
    }

    fn write_chunk(&mut self, chunk: &Chunk, gate: &SyncGate) -> Result<()> {
        assert_eq!(chunk.position, self.written, "the log is written in order");
        if !Arc::ptr_eq(&chunk.data, &self.data) {
            gate.sync(&self.open, Purpose::Roll)?;
            *self = Self::new(chunk.data.clone(), chunk.data.create()?, chunk.position, self.segment_bytes);
        }
        if chunk.bytes.is_empty() {
            return Ok(());
        }
        let start = self.data.header.place_of(chunk.position);
        let end = start + chunk.bytes.len() as u64;
        if end > self.reserved {
            let step = end.clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES).min(self.segment_bytes / 4);
            let reserved = (end + step).min(FIRST_PLACE + self.segment_bytes).max(end);
            self.reserved = match self.open.file.allocate(self.reserved..reserved) {
                Ok(()) => reserved,
                // The chunk itself may still fit.
                Err(error) if error.is_io(ErrorKind::StorageFull) => end,
                Err(error) => return Err(error),
            };
        }
        let before = (chunk.bytes.len() >= SMALL_WRITE_BYTES).then(thread_time);
        self.open.file.write_at(&chunk.bytes, start)?;
        if let Some(before) = before {
            self.data.recycling().note_write(chunk.position, end - start, thread_time() - before);
        }
        self.written = chunk.position.plus(chunk.bytes.len() as u64);
        Ok(())
    }

    /// Sends what has been written on its way to the disk, once there is enough of it.
    pub fn start_writeback(&mut self) {
        // Whole pages only: the last one is about to be written again.
        let end = self.data.header.place_of(self.written) & !4095;
        if end >= self.advised + SMALL_WRITE_BYTES as u64 {
            self.open.file.advise(self.advised..end, Advice::WillSync);
            self.advised = end;
        }
    }

    /// Fills the space ahead if the writes have used up what was filled.
    pub fn fill_ahead(&mut self) -> Result<()> {
        let end = self.data.header.place_of(self.written);
        if end > self.filled {
            self.filled = (end + FILL_BYTES).min(self.reserved);
            for at in (end..self.filled).step_by(ZEROS.len()) {
                self.open.file.write_at(&ZEROS[..ZEROS.len().min((self.filled - at) as usize)], at)?;
            }
        }
        Ok(())
    }

    /// Gives back the space that was reserved ahead.
    pub fn release_space(&mut self) -> Result<()> {
        let end = self.data.header.place_of(self.written);
        (self.reserved, self.filled) = (end, end);
        self.open.file.set_size(end)
    }
}
