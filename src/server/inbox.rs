//! Cuts a connection's bytes into request frames.
//!
//! The buffer grows with the bytes that arrive, never with the length that a frame claims, and is reused
//! from one request to the next. To grow past the size that is kept, a frame needs a share of a budget.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::kafka::Violation;

const PREFIX_BYTES: usize = 4;
/// A key, a version and a correlation id.
const MIN_FRAME_BYTES: usize = 8;
const MIN_READ_BYTES: usize = 8 << 10;
const MIN_GROWTH_BYTES: usize = 1 << 20;
/// A buffer that held a larger frame is given back.
const MAX_KEPT_BYTES: usize = 2 << 20;
/// How long a frame may take to arrive once it has its share. Clients give up on a request in half of it.
const SHARE_TIME: Duration = Duration::from_secs(60);

/// The memory for the large frames of all connections.
#[derive(Clone)]
pub struct FrameBudget {
    free_bytes: Arc<Semaphore>,
    total_bytes: usize,
}

impl FrameBudget {
    /// Zero or less means no limit.
    pub fn new(bytes: i64) -> Self {
        let limit = usize::try_from(bytes).ok().filter(|&bytes| bytes > 0);
        let total_bytes = limit.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self { free_bytes: Arc::new(Semaphore::new(total_bytes)), total_bytes }
    }

    /// A frame takes all that it needs at once, so that no two wait for each other. One that is larger than
    /// the budget takes the whole of it.
    async fn share(&self, frame_bytes: usize) -> Share {
        let permit = self.free_bytes.clone().acquire_many_owned(frame_bytes.min(self.total_bytes) as u32);
        Share { _bytes: permit.await.expect("it is never closed"), deadline: Instant::now() + SHARE_TIME }
    }
}

struct Share {
    _bytes: OwnedSemaphorePermit,
    deadline: Instant,
}

pub struct Inbox {
    buffer: BytesMut,
    max_frame_bytes: usize,
    budget: FrameBudget,
    share: Option<Share>,
}

impl Inbox {
    pub fn new(max_frame_bytes: usize, budget: FrameBudget) -> Self {
        Self { buffer: BytesMut::new(), max_frame_bytes, budget, share: None }
    }

    /// Whether reading more of an unfinished frame would take from the budget. A mere claim takes nothing.
    pub fn needs_share(&self) -> bool {
        self.buffer.len() >= PREFIX_BYTES + MAX_KEPT_BYTES && self.share.is_none()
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
            self.share = None;
        }
        frame
    }

    /// Reads more of a frame that has not all arrived. Zero means that the client has closed its end.
    pub async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
        let whole = self.claimed_bytes().map_or(0, |claimed| PREFIX_BYTES + claimed as usize);
        if self.needs_share() {
            self.share = Some(self.budget.share(whole).await);
        }
        let missing = whole.saturating_sub(self.buffer.len());
        // Little is read beyond a large frame, so little has to move when the buffer is reused.
        let wanted = missing.min(self.buffer.len().max(MIN_GROWTH_BYTES)) + MIN_READ_BYTES;
        self.buffer.reserve(wanted);
        let mut space = (&mut self.buffer).limit(wanted);
        let read = socket.read_buf(&mut space);
        match &self.share {
            None => read.await,
            Some(share) => timeout_at(share.deadline, read).await.unwrap_or_else(|_| {
                let message = format!("a request of {whole} bytes did not arrive within {SHARE_TIME:?}");
                Err(io::Error::new(io::ErrorKind::TimedOut, message))
            }),
        }
    }
}
