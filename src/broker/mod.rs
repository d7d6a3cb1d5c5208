//! Wires the state machines to the store, and runs their timers.
//!
//! Every operation takes the store's lock, reads the state, appends what it decided and returns a
//! [`Pending`] result, which must not reach a client before the log is committed far enough.

mod append;
mod catalog;
mod caught_up;
mod clock;
mod delays;
mod extents;
pub mod find;
mod first_users;
pub mod groups;
mod lag;
pub mod offline;
mod routing;
pub mod sets;
pub mod shares;
mod start;
mod state;
pub mod transactions;

use std::sync::Arc;

use kafka_protocol::ResponseError;

pub use self::append::{AppendError, Appended};
pub use self::clock::{Clock, SystemClock};
#[cfg(feature = "unstable")]
pub use self::delays::NextDelivery;
pub use self::extents::Measurement;
pub use self::groups::OffsetCommit;
pub use self::lag::{GROUPS_AT_ONCE, GroupLag, Standings};
pub use self::routing::{Coordinated, Leadership, Routing};
pub use self::state::State;
use crate::acl::Authorizer;
use crate::cluster::Peers;
use crate::memory::Budget;
use crate::metrics::Traffic;
use crate::quotas::{Meter, Quotas};
use crate::settings::Settings;
use crate::store::fs::Urgency;
use crate::store::{self, Position, QueueId, Store};

pub type Sequencer<'a> = store::Sequencer<'a, State>;

/// A result, and the position up to which the log must be committed before anyone may learn of it.
#[must_use]
pub struct Pending<T> {
    pub value: T,
    pub after: Position,
}

impl<T> Pending<T> {
    /// A result that depends on nothing in the log.
    pub fn now(value: T) -> Self {
        Self { value, after: Position(0) }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Pending<U> {
        Pending { value: change(self.value), after: self.after }
    }
}

pub struct Broker {
    pub settings: Settings,
    pub store: Arc<Store<State>>,
    /// `None` for a lone broker.
    pub peers: Option<Peers>,
    pub memory: Budget,
    pub clock: Arc<dyn Clock>,
    pub authorizer: Authorizer,
    pub quotas: Quotas,
    pub meter: Meter,
    pub traffic: Traffic,
    /// On the wall clock.
    pub started_ms: i64,
    coordinator: groups::Coordinator,
    delays: delays::Delays,
    shares: shares::ShareCoordinator,
    transaction_timer: transactions::Timer,
    spread_transactions: transactions::SpreadTransactions,
    guest_searches: find::GuestSearches,
    rounds: sets::Rounds,
}

impl Broker {
    pub fn cluster_id(&self) -> &str {
        &self.store.identity().log.cluster_id
    }

    /// Starts the broker's timers on the current runtime. Those that append run only on a master.
    pub fn spawn_timers(self: &Arc<Self>) {
        tokio::spawn(self.clone().expire_producers());
        self.spawn_as_master(Self::deliver_delayed);
        self.spawn_as_master(Self::expire_groups);
        self.spawn_as_master(Self::expire_shares);
        self.spawn_as_master(Self::expire_transactions);
        self.spawn_set_tasks();
    }

    /// Waits until the result may be told.
    pub async fn settle<T>(&self, pending: Pending<T>) -> T {
        self.store.committed(pending.after).await;
        pending.value
    }

    /// Clients retry this error, and the cleaner has the rest of the disk's reserve to itself meanwhile.
    fn check_space(&self) -> Result<(), ResponseError> {
        self.store.has_space_for_records().then_some(()).ok_or(ResponseError::CoordinatorNotAvailable)
    }

    /// Runs work that may wait for the disk, on the bounded pool that exists for it.
    pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
        let work = || {
            Urgency::Background.adopt();
            work()
        };
        match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is stopping, and will drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// What a reply that shows which queues exist, or where they start, must wait for.
pub fn queues_changed_at(log: &Sequencer<'_>) -> Position {
    log.changed_at(QueueId::CATALOG).max(log.changed_at(QueueId::STARTS))
}
