//! The catalog: topics and their queues, configs, ACLs, users, quotas, the id counters and the epoch table.
//!
//! It has no I/O, clock or source of ids. A [`Plan`] decides and returns records; state changes only in
//! [`Catalog::apply`], for live traffic and recovery alike. The state is a function of the latest record
//! of each key, taken in log order, since that is all that a checkpoint or compaction keeps. So no
//! record may rely on an earlier one.

mod configs;
mod copies;
mod cursor;
mod epochs;
mod features;
mod links;
mod name;
mod placement;
mod plan;
mod record;
mod scram_users;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use uuid::Uuid;

pub use configs::{Resource, ResourceKind, check_config_sizes};
pub use cursor::Cursor;
pub use features::{FEATURES, feature_level};
pub use links::{Destination, MAX_LINKS};
pub use name::{METADATA_LOG, OFFSETS_TOPIC, check_topic_name, is_internal_name};
pub use placement::FIRST_SET;
pub use plan::{Plan, Refusal, Usage};
pub use record::{CatalogRecord, RecordError, is_copied, may_hold_secrets};
pub use scram_users::ScramUsers;
pub use topic::Topic;

use crate::acl::Acls;
use crate::batch::Epoch;
use crate::quotas::Quotas;
use crate::settings::{BrokerConfig, Overrides, TopicConfig};
use crate::store::QueueId;
use configs::Configs;
use epochs::Epochs;
use links::Links;
use name::Folded;
use placement::Load;
use record::TopicRecord;
use topic::QueueRanges;

pub struct Catalog {
    acls: Acls,
    scram_users: ScramUsers,
    quotas: Quotas,
    configs: Configs,
    /// The number of group queues and of transaction queues.
    coordinator_queues: Option<(u32, u32)>,
    epochs: Epochs,
    producer_ids_reserved_end: i64,
    next_queue: QueueId,
    user_partitions: u64,
    revision: u64,
    /// Names that collide cannot both exist, so one table serves lookups and the collision check.
    by_name: IndexMap<Folded<Arc<str>>, Arc<Topic>, RandomState>,
    sorted_names: BTreeSet<Arc<str>>,
    by_id: foldhash::HashMap<Uuid, Arc<Topic>>,
    /// Keyed by the first id of each range.
    by_queue: BTreeMap<QueueId, Arc<Topic>>,
    links: Links,
    load: Load,
    copied: Option<Cursor>,
}

impl Catalog {
    /// An empty catalog, of a broker that was started with this config.
    pub fn new(broker_config: Arc<BrokerConfig>) -> Catalog {
        Catalog {
            acls: Acls::default(),
            scram_users: ScramUsers::default(),
            quotas: Quotas::default(),
            configs: Configs::new(broker_config),
            coordinator_queues: None,
            epochs: Epochs::default(),
            producer_ids_reserved_end: 0,
            next_queue: QueueId::FIRST_USER,
            user_partitions: 0,
            revision: 0,
            by_name: IndexMap::default(),
            sorted_names: BTreeSet::new(),
            by_id: foldhash::HashMap::default(),
            by_queue: BTreeMap::new(),
            links: Links::default(),
            load: Load::default(),
            copied: None,
        }
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    pub fn scram_users(&self) -> &ScramUsers {
        &self.scram_users
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    /// Whether the cluster record has been applied.
    pub fn is_initialised(&self) -> bool {
        self.coordinator_queues.is_some()
    }

    /// Zero until the catalog is initialised.
    pub fn group_queues(&self) -> u32 {
        self.coordinator_queues.map_or(0, |(group_queues, _)| group_queues)
    }

    /// Zero until the catalog is initialised.
    pub fn transaction_queues(&self) -> u32 {
        self.coordinator_queues.map_or(0, |(_, transaction_queues)| transaction_queues)
    }

    /// The latest epoch to have started.
    pub fn epoch(&self) -> Option<Epoch> {
        self.epochs.latest()
    }

    pub fn epochs(&self) -> &Epochs {
        &self.epochs
    }

    /// How far this set has copied the first one's catalog.
    pub fn copied(&self) -> Option<Cursor> {
        self.copied
    }

    /// Producer ids below this one may have been handed out.
    pub fn producer_ids_reserved_end(&self) -> i64 {
        self.producer_ids_reserved_end
    }

    /// The first queue id that no topic has ever had.
    pub fn next_queue(&self) -> QueueId {
        self.next_queue
    }

    /// A number that grows whenever the configs of an existing queue change, or it is deleted.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Of all topics but the broker's own.
    pub fn user_partitions(&self) -> u64 {
        self.user_partitions
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        // Callers hold the store's lock, and a client's name may take long to hash.
        if name.len() > name::MAX_NAME_BYTES {
            return None;
        }
        self.by_name.get(&Folded(name)).filter(|topic| *topic.name == *name)
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// The live topic that `queue` is a partition of.
    pub fn topic_of(&self, queue: QueueId) -> Option<&Arc<Topic>> {
        let (_, topic) = self.by_queue.range(..=queue).next_back()?;
        topic.partition_of(queue).map(|_| topic)
    }

    /// Every topic, in no particular order.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    /// The topics from this name on, in the order of their names.
    pub fn topics_from<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Topic>> + use<'a> {
        let names = self.sorted_names.range::<str, _>((Bound::Included(name), Bound::Unbounded));
        names.filter_map(|name| self.topic(name))
    }

    /// Starts a set of changes that may take users' topics up to `max_partitions` in all.
    pub fn plan(&self, max_partitions: usize) -> Plan<'_> {
        Plan::new(self, max_partitions)
    }

    /// Takes the sets of the group queues, each with how many it gets.
    fn offsets_topic(&self, id: Uuid, runs: &[(u32, u32)]) -> TopicRecord {
        // What Kafka shows for this topic.
        let overrides =
            [("cleanup.policy", "compact"), ("compression.type", "producer"), ("segment.bytes", "104857600")];
        let mut ranges = QueueRanges::default();
        for &(set, count) in runs {
            let first = QueueId::FIRST_GROUP.plus(ranges.partition_count() as u64);
            ranges.push(first, count, set).expect("the cluster record was checked");
        }
        TopicRecord {
            id,
            name: OFFSETS_TOPIC.into(),
            ranges,
            overrides: overrides.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        }
    }

    /// Applies one record of the catalog queue and returns the queues that it drops. An error changes
    /// nothing.
    ///
    /// A tombstone whose topic was compacted away names no queues. A rebuild knows those queues as the
    /// ones for which [`Catalog::topic_of`] finds nothing.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<Vec<Range<QueueId>>, RecordError> {
        match CatalogRecord::decode(key, value)? {
            None => {}
            Some(CatalogRecord::Cluster { group_queues, transaction_queues }) => {
                let queues = (group_queues, transaction_queues);
                if *self.coordinator_queues.get_or_insert(queues) != queues {
                    return Err(RecordError::ClusterChanged);
                }
            }
            Some(CatalogRecord::Topic(record)) => self.put_topic(record)?,
            Some(CatalogRecord::TopicDeleted { id }) => return Ok(self.remove_topic(id)),
            Some(CatalogRecord::NextQueue(queue)) => self.next_queue = queue,
            Some(CatalogRecord::ProducerIds { reserved_end }) => {
                self.producer_ids_reserved_end = reserved_end
            }
            Some(CatalogRecord::EpochStart { epoch, id, position }) => {
                self.epochs.insert(epoch, id, position)
            }
            Some(CatalogRecord::Configs(resource, overrides)) => self.put_configs(resource, overrides),
            Some(CatalogRecord::Scram { hash, user, credential }) => {
                self.scram_users.apply(hash, user, credential)
            }
            Some(CatalogRecord::Quota { entity, rate, value }) => {
                self.quotas.apply(entity, rate, value.map(f64::from_bits))
            }
            Some(CatalogRecord::Acl { acl, is_in_force }) => self.acls.apply(acl, is_in_force),
            Some(CatalogRecord::Copied(cursor)) => self.copied = Some(cursor),
        }
        Ok(Vec::new())
    }

