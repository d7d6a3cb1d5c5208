//! Share sessions: one for each member, numbered request by request. They live in memory and have no timer.
//! A session ends when its member closes it or opens another, or when the connection that opened it closes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use foldhash::HashMap;
use kafka_protocol::ResponseError::{
    InvalidShareSessionEpoch, ShareSessionLimitReached, ShareSessionNotFound,
};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::PartitionKey;
use super::subscription::Subscription;
use crate::broker::{Broker, Pending};
use crate::shares::{Holder, Refusal};
use crate::store::{QueueId, Watch};

pub const OPENING_EPOCH: i32 = 0;
pub const CLOSING_EPOCH: i32 = -1;

pub(super) const WRONG_EPOCH: Refusal =
    Refusal(InvalidShareSessionEpoch, "This is not the session's next epoch.");

#[derive(Default)]
pub(super) struct Sessions {
    table: Mutex<HashMap<Holder, Arc<ShareSession>>>,
    /// Of all sessions together.
    partition_count: Arc<AtomicUsize>,
}

pub struct ShareSession {
    pub holder: Holder,
    /// That of its next request, or `None` once it has ended. A parked fetch gives way when this changes.
    pub(super) next_epoch: watch::Sender<Option<i32>>,
    pub(super) watch: Arc<Watch>,
    pub(super) subscription: Mutex<Subscription>,
}

/// A request's claim on its session. It lasts until the next request.
pub struct Turn {
    pub session: Arc<ShareSession>,
    pub(super) next_epoch: i32,
}

impl Turn {
    pub(super) fn is_over(&self) -> bool {
        *self.session.next_epoch.borrow() != Some(self.next_epoch)
    }

    /// Adds partitions to the session, and then removes some.
    pub fn update(
        &self,
        added: impl Iterator<Item = PartitionKey>,
        forgotten: impl Iterator<Item = PartitionKey>,
    ) -> Result<(), Refusal> {
        let mut subscription = self.session.subscription.lock();
        subscription.add(added)?;
        subscription.forget(forgotten);
        Ok(())
    }
}

impl Sessions {
    pub fn wake(&self, group: &str, wakes: Vec<(Arc<str>, QueueId)>) {
        if wakes.is_empty() {
            return;
        }
        let (group, table) = (Arc::<str>::from(group), self.table.lock());
        for (member, queue) in wakes {
            if let Some(session) = table.get(&Holder { group: group.clone(), member }) {
                session.watch.post(queue);
            }
        }
    }
}

impl Broker {
    /// It replaces the member's session, if it has one. The member keeps its locks.
    pub fn open_share_session(&self, holder: Holder) -> Result<Turn, Refusal> {
        let sessions = &self.shares.sessions;
        let (watch, next_epoch) = (Arc::<Watch>::default(), OPENING_EPOCH + 1);
        let subscription = Subscription::new(
            self.store.clone(),
            watch.clone(),
            sessions.partition_count.clone(),
            self.memory.max_session_partitions(),
        );
        let session = Arc::new(ShareSession {
            holder: holder.clone(),
            next_epoch: watch::Sender::new(Some(next_epoch)),
            watch,
            subscription: Mutex::new(subscription),
        });
        let mut table = sessions.table.lock();
        let has_room = table.len() < self.settings.shares.max_sessions || table.contains_key(&holder);
        let replaced = has_room.then(|| table.insert(holder, session.clone()));
        // Dropping a session takes the store's lock.
        drop(table);
        let full =
            Refusal(ShareSessionLimitReached, "There are too many; see group.share.max.share.sessions.");
        if let Some(replaced) = replaced.ok_or(full)? {
            replaced.next_epoch.send_replace(None);
        }
        Ok(Turn { session, next_epoch })
    }

    /// Takes the session's next epoch, or the one that closes it.
    pub fn continue_share_session(&self, holder: &Holder, epoch: i32) -> Result<Turn, Refusal> {
        if epoch == OPENING_EPOCH {
            return Err(WRONG_EPOCH);
        }
        let session = self.shares.sessions.table.lock().get(holder).cloned();
        let session = session.ok_or(Refusal(ShareSessionNotFound, "The member has no share session."))?;
        let next_epoch = epoch.checked_add(1).unwrap_or(OPENING_EPOCH + 1);
        let advance = |expected: &mut Option<i32>| {
            expected
                .as_mut()
                .filter(|expected| **expected == epoch)
                .map(|expected| *expected = next_epoch)
                .is_some()
        };
        let is_in_turn = epoch == CLOSING_EPOCH || session.next_epoch.send_if_modified(advance);
        is_in_turn.then_some(Turn { session, next_epoch }).ok_or(WRONG_EPOCH)
    }

    /// Releases what the member holds in the session's partitions, unless the session has ended before.
    pub fn close_share_session(&self, session: &Arc<ShareSession>) -> Pending<()> {
        // No fetch of the session acquires anything after this.
        let subscription = session.subscription.lock();
        if session.next_epoch.send_replace(None).is_none() {
            return Pending::now(());
        }
        let released = self.release_shares(&session.holder, |queue| subscription.key_of(queue).is_some());
        let mut table = self.shares.sessions.table.lock();
        if table.get(&session.holder).is_some_and(|current| Arc::ptr_eq(current, session)) {
            table.remove(&session.holder);
        }
        released
    }
}
