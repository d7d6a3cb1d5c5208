//! What all connections share, and how it comes to an end.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::fetch::Sessions;
use crate::broker::Broker;

/// A client that does not read its replies, or a commit that does not come, must not hold up a handover.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

pub struct Service {
    pub broker: Arc<Broker>,
    pub(super) fetch_sessions: Sessions,
    is_stopping: watch::Sender<bool>,
    /// Its receivers are the duties.
    duties: watch::Sender<()>,
}

/// Held from before a request is started until its reply has left.
pub struct Duty {
    _counted: watch::Receiver<()>,
}

impl Service {
    pub fn new(broker: Arc<Broker>) -> Self {
        let fetch_sessions =
            Sessions::new(broker.settings.fetch_session_slots, broker.memory.max_session_partitions());
        Self {
            broker,
            fetch_sessions,
            is_stopping: watch::Sender::new(false),
            duties: watch::Sender::new(()),
        }
    }

    /// From now on it is the broker that ends connections, which must not count against their deliveries.
    pub fn begin_to_stop(&self) {
        self.is_stopping.send_replace(true);
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    pub(super) async fn stopping(&self) {
        let _ = self.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    /// `None` if no drain will wait for a request that starts now: a lone broker has none, and once one has begun,
    /// a new request cannot append.
    pub fn duty(&self) -> Option<Duty> {
        // It is counted first, so either the drain sees it or it sees the drain.
        let duty = self.broker.peers.as_ref().map(|_| Duty { _counted: self.duties.subscribe() });
        duty.filter(|_| !self.is_stopping())
    }

    /// Waits until the requests in flight have been answered, for 5 s at most. The routes must already say that this
    /// node is no master: that wakes the parked ones, and turns later ones away. The service is to be dropped next.
    pub async fn drain(&self) {
        self.begin_to_stop();
        if tokio::time::timeout(DRAIN_PATIENCE, self.duties.closed()).await.is_err() {
            let connections = self.duties.receiver_count();
            tracing::warn!(connections, "going on without the replies that some clients have yet to get");
        }
    }
}
