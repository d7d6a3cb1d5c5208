//! One group's committed offsets.
//!
//! A group may hold a million, in one topic or in a million topics. So a commit takes 32 bytes unless it
//! carries metadata, a topic's name is kept once, and the maps are trees, which never stop to rehash.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::ResponseError;

use super::record::{self, GroupRecord, Key, MAX_STRING_BYTES};
use crate::settings::GroupSettings;

/// A group's place in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    /// Whatever number the client sent; it need not be an offset that exists.
    pub offset: i64,
    pub leader_epoch: i32,
    pub commit_time_ms: i64,
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Rare {
    metadata: Box<str>,
    expire_time_ms: Option<i64>,
}

impl Committed {
    /// Only OffsetCommit 2 to 4 can name a time of expiry, and those versions have no leader epoch.
    pub fn new(
        offset: i64,
        leader_epoch: i32,
        metadata: &str,
        commit_time_ms: i64,
        expire_time_ms: Option<i64>,
    ) -> Committed {
        let rare = (!metadata.is_empty() || expire_time_ms.is_some())
            .then(|| Box::new(Rare { metadata: metadata.into(), expire_time_ms }));
        Committed { offset, leader_epoch, commit_time_ms, rare }
    }

    pub fn metadata(&self) -> &str {
        self.rare.as_ref().map_or("", |rare| &rare.metadata)
    }

    pub fn expire_time_ms(&self) -> Option<i64> {
        self.rare.as_ref()?.expire_time_ms
    }

    /// The record that commits this.
    pub fn record(
        &self,
        group: &Arc<str>,
        topic: &str,
        partition: i32,
        settings: &GroupSettings,
    ) -> Result<GroupRecord, ResponseError> {
        self.check(group, topic, settings)?;
        Ok(self.under(Key::Offset { topic, partition }, group))
    }

    /// The record that commits this once the producer's transaction does.
    pub fn pending_record(
        &self,
        group: &Arc<str>,
        producer_id: i64,
        topic: &str,
        partition: i32,
        settings: &GroupSettings,
    ) -> Result<GroupRecord, ResponseError> {
        self.check(group, topic, settings)?;
        Ok(self.under(Key::PendingOffset { producer_id, topic, partition }, group))
    }

    pub(super) fn under(&self, key: Key<'_>, group: &Arc<str>) -> GroupRecord {
        key.record(group, Some(record::encode_offset(self)))
    }

    fn check(&self, group: &str, topic: &str, settings: &GroupSettings) -> Result<(), ResponseError> {
        if group.len() > MAX_STRING_BYTES {
            return Err(ResponseError::InvalidGroupId);
        }
        if topic.len() > MAX_STRING_BYTES {
            return Err(ResponseError::UnknownTopicOrPartition);
        }
        // Despite the setting's name, Kafka counts Java characters.
        let metadata = self.metadata();
        if metadata.len() > MAX_STRING_BYTES
            || metadata.encode_utf16().count() > settings.offset_metadata_max_bytes
        {
            return Err(ResponseError::OffsetMetadataTooLarge);
        }
        Ok(())
    }
}

/// Holds no topic without an offset.
#[derive(Default)]
pub struct Offsets {
    topics: BTreeMap<Box<str>, Partitions>,
}

/// A tree's smallest node has room for eleven entries, too much for each of a million small topics.
enum Partitions {
    One(i32, Committed),
    Many(BTreeMap<i32, Committed>),
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        match self.topics.get(topic)? {
            Partitions::One(only, committed) => (*only == partition).then_some(committed),
            Partitions::Many(partitions) => partitions.get(&partition),
        }
    }

    /// Every offset, ordered by topic and partition.
    #[cfg(feature = "unstable")]
    pub fn topics(&self) -> impl Iterator<Item = (&str, impl Iterator<Item = (i32, &Committed)>)> {
        self.topics_from("", i32::MIN)
    }

    /// The offsets in order, starting at this partition or the next one that has an offset.
    pub fn topics_from<'a>(
        &'a self,
        first_topic: &'a str,
        first_partition: i32,
    ) -> impl Iterator<Item = (&'a str, impl Iterator<Item = (i32, &'a Committed)>)> {
        self.topics.range::<str, _>((Bound::Included(first_topic), Bound::Unbounded)).map(
            move |(topic, partitions)| {
                (
                    &**topic,
                    partitions.iter_from(if &**topic == first_topic { first_partition } else { i32::MIN }),
                )
            },
        )
    }

    /// The offsets of the named topics. Either side may be vast, so the smaller is looked up in the other.
    pub(super) fn topics_among(
        &self,
        names: &HashSet<&str>,
    ) -> impl Iterator<Item = (&str, impl Iterator<Item = (i32, &Committed)>)> {
        let mut found: Vec<_> = if names.len() < self.topics.len() {
            names.iter().filter_map(|name| self.topics.get_key_value(*name)).collect()
        } else {
            self.topics.iter().filter(|(name, _)| names.contains(&***name)).collect()
        };
        found.sort_unstable_by_key(|(name, _)| *name);
        found.into_iter().map(|(name, partitions)| (&**name, partitions.iter_from(i32::MIN)))
    }

    pub(super) fn insert(&mut self, topic: &str, partition: i32, committed: Committed) {
        match self.topics.get_mut(topic) {
            Some(partitions) => partitions.insert(partition, committed),
            None => drop(self.topics.insert(topic.into(), Partitions::One(partition, committed))),
        }
    }

    pub(super) fn remove(&mut self, topic: &str, partition: i32) {
        let was_last = match self.topics.get_mut(topic) {
            None => false,
            Some(Partitions::One(only, _)) => *only == partition,
            Some(Partitions::Many(partitions)) => {
                partitions.remove(&partition);
                partitions.is_empty()
            }
        };
        if was_last {
            self.topics.remove(topic);
        }
    }
}

impl Partitions {
    fn insert(&mut self, partition: i32, committed: Committed) {
        match self {
            Partitions::Many(partitions) => drop(partitions.insert(partition, committed)),
            Partitions::One(only, old) if *only == partition => *old = committed,
            Partitions::One(..) => {
                let grown = Partitions::Many(BTreeMap::from([(partition, committed)]));
                if let Partitions::One(first, old) = mem::replace(self, grown) {
                    self.insert(first, old);
                }
            }
        }
    }

    fn iter_from(&self, first: i32) -> impl Iterator<Item = (i32, &Committed)> {
        let (one, many) = match self {
            Partitions::One(only, committed) => ((*only >= first).then_some((only, committed)), None),
            Partitions::Many(partitions) => (None, Some(partitions.range(first..))),
        };
        one.into_iter()
            .chain(many.into_iter().flatten())
            .map(|(partition, committed)| (*partition, committed))
    }
}
