//! The partitions that a consumer follows, and which of them are worth looking at.
//!
//! A partition is active from when the client mentions it, or its queue changes, until the client has been
//! told all there is. Only active partitions are looked at, so a poll costs what changed. The store's
//! lock is held for a slice of them at a time.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, TopicName};
use uuid::Uuid;

use super::response::Answer;
use crate::acl::{Operation, Resource, Rights};
use crate::batch::Offset;
use crate::broker::{Sequencer, State, queues_changed_at};
use crate::catalog::{Topic, check_topic_name};
use crate::kafka::Call;
use crate::kafka::partition::{NO_EPOCH, is_read_committed, open_queue, read_error};
use crate::store::read::{Batches, Want};
use crate::store::{LogView, Position, QueueId, QueueView, Store, Watch};

const SLICE_PARTITIONS: usize = 1000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum TopicKey {
    Name(Arc<str>),
    Id(Uuid),
}

impl TopicKey {
    /// Like `==`, but quick for two partitions of one mention, however long the name.
    pub fn is_same(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Name(one), Self::Name(other)) if Arc::ptr_eq(one, other))
            || self == other
    }
}

type Key = (TopicKey, i32);

/// A partition's log start offset, last stable offset and high watermark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    pub stable: Offset,
    pub end: Offset,
}

#[derive(Default)]
struct Partition {
    from: Offset,
    max_bytes: i32,
    leader_epoch: i32,
    /// What its topic id stood for when it was first found, in a subscription that is kept.
    known_as: Option<Arc<Topic>>,
    watched: Option<QueueId>,
    /// What the client was last told.
    told: Option<Bounds>,
}

/// What one fetch has found out so far. Partitions are numbered by their place among the active ones.
#[derive(Default)]
pub struct Survey {
    /// For each active partition that has been looked at. It holds until the watch says otherwise.
    found: Vec<Result<Bounds, ResponseError>>,
    /// Those that have records to read, in order.
    behind: Vec<usize>,
    has_error: bool,
    pub after: Position,
}

impl Survey {
    pub fn has_records(&self) -> bool {
        !self.behind.is_empty()
    }
}

/// What one look found to read.
pub struct Pass {
    pub log: Arc<LogView>,
    /// For the partitions that are behind, or for the first of them.
    pub wants: Vec<Want>,
    /// There is an error to tell, or records that must be left to the next fetch.
    pub is_urgent: bool,
}

