//! Reading many entries in an order that is not the file's, with bounded memory.
//!
//! Entries are queued in the order in which they are wanted. When enough are queued they are read in the
//! order of the file, and then handed out in the wanted one.

use super::Pace;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::error::Result;
use crate::store::read::Reach;
use crate::store::read::spans::{self, Piece};

const WINDOW_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Window<'a> {
    pieces: Vec<Piece<'a>>,
    /// Where each piece goes in the buffer.
    starts: Vec<usize>,
    bytes: usize,
    buffer: Vec<u8>,
}

impl<'a> Window<'a> {
    /// Queues an entry, and drains the window if that fills it.
    pub fn push(
        &mut self,
        piece: Piece<'a>,
        pace: &mut dyn Pace,
        each: &mut impl FnMut(&DataFile, Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        self.starts.push(self.bytes);
        self.bytes += piece.entry.size as usize;
        self.pieces.push(piece);
        if self.bytes >= WINDOW_BYTES { self.drain(pace, each) } else { Ok(()) }
    }

    /// Verifies and visits all that is queued, each with the file that it came from.
    pub fn drain(
        &mut self,
        pace: &mut dyn Pace,
        each: &mut impl FnMut(&DataFile, Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        self.buffer.resize(self.bytes.max(self.buffer.len()), 0);
        let mut result = Ok(());
        let read = spans::read(&self.pieces, Reach::Disk, |members, span| {
            let copied = span.map(|span| {
                for &number in members {
                    let bytes = span.entry(&self.pieces[number]);
                    self.buffer[self.starts[number]..][..bytes.len()].copy_from_slice(bytes);
                }
            });
            if result.is_ok() {
                result = copied.and_then(|()| pace.rest());
            }
        });
        read.expect("a read that may use the disk does not ask for it");
        result?;
        self.bytes = 0;
        for (number, (piece, start)) in self.pieces.drain(..).zip(self.starts.drain(..)).enumerate() {
            each(piece.data, piece.verify(&self.buffer[start..][..piece.entry.size as usize])?)?;
            if number % 64 == 0 || piece.entry.size > 4096 {
                pace.rest()?;
            }
        }
        Ok(())
    }
}
