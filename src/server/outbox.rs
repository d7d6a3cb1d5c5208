//! Response bytes that are ready, waiting for the socket to take them.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::Bytes;
use smallvec::SmallVec;

use super::transport::Writer;
use crate::kafka::Frame;
use crate::memory::Progress;

const MAX_PARTS_A_WRITE: usize = 256;
/// A list that has grown beyond this is given back once it is empty.
const MAX_KEPT_PARTS: usize = 64;

#[derive(Default)]
pub struct Outbox {
    parts: VecDeque<Bytes>,
    /// Of all the parts. Each stays in memory until the last of it is written.
    bytes: usize,
    /// Of the first part.
    written_bytes: usize,
    /// Some part may be of the log. Only a frame with records has several.
    is_borrowing: bool,
    pub progress: Progress,
}

pub fn frame_bytes(frame: &Frame) -> usize {
    frame.iter().map(Bytes::len).sum()
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    pub fn push(&mut self, frame: Frame) {
        self.is_borrowing |= frame.len() > 1;
        self.bytes += frame_bytes(&frame);
        self.parts.extend(frame);
    }

    /// Copies its parts, so that a client that has stopped reading does not keep what they are parts of: the few
    /// buffers for direct reads, and segments that have been deleted.
    pub fn detach(&mut self) {
        if std::mem::take(&mut self.is_borrowing) {
            self.parts = VecDeque::from([self.parts.make_contiguous().concat().into()]);
        }
    }

    /// Writes what the socket takes without waiting, and returns how many bytes that was.
    pub fn write(&mut self, socket: &Writer<'_>) -> io::Result<usize> {
        let mut total_bytes = 0;
        while self.bytes > 0 {
            let mut slices: SmallVec<[_; 8]> =
                self.parts.iter().take(MAX_PARTS_A_WRITE).map(|part| IoSlice::new(part)).collect();
            slices[0].advance(self.written_bytes);
            let written_bytes = match socket.try_write_vectored(&slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => written?,
            };
            drop(slices);
            total_bytes += written_bytes;
            self.advance(written_bytes);
        }
        Ok(total_bytes)
    }

    fn advance(&mut self, written_bytes: usize) {
        self.written_bytes += written_bytes;
        while let Some(part) = self.parts.pop_front_if(|part| part.len() <= self.written_bytes) {
            self.written_bytes -= part.len();
            self.bytes -= part.len();
        }
        self.progress.note_movement();
        if self.bytes == 0 {
            self.progress.note_end();
            self.parts.shrink_to(MAX_KEPT_PARTS);
            self.is_borrowing = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_reply_lets_go_of_its_records_wherever_it_has_stopped() {
        for written_bytes in 0..7 {
            let (mut outbox, records) = (Outbox::default(), Bytes::from(b"defg".to_vec()));
            outbox.push(Frame::from_iter([Bytes::from("abc"), records.clone()]));
            outbox.advance(written_bytes);
            outbox.detach();
            assert!(records.is_unique(), "after {written_bytes} bytes");
            assert_eq!(outbox.parts[0][outbox.written_bytes..], b"abcdefg"[written_bytes..]);
        }
    }
}
