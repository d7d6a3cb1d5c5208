//! What one connection has of one pool. It grows and shrinks with the need, and is nothing while that is small.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{FREE_BYTES, Patience, Pool, Share};

/// Sockets take this much whether or not the client reads, so it proves nothing.
const UNREAD_BYTES: usize = 1 << 20;
/// What a fetch settles for when it cannot have all it wants, and what it waits for when it cannot have that.
const MODEST_READ_BYTES: usize = 2 << 20;
const LEAST_READ_BYTES: usize = 512 << 10;
/// A socket usually takes this much at once, so such a reply does not queue behind those that stay.
const BRIEF_BYTES: usize = 128 << 10;

pub struct Holding {
    pool: Pool,
    share: Mutex<Option<Share>>,
    /// Those of the share, for reading without the lock.
    bytes: AtomicUsize,
    finished_bytes: AtomicUsize,
    /// How many of the finished bytes do not count.
    unproving_bytes: usize,
}

impl Holding {
    pub fn new(pool: &Pool) -> Self {
        let (share, bytes, finished_bytes) = Default::default();
        Self { pool: pool.clone(), share, bytes, finished_bytes, unproving_bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn patience(&self) -> Option<Patience> {
        self.share.lock().as_ref()?.patience()
    }

    /// Whether it now covers `bytes`. If not, it is as it was.
    pub fn try_cover(&self, bytes: usize) -> bool {
        self.grow(bytes, Share::try_grow)
    }

    /// Like [`Holding::try_cover`], for memory that is in use already and may therefore go past the limit.
    pub fn overdraw(&self, bytes: usize) -> bool {
        self.grow(bytes, Share::overdraw)
    }

    /// Gives back what it has, and waits until it covers `bytes`.
    pub async fn cover(&self, bytes: usize) {
        self.set(None);
        self.set(Some(self.pool.take(bytes, self.proven_bytes()).await));
    }

    pub fn shrink(&self, bytes: usize) {
        if bytes >= self.bytes() {
            return;
        }
        let share = self.share.lock().take().filter(|_| bytes > FREE_BYTES);
        self.set(share.map(|mut share| {
            share.shrink(bytes);
            share
        }));
    }

    /// Notes that so many bytes have been seen through.
    pub fn credit(&self, bytes: usize) {
        self.finished_bytes.store(self.finished_bytes.load(Relaxed).saturating_add(bytes), Relaxed);
    }

    fn proven_bytes(&self) -> usize {
        self.finished_bytes.load(Relaxed).saturating_sub(self.unproving_bytes)
    }

    fn grow(&self, bytes: usize, grow: fn(&mut Share, usize) -> bool) -> bool {
        if bytes <= self.bytes().max(FREE_BYTES) {
            return true;
        }
        let (lane, mut held) = (self.pool.lane(bytes, self.proven_bytes()), self.share.lock());
        let has_grown = match held.as_mut().filter(|share| Arc::ptr_eq(share.lane(), lane)) {
            Some(share) => grow(share, bytes),
            None => {
                let mut share = lane.nothing();
                grow(&mut share, bytes).then(|| *held = Some(share)).is_some()
            }
        };
        if has_grown {
            self.bytes.store(bytes, Relaxed);
        }
        has_grown
    }

    fn set(&self, share: Option<Share>) {
        self.bytes.store(share.as_ref().map_or(0, Share::bytes), Relaxed);
        *self.share.lock() = share;
    }
}

/// A connection's memory for the reply to a fetch, whose size is known only once it has been read.
pub struct Records {
    pub holding: Holding,
    /// The size of the latest read, if that could not be kept.
    refused_bytes: AtomicUsize,
}

impl Records {
    pub fn new(pool: &Pool) -> Self {
        let holding = Holding { unproving_bytes: UNREAD_BYTES, ..Holding::new(pool) };
        Self { holding, refused_bytes: AtomicUsize::new(0) }
    }

    /// Makes room for a read, and returns its limit if that must be lower than what is wanted.
    pub async fn reserve(&self, wanted_bytes: usize) -> Option<usize> {
        // It may have been a first batch, which is read whatever the limit.
        let refused_bytes = self.refused_bytes.swap(0, Relaxed);
        let least_bytes =
            if refused_bytes > 0 { refused_bytes.min(LEAST_READ_BYTES) } else { LEAST_READ_BYTES };
        let choices @ [.., least_bytes] =
            [wanted_bytes, MODEST_READ_BYTES, least_bytes].map(|it| it.min(wanted_bytes));
        let found = choices.into_iter().find(|&bytes| self.holding.try_cover(bytes.max(refused_bytes)));
        if found.is_none() {
            self.holding.cover(least_bytes.max(refused_bytes)).await;
        }
        Some(found.unwrap_or(least_bytes)).filter(|&bytes| bytes < wanted_bytes)
    }

    /// Whether what was read may be kept. If not, it must be dropped, and the next reservation has room for it.
    pub fn keep(&self, bytes: usize) -> bool {
        let is_kept = self.holding.try_cover(bytes) || bytes <= BRIEF_BYTES && self.holding.overdraw(bytes);
        self.holding.shrink(if is_kept { bytes } else { 0 });
        self.refused_bytes.store(if is_kept { 0 } else { bytes }, Relaxed);
        is_kept
    }

    /// Whether the latest read must be made again.
    pub fn was_refused(&self) -> bool {
        self.refused_bytes.load(Relaxed) > 0
    }
}
