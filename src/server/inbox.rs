//! Cuts a connection's bytes into request frames.
//!
//! The buffer grows with the bytes that arrive, never with the length that a frame claims, and is reused
//! from one request to the next.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::kafka::Violation;

const PREFIX_BYTES: usize = 4;
/// A key, a version and a correlation id.
const MIN_FRAME_BYTES: usize = 8;
const MIN_READ_BYTES: usize = 8 << 10;
const MIN_GROWTH_BYTES: usize = 1 << 20;
/// A buffer that held a larger frame is given back.
const MAX_KEPT_BYTES: usize = 2 << 20;

pub struct Inbox {
    buffer: BytesMut,
    max_frame_bytes: usize,
}

impl Inbox {
    pub fn new(max_frame_bytes: usize) -> Self {
        Self { buffer: BytesMut::new(), max_frame_bytes }
    }

    fn claimed_bytes(&self) -> Option<i32> {
        (&self.buffer[..]).try_get_i32().ok()
    }

    /// The next frame, if all of it has arrived.
    pub fn peek(&self) -> Result<Option<&[u8]>, Violation> {
        let Some(claimed) = self.claimed_bytes() else { return Ok(None) };
        match usize::try_from(claimed) {
            Ok(bytes) if (MIN_FRAME_BYTES..=self.max_frame_bytes).contains(&bytes) => {
                Ok(self.buffer.get(PREFIX_BYTES..PREFIX_BYTES + bytes))
            }
            _ => Err(Violation::FrameSize { found: claimed, limit: self.max_frame_bytes }),
        }
    }

    /// Takes the frame that [`Inbox::peek`] showed.
    pub fn take(&mut self) -> Bytes {
        let bytes = self.buffer.get_i32() as usize;
        let frame = self.buffer.split_to(bytes).freeze();
        if bytes > MAX_KEPT_BYTES {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        frame
    }

    /// Reads more of a frame that has not all arrived. Zero means that the client has closed its end.
    pub async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
        let whole = self.claimed_bytes().map_or(0, |claimed| PREFIX_BYTES + claimed as usize);
        let missing = whole.saturating_sub(self.buffer.len());
        // Little is read beyond a large frame, so little has to move when the buffer is reused.
        let wanted = missing.min(self.buffer.len().max(MIN_GROWTH_BYTES)) + MIN_READ_BYTES;
        self.buffer.reserve(wanted);
        socket.read_buf(&mut (&mut self.buffer).limit(wanted)).await
    }
}
