//! The partitions that a consumer follows, and which of them are worth looking at.
//!
//! A partition is active from when the client mentions it, or its queue changes, until the client has been
//! told all there is. Only active partitions are looked at, so a poll costs what changed.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, TopicName};
use uuid::Uuid;

use super::response::Answer;
use crate::batch::Offset;
use crate::broker::{State, queues_changed_at};
use crate::kafka::partition::{open_queue, read_error};
use crate::store::read::{Batches, Want};
use crate::store::{LogView, Position, QueueId, Store, Watch};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum TopicKey {
    Name(Arc<str>),
    Id(Uuid),
}

type Key = (TopicKey, i32);

/// A partition's log start offset and high watermark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    pub end: Offset,
}

#[derive(Default)]
struct Partition {
    from: Offset,
    max_bytes: usize,
    leader_epoch: i32,
    watched: Option<QueueId>,
    /// What the client was last told.
    told: Option<Bounds>,
}

/// One look at the active partitions.
pub struct Pass {
    pub log: Arc<LogView>,
    /// One for each active partition.
    pub found: Vec<Result<Bounds, ResponseError>>,
    /// One for each of those that has no error.
    pub wants: Vec<Want>,
    pub after: Position,
}

pub struct Subscription {
    store: Arc<Store<State>>,
    uses_ids: bool,
    partitions: HashMap<Key, Partition>,
    /// In the order in which they are served.
    active: IndexSet<Key, RandomState>,
    /// A fetch without a session watches its queues only once it has to wait.
    watch: Option<Arc<Watch>>,
    watched: HashMap<QueueId, Key>,
}

impl Subscription {
    pub fn new(store: Arc<Store<State>>, uses_ids: bool, is_kept: bool) -> Self {
        let (partitions, active, watched) = Default::default();
        Self { store, uses_ids, partitions, active, watch: is_kept.then(Arc::default), watched }
    }

    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    fn key_of(&self, name: &TopicName, id: Uuid) -> TopicKey {
        if self.uses_ids { TopicKey::Id(id) } else { TopicKey::Name(name.as_str().into()) }
    }

    /// Adds or changes the partitions that a request lists.
    pub fn update(&mut self, request: &FetchRequest) {
        for topic in &request.topics {
            let topic_key = self.key_of(&topic.topic, topic.topic_id);
            for wanted in &topic.partitions {
                let key = (topic_key.clone(), wanted.partition);
                let partition = self.partitions.entry(key.clone()).or_default();
                partition.from = Offset(wanted.fetch_offset);
                partition.max_bytes = wanted.partition_max_bytes.max(0) as usize;
                partition.leader_epoch = wanted.current_leader_epoch;
                self.active.insert(key);
            }
        }
    }

    /// Removes the partitions that a request forgets.
    pub fn forget(&mut self, request: &FetchRequest) {
        for topic in &request.forgotten_topics_data {
            let topic_key = self.key_of(&topic.topic, topic.topic_id);
            for &index in &topic.partitions {
                let queue = self
                    .partitions
                    .remove(&(topic_key.clone(), index))
                    .and_then(|partition| partition.watched);
                if let (Some(queue), Some(watch)) = (queue, &self.watch) {
                    self.store.lock().unwatch(queue, watch);
                    self.watched.remove(&queue);
                }
            }
        }
        if !request.forgotten_topics_data.is_empty() {
            self.active.retain(|key| self.partitions.contains_key(key));
        }
    }

    /// Any change after this look reaches the watch, because both happen under the store's lock.
    pub fn look(&mut self) -> Pass {
        let mut log = self.store.lock();
        let changed = self.watch.iter().flat_map(|watch| watch.take_changed());
        self.active.extend(changed.filter_map(|queue| self.watched.get(&queue).cloned()));

        let (mut found, mut wants) =
            (Vec::with_capacity(self.active.len()), Vec::with_capacity(self.active.len()));
        for key @ (topic_key, index) in &self.active {
            let partition = self.partitions.get_mut(key).expect("an active partition is subscribed to");
            let catalog = &log.machine().catalog;
            let topic = match topic_key {
                TopicKey::Name(name) => Ok(catalog.topic(name)),
                TopicKey::Id(id) => catalog.topic_by_id(*id).map(Some).ok_or(ResponseError::UnknownTopicId),
            };
            let queue = topic.and_then(|topic| open_queue(&log, topic, *index, partition.leader_epoch));
            // A topic that is deleted and made again under its name has other queues.
            if let (Ok(queue), Some(watch)) = (&queue, &self.watch)
                && partition.watched != Some(queue.id)
            {
                if let Some(old) = partition.watched.replace(queue.id) {
                    log.unwatch(old, watch);
                    self.watched.remove(&old);
                }
                log.watch(queue.id, watch);
                self.watched.insert(queue.id, key.clone());
            }
            found.push(queue.and_then(|queue| {
                // An offset that is appended and not yet committed is in range. It has nothing to read yet.
                if !(queue.start()..=queue.appended_end()).contains(&partition.from) {
                    return Err(ResponseError::OffsetOutOfRange);
                }
                let bounds = Bounds { start: queue.start(), end: queue.end() };
                wants.push(Want { queue, from: partition.from, max_bytes: partition.max_bytes });
                Ok(bounds)
            }));
        }
        Pass { log: log.log(), found, wants, after: queues_changed_at(&log) }
    }

    /// Returns the watch to wait on, or `None` if it is new and another look must set it up first.
    pub fn prepare_to_wait(&mut self, found: &[Result<Bounds, ResponseError>]) -> Option<Arc<Watch>> {
        let mut found = found.iter();
        self.active.retain(|key| {
            let partition = &self.partitions[key];
            !matches!(found.next(), Some(Ok(bounds)) if partition.told == Some(*bounds) && partition.from >= bounds.end)
        });
        let watch = self.watch.clone();
        self.watch.get_or_insert_default();
        watch
    }

    /// Says what the client does not know yet. Of a new subscription, that is every partition.
    pub fn answer(
        &mut self,
        found: Vec<Result<Bounds, ResponseError>>,
        batches: Vec<Batches>,
    ) -> Vec<Answer> {
        let (mut answers, mut starved, mut served) = (Vec::new(), Vec::new(), Vec::new());
        let mut batches = batches.into_iter();
        for (key, found) in self.active.drain(..).zip(found) {
            let read = found.ok().and_then(|_| batches.next()).unwrap_or_default();
            let bounds = read.error.map_or(found, |error| Err(read_error(&error)));
            let told = &mut self.partitions.get_mut(&key).expect("an active partition is subscribed to").told;
            let is_news = std::mem::replace(told, bounds.ok()) != bounds.ok() || bounds.is_err();
            if read.bytes > 0 {
                served.push(key.clone());
            } else if read.is_partial || bounds.is_err() {
                starved.push(key.clone());
            }
            if is_news || read.bytes > 0 {
                answers.push(Answer { topic: key.0, index: key.1, bounds, records: read.parts });
            }
        }
        // A set that was once large would make every later drain slow.
        self.active.shrink_to(2 * (starved.len() + served.len()));
        // Those that were served go last, so that none starves.
        self.active.extend(starved.into_iter().chain(served));
        answers
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(watch) = &self.watch {
            let mut log = self.store.lock();
            self.watched.keys().for_each(|&queue| log.unwatch(queue, watch));
        }
    }
}
