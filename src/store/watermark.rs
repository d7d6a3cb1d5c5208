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

    /// Returns how many tasks it woke. One that was polled again while it waited is listed twice, and counts once.
    pub fn wake(&self) -> usize {
        let reached = self.mark.get();
        let due: Vec<_> = self.waiters.lock().extract_if(.., |(position, _)| *position <= reached).collect();
        let mut tasks = Vec::from_iter(due.iter().map(|(_, waker)| waker.data()));
        due.into_iter().for_each(|(_, waker)| waker.wake());
        tasks.sort_unstable();
        tasks.dedup();
        tasks.len()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;
    use std::task::{Context, Wake};

    use super::*;

    #[derive(Default)]
    struct Task(AtomicU64);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn each_task_that_is_due_counts_once_however_often_it_asked() {
        let (awaited, tasks) = (Awaited::at(Position(0)), [(); 3].map(|()| Arc::new(Task::default())));
        for _ in 0..5 {
            for (task, position) in tasks.iter().zip([10, 20, 30]) {
                let (wait, waker) = (pin!(awaited.reached(Position(position))), Waker::from(task.clone()));
                assert!(wait.poll(&mut Context::from_waker(&waker)).is_pending());
            }
        }
        awaited.mark.advance(Position(20));
        assert_eq!(awaited.wake(), 2);
        assert_eq!(tasks.each_ref().map(|task| task.0.load(SeqCst) > 0), [true, true, false]);
        assert_eq!(awaited.wake(), 0);
    }
}
