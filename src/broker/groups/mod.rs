//! The group coordinator: runs the groups under the store's lock, appends their records, parks the joins
//! and syncs that wait for other members, and keeps the one timer of all groups.
//!
//! All of a group's records are in one queue, so whatever is said about a group waits for that queue.

mod offsets;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

pub use self::offsets::OffsetCommit;
pub(super) use self::offsets::end_transaction;
use super::catalog::group_queue;
use super::{Broker, Pending, Sequencer};
use crate::groups::{
    Assigned, Caller, Effects, GroupRecord, Groups, Identity, Join, JoinRefused, Joined, Listing, Now, Sync,
    Ticket,
};
use crate::store::{Position, Record};

#[derive(Default)]
pub(super) struct Coordinator {
    joins: Parked<Result<Joined, JoinRefused>>,
    syncs: Parked<Result<Assigned, ResponseError>>,
    deadline_moved_up: Notify,
}

/// The requests of one kind that the groups have yet to answer.
struct Parked<T> {
    waiting: Mutex<HashMap<Ticket, oneshot::Sender<Pending<T>>>>,
    next_ticket: AtomicU64,
}

impl<T> Default for Parked<T> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), next_ticket: AtomicU64::new(0) }
    }
}

impl<T> Parked<T> {
    fn park(&self) -> (Ticket, oneshot::Receiver<Pending<T>>) {
        let (sender, receiver) = oneshot::channel();
        let ticket = Ticket(self.next_ticket.fetch_add(1, Relaxed));
        self.waiting.lock().insert(ticket, sender);
        (ticket, receiver)
    }

    fn answer(&self, replies: Vec<(Ticket, T)>, after: Position) {
        for (ticket, value) in replies {
            let sender = self.waiting.lock().remove(&ticket).expect("a ticket is answered once");
            // If the client has gone, its member lasts until its session ends.
            let _ = sender.send(Pending { value, after });
        }
    }
}

fn groups<'a>(log: &'a mut Sequencer<'_>) -> &'a mut Groups {
    &mut log.machine_mut().groups
}

impl Broker {
    /// Returns once the member has a place in a generation, or is refused.
    pub async fn join_group(&self, group: &str, join: Join) -> Result<Joined, JoinRefused> {
        let (ticket, reply) = self.coordinator.joins.park();
        let _ = self.change_group(group, |log, now| ((), groups(log).join(group, join, ticket, now)));
        self.settle(reply.await.expect("every ticket is answered")).await
    }

    /// Returns once the leader's assignment is committed, or the rebalance has failed.
    pub async fn sync_group(&self, caller: Caller<'_>, sync: &Sync<'_>) -> Result<Assigned, ResponseError> {
        self.check_space()?;
        let (ticket, reply) = self.coordinator.syncs.park();
        let _ = self.change_group(caller.group, |log, now| ((), groups(log).sync(caller, sync, ticket, now)));
        self.settle(reply.await.expect("every ticket is answered")).await
    }

    pub fn heartbeat(&self, caller: Caller<'_>) -> Pending<Result<(), ResponseError>> {
        self.change_group(caller.group, |log, now| (groups(log).heartbeat(caller, now), Effects::default()))
    }

    /// Says how it went for each leaver, unless the whole request is refused.
    pub fn leave_group(
        &self,
        group: &str,
        leavers: &[Identity<'_>],
    ) -> Pending<Result<Vec<Result<(), ResponseError>>, ResponseError>> {
        self.change_group(group, |log, now| match groups(log).leave(group, leavers, now) {
            Ok((outcomes, effects)) => (Ok(outcomes), effects),
            Err(error) => (Err(error), Effects::default()),
        })
    }

    /// Runs under the store's lock, so `read` must be short. It must look at `group` only.
    pub fn read_group<T>(&self, group: &str, read: impl FnOnce(&Groups) -> T) -> Pending<T> {
        let log = self.store.lock();
        let state = log.machine();
        Pending { value: read(&state.groups), after: log.changed_at(group_queue(&state.catalog, group)) }
    }

    pub fn list_groups(&self) -> Pending<Vec<Listing>> {
        let log = self.store.lock();
        Pending { value: log.machine().groups.list().collect(), after: log.end() }
    }

    /// Ends sessions and rebalance phases as their deadlines pass, one for each hold of the lock.
    pub(super) async fn expire_groups(self: Arc<Self>) {
        loop {
            let deadline_ms = {
                let mut log = self.store.lock();
                let now = self.now();
                match groups(&mut log).expire(now) {
                    Some((group, effects)) => {
                        self.carry_out(log, &group, effects, now);
                        Some(now.steady_ms)
                    }
                    None => log.machine().groups.next_deadline_ms(),
                }
            };
            let moved_up = self.coordinator.deadline_moved_up.notified();
            match deadline_ms.map(|deadline_ms| deadline_ms - self.clock.steady_ms()) {
                None => moved_up.await,
                Some(..=0) => tokio::task::yield_now().await,
                Some(wait_ms) => drop(timeout(Duration::from_millis(wait_ms.unsigned_abs()), moved_up).await),
            }
        }
    }

    fn change_group<T>(
        &self,
        group: &str,
        decide: impl FnOnce(&mut Sequencer<'_>, Now) -> (T, Effects),
    ) -> Pending<T> {
        let mut log = self.store.lock();
        let now = self.now();
        let next_deadline_ms =
            |log: &Sequencer<'_>| log.machine().groups.next_deadline_ms().unwrap_or(i64::MAX);
        let awaited_ms = next_deadline_ms(&log);
        let (value, effects) = decide(&mut log, now);
        if next_deadline_ms(&log) < awaited_ms {
            self.coordinator.deadline_moved_up.notify_one();
        }
        Pending { value, after: self.carry_out(log, group, effects, now) }
    }

    /// Returns the position that the replies wait for.
    fn carry_out(&self, mut log: Sequencer<'_>, group: &str, effects: Effects, now: Now) -> Position {
        let queue = group_queue(&log.machine().catalog, group);
        let records =
            effects.records.into_iter().map(|GroupRecord { key, value, .. }| Record { queue, key, value });
        log.append_records(records, now.wall_ms);
        let after = log.changed_at(queue);
        drop(log);
        self.coordinator.joins.answer(effects.joins, after);
        self.coordinator.syncs.answer(effects.syncs, after);
        after
    }

    /// Clients retry this error, and the cleaner has the rest of the disk's reserve to itself meanwhile.
    fn check_space(&self) -> Result<(), ResponseError> {
        self.store.has_space_for_records().then_some(()).ok_or(ResponseError::CoordinatorNotAvailable)
    }

    fn now(&self) -> Now {
        Now { steady_ms: self.clock.steady_ms(), wall_ms: self.clock.wall_ms() }
    }
}
