//! The partitions of a share session, and which of them are worth looking at.
//!
//! A partition is unopened until it is known to be good, and again after an error. It is ready from when its
//! queue is posted to the watch until a survey finds nothing in it. Only those are looked at, so a fetch costs
//! what changed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use kafka_protocol::ResponseError;

use super::{PartitionKey, SLICE_PARTITIONS};
use crate::broker::State;
use crate::shares::{Refusal, Rules};
use crate::store::{QueueId, Store, Watch};

pub(super) struct Subscription {
    store: Arc<Store<State>>,
    watch: Arc<Watch>,
    all_sessions_partitions: Arc<AtomicUsize>,
    /// Of all sessions together.
    max_partitions: usize,
    /// With its queue, if it was ever opened. That queue is watched.
    partitions: HashMap<PartitionKey, Option<QueueId>>,
    /// Each with whether it is ready.
    watched: HashMap<QueueId, (PartitionKey, bool)>,
    unopened: IndexSet<PartitionKey, RandomState>,
    /// In the order in which they are served.
    ready: VecDeque<QueueId>,
    /// The group's rules and the count of resets and ACL changes under which the others were found to have nothing.
    premise: Option<(Rules, u64)>,
}

impl Subscription {
    pub fn new(
        store: Arc<Store<State>>,
        watch: Arc<Watch>,
        all_sessions_partitions: Arc<AtomicUsize>,
        max_partitions: usize,
    ) -> Self {
        let (partitions, watched, unopened, ready) = Default::default();
        Self {
            store,
            watch,
            all_sessions_partitions,
            max_partitions,
            partitions,
            watched,
            unopened,
            ready,
            premise: None,
        }
    }

    pub fn add(&mut self, keys: impl Iterator<Item = PartitionKey>) -> Result<(), Refusal> {
        for key in keys {
            if self.partitions.contains_key(&key) {
                continue;
            }
            if self.all_sessions_partitions.load(Relaxed) >= self.max_partitions {
                let reason = "The share sessions have as many partitions as buffered.max.bytes allows.";
                return Err(Refusal(ResponseError::ShareSessionLimitReached, reason));
            }
            self.all_sessions_partitions.fetch_add(1, Relaxed);
            self.partitions.insert(key, None);
            self.unopened.insert(key);
        }
        Ok(())
    }

    pub fn forget(&mut self, keys: impl Iterator<Item = PartitionKey>) {
        let mut queues = Vec::new();
        for key in keys {
            if let Some(queue) = self.partitions.remove(&key) {
                self.all_sessions_partitions.fetch_sub(1, Relaxed);
                self.unopened.swap_remove(&key);
                queues.extend(queue.inspect(|queue| _ = self.watched.remove(queue)));
            }
        }
        if !queues.is_empty() {
            self.ready.retain(|queue| self.watched.contains_key(queue));
            self.unwatch(&queues);
        }
        // The limit on sessions counts partitions, and not the room for them.
        let room = 2 * self.partitions.len();
        if self.partitions.capacity() > 2 * room {
            self.partitions.shrink_to(room);
            self.watched.shrink_to(room);
            self.unopened.shrink_to(room);
            self.ready.shrink_to(room);
        }
    }

    fn unwatch(&self, queues: &[QueueId]) {
        for slice in queues.chunks(SLICE_PARTITIONS) {
            let mut log = self.store.lock();
            slice.iter().for_each(|&queue| log.unwatch(queue, &self.watch));
        }
    }

    pub fn key_of(&self, queue: QueueId) -> Option<PartitionKey> {
        self.watched.get(&queue).map(|(key, _)| *key)
    }

    pub fn was_ever_opened(&self, key: PartitionKey) -> bool {
        self.partitions.get(&key).is_some_and(Option::is_some)
    }

    pub fn unopened(&self) -> Vec<PartitionKey> {
        self.unopened.iter().copied().collect()
    }

    pub fn has_any_open(&self) -> bool {
        self.partitions.len() > self.unopened.len()
    }

    /// Takes up to a slice of partitions. They are watched before they are looked at, so no change is missed.
    pub fn note_opened(&mut self, opened: &[(PartitionKey, QueueId)]) {
        let mut log = self.store.lock();
        for &(key, queue) in opened {
            if self.partitions.get_mut(&key).is_some_and(|known| known.replace(queue).is_none()) {
                log.watch(queue, &self.watch);
                self.watched.insert(queue, (key, false));
            }
        }
        drop(log);
        for &(key, queue) in opened {
            self.unopened.swap_remove(&key);
            self.make_ready(queue);
        }
        // A set that was once large would keep its memory.
        self.unopened.shrink_to(4 * self.unopened.len());
    }

    /// Returns the partition, which must be opened again.
    pub fn note_lost(&mut self, queue: QueueId) -> Option<PartitionKey> {
        self.key_of(queue).inspect(|&key| _ = self.unopened.insert(key))
    }

    /// Makes ready whatever may have changed, and returns how many are.
    pub fn gather(&mut self, premise: (Rules, u64)) -> usize {
        let mut changed = self.watch.take_changed();
        if self.premise.replace(premise).is_some_and(|old| old != premise) {
            changed = self.watched.keys().copied().collect();
        }
        changed.into_iter().for_each(|queue| self.make_ready(queue));
        self.ready.len()
    }

    /// It goes last, so that none starves.
    pub fn make_ready(&mut self, queue: QueueId) {
        if self.watched.get_mut(&queue).is_some_and(|(_, is_ready)| !std::mem::replace(is_ready, true)) {
            self.ready.push_back(queue);
        }
    }

    pub fn take_ready(&mut self) -> Option<QueueId> {
        let queue = self.ready.pop_front()?;
        self.watched.get_mut(&queue).expect("a ready queue is watched").1 = false;
        Some(queue)
    }

    /// Puts partitions that were served behind those that a limit on bytes left out.
    pub fn put_last(&mut self, served: &HashSet<QueueId>) {
        let (last, first): (Vec<_>, Vec<_>) = self.ready.drain(..).partition(|queue| served.contains(queue));
        self.ready.extend(first.into_iter().chain(last));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.all_sessions_partitions.fetch_sub(self.partitions.len(), Relaxed);
        self.unwatch(&self.watched.keys().copied().collect::<Vec<_>>());
    }
}
