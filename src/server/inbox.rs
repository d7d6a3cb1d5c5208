//! Cuts a connection's bytes into request frames.
//!
//! A small frame is read into a buffer that costs nothing of the budget. A larger one takes a share for the whole of
//! it once its first part has arrived, so a mere claim takes nothing and no two frames wait for each other. The
//! buffer is used again for as long as frames keep coming and memory is plentiful.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::kafka::{MIN_REQUEST_BYTES, Violation};
use crate::memory::{FREE_BYTES, Patience, Pool, Progress, Share};

const PREFIX_BYTES: usize = 4;
/// The buffer of a connection that has hardly spoken.
const FIRST_BYTES: usize = 512;

pub struct Inbox {
    buffer: BytesMut,
    max_frame_bytes: usize,
    pool: Pool,
    /// As large as the buffer.
    share: Option<Arc<Share>>,
    /// It keeps its place in the queue when a read is cancelled.
    claim: Option<Pin<Box<dyn Future<Output = Share> + Send>>>,
    /// The share of the latest frame that had one, while its request uses it.
    lent: Weak<Share>,
    taken_bytes: usize,
    pub progress: Progress,
}

/// A frame that keeps its share for as long as any part of it is in use.
struct Loan {
    frame: Bytes,
    _share: Arc<Share>,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.frame
    }
}

impl Inbox {
    pub fn new(max_frame_bytes: usize, pool: Pool) -> Self {
        let (buffer, share, claim, lent, taken_bytes, progress) = Default::default();
        Self { buffer, max_frame_bytes, pool, share, claim, lent, taken_bytes, progress }
    }

    /// Whether more of an unfinished frame can be read only with a new share.
    pub fn needs_share(&self) -> bool {
        self.buffer.len() >= FREE_BYTES && !self.has_share_for(self.whole_bytes())
    }

    pub fn is_claiming(&self) -> bool {
        self.claim.is_some()
    }

    fn has_share_for(&self, bytes: usize) -> bool {
        self.share.as_ref().is_some_and(|share| share.bytes() >= bytes && Arc::strong_count(share) == 1)
    }

    /// Whether it has made room for a frame, and waits for the client to send it.
    pub fn is_expecting(&self) -> bool {
        self.share.is_some() && self.buffer.len() >= FREE_BYTES
    }

    /// It may get a share in the middle of a read.
    pub fn may_hold_memory(&self) -> bool {
        self.share.is_some() || self.lent.strong_count() > 0 || self.needs_share()
    }

    /// The least that any of its shares is allowed, if others need the memory.
    pub fn patience(&self) -> Option<Patience> {
        self.share.iter().chain(&self.lent.upgrade()).filter_map(|share| share.patience()).min()
    }

    /// Gives its buffer back, unless a frame needs it.
    pub fn shed(&mut self) {
        if self.buffer.len() <= FREE_BYTES && self.share.take().is_some() {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
    }

    fn claimed_bytes(&self) -> Option<i32> {
        (&self.buffer[..]).try_get_i32().ok()
    }

    fn whole_bytes(&self) -> usize {
        self.claimed_bytes().map_or(0, |claimed| PREFIX_BYTES + claimed as usize)
    }

    /// The next frame, if all of it has arrived.
    pub fn peek(&self) -> Result<Option<&[u8]>, Violation> {
        let Some(claimed) = self.claimed_bytes() else { return Ok(None) };
        match usize::try_from(claimed) {
            Ok(bytes) if (MIN_REQUEST_BYTES..=self.max_frame_bytes).contains(&bytes) => {
                Ok(self.buffer.get(PREFIX_BYTES..PREFIX_BYTES + bytes))
            }
            _ => Err(Violation::FrameSize { found: claimed, limit: self.max_frame_bytes }),
        }
    }

    /// Takes the frame that [`Inbox::peek`] showed.
    pub fn take(&mut self) -> Bytes {
        let bytes = self.buffer.get_i32() as usize;
        let frame = self.buffer.split_to(bytes).freeze();
        self.taken_bytes = self.taken_bytes.saturating_add(bytes);
        self.progress.note_end();
        let Some(share) = self.share.clone() else { return frame };
        if self.pool.wants_back(&share) {
            self.shed();
        }
        if bytes <= FREE_BYTES {
            // It may be parked for long, and must not keep the buffer.
            return Bytes::copy_from_slice(&frame);
        }
        self.lent = Arc::downgrade(&share);
        Bytes::from_owner(Loan { frame, _share: share })
    }

    /// Reads more of a frame that has not all arrived. Zero means that the client has closed its end.
    pub async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
        let whole_bytes = self.whole_bytes();
        if !self.has_share_for(whole_bytes) {
            self.shed();
        }
        if self.needs_share() {
            // With some to spare, so that the frames that follow fit too.
            let bytes = whole_bytes.next_multiple_of((whole_bytes.next_power_of_two() / 8).min(1 << 20));
            let claim = self.claim.get_or_insert_with(|| Box::pin(self.pool.take(bytes, self.taken_bytes)));
            (self.share, self.claim) = (Some(Arc::new(claim.await)), None);
            self.progress.note_end();
            self.move_to_buffer_of(bytes);
        }
        let capacity_bytes = match &self.share {
            Some(share) => share.bytes(),
            None if self.taken_bytes + self.buffer.len() < FIRST_BYTES => FIRST_BYTES,
            None => FREE_BYTES,
        };
        // Little is read beyond a frame, so little has to move when the buffer is used again.
        let wanted_bytes = capacity_bytes.min(whole_bytes + FREE_BYTES) - self.buffer.len();
        if !self.buffer.try_reclaim(wanted_bytes) {
            self.move_to_buffer_of(capacity_bytes);
        }
        let read_bytes = socket.read_buf(&mut (&mut self.buffer).limit(wanted_bytes)).await?;
        self.progress.note_movement();
        Ok(read_bytes)
    }

    fn move_to_buffer_of(&mut self, capacity_bytes: usize) {
        let old = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(capacity_bytes));
        self.buffer.extend_from_slice(&old);
    }
}
