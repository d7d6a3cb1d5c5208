//! Decides the creation, growth, configs and deletion of topics, and the configs of other resources.
//!
//! A plan reads the catalog and remembers its own earlier decisions, so its records can be appended as one
//! unit. A refusal leaves the plan as it was. Dropping a plan changes nothing, which is how a request
//! only validates.

mod acls;
mod configs;
mod links;
mod placement;
mod quotas;

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::configs::check_size;
use super::name::{Folded, INTERNAL_TOPICS, METADATA_LOG, OFFSETS_TOPIC, check_topic_name, collide};
use super::placement::{FIRST_SET, Load};
use super::record::TopicRecord;
use super::topic::QueueRanges;
use super::{Catalog, CatalogRecord, Topic};
use crate::settings::{Overrides, TopicConfig};
use crate::store::QueueId;

/// Keeps a topic's record small beside the smallest segment.
const MAX_GROWTHS: usize = 10_000;

/// Why a client cannot have the change that it asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub error: ResponseError,
    pub message: String,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl Into<String>) -> Refusal {
        Refusal { error, message: message.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Unwritten,
    Written,
    /// It has delayed records that are yet to be delivered.
    Pending,
    /// It is in another set's log, and may be any of those.
    Unknown,
}

pub struct Plan<'a> {
    catalog: &'a Catalog,
    max_partitions: usize,
    next_queue: QueueId,
    /// The topics that `records` create, change or delete, as they will be. Each changes once.
    changed: IndexMap<Folded<Arc<str>>, Option<Arc<Topic>>>,
    /// Those of them that link to another.
    linked: Vec<Arc<Topic>>,
    records: Vec<CatalogRecord>,
    added_config_bytes: usize,
    added_quota_bytes: usize,
    added_acl_bytes: usize,
    is_disk_full: bool,
    usage: &'a dyn Fn(QueueId) -> Usage,
    /// Never empty.
    sets: &'a [u32],
    load: Cow<'a, Load>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(catalog: &'a Catalog, max_partitions: usize) -> Plan<'a> {
        let (changed, records) = (IndexMap::new(), Vec::new());
        Plan {
            catalog,
            max_partitions,
            next_queue: catalog.next_queue,
            changed,
            linked: Vec::new(),
            records,
            added_config_bytes: 0,
            added_quota_bytes: 0,
            added_acl_bytes: 0,
            is_disk_full: false,
            usage: &|_| Usage::Unwritten,
            sets: &[FIRST_SET],
            load: Cow::Borrowed(&catalog.load),
        }
    }

    /// With a full disk, new partitions are refused. Deletions and config changes, which may free it, are not.
    #[must_use]
    pub fn with_full_disk(self, is_disk_full: bool) -> Plan<'a> {
        Plan { is_disk_full, ..self }
    }

    /// Tells it what each queue holds.
    #[must_use]
    pub fn with_usage(self, usage: &'a dyn Fn(QueueId) -> Usage) -> Plan<'a> {
        Plan { usage, ..self }
    }

    /// Tells it which replica sets take new partitions.
    #[must_use]
    pub fn with_sets(self, sets: &'a [u32]) -> Plan<'a> {
        assert!(!sets.is_empty(), "partitions need a set");
        Plan { sets, ..self }
    }

    /// A topic as it will be.
    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        match self.changed.get(&Folded(name)) {
            Some(changed) => changed.as_ref().filter(|topic| *topic.name == *name),
            None => self.catalog.topic(name),
        }
    }

    /// Checks that a new topic may have this name.
    pub fn check_new_name(&self, name: &str) -> Result<(), Refusal> {
        let invalid = |message| Refusal::new(ResponseError::InvalidTopicException, message);
        check_topic_name(name).map_err(invalid)?;
        if name == METADATA_LOG || (name != OFFSETS_TOPIC && INTERNAL_TOPICS.contains(&name)) {
            let message = format!("The name '{name}' is reserved for the broker's own use.");
            return Err(Refusal::new(ResponseError::InvalidRequest, message));
        }
        let existing = self.catalog.by_name.get_key_value(&Folded(name)).map(|(existing, _)| existing);
        let existing = existing
            .or_else(|| Some(self.changed.get_key_value(&Folded(name))?.0))
            .map(|existing| &*existing.0);
        if existing == Some(name) {
            let message = format!("Topic '{name}' already exists.");
            return Err(Refusal::new(ResponseError::TopicAlreadyExists, message));
        }
        let reserved = INTERNAL_TOPICS.into_iter().find(|&other| other != name && collide(other, name));
        match existing.or(reserved) {
            None => Ok(()),
            Some(other) => Err(invalid(format!(
                "Topic '{name}' collides with '{other}': names must differ in more than '.' and '_'."
            ))),
        }
    }

    /// Checks that a topic may have these config overrides.
    pub fn check_overrides(&self, overrides: &Overrides) -> Result<Arc<TopicConfig>, Refusal> {
        let invalid = |message| Refusal::new(ResponseError::InvalidConfig, message);
        check_size(overrides)?;
        let config = self.catalog.config_with(overrides).map_err(invalid)?;
        let inherits_compaction = self.catalog.broker_config().topic_defaults.cleanup_compact
            && !overrides.contains_key("cleanup.policy");
        if inherits_compaction && config.excludes_compaction() {
            return Err(invalid(TopicConfig::NOT_COMPACTED.to_owned()));
        }
        Ok(config)
    }

    /// `id` must be one that no topic has had. A view gets its source's partitions, whatever it asks for, and so
    /// does a delay topic whose target is on several sets.
    pub fn create_topic(
        &mut self,
        id: Uuid,
        name: &str,
        partitions: i32,
        overrides: Overrides,
    ) -> Result<(), Refusal> {
        self.check_new_name(name)?;
        let config = self.check_overrides(&overrides)?;
        let source = self.check_link(name, &config.role)?.filter(|_| config.role.is_view());
        let partitions = source.map_or(partitions, |source| source.partition_count());
        if partitions < 1 {
            let message = format!("A topic needs at least one partition, not {partitions}.");
            return Err(Refusal::new(ResponseError::InvalidPartitions, message));
        }
        let topic = if name == OFFSETS_TOPIC {
            self.offsets_topic(id, partitions, &overrides)?
        } else {
            let ranges = self
                .allocate(QueueRanges::default(), &self.place_new(name, &config.role, partitions as u32)?)?;
            TopicRecord { id, name: name.into(), ranges, overrides }
        };
        self.put(topic, config);
        Ok(())
    }

    /// Makes the group queues visible as a topic, unless they already are.
    pub fn ensure_offsets_topic(&mut self, id: Uuid) {
        if self.catalog.is_initialised() && self.topic(OFFSETS_TOPIC).is_none() {
            let topic = self.catalog.offsets_topic(id, &self.place_coordinators());
            let config = self.catalog.config_with(&topic.overrides).expect("its overrides are fixed");
            self.put(topic, config);
        }
    }

    /// Gives `topic` a total of `partitions`, and so its views and any delay topics that must match it.
    pub fn grow_topic(&mut self, topic: &Topic, partitions: i32) -> Result<(), Refusal> {
        if let Some(source) = topic.config.role.link().filter(|_| topic.config.role.is_view()) {
            let message = format!("Topic '{}' is a view, and grows with its source '{source}'.", topic.name);
            return Err(Refusal::new(ResponseError::InvalidRequest, message));
        }
        self.check_changeable(topic)?;
        let present = topic.partition_count();
        if partitions <= present {
            let message = format!("Topic already has {present} partition(s); {partitions} is no increase.");
            return Err(Refusal::new(ResponseError::InvalidPartitions, message));
        }
        if topic.ranges.iter().len() > MAX_GROWTHS {
            let message = format!("Partitions can be added to a topic {MAX_GROWTHS} times at most.");
            return Err(Refusal::new(ResponseError::PolicyViolation, message));
        }
        let (runs, delays) = self.place_more(topic, (partitions - present) as u32)?;
        delays.iter().try_for_each(|delay| self.check_unchanged(delay))?;
        let holders = || delays.iter().map(|delay| &**delay).chain([topic]);
        let views: Vec<_> = holders().flat_map(|holder| self.upstream(holder, true)).collect();
        let growing =
            views.iter().map(|view| &**view).chain(holders()).filter(|it| it.partition_count() < partitions);
        let added = |topic: &Topic| (partitions - topic.partition_count()) as u32;
        self.check_room(growing.clone().map(|topic| u64::from(added(topic))).sum())?;
        for topic in growing {
            let Topic { id, name, overrides, ranges, config } = topic.clone();
            let runs = if config.role.is_view() { &placement::of_view(added(topic)) } else { &runs };
            let ranges = self.allocate(ranges, runs)?;
            self.put(TopicRecord { id, name, ranges, overrides }, config);
        }
        Ok(())
    }

    /// Replaces all of a topic's overrides.
    pub fn configure_topic(&mut self, topic: &Topic, overrides: Overrides) -> Result<(), Refusal> {
        self.check_unchanged(topic)?;
        let config = self.check_overrides(&overrides)?;
        let added = self.check_new_role(topic, &config.role)?;
        if topic.is_internal() && overrides.get("cleanup.policy").is_none_or(|it| it.trim() != "compact") {
            let message = format!("The internal topic '{}' must keep cleanup.policy=compact.", topic.name);
            return Err(Refusal::new(ResponseError::InvalidConfig, message));
        }
        // Tools that reconcile configs send the same ones again and again.
        if overrides != topic.overrides {
            let Topic { id, name, ranges, .. } = topic;
            let ranges = if added > 0 {
                self.allocate(ranges.clone(), &placement::of_view(added))?
            } else {
                ranges.clone()
            };
            let changed = TopicRecord { id: *id, name: name.clone(), ranges, overrides };
            self.put(changed, config);
        }
        Ok(())
    }

    pub fn delete_topic(&mut self, topic: &Topic) -> Result<(), Refusal> {
        self.check_changeable(topic)?;
        self.check_unneeded(topic)?;
        self.changed.insert(Folded(topic.name.clone()), None);
        self.records.push(CatalogRecord::TopicDeleted { id: topic.id });
        Ok(())
    }

    /// The records to append, all or none.
    pub fn into_records(mut self) -> Vec<CatalogRecord> {
        if self.next_queue != self.catalog.next_queue {
            self.records.insert(0, CatalogRecord::NextQueue(self.next_queue));
        }
        self.records
    }

    fn put(&mut self, record: TopicRecord, config: Arc<TopicConfig>) {
        let TopicRecord { id, name, ranges, overrides } = record.clone();
        let topic = Arc::new(Topic { id, name: name.clone(), config, overrides, ranges });
        self.linked.extend(topic.config.role.link().map(|_| topic.clone()));
        if self.sets.len() > 1 {
            let old = self.topic(&name).cloned();
            old.iter().for_each(|old| self.load.to_mut().count(old, false));
            self.load.to_mut().count(&topic, true);
        }
        self.changed.insert(Folded(name), Some(topic));
        self.records.push(CatalogRecord::Topic(record));
    }

    fn check_changeable(&self, topic: &Topic) -> Result<(), Refusal> {
        if topic.is_internal() {
            let message =
                format!("The internal topic '{}' cannot be deleted or given more partitions.", topic.name);
            return Err(Refusal::new(ResponseError::InvalidRequest, message));
        }
        self.check_unchanged(topic)
    }

    fn check_unchanged(&self, topic: &Topic) -> Result<(), Refusal> {
        if self.changed.contains_key(&Folded(&*topic.name)) {
            let message = format!("The request names topic '{}' more than once.", topic.name);
            return Err(Refusal::new(ResponseError::InvalidRequest, message));
        }
        Ok(())
    }

    fn check_room(&self, count: u64) -> Result<(), Refusal> {
        if self.is_disk_full {
            return Err(Refusal::new(ResponseError::KafkaStorageError, "The broker's disk is full."));
        }
        let in_use = self.catalog.user_partitions + (self.next_queue.0 - self.catalog.next_queue.0);
        if in_use + count > self.max_partitions as u64 {
            let message = format!(
                "The broker has {in_use} partitions, and {count} more would exceed max.partitions ({}).",
                self.max_partitions
            );
            return Err(Refusal::new(ResponseError::PolicyViolation, message));
        }
        Ok(())
    }

    /// Adds unused queues to `ranges`: for each of these sets, so many.
    fn allocate(&mut self, mut ranges: QueueRanges, runs: &[(u32, u32)]) -> Result<QueueRanges, Refusal> {
        self.check_room(runs.iter().map(|(_, count)| u64::from(*count)).sum())?;
        let mut next = self.next_queue;
        for &(set, count) in runs {
            ranges.push(next, count, set).ok_or_else(|| {
                Refusal::new(ResponseError::PolicyViolation, "The cluster is out of queue ids.")
            })?;
            next = next.plus(count.into());
        }
        self.next_queue = next;
        Ok(ranges)
    }

    /// A client may ask for the offsets topic, but only as it would have appeared by itself.
    fn offsets_topic(
        &self,
        id: Uuid,
        partitions: i32,
        overrides: &Overrides,
    ) -> Result<TopicRecord, Refusal> {
        let fixed = self.catalog.group_queues();
        if partitions as u32 != fixed {
            let message = format!("In this cluster '{OFFSETS_TOPIC}' has {fixed} partitions.");
            return Err(Refusal::new(ResponseError::InvalidPartitions, message));
        }
        let topic = self.catalog.offsets_topic(id, &self.place_coordinators());
        match overrides.iter().find(|&(key, value)| topic.overrides.get(key) != Some(value)) {
            None => Ok(topic),
            Some((key, _)) => {
                let message = format!("The config {key:?} of '{OFFSETS_TOPIC}' cannot be chosen.");
                Err(Refusal::new(ResponseError::InvalidConfig, message))
            }
        }
    }
}
