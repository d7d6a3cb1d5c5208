//! Fetch sessions: subscriptions kept between requests, so that a client need only say what changed.
//!
//! A client that is declined a session, or whose session is evicted, falls back to full requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::response::Answer;
use super::subscription::Subscription;
use crate::acl::Principal;
use crate::broker::Broker;

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
/// A session that has been unused for this long gives way to a new one.
const STALE_MS: i64 = 120_000;
/// One that has been unused for this long goes even if there is room, since commits pay for its watches.
const ABANDONED_MS: i64 = 600_000;
const SWEEP_INTERVAL_MS: i64 = 10_000;

type Shared = Arc<AsyncMutex<Subscription>>;

/// A session's part in the count of all sessions' partitions.
struct Count {
    own: AtomicUsize,
    all: Arc<AtomicUsize>,
}

impl Count {
    fn set(&self, partition_count: usize) {
        self.all.fetch_add(partition_count, Relaxed);
        self.all.fetch_sub(self.own.swap(partition_count, Relaxed), Relaxed);
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// A fetch's hold on its subscription. The partitions of a session that ends meanwhile count for as long as this lasts.
pub(super) struct Lease {
    pub subscription: OwnedMutexGuard<Subscription>,
    _count: Option<Arc<Count>>,
}

struct Session {
    /// Ids can be guessed, and a session tells which topics it follows.
    owner: Principal,
    subscription: Shared,
    uses_ids: bool,
    next_epoch: i32,
    count: Arc<Count>,
    used_ms: i64,
}

#[derive(Default)]
struct Table {
    sessions: HashMap<i32, Session>,
    partition_count: Arc<AtomicUsize>,
    max_partitions: usize,
    swept_ms: i64,
    /// Dropping a large one takes a while, so it is done once the table is unlocked.
    removed: Vec<Shared>,
}

pub struct Sessions {
    slots: usize,
    table: Mutex<Table>,
}

impl Sessions {
    pub fn new(slots: usize, max_partitions: usize) -> Self {
        Self { slots, table: Mutex::new(Table { max_partitions, ..Table::default() }) }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.lock();
        let result = change(&mut table);
        let _removed = std::mem::take(&mut table.removed);
        drop(table);
        result
    }

    /// Returns the session id to answer with, the subscription brought up to date with the request, and the
    /// answers for what it would not take.
    pub(super) async fn open(
        &self,
        broker: &Broker,
        user: &Principal,
        request: &FetchRequest,
        uses_ids: bool,
    ) -> Result<(i32, Lease, Vec<Answer>), ResponseError> {
        let now_ms = broker.clock.steady_ms();
        if !matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH) {
            let (shared, count) = self.table.lock().resume(user, request, uses_ids, now_ms)?;
            let mut subscription = shared.lock_owned().await;
            let refused = subscription.update(request);
            subscription.forget(request);
            let id = self.change(|table| table.resize(request.session_id, subscription.partition_count()))?;
            if id == NO_SESSION {
                // What is left is a request without a session, which forgets nothing.
                subscription.update(request);
            }
            return Ok((id, Lease { subscription, _count: Some(count) }, refused));
        }

        let wants_session = request.session_epoch == OPENING_EPOCH;
        let mut subscription = Subscription::new(broker.store.clone(), uses_ids, wants_session);
        let refused = subscription.update(request);
        let partition_count = subscription.partition_count();
        let shared = Arc::new(AsyncMutex::new(subscription));
        let (mut id, mut _count) = (NO_SESSION, None);
        if wants_session || request.session_id != NO_SESSION {
            self.change(|table| {
                if table.find(user, request.session_id).is_some() {
                    table.remove(request.session_id);
                }
                table.remove_abandoned(now_ms);
                if wants_session && table.make_room(self.slots, partition_count, now_ms) {
                    let (subscription, count) = (shared.clone(), table.count(partition_count));
                    _count = Some(count.clone());
                    id = table.insert(Session {
                        owner: user.clone(),
                        subscription,
                        uses_ids,
                        next_epoch: 1,
                        count,
                        used_ms: now_ms,
                    });
                }
            });
        }
        Ok((id, Lease { subscription: shared.lock_owned().await, _count }, refused))
    }
}

impl Table {
    fn find(&mut self, user: &Principal, id: i32) -> Option<&mut Session> {
        self.sessions.get_mut(&id).filter(|session| session.owner == *user)
    }

