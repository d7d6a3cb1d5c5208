//! The configs of brokers, groups and metrics subscriptions.
//!
//! Overrides are kept as they were given, and no stored one can fail to load: the broker's settings may have
//! changed since it was checked. Topics follow the broker's defaults whichever record comes first.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use kafka_protocol::ResponseError;

use super::{Catalog, Refusal, Topic};
use crate::settings::{BrokerConfig, GroupConfig, Overrides, Scope, TopicConfig};

/// Keeps a record small beside the smallest segment.
const MAX_OVERRIDES_BYTES: usize = 64 << 10;
/// The longest string that a reply can carry.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;
/// A config outlives its group, so only this bounds their memory. It holds over 100,000 groups with a few each.
pub(super) const MAX_STORED_BYTES: usize = 128 << 20;

/// The discriminant is Kafka's resource type, and is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum ResourceKind {
    /// Named by its id. The empty name is the whole cluster.
    Broker = 4,
    Subscription = 16,
    Group = 32,
}

impl ResourceKind {
    pub fn from_code(code: i8) -> Option<Self> {
        [Self::Broker, Self::Subscription, Self::Group].into_iter().find(|kind| *kind as i8 == code)
    }
}

/// Something other than a topic that has configs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub kind: ResourceKind,
    pub name: Arc<str>,
}

pub(super) struct Configs {
    /// No resource is here without an override.
    stored: BTreeMap<Resource, Arc<Overrides>>,
    pub bytes: usize,
    broker: Arc<BrokerConfig>,
    groups: HashMap<Arc<str>, GroupConfig>,
}

impl Configs {
    pub fn new(broker: Arc<BrokerConfig>) -> Self {
        Self { stored: BTreeMap::new(), bytes: 0, broker, groups: HashMap::default() }
    }
}

pub(super) fn check_size(overrides: &Overrides) -> Result<(), Refusal> {
    check_config_sizes(overrides.iter().flat_map(|(key, value)| [key.len(), value.len()]))
}

/// Checks the sizes of one resource's keys and values.
pub fn check_config_sizes(sizes: impl Iterator<Item = usize> + Clone) -> Result<(), Refusal> {
    if sizes.clone().sum::<usize>() > MAX_OVERRIDES_BYTES || sizes.max() > Some(MAX_TEXT_BYTES) {
        let message = format!(
            "A resource's configs may take {MAX_OVERRIDES_BYTES} bytes at most, and one value {MAX_TEXT_BYTES}."
        );
        return Err(Refusal::new(ResponseError::InvalidConfig, message));
    }
    Ok(())
}

/// About the memory that a resource's overrides take.
pub(super) fn stored_bytes(resource: &Resource, overrides: &Overrides) -> usize {
    let pairs = overrides.iter().map(|(key, value)| 64 + key.len() + value.len());
    pairs.reduce(|sum, bytes| sum + bytes).map_or(0, |bytes| 700 + resource.name.len() + bytes)
}

impl Catalog {
    /// The broker's config in force.
    pub fn broker_config(&self) -> &Arc<BrokerConfig> {
        &self.configs.broker
    }

    /// A group's overrides, within the bounds that the broker sets.
    pub fn group_config(&self, group: &str) -> GroupConfig {
        self.configs.broker.complete(self.configs.groups.get(group).cloned().unwrap_or_default())
    }

    pub fn overrides(&self, resource: &Resource) -> &Arc<Overrides> {
        static NONE: LazyLock<Arc<Overrides>> = LazyLock::new(Arc::default);
        self.configs.stored.get(resource).unwrap_or(&NONE)
    }

    /// The names of the resources of one kind that have an override.
    pub fn configured(&self, kind: ResourceKind) -> impl Iterator<Item = &Arc<str>> {
        let resources = self.configs.stored.range(Resource { kind, name: "".into() }..).map(|(it, _)| it);
        resources.take_while(move |resource| resource.kind == kind).map(|resource| &resource.name)
    }

    pub(super) fn put_configs(&mut self, resource: Resource, overrides: Overrides) {
        let (overrides, old_bytes) =
            (Arc::new(overrides), stored_bytes(&resource, self.overrides(&resource)));
        let configs = &mut self.configs;
        configs.bytes = configs.bytes - old_bytes + stored_bytes(&resource, &overrides);
        match resource.kind {
            ResourceKind::Broker => {
                if let Some(scope) = configs.broker.scope_named(&resource.name) {
                    self.configure_broker(scope, overrides.clone());
                }
            }
            ResourceKind::Group if overrides.is_empty() => drop(configs.groups.remove(&resource.name)),
            ResourceKind::Group => {
                configs.groups.insert(resource.name.clone(), configs.broker.group_config(&overrides));
            }
            ResourceKind::Subscription => {}
        }
        if overrides.is_empty() {
            self.configs.stored.remove(&resource);
        } else {
            self.configs.stored.insert(resource, overrides);
        }
    }

    fn configure_broker(&mut self, scope: Scope, overrides: Arc<Overrides>) {
        let changed = Arc::new(self.configs.broker.with(scope, overrides));
        let old = std::mem::replace(&mut self.configs.broker, changed);
        if old.topic_defaults != self.configs.broker.topic_defaults {
            self.follow_defaults();
        }
    }

    /// Visits every topic, so that a write finds its topic's config ready. Topics often share their overrides.
    fn follow_defaults(&mut self) {
        let defaults = &self.configs.broker.topic_defaults;
        let mut configs = HashMap::<Overrides, Arc<TopicConfig>>::default();
        for topic in self.by_name.values_mut() {
            let config = configs.get(&topic.overrides).cloned().unwrap_or_else(|| {
                let config =
                    defaults.with_overrides(&topic.overrides).expect("defaults cannot spoil overrides");
                configs.entry(topic.overrides.clone()).or_insert(Arc::new(config)).clone()
            });
            if config == topic.config {
                continue;
            }
            *topic = Arc::new(Topic { config, ..Topic::clone(topic) });
            self.by_id.insert(topic.id, topic.clone());
            for range in topic.queue_ranges() {
                self.by_queue.insert(range.start, topic.clone());
            }
        }
        self.revision += 1;
    }
}
