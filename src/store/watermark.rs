//! Positions that only move forward, and waiting for them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::Position;

pub struct Watermark(AtomicU64);

impl Watermark {
    pub fn at(position: Position) -> Self {
        Self(AtomicU64::new(position.0))
    }

    pub fn get(&self) -> Position {
        Position(self.0.load(SeqCst))
    }

    pub fn advance(&self, position: Position) {
        self.0.fetch_max(position.0, SeqCst);
    }
}

/// A watermark that tasks wait for. Whoever advances it wakes them, once it holds no lock.
pub struct Awaited {
    pub mark: Watermark,
    waiters: Mutex<Vec<(Position, Waker)>>,
}

impl Awaited {
    pub fn at(position: Position) -> Self {
        Self { mark: Watermark::at(position), waiters: Mutex::default() }
    }

    pub async fn reached(&self, position: Position) {
        std::future::poll_fn(|context| {
            if self.mark.get() < position {
                let mut waiters = self.waiters.lock();
                // Checked again under the lock, which is taken after the mark has moved.
                if self.mark.get() < position {
                    let is_known =
                        |(at, waker): &(Position, Waker)| *at == position && waker.will_wake(context.waker());
                    if !waiters.last().is_some_and(is_known) {
                        waiters.push((position, context.waker().clone()));
                    }
                    return Poll::Pending;
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Returns how many it woke.
    pub fn wake(&self) -> usize {
        let reached = self.mark.get();
        let due: Vec<_> = self.waiters.lock().extract_if(.., |(position, _)| *position <= reached).collect();
        due.into_iter().map(|(_, waker)| waker.wake()).count()
    }
}
