//! Finding records by key, by time or by message id.
//!
//! Each way proposes stretches of a partition. Those are read as a consumer would read them, so views, expiry,
//! retention and compaction need no code here, and then each record is compared with what was asked. A search
//! goes in short steps, and holds only one step's results.

mod elsewhere;
mod id;
mod outcomes;

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::elsewhere::Elsewhere;
pub(super) use self::elsewhere::GuestSearches;
pub use self::elsewhere::Quest;
pub use self::id::MessageId;
use self::outcomes::Outcomes;
use super::sets::Unreachable;
use super::{Broker, Pending, queues_changed_at};
use crate::batch::{Offset, Record};
use crate::catalog::{Catalog, Topic};
use crate::store::read::{self, Want};
use crate::store::{KeySearch, StoreError};

/// A step ends after this many reads, or once it has read this much.
const STEP_READS: usize = 256;
const STEP_BYTES: usize = 1 << 20;

/// A record must match all of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    pub key: Option<Vec<u8>>,
    pub timestamps_ms: RangeInclusive<i64>,
    /// The one partition to look in, and the first offset there.
    pub from: Option<(i32, Offset)>,
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("The topic does not exist.")]
    NoTopic,
    #[error(
        "Topic '{0}' has index.keys=false, so its records cannot be found by key. Set it to true, or find by time."
    )]
    NoIndex(Arc<str>),
    #[error(transparent)]
    Store(#[from] Arc<StoreError>),
    #[error("{0} Its partitions were not searched to their end.")]
    Unreachable(#[from] Unreachable),
    #[error("On another replica set: {0}")]
    Elsewhere(String),
}

/// What proposes further stretches.
enum Source {
    /// With the topic that holds the records.
    Key(Box<KeySearch>, Arc<Topic>),
    Partitions(Range<i32>),
}

pub struct Search {
    topic: Arc<Topic>,
    query: Query,
    offsets: RangeInclusive<Offset>,
    source: Source,
    /// Each with its partition.
    stretches: VecDeque<(i32, Range<Offset>)>,
    outcomes: Outcomes,
    elsewhere: Elsewhere,
}

impl Broker {
    /// Each partition's records come in the order of their offsets.
    pub fn find(&self, topic: &str, query: Query) -> Pending<Result<Search, FindError>> {
        self.find_in(|catalog| catalog.topic(topic), query)
    }

    fn find_in(
        &self,
        pick: impl FnOnce(&Catalog) -> Option<&Arc<Topic>>,
        query: Query,
    ) -> Pending<Result<Search, FindError>> {
        let (routing, log) = (self.routing(), self.store.lock());
        let catalog = &log.machine().catalog;
        let search = pick(catalog).ok_or(FindError::NoTopic).and_then(|topic| {
            let source = match (&query.key, catalog.holder(topic)) {
                // The broker's own records are not indexed, and few.
                (Some(key), Some(holder)) if !holder.is_internal() => {
                    if !holder.config.indexes_keys {
                        return Err(FindError::NoIndex(holder.name.clone()));
                    }
                    let search = KeySearch::new(log.log(), holder.queue_ranges().collect(), key);
                    Source::Key(Box::new(search), holder.clone())
                }
                _ => Source::Partitions(
                    query.from.map_or(0..topic.partition_count(), |(it, _)| it..it.saturating_add(1)),
                ),
            };
            let quest = Quest::Query { topic: topic.id, query: query.clone() };
            let only = query.from.map(|(partition, _)| topic.queue(partition).map(|it| catalog.set_of(it)));
            let sets = only.map_or_else(|| catalog.sets_of(topic), |set| set.into_iter().collect());
            let sets = sets.into_iter().rev().filter(|set| !routing.leads_set(*set)).collect();
            let source = if routing.is_master() { source } else { Source::Partitions(0..0) };
            Ok(Search::new(topic, query, source, Elsewhere { quest, sets, answers: None }))
        });
        Pending { value: search, after: queues_changed_at(&log) }
    }

    pub fn find_by_id(&self, id: MessageId) -> Pending<Result<Search, FindError>> {
        self.read_catalog(|catalog| {
            let topic = catalog.topic_by_id(id.topic).ok_or(FindError::NoTopic)?;
            let query = Query { key: None, timestamps_ms: i64::MIN..=i64::MAX, from: None };
            let quest = Quest::Id { topic: id.topic, partition: id.partition, offset: id.offset };
            let set = topic.queue(id.partition).and_then(|queue| self.set_to_ask(catalog, queue));
            let stretches =
                set.is_none().then(|| (id.partition, id.offset..id.offset.next())).into_iter().collect();
            let elsewhere = Elsewhere { quest, sets: Vec::from_iter(set), answers: None };
            Ok(Search {
                offsets: id.offset..=id.offset,
                stretches,
                ..Search::new(topic, query, Source::Partitions(0..0), elsewhere)
            })
        })
    }
}

impl Search {
    fn new(topic: &Arc<Topic>, query: Query, source: Source, elsewhere: Elsewhere) -> Self {
        let (stretches, outcomes) = Default::default();
        Self {
            topic: topic.clone(),
            offsets: query.from.map_or(Offset(0), |(_, offset)| offset)..=Offset(i64::MAX),
            query,
            source,
            stretches,
            outcomes,
            elsewhere,
        }
    }

    pub fn topic(&self) -> &Arc<Topic> {
        &self.topic
    }

    /// Gives `each` some more records of this set, and says whether there may be more. May wait for the disk.
    pub fn step(
        &mut self,
        broker: &Broker,
        mut each: impl FnMut(MessageId, &Record<'_>),
    ) -> Pending<Result<bool, FindError>> {
        let mut step = || {
            let mut bytes = 0;
            for _ in 0..STEP_READS {
                match self.stretches.pop_front() {
                    Some(stretch) => bytes += self.read(broker, stretch, &mut each)?,
                    None if self.propose(broker).map_err(Arc::new)? => {}
                    None => return Ok(false),
                }
                if bytes >= STEP_BYTES {
                    break;
                }
            }
            Ok(true)
        };
        Pending { value: step(), after: queues_changed_at(&broker.store.lock()) }
    }

    /// Says whether the source may have more.
    fn propose(&mut self, broker: &Broker) -> Result<bool, StoreError> {
        match &mut self.source {
            Source::Key(search, holder) => {
                let Some(stretches) = search.next(&broker.store)? else { return Ok(false) };
                let placed = stretches
                    .into_iter()
                    .filter_map(|(queue, offsets)| Some((holder.partition_of(queue)?, offsets)));
                self.stretches.extend(placed);
            }
            Source::Partitions(partitions) => {
                let Some(partition) = partitions.next() else { return Ok(false) };
                self.stretches.push_back((partition, Offset(0)..Offset(i64::MAX)));
            }
        }
        Ok(true)
    }

    /// Reads the first batches of a stretch, puts back the rest of it, and returns how many bytes that came to.
    fn read(
        &mut self,
        broker: &Broker,
        (partition, offsets): (i32, Range<Offset>),
        each: &mut impl FnMut(MessageId, &Record<'_>),
    ) -> Result<usize, FindError> {
        let is_wanted = self.query.from.is_none_or(|(wanted, _)| wanted == partition);
        let Some(id) = self.topic.queue(partition).filter(|_| is_wanted) else { return Ok(0) };
        let now_ms = broker.clock.wall_ms();
        let (log, queue) = broker.store.lock_then(|log| (log.log(), log.served_queue(id, now_ms)));
        // The end is fixed at the first read, so that a search does not chase its producers.
        let (from, end) =
            (offsets.start.max(queue.start()).max(*self.offsets.start()), offsets.end.min(queue.end()));
        let Query { key, timestamps_ms, .. } = &self.query;
        // The queue, or the search, may start within one of these batches.
        let wanted = queue.clone().up_to(end.max(from.next())).within(timestamps_ms.clone());
        let batches = read::read_one(&log, Want { queue: wanted, from, max_bytes: STEP_BYTES })?;
        let (mut bytes, mut next) = (0, None);
        for batch in batches.iter().take_while(|batch| batch.base_offset() < end) {
            if bytes >= STEP_BYTES {
                next = Some(batch.base_offset());
                break;
            }
            // It was opened when it was written, and its checksum holds.
            let Some(records) = batch.records().ok().filter(|_| !batch.is_control()) else { continue };
            bytes += records.plain_bytes();
            let mut matches = records.iter().flatten().peekable();
            let is_match = |record: &Record<'_>| {
                record.offset >= from
                    && self.offsets.contains(&record.offset)
                    && timestamps_ms.contains(&record.timestamp_ms)
                    && key.as_deref().is_none_or(|key| record.key == Some(key))
            };
            while matches.next_if(|record| !is_match(record)).is_some() {}
            if matches.peek().is_some() && self.outcomes.is_committed(&log, &queue, batch)? {
                let id = |offset| MessageId { topic: self.topic.id, partition, offset };
                matches.filter(is_match).for_each(|record| each(id(record.offset), &record));
            }
        }
        if let Some(next) = next.or(batches.end().filter(|_| batches.is_partial)) {
            self.stretches.push_front((partition, next..end));
        }
        Ok(bytes.max(batches.bytes))
    }
}
