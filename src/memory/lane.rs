//! So many bytes, and the queue of those who wait for some of them.
//!
//! The queue is fair by bytes: all who wait are credited at the same rate, and whoever has been credited what it
//! asks for is next. So a small claim passes a crowd of large ones, and a large one is not passed for ever.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Patience;

pub(super) struct Lane {
    limit_bytes: usize,
    patience: Patience,
    state: Mutex<State>,
    is_tight: AtomicBool,
}

/// The credit at which a claim is due, and a serial number.
type Turn = (u64, u64);

#[derive(Default)]
struct State {
    used_bytes: usize,
    claims: BTreeMap<Turn, (usize, oneshot::Sender<Share>)>,
    credit_bytes: u64,
    serial: u64,
}

/// Bytes of a lane, which go back when it is dropped.
pub struct Share {
    lane: Arc<Lane>,
    bytes: usize,
}

/// Gives up a turn when its waiter is dropped.
struct Waiting<'a>(&'a Arc<Lane>, Turn);

impl Lane {
    pub fn new(limit_bytes: usize, patience: Patience) -> Arc<Self> {
        Arc::new(Self { limit_bytes, patience, state: Mutex::default(), is_tight: AtomicBool::new(false) })
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    /// Whether half of it is in use, or somebody waits.
    pub fn is_tight(&self) -> bool {
        self.is_tight.load(Relaxed)
    }

    /// A share of no bytes, to be grown.
    pub fn nothing(self: &Arc<Self>) -> Share {
        Share { lane: self.clone(), bytes: 0 }
    }

    /// A claim that is larger than the lane gets it once it is empty.
    pub async fn take(self: Arc<Self>, bytes: usize) -> Share {
        let mut share = self.nothing();
        if share.try_grow(bytes) {
            return share;
        }
        let (sender, receiver) = oneshot::channel();
        let turn = self.change(|state| {
            state.serial += 1;
            let turn = (state.credit_bytes + bytes as u64, state.serial);
            state.claims.insert(turn, (bytes, sender));
            turn
        });
        let _waiting = Waiting(&self, turn);
        receiver.await.expect("a claim stays until it is met")
    }

    /// Makes a change, and then meets the claims that it lets through.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let (mut state, mut met) = (self.state.lock(), Vec::new());
        let result = change(&mut state);
        let State { used_bytes, claims, credit_bytes, .. } = &mut *state;
        while let Some(first) = claims.first_entry()
            && (*used_bytes == 0 || *used_bytes + first.get().0 <= self.limit_bytes)
        {
            let (bytes, sender) = first.remove();
            *used_bytes += bytes;
            *credit_bytes += bytes.div_ceil(claims.len() + 1) as u64;
            met.push((bytes, sender));
        }
        self.is_tight.store(*used_bytes > self.limit_bytes / 2 || !claims.is_empty(), Relaxed);
        drop(state);
        for (bytes, sender) in met {
            // If its waiter has just gone, dropping the share takes the lock.
            let _ = sender.send(Share { lane: self.clone(), bytes });
        }
        result
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn lane(&self) -> &Arc<Lane> {
        &self.lane
    }

    /// What its holder is allowed, if others need the memory.
    pub fn patience(&self) -> Option<Patience> {
        let state = self.lane.state.lock();
        let is_overdrawn = state.used_bytes > self.lane.limit_bytes && state.used_bytes > self.bytes;
        (is_overdrawn || !state.claims.is_empty()).then_some(self.lane.patience)
    }

    /// It passes nobody who waits.
    pub(super) fn try_grow(&mut self, bytes: usize) -> bool {
        let limit_bytes = self.lane.limit_bytes;
        self.grow_if(bytes, |state, others_bytes| {
            state.claims.is_empty() && (others_bytes == 0 || others_bytes + bytes <= limit_bytes)
        })
    }

    /// For memory that is in use already. It is refused only if others have gone past the limit in this way.
    pub(super) fn overdraw(&mut self, bytes: usize) -> bool {
        let limit_bytes = self.lane.limit_bytes;
        self.grow_if(bytes, |_, others_bytes| others_bytes <= limit_bytes + limit_bytes / 4)
    }

    fn grow_if(&mut self, bytes: usize, allows: impl FnOnce(&State, usize) -> bool) -> bool {
        self.lane.change(|state| {
            let others_bytes = state.used_bytes - self.bytes;
            let is_allowed = allows(state, others_bytes);
            if is_allowed {
                (state.used_bytes, self.bytes) = (others_bytes + bytes, bytes);
            }
            is_allowed
        })
    }

    pub(super) fn shrink(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.lane.change(|state| state.used_bytes -= self.bytes - bytes);
            self.bytes = bytes;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.claims.remove(&self.1));
    }
}
