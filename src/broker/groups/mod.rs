//! The group coordinator: runs the groups under the store's lock, appends their records, parks the joins
//! and syncs that wait for other members, and keeps the one timer of all groups.
//!
//! All of a group's records are in one queue, so whatever is said about a group waits for that queue.

mod ledger;
mod listing;
mod offsets;
mod removal;
mod search;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use uuid::Uuid;

use self::ledger::LogLedger;
pub(super) use self::ledger::notice_topics;
pub use self::offsets::OffsetCommit;
pub(super) use self::offsets::end_transaction;
use super::catalog::group_queue;
use super::clock::await_deadline;
use super::{Broker, Pending, Sequencer};
use crate::groups::{
    self, Assigned, Beat, Caller, ConsumerDescription, Effects, Groups, Heartbeat, Identity, Join,
    JoinRefused, Joined, Now, Partitions, Refusal, Sync, Ticket, Visit,
};
use crate::store::{Position, QueueId};

pub type TopicNames = HashMap<Uuid, Arc<str>>;

#[derive(Default)]
pub(super) struct Coordinator {
    joins: Parked<Result<Joined, JoinRefused>>,
    syncs: Parked<Result<Assigned, ResponseError>>,
    deadline_moved_up: Notify,
    search_due: Notify,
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

/// What is said about a group rests on its queue, on the topics, and on whether a share group has its id.
fn changed_at(log: &Sequencer<'_>, group: &str) -> Position {
    let queue = group_queue(&log.machine().catalog, group);
    let share_queue = QueueId::FIRST_SHARE.plus(queue.0 - QueueId::FIRST_GROUP.0);
    let holder = if log.machine().shares.contains(group) { share_queue } else { queue };
    log.changed_at(holder).max(log.changed_at(QueueId::CATALOG))
}

impl Broker {
    /// Returns once the member has a place in a generation, or is refused.
    pub async fn join_group(&self, group: &str, join: Join) -> Result<Joined, JoinRefused> {
        let (ticket, reply) = self.coordinator.joins.park();
        let _ = self.visit_group(group, |visit| visit.join(join, ticket));
        self.settle(reply.await.expect("every ticket is answered")).await
    }

    /// Returns once the leader's assignment is committed, or the rebalance has failed.
    pub async fn sync_group(&self, caller: Caller<'_>, sync: &Sync<'_>) -> Result<Assigned, ResponseError> {
        self.check_space()?;
        let (ticket, reply) = self.coordinator.syncs.park();
        let _ = self.visit_group(caller.group, |visit| visit.sync(caller, sync, ticket));
        self.settle(reply.await.expect("every ticket is answered")).await
    }

    pub fn heartbeat(&self, caller: Caller<'_>) -> Pending<Result<(), ResponseError>> {
        self.visit_group(caller.group, |visit| visit.heartbeat(caller))
    }

    /// Says how it went for each leaver, unless the whole request is refused.
    pub fn leave_group(
        &self,
        group: &str,
        leavers: &[Identity<'_>],
    ) -> Pending<Result<Vec<Result<(), ResponseError>>, ResponseError>> {
        self.visit_group(group, |visit| visit.leave(leavers))
    }

    pub fn consumer_heartbeat(&self, group: &str, request: &Heartbeat) -> Pending<Result<Beat, Refusal>> {
        if request.is_joining()
            && let Err(error) = self.check_space()
        {
            return Pending::now(Err(Refusal::new(error, "The broker's disk is nearly full.")));
        }
        self.visit_group(group, |visit| visit.consumer_heartbeat(request))
    }

    /// Runs under the store's lock, so `read` must be short. It must look at `group` only.
    pub fn read_group<T>(&self, group: &str, read: impl FnOnce(&Groups) -> T) -> Pending<T> {
        let log = self.store.lock();
        let state = log.machine();
        Pending { value: read(&state.groups), after: log.changed_at(group_queue(&state.catalog, group)) }
    }

    /// A consumer group, with the names of the topics that its members hold or are to hold.
    pub fn describe_consumer_group(&self, group: &str) -> Pending<Option<(ConsumerDescription, TopicNames)>> {
        let log = self.store.lock();
        let state = log.machine();
        let value = state.groups.describe_consumers(group).map(|description| {
            let sets = description.members.iter().flat_map(|member| [&member.held, &member.target]);
            let named = |(id, _)| Some((id, state.catalog.topic_by_id(id)?.name.clone()));
            let names = sets.flat_map(Partitions::topics).filter_map(named).collect();
            (description, names)
        });
        Pending { value, after: changed_at(&log, group) }
    }

    pub(super) async fn expire_groups(self: Arc<Self>) {
        tokio::join!(self.watch_deadlines(), self.expire_offsets(), self.search_topics());
    }

    /// Handles the groups' deadlines as they pass, one for each hold of the lock.
    async fn watch_deadlines(&self) {
        loop {
            let deadline_ms = {
                let mut log = self.store.lock();
                let now = self.now();
                match groups::expire(&mut LogLedger { log: &mut log, now }, now) {
                    Some((group, replies)) => {
                        self.answer(log, &group, replies);
                        Some(now.steady_ms)
                    }
                    None => log.machine().groups.next_deadline_ms(),
                }
            };
            let wait_ms = deadline_ms.map(|deadline_ms| deadline_ms - self.clock.steady_ms());
            await_deadline(wait_ms, &self.coordinator.deadline_moved_up).await;
        }
    }

    fn visit_group<T>(&self, group: &str, act: impl FnOnce(&mut Visit<'_>) -> T) -> Pending<T> {
        self.visit_group_in(self.store.lock(), group, act)
    }

    fn visit_group_in<T>(
        &self,
        mut log: Sequencer<'_>,
        group: &str,
        act: impl FnOnce(&mut Visit<'_>) -> T,
    ) -> Pending<T> {
        let now = self.now();
        let next_deadline_ms =
            |log: &Sequencer<'_>| log.machine().groups.next_deadline_ms().unwrap_or(i64::MAX);
        let awaited_ms = next_deadline_ms(&log);
        let mut ledger = LogLedger { log: &mut log, now };
        let mut visit = Visit::new(&mut ledger, group, now);
        let value = act(&mut visit);
        let replies = visit.finish();
        if next_deadline_ms(&log) < awaited_ms {
            self.coordinator.deadline_moved_up.notify_one();
        }
        self.wake_search(&log);
        Pending { value, after: self.answer(log, group, replies) }
    }

    /// Returns the position that the replies wait for.
    fn answer(&self, log: Sequencer<'_>, group: &str, replies: Effects) -> Position {
        let after = changed_at(&log, group);
        drop(log);
        self.coordinator.joins.answer(replies.joins, after);
        self.coordinator.syncs.answer(replies.syncs, after);
        after
    }

    fn now(&self) -> Now {
        Now { steady_ms: self.clock.steady_ms(), wall_ms: self.clock.wall_ms() }
    }
}
