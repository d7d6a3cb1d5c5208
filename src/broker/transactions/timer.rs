//! The one timer of all transactions. It aborts those whose time is up, finishes those that are very large or
//! that a restart interrupted, and forgets idle ids.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use tokio::sync::Notify;

use crate::broker::clock::await_deadline;
use crate::broker::{Broker, Sequencer};
use crate::transactions::Phase;

/// Deadlines are on the wall clock, which may jump while the timer sleeps.
const MAX_SLEEP_MS: i64 = 60_000;

#[derive(Default)]
pub(in crate::broker) struct Timer {
    /// The deadline that it sleeps towards. It changes under the store's lock only.
    awaited_ms: AtomicI64,
    moved_up: Notify,
}

impl Timer {
    /// Wakes the timer if it would sleep through a deadline.
    pub(super) fn look_at(&self, log: &Sequencer<'_>) {
        if let Some(&(deadline_ms, _)) = log.machine().transactions.next_deadline()
            && deadline_ms < self.awaited_ms.fetch_min(deadline_ms, Relaxed)
        {
            self.moved_up.notify_one();
        }
    }
}

impl Broker {
    /// Takes one step if any is due, and says how long it is until the next. Zero or less is at once.
    pub fn advance_transactions(&self) -> Option<i64> {
        let (mut log, now_ms) = (self.store.lock(), self.clock.wall_ms());
        let due =
            log.machine().transactions.next_deadline().filter(|(deadline_ms, _)| *deadline_ms <= now_ms);
        if let Some((_, id)) = due.cloned() {
            let status = log.machine().transactions.status(&id).filter(|it| it.phase == Phase::Ongoing);
            if let Some(status) = status {
                tracing::info!(
                    transactional_id = &*id,
                    status.timeout_ms,
                    "aborting a transaction that timed out"
                );
            }
            self.advance_transactor(&mut log, &id, now_ms);
        }
        let deadline_ms = log.machine().transactions.next_deadline().map(|(deadline_ms, _)| *deadline_ms);
        self.transaction_timer.awaited_ms.store(deadline_ms.unwrap_or(i64::MAX), Relaxed);
        deadline_ms.map(|deadline_ms| deadline_ms.saturating_sub(now_ms))
    }

    pub(in crate::broker) async fn expire_transactions(self: Arc<Self>) {
        loop {
            self.store.room().await;
            let wait_ms = self.advance_transactions().map(|wait_ms| wait_ms.min(MAX_SLEEP_MS));
            await_deadline(wait_ms, &self.transaction_timer.moved_up).await;
        }
    }
}
