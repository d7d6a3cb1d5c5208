//! A file of batches for the rivals, written through the page cache as fast as we know how: space is reserved
//! ahead, and synced writes start their writeback at once if large, or go into space filled with zeros if small.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use parking_lot::Mutex;
use trunkline::unstable::batch::Batch;
use trunkline::unstable::store::fs::{Access, Advice, Buffers, DiskFs, File, Fs};

use super::{Start, verify};
use crate::case::{MIB, Mode};
use crate::stop::Stop;

/// A smaller file reserves nothing, or thousands of them would reserve far more than they hold.
const MIN_RESERVE_BYTES: u64 = MIB;
pub const MAX_RESERVE_BYTES: u64 = 32 * MIB;
const SMALL_WRITE_BYTES: u64 = 128 << 10;
pub const PAGE_BYTES: u64 = 4096;
const FILL_BYTES: u64 = MIB;
const DIRECT_PART_BYTES: usize = 504 << 10;
const DIRECT_RUNNING_BYTES: usize = 2 << 20;
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

pub struct LogFile {
    pub file: Box<dyn File>,
    is_synced: bool,
    fills_ahead: bool,
    places: Mutex<Places>,
}

#[derive(Default)]
struct Places {
    end: u64,
    reserved: u64,
    filled: u64,
}

impl LogFile {
    /// To fill ahead pays only in a file that takes every write, and is synced after each.
    pub fn open(path: &Path, start: Start, mode: Mode, takes_every_write: bool) -> io::Result<Self> {
        let file = DiskFs.open(path, if start == Start::Create { Access::Create } else { Access::Write })?;
        let is_synced = mode == Mode::Sync;
        Ok(Self { file, is_synced, fills_ahead: is_synced && takes_every_write, places: Mutex::default() })
    }

    pub fn end(&self) -> u64 {
        self.places.lock().end
    }

    pub fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let places = &mut *self.places.lock();
        let (start, end) = (places.end, places.end + bytes.len() as u64);
        if end > places.reserved.max(MIN_RESERVE_BYTES) {
            places.reserved = end + end.min(MAX_RESERVE_BYTES);
            self.file.allocate(start..places.reserved)?;
        }
        self.file.write_at(bytes, start)?;
        places.end = end;
        if self.is_synced && end - start >= SMALL_WRITE_BYTES {
            self.file.advise(start - start % PAGE_BYTES..end - end % PAGE_BYTES, Advice::WillSync);
        } else if self.fills_ahead && end > places.filled {
            places.filled = end + FILL_BYTES;
            (end..places.filled).step_by(ZEROS.len()).try_for_each(|at| self.file.write_at(&ZEROS, at))?;
        }
        Ok(())
    }

    pub fn read(&self, places: Range<u64>) -> io::Result<Vec<u8>> {
        self.file.read(places)
    }

    /// As Trunkline's store reads long stretches: past the page cache, verifying one part while the next is on
    /// its way.
    pub fn read_direct(
        &self,
        places: Range<u64>,
        batch_bytes: usize,
        buffers: &Buffers,
    ) -> io::Result<Vec<Bytes>> {
        let step_bytes = (DIRECT_PART_BYTES / batch_bytes).max(1) * batch_bytes;
        let starts = places.clone().step_by(step_bytes);
        let ranges: Vec<_> = starts.map(|start| start..places.end.min(start + step_bytes as u64)).collect();
        let mut parts: Vec<_> = ranges.iter().map(|_| Err(io::Error::other(Stop::NoDirectIo))).collect();
        self.file.read_direct(&ranges, DIRECT_RUNNING_BYTES, buffers, &mut |number, bytes| {
            parts[number] = verify(&bytes, batch_bytes).map(|_| bytes.clone());
        });
        parts.into_iter().collect()
    }

    /// Gives `each` every valid batch from a place on, with its place, and cuts off what follows them.
    pub fn recover(
        &self,
        from: u64,
        batch_bytes: usize,
        mut each: impl FnMut(u64, Batch<'_>),
    ) -> io::Result<()> {
        let (size, mut end) = (self.file.size()?, from);
        let step_bytes = MIB.next_multiple_of(batch_bytes as u64);
        'scan: while end < size {
            for bytes in self.read(end..size.min(end + step_bytes))?.chunks(batch_bytes) {
                let Some(batch) = Batch::parse(bytes).ok().filter(Batch::crc_is_valid) else { break 'scan };
                each(end, batch);
                end += batch_bytes as u64;
            }
        }
        if end < size {
            self.file.set_size(end)?;
        }
        *self.places.lock() = Places { end, reserved: end, filled: end };
        Ok(())
    }
}