    fn put_topic(&mut self, record: TopicRecord) -> Result<(), RecordError> {
        let TopicRecord { id, name, ranges, overrides } = record;
        let invalid = |reason: String| RecordError::Topic { name: name.to_string(), reason };
        let config = self.config_with(&overrides).map_err(invalid)?;
        let (mut known_ranges, mut known_partitions) = (0, 0);
        if let Some(old) = self.by_id.get(&id) {
            (known_ranges, known_partitions) = (old.queue_ranges().count(), old.user_partitions());
            if old.name != name || !ranges.starts_with(&old.ranges) {
                return Err(invalid("its name or its queues changed".into()));
            }
        } else if self.by_name.contains_key(&Folded(&*name)) {
            return Err(invalid("another topic has its name".into()));
        }
        if ranges.iter().skip(known_ranges).any(|range| self.is_taken(range)) {
            return Err(invalid("another topic has one of its queues".into()));
        }

        let topic = Arc::new(Topic { id, name, config, overrides, ranges });
        self.user_partitions += topic.user_partitions() - known_partitions;
        for range in topic.queue_ranges() {
            self.by_queue.insert(range.start, topic.clone());
        }
        self.by_name.insert(Folded(topic.name.clone()), topic.clone());
        self.sorted_names.insert(topic.name.clone());
        let old = self.by_id.insert(id, topic.clone());
        old.iter().for_each(|old| self.links.set(old, false));
        self.links.set(&topic, true);
        old.iter().for_each(|old| self.load.count(old, false));
        self.load.count(&topic, true);
        // Internal queues hold records before their topic appears.
        self.revision += u64::from(old.is_some() || topic.is_internal());
        Ok(())
    }

    fn remove_topic(&mut self, id: Uuid) -> Vec<Range<QueueId>> {
        let Some(topic) = self.by_id.remove(&id) else { return Vec::new() };
        self.revision += 1;
        self.user_partitions -= topic.user_partitions();
        self.by_name.swap_remove(&Folded(&*topic.name));
        self.sorted_names.remove(&topic.name);
        self.links.set(&topic, false);
        self.load.count(&topic, false);
        for range in topic.queue_ranges() {
            self.by_queue.remove(&range.start);
        }
        topic.queue_ranges().collect()
    }

    fn is_taken(&self, queues: Range<QueueId>) -> bool {
        self.topic_of(queues.start).is_some() || self.by_queue.range(queues).next().is_some()
    }

    fn config_with(&self, overrides: &Overrides) -> Result<Arc<TopicConfig>, String> {
        let defaults = &self.broker_config().topic_defaults;
        if overrides.is_empty() {
            return Ok(defaults.clone());
        }
        defaults.with_overrides(overrides).map(Arc::new)
    }
}
