//! The offsets that open transactions have sent to one group.
//!
//! Of two commits to a partition the one written later wins, whenever their transactions end. Nothing but the
//! order of the records says which that is: a pending offset is overtaken if the partition's plain offset has a
//! later record. A transaction that commits writes such a record, so it writes the pending offsets that came
//! after its own again behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::record::Key;
use super::{Committed, GroupRecord};

/// A commit may write all of a partition's pending offsets in one unit.
const MAX_CONTENDERS: usize = 1000;

/// Holds no producer, topic or partition without an offset.
#[derive(Default)]
pub(super) struct PendingOffsets {
    topics: BTreeMap<Arc<str>, BTreeMap<i32, Contenders>>,
    producers: BTreeMap<i64, BTreeSet<(Arc<str>, i32)>>,
}

/// A partition's pending offsets, in the order of their records.
type Contenders = SmallVec<[Contender; 1]>;

struct Contender {
    producer_id: i64,
    committed: Committed,
    is_overtaken: bool,
}

impl Contender {
    fn key<'a>(&self, topic: &'a str, partition: i32) -> Key<'a> {
        Key::PendingOffset { producer_id: self.producer_id, topic, partition }
    }
}

impl PendingOffsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn contains(&self, topic: &str, partition: i32) -> bool {
        !self.contenders(topic, partition).is_empty()
    }

    pub fn is_crowded(&self, topic: &str, partition: i32) -> bool {
        self.contenders(topic, partition).len() >= MAX_CONTENDERS
    }

    pub fn get(&self, producer_id: i64, topic: &str, partition: i32) -> Option<&Committed> {
        let own = self.contenders(topic, partition).iter().find(|it| it.producer_id == producer_id);
        own.map(|own| &own.committed)
    }

    pub fn has_producer(&self, producer_id: i64) -> bool {
        self.producers.contains_key(&producer_id)
    }

    pub fn insert(&mut self, producer_id: i64, topic: &str, partition: i32, committed: Committed) {
        let topic = self.topics.get_key_value(topic).map_or_else(|| topic.into(), |(name, _)| name.clone());
        self.producers.entry(producer_id).or_default().insert((topic.clone(), partition));
        let contenders = self.topics.entry(topic).or_default().entry(partition).or_default();
        contenders.retain(|contender| contender.producer_id != producer_id);
        contenders.push(Contender { producer_id, committed, is_overtaken: false });
    }

    pub fn remove(&mut self, producer_id: i64, topic: &str, partition: i32) {
        let Some(name) = self.topics.get_key_value(topic).map(|(name, _)| name.clone()) else { return };
        if let Some(sent) = self.producers.get_mut(&producer_id)
            && sent.remove(&(name, partition))
            && sent.is_empty()
        {
            self.producers.remove(&producer_id);
        }
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        let Some(contenders) = partitions.get_mut(&partition) else { return };
        contenders.retain(|contender| contender.producer_id != producer_id);
        if contenders.is_empty() {
            partitions.remove(&partition);
        }
        if partitions.is_empty() {
            self.topics.remove(topic);
        }
    }

    /// The partition has a new plain offset.
    pub fn overtake(&mut self, topic: &str, partition: i32) {
        let contenders = self.topics.get_mut(topic).and_then(|partitions| partitions.get_mut(&partition));
        contenders.into_iter().flatten().for_each(|contender| contender.is_overtaken = true);
    }

    /// The records that end a producer's transaction here. Those of one partition belong in one unit.
    pub fn end<'a>(
        &'a self,
        group: &'a Arc<str>,
        producer_id: i64,
        commits: bool,
    ) -> impl Iterator<Item = Vec<GroupRecord>> {
        self.producers.get(&producer_id).into_iter().flatten().filter_map(move |(topic, partition)| {
            let (topic, partition, mut records) = (&**topic, *partition, Vec::new());
            let contenders = self.contenders(topic, partition).iter();
            let mut from_own = contenders.skip_while(|contender| contender.producer_id != producer_id);
            let own = from_own.next()?;
            if commits && !own.is_overtaken {
                records.push(own.committed.under(Key::Offset { topic, partition }, group));
                records
                    .extend(from_own.map(|later| later.committed.under(later.key(topic, partition), group)));
            }
            records.push(own.key(topic, partition).tombstone(group));
            Some(records)
        })
    }

    pub fn keys_of<'a>(&'a self, topic: &'a str, partition: i32) -> impl Iterator<Item = Key<'a>> {
        self.contenders(topic, partition).iter().map(move |contender| contender.key(topic, partition))
    }

    /// The keys of the offsets in these topics, or with `None` in all.
    pub fn keys<'a>(&'a self, among: Option<&'a HashSet<&str>>) -> impl Iterator<Item = Key<'a>> {
        let topics =
            self.topics.iter().filter(move |(name, _)| among.is_none_or(|names| names.contains(&***name)));
        topics.flat_map(|(topic, partitions)| partitions.keys().flat_map(|&index| self.keys_of(topic, index)))
    }

    fn contenders(&self, topic: &str, partition: i32) -> &[Contender] {
        self.topics.get(topic).and_then(|partitions| partitions.get(&partition)).map_or(&[], |found| found)
    }
}