    fn resume(
        &mut self,
        user: &Principal,
        request: &FetchRequest,
        uses_ids: bool,
        now_ms: i64,
    ) -> Result<(Shared, Arc<Count>), ResponseError> {
        let session = self.find(user, request.session_id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        if session.next_epoch != request.session_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        if session.uses_ids != uses_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.used_ms = now_ms;
        Ok((session.subscription.clone(), session.count.clone()))
    }

    /// Returns the id, or none if the session has become empty.
    fn resize(&mut self, id: i32, partition_count: usize) -> Result<i32, ResponseError> {
        self.sessions.get(&id).ok_or(ResponseError::FetchSessionIdNotFound)?.count.set(partition_count);
        if !self.has_room_for(0) {
            self.remove(id);
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        if partition_count == 0 {
            self.remove(id);
            return Ok(NO_SESSION);
        }
        Ok(id)
    }

    fn remove_abandoned(&mut self, now_ms: i64) {
        if now_ms - self.swept_ms < SWEEP_INTERVAL_MS {
            return;
        }
        self.swept_ms = now_ms;
        // A fetch that is still waiting shares the subscription.
        let is_abandoned = |_: &i32, session: &mut Session| {
            now_ms - session.used_ms >= ABANDONED_MS && Arc::strong_count(&session.subscription) == 1
        };
        self.removed.extend(self.sessions.extract_if(is_abandoned).map(|(_, session)| session.subscription));
    }

    fn has_room_for(&self, partition_count: usize) -> bool {
        self.partition_count.load(Relaxed) + partition_count <= self.max_partitions
    }

    fn count(&self, partition_count: usize) -> Arc<Count> {
        let count = Count { own: AtomicUsize::new(0), all: self.partition_count.clone() };
        count.set(partition_count);
        Arc::new(count)
    }

    fn make_room(&mut self, slots: usize, partition_count: usize, now_ms: i64) -> bool {
        while self.sessions.len() >= slots || !self.has_room_for(partition_count) {
            match self.sessions.iter().min_by_key(|(_, session)| session.used_ms) {
                Some((&id, session)) if now_ms - session.used_ms >= STALE_MS => self.remove(id),
                _ => return false,
            }
        }
        true
    }

    fn insert(&mut self, session: Session) -> i32 {
        // Random, so that a client from before a restart does not land in someone else's session.
        let mut ids = std::iter::repeat_with(|| fastrand::i32(1..));
        let id = ids.find(|id| !self.sessions.contains_key(id)).expect("there are more ids than slots");
        self.sessions.insert(id, session);
        id
    }

    fn remove(&mut self, id: i32) {
        self.removed.extend(self.sessions.remove(&id).map(|session| session.subscription));
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};

    use super::*;
    use crate::broker::SystemClock;
    use crate::settings::Settings;
    use crate::store::fs::DiskFs;

    fn open() -> (Broker, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        let settings =
            Settings::builder().set("log.dirs", directory.path().to_str().unwrap()).build().unwrap();
        (Broker::open(settings, Arc::new(DiskFs), Arc::new(SystemClock::default())).unwrap(), directory)
    }

    #[test]
    fn a_session_keeps_no_room_for_the_partitions_that_it_has_forgotten() {
        let (broker, _directory) = open();
        let mut subscription = Subscription::new(broker.store.clone(), true, true);
        let wanted = (0..1000).map(|index| FetchPartition::default().with_partition(index));
        let request = FetchRequest::default()
            .with_topics(vec![FetchTopic::default().with_partitions(wanted.collect())])
            .with_forgotten_topics_data(vec![ForgottenTopic::default().with_partitions((1..1000).collect())]);
        subscription.update(&request);
        subscription.forget(&request);
        assert_eq!(subscription.partition_count(), 1);
        assert!(subscription.capacity() < 10);
    }

    #[test]
    fn only_sessions_that_nobody_has_used_for_long_are_abandoned() {
        let (broker, _directory) = open();
        let mut table = Table::default();
        let ids = [0, 0, 1].map(|used_ms| {
            let subscription = Arc::new(AsyncMutex::new(Subscription::new(broker.store.clone(), true, true)));
            table.insert(Session {
                owner: Principal::anonymous(),
                subscription,
                uses_ids: true,
                next_epoch: 1,
                count: table.count(5),
                used_ms,
            })
        });
        let _waiting = table.sessions[&ids[1]].subscription.clone();
        table.remove_abandoned(ABANDONED_MS);
        assert_eq!(ids.map(|id| table.sessions.contains_key(&id)), [false, true, true]);
        assert_eq!(table.partition_count.load(Relaxed), 10);
    }
}
