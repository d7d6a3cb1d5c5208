//! What a controller does while it leads: it commits what its conductor decides, and what an operator orders.

use std::time::Instant;

use openraft::{Instant as _, RaftMetrics, ReadPolicy, ServerState};
use tokio::time::sleep;

use super::raft::{Types, VoterId};
use super::{Change, Controller, Order};

/// How many sessions an order may wait for the votes of an election that it opened.
pub(super) const ORDER_SESSIONS: u32 = 3;

impl Controller {
    pub(super) async fn lead(&self) {
        loop {
            self.until(|it| it.state == ServerState::Leader).await;
            let vote = self.metrics().vote;
            tokio::select! {
                () = self.until(|it| it.vote != vote || it.state != ServerState::Leader) => {}
                () = self.reign() => {}
            }
            self.attendance.lock().leave_lead();
            if self.is_leading.send_replace(false) {
                tracing::info!("this node no longer leads the controllers");
            }
        }
    }

    /// Returns when it is out of touch with its quorum. Raft itself would go on leading.
    async fn reign(&self) {
        while !self.confirm_lead().await {
            sleep(self.tick() / 2).await;
        }
        self.attendance.lock().take_lead(Instant::now());
        self.is_leading.send_replace(true);
        tracing::info!(term = self.metrics().current_term, "this node leads the controllers");
        let in_touch = async {
            while self.hears_quorum() {
                sleep(self.tick()).await;
            }
        };
        tokio::select! {
            () = in_touch => {}
            () = self.conduct() => {}
            () = self.tend_quorum() => {}
        }
    }

    fn hears_quorum(&self) -> bool {
        let metrics = self.metrics();
        // Raft notes no acknowledgements of a lone voter's.
        metrics.membership_config.voter_ids().eq([self.id])
            || metrics.last_quorum_acked.is_some_and(|it| it.into_inner().elapsed() < self.session / 2)
    }

    /// Whether a quorum still follows it. If so, its view has all that was committed.
    pub(super) async fn confirm_lead(&self) -> bool {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok()
    }

    pub(super) fn is_in_touch(&self, metrics: &RaftMetrics<Types>, voter: VoterId) -> bool {
        let heard = metrics.heartbeat.as_ref().and_then(|it| *it.get(&voter)?);
        voter == self.id || heard.is_some_and(|it| it.into_inner().elapsed() < self.session / 2)
    }

    /// Returns when raft refuses a change. The conductor may have noted it as made, so the next one must be new.
    async fn conduct(&self) {
        loop {
            let turn = self.turn.lock().await;
            let view = self.views.borrow().clone();
            let change = self.attendance.lock().decide(&view, Instant::now());
            match change {
                Some(change) => {
                    if self.commit(change).await.is_none() {
                        drop(turn);
                        return sleep(self.tick()).await;
                    }
                }
                None => {
                    drop(turn);
                    self.news.notified().await;
                }
            }
        }
    }

    /// Returns whether it had its effect, if that is known.
    async fn commit(&self, change: Change) -> Option<bool> {
        Some(self.raft.client_write(change).await.ok()?.data)
    }

    /// `None` if it does not lead, or no longer.
    pub(super) async fn obey(&self, order: Order) -> Option<Result<(), String>> {
        let deadline = Instant::now() + self.session * ORDER_SESSIONS;
        self.confirm_lead().await.then_some(())?;
        while Instant::now() < deadline {
            let turn = self.turn.lock().await;
            let view = self.views.borrow().clone();
            let obeyed = self.attendance.lock().obey(&view, order)?;
            let obeyed = match obeyed {
                Ok(obeyed) => obeyed,
                Err(why) => return Some(Err(why)),
            };
            let had_effect = match obeyed.change {
                Some(change) => self.commit(change).await?,
                None => true,
            };
            drop(turn);
            self.news.notify_one();
            if had_effect && obeyed.is_final {
                return Some(Ok(()));
            }
            sleep(self.tick() / 4).await;
        }
        Some(Err("an election is open, but the node has not voted in it; see its log".into()))
    }
}