pub struct Subscription {
    store: Arc<Store<State>>,
    uses_ids: bool,
    is_read_committed: bool,
    /// The latest request claims to come from a replica, and no partition has one.
    pub is_from_replica: bool,
    has_negative_limit: bool,
    /// The revision of the ACLs under which the idle partitions were last looked at.
    acl_revision: u64,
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
        Self {
            store,
            uses_ids,
            is_read_committed: false,
            is_from_replica: false,
            has_negative_limit: false,
            acl_revision: 0,
            partitions,
            active,
            watch: is_kept.then(Arc::default),
            watched,
        }
    }

    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    #[cfg(test)]
    pub fn capacity(&self) -> usize {
        self.partitions.capacity()
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    fn key_of(&self, name: &TopicName, id: Uuid) -> TopicKey {
        if self.uses_ids { TopicKey::Id(id) } else { TopicKey::Name(name.as_str().into()) }
    }

    fn can_exist(&self, name: &TopicName) -> bool {
        self.uses_ids || check_topic_name(name).is_ok()
    }

    /// Adds or changes the partitions that a request lists. Those under a name that no topic can have are
    /// not kept, and their answers are returned.
    pub fn update(&mut self, request: &FetchRequest) -> Vec<Answer> {
        let is_read_committed = is_read_committed(request.isolation_level) == Ok(true);
        if std::mem::replace(&mut self.is_read_committed, is_read_committed) != is_read_committed {
            self.activate_all();
        }
        self.is_from_replica = request.replica_id.0.max(request.replica_state.replica_id.0) >= 0;
        self.has_negative_limit = request.max_bytes < 0;
        let mut refused = Vec::new();
        for topic in &request.topics {
            let topic_key = self.key_of(&topic.topic, topic.topic_id);
            if !self.can_exist(&topic.topic) {
                refused.extend(Answer::refusals(topic_key, topic, ResponseError::UnknownTopicOrPartition));
                continue;
            }
            for wanted in &topic.partitions {
                let key = (topic_key.clone(), wanted.partition);
                let partition = self.partitions.entry(key.clone()).or_default();
                partition.from = Offset(wanted.fetch_offset);
                partition.max_bytes = wanted.partition_max_bytes;
                partition.leader_epoch = wanted.current_leader_epoch.max(NO_EPOCH);
                self.active.insert(key);
            }
        }
        refused
    }

    /// Removes the partitions that a request forgets.
    pub fn forget(&mut self, request: &FetchRequest) {
        for topic in &request.forgotten_topics_data {
            if !self.can_exist(&topic.topic) {
                continue;
            }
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
            // The limit on sessions counts partitions, and not the room for them.
            let room = 2 * self.partitions.len();
            self.partitions.shrink_to(room);
            self.watched.shrink_to(room);
        }
    }

    /// Every look checks the right to read. This is so that a client learns of its loss in idle partitions too.
    pub fn follow_rights(&mut self, rights: &Rights) {
        let revision = rights.revision();
        if std::mem::replace(&mut self.acl_revision, revision) != revision
            && self.active.len() < self.partitions.len()
        {
            self.activate_all();
        }
    }

    /// Has the next survey look at the idle partitions too.
    pub fn activate_all(&mut self) {
        self.active.extend(self.partitions.keys().cloned());
    }

    /// Looks at the partitions that are new to the survey, have changed or have records to read.
    pub async fn look(&mut self, call: &Call, survey: &mut Survey, now_ms: i64) -> Pass {
        let mut numbers = std::mem::take(&mut survey.behind);
        for queue in self.watch.iter().flat_map(|watch| watch.take_changed()) {
            let number = self.watched.get(&queue).map(|key| self.active.insert_full(key.clone()).0);
            numbers.extend(number.filter(|&number| number < survey.found.len()));
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers.extend(survey.found.len()..self.active.len());
        survey.found.resize(self.active.len(), Err(ResponseError::UnknownTopicOrPartition));

        let (first, rest) = numbers.split_at(numbers.len().min(SLICE_PARTITIONS));
        let mut pass = self.look_at(call, first, survey, now_ms);
        for slice in rest.chunks(SLICE_PARTITIONS) {
            tokio::task::yield_now().await;
            let next = self.look_at(call, slice, survey, now_ms);
            if pass.wants.is_empty() {
                pass = next;
            } else if Arc::ptr_eq(&pass.log, &next.log) {
                pass.wants.extend(next.wants);
            } else {
                // A queue can be read only with the log of its own moment, and the old one does not return.
                pass.is_urgent |= !next.wants.is_empty();
            }
        }
        pass.is_urgent |= survey.has_error;
        pass
    }

    /// Any later change of these partitions reaches the watch, because both happen under the store's lock.
    fn look_at(&mut self, call: &Call, numbers: &[usize], survey: &mut Survey, now_ms: i64) -> Pass {
        let Self { store, is_read_committed, partitions, active, watch, watched, .. } = self;
        // A fetch may outlast its node's mastery.
        let routing = call.broker().routing();
        let (mut log, mut wants) = (store.lock(), Vec::new());
        for numbers in numbers.chunk_by(|&one, &other| active[one].0.is_same(&active[other].0)) {
            let topic = find_topic(call, &log, &active[numbers[0]].0, self.is_from_replica);
            for &number in numbers {
                let key = &active[number];
                let partition = partitions.get_mut(key).expect("an active partition is subscribed to");
                let queue = match &topic {
                    Ok(topic) => {
                        if self.uses_ids && watch.is_some() {
                            partition.known_as.get_or_insert_with(|| topic.clone());
                        }
                        open_queue((&log, &routing), (Some(topic), key.1), partition.leader_epoch, now_ms)
                    }
                    Err(error @ ResponseError::TopicAuthorizationFailed) => Err(*error),
                    Err(error) => Err(partition.error_of_lost_topic(&log, key.1).unwrap_or(*error)),
                };
                // A topic that is deleted and made again under its name has other queues.
                if let (Ok(queue), Some(watch)) = (&queue, &*watch)
                    && partition.watched != Some(queue.id)
                {
                    if let Some(old) = partition.watched.replace(queue.id) {
                        log.unwatch(old, watch);
                        watched.remove(&old);
                    }
                    log.watch(queue.id, watch);
                    watched.insert(queue.id, key.clone());
                }
                survey.found[number] = queue.and_then(|queue| {
                    if self.is_from_replica {
                        return Err(partition.error_for_replica());
                    }
                    let bounds = partition.bounds_in(&queue)?;
                    let queue = if *is_read_committed { queue.up_to_stable() } else { queue };
                    if partition.from < queue.end() {
                        if partition.max_bytes < 0 || self.has_negative_limit {
                            return Err(ResponseError::UnknownServerError);
                        }
                        survey.behind.push(number);
                        wants.push(Want {
                            queue,
                            from: partition.from,
                            max_bytes: partition.max_bytes as usize,
                        });
                    }
                    Ok(bounds)
                });
                survey.has_error |= survey.found[number].is_err();
            }
        }
        survey.after = if routing.is_master() { queues_changed_at(&log) } else { Position(0) };
        Pass { log: log.log(), wants, is_urgent: false }
    }

    /// Returns the watch to wait on, or `None` if it is new and a new survey must set it up first.
    pub fn prepare_to_wait(&mut self) -> Option<Arc<Watch>> {
        let watch = self.watch.clone();
        self.watch.get_or_insert_default();
        watch
    }

    /// Says what the client does not know yet. Of a new subscription, that is every partition.
    pub fn answer(&mut self, survey: Survey, batches: Vec<Batches>) -> Vec<Answer> {
        let (mut answers, mut starved, mut served) = (Vec::new(), Vec::new(), Vec::new());
        let (mut behind, mut batches) = (survey.behind.into_iter().peekable(), batches.into_iter());
        for (number, (key, found)) in self.active.drain(..).zip(survey.found).enumerate() {
            let is_behind = behind.next_if_eq(&number).is_some();
            let read = if is_behind { batches.next() } else { None };
            let read = read.unwrap_or_else(|| Batches { is_partial: is_behind, ..Batches::default() });
            let bounds = read.error.map_or(found, |error| Err(read_error(&error)));
            let told = &mut self.partitions.get_mut(&key).expect("an active partition is subscribed to").told;
            let is_news = std::mem::replace(told, bounds.ok()) != bounds.ok() || bounds.is_err();
            if read.bytes > 0 {
                served.push(key.clone());
            } else if read.is_partial || bounds.is_err() {
                starved.push(key.clone());
            }
            if is_news || read.bytes > 0 {
                answers.push(Answer {
                    topic: key.0,
                    index: key.1,
                    bounds,
                    aborted: read.aborted,
                    records: read.parts,
                    leader: None,
                });
            }
        }
        // A set that was once large would make every later drain slow.
        self.active.shrink_to(2 * (starved.len() + served.len()));
        // Those that were served go last, so that none starves.
        self.active.extend(starved.into_iter().chain(served));
        answers
    }
}

impl Partition {
    /// Kafka's sessions go on by the name that an id once had.
    fn error_of_lost_topic(&self, log: &Sequencer<'_>, index: i32) -> Option<ResponseError> {
        let successor = log.machine().catalog.topic(&self.known_as.as_ref()?.name);
        Some(match successor.and_then(|topic| topic.queue(index)) {
            Some(_) => ResponseError::InconsistentTopicId,
            None => ResponseError::UnknownTopicOrPartition,
        })
    }

    fn error_for_replica(&self) -> ResponseError {
        if self.leader_epoch == NO_EPOCH {
            ResponseError::NotLeaderOrFollower
        } else {
            ResponseError::UnknownLeaderEpoch
        }
    }

    fn bounds_in(&self, queue: &QueueView) -> Result<Bounds, ResponseError> {
        // An offset that is appended and not yet committed is in range. It has nothing to read yet.
        if !(queue.start()..=queue.appended_end()).contains(&self.from) {
            return Err(ResponseError::OffsetOutOfRange);
        }
        Ok(Bounds { start: queue.start(), stable: queue.stable_end(), end: queue.end() })
    }
}

fn find_topic(
    call: &Call,
    log: &Sequencer<'_>,
    key: &TopicKey,
    is_for_replica: bool,
) -> Result<Arc<Topic>, ResponseError> {
    let catalog = &log.machine().catalog;
    if is_for_replica && !call.may(Operation::ClusterAction, Resource::Cluster) {
        return Err(ResponseError::TopicAuthorizationFailed);
    }
    let (name, topic) = match key {
        TopicKey::Name(name) => (name, catalog.topic(name)),
        TopicKey::Id(id) => {
            catalog.topic_by_id(*id).map(|it| (&it.name, Some(it))).ok_or(ResponseError::UnknownTopicId)?
        }
    };
    if !is_for_replica {
        call.require(Operation::Read, Resource::Topic(name))?;
    }
    topic.cloned().ok_or(ResponseError::UnknownTopicOrPartition)
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(watch) = &self.watch else { return };
        let mut queues = self.watched.keys();
        while queues.len() > 0 {
            let mut log = self.store.lock();
            queues.by_ref().take(SLICE_PARTITIONS).for_each(|&queue| log.unwatch(queue, watch));
        }
    }
}
