//! Keeping a connection's shares of the memory budget in step with what it holds, and ending it if it sits on them.

use std::io;

use super::{Blocker, Connection};
use crate::memory::FREE_BYTES;

impl Connection<'_> {
    /// The replies that have not left, but for the records that have a share of their own.
    fn backlog_bytes(&self) -> usize {
        (self.waiting_bytes + self.outbox.bytes()).saturating_sub(self.client.records.holding.bytes())
    }

    /// Gives back what is no longer used, and covers the replies that have been made.
    pub(super) fn settle_memory(&mut self) -> io::Result<()> {
        let is_covering_deferred = matches!(self.deferred, Some((_, None)));
        if is_covering_deferred {
            return Ok(());
        }
        if self.has_unfinished_request() {
            // It may wait for long, and may have been given more than it needs.
            self.client
                .work
                .shrink(self.client.request_bytes().max(self.waiting_bytes + self.outbox.bytes()));
            return Ok(());
        }
        if self.outbox.bytes() == 0 {
            self.client.records.holding.shrink(0);
        }
        let (work, backlog_bytes) = (&self.client.work, self.backlog_bytes());
        work.credit(work.bytes().saturating_sub(backlog_bytes));
        work.shrink(backlog_bytes);
        work.overdraw(backlog_bytes).then_some(()).ok_or_else(|| {
            short_of_memory(format!("there is no memory for its {backlog_bytes} bytes of replies"))
        })
    }

    /// Whether the earlier replies must leave before another request starts. A connection does not wait for a pool
    /// that it has a share of, and piles replies up only while memory is plentiful.
    pub(super) fn must_drain(&self) -> bool {
        let backlog_bytes = self.backlog_bytes();
        self.client.records.holding.bytes() > 0
            || backlog_bytes > 0 && self.deferred.is_some()
            || backlog_bytes > FREE_BYTES / 2 && self.client.service.broker.memory.work.is_tight()
    }

    pub(super) fn may_hold_memory(&self) -> bool {
        self.inbox.may_hold_memory()
            || self.client.work.bytes() + self.client.records.holding.bytes() > 0
            || self.outbox.bytes() > 0 && !self.outbox.progress.is_stalled()
    }

    /// Runs at every tick. It fails if the client keeps memory from others.
    pub(super) fn review_memory(&mut self, blocker: Blocker) -> io::Result<()> {
        if blocker == Blocker::NotArrived && self.inbox.is_expecting() {
            self.inbox.progress.tick();
        } else {
            self.inbox.shed();
        }
        if self.outbox.bytes() > 0 {
            self.outbox.progress.tick();
        }
        if self.client.is_in_slow_lane() {
            self.parking.tick();
        } else if self.is_parked() {
            // It may be waiting for other clients, so only its whole time counts.
            self.parking.tick();
            self.parking.note_movement();
        } else {
            self.parking.note_end();
        }
        let shares =
            [self.inbox.patience(), self.client.work.patience(), self.client.records.holding.patience()];
        let faults = [
            (&self.inbox.progress, "was too slow to send a request"),
            (&self.outbox.progress, "was too slow to read its replies"),
            (&self.parking, "kept a large request waiting"),
        ];
        if let Some(patience) = shares.into_iter().flatten().min()
            && let Some((_, fault)) = faults.iter().find(|(progress, _)| progress.exceeds(patience))
        {
            return Err(short_of_memory(format!("it {fault} while others needed the memory")));
        }
        if self.outbox.progress.is_stalled() {
            self.outbox.detach();
        }
        Ok(())
    }
}

fn short_of_memory(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, format!("{reason} (buffered.max.bytes)"))
}
