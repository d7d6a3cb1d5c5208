//! Response bytes that are ready, waiting for the socket to take them.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes};
use smallvec::SmallVec;

use super::transport::Writer;
use crate::kafka::Frame;

const MAX_PARTS_A_WRITE: usize = 256;

#[derive(Default)]
pub struct Outbox {
    parts: VecDeque<Bytes>,
    bytes: usize,
}

pub fn frame_bytes(frame: &Frame) -> usize {
    frame.iter().map(Bytes::len).sum()
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, frame: Frame) {
        self.bytes += frame_bytes(&frame);
        self.parts.extend(frame);
    }

    /// Writes what the socket takes without waiting, and returns whether that was anything.
    pub fn write(&mut self, socket: &Writer<'_>) -> io::Result<bool> {
        let before = self.bytes;
        while self.bytes > 0 {
            let slices: SmallVec<[_; 8]> =
                self.parts.iter().take(MAX_PARTS_A_WRITE).map(|part| IoSlice::new(part)).collect();
            let mut written = match socket.try_write_vectored(&slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => written?,
            };
            drop(slices);
            self.bytes -= written;
            while let Some(part) = self.parts.pop_front_if(|part| part.len() <= written) {
                written -= part.len();
            }
            if let Some(part) = self.parts.front_mut() {
                part.advance(written);
            }
        }
        Ok(self.bytes < before)
    }
}
