//! Where a run's partitions are. They are numbered from 0 over all of its topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::messages::TopicName;
use uuid::Uuid;

use crate::client::{Connector, Described};

/// A request is given both, and its version decides which is sent.
pub struct Topic {
    pub name: TopicName,
    pub id: Uuid,
}

pub struct Placement {
    /// How the leaders are reached.
    pub(super) connector: Arc<Connector>,
    partitions_each: u32,
    topics: Vec<Topic>,
    numbers_by_name: HashMap<TopicName, u32>,
    numbers_by_id: HashMap<Uuid, u32>,
    /// Each leader's partitions in rising order, by its address.
    pub(super) leaders: BTreeMap<Arc<str>, Vec<u32>>,
}

impl Placement {
    pub(super) fn new(connector: Arc<Connector>, partitions_each: u32) -> Placement {
        Placement {
            connector,
            partitions_each,
            topics: Vec::new(),
            numbers_by_name: HashMap::default(),
            numbers_by_id: HashMap::default(),
            leaders: BTreeMap::new(),
        }
    }

    pub(super) fn push(&mut self, name: TopicName, Described { id, leaders }: Described) {
        for (partition, leader) in (self.partitions()..).zip(leaders) {
            self.leaders.entry(leader).or_default().push(partition);
        }
        let number = self.topics.len() as u32;
        self.numbers_by_name.insert(name.clone(), number);
        self.numbers_by_id.insert(id, number);
        self.topics.push(Topic { name, id });
    }

    pub fn partitions(&self) -> u32 {
        self.topics.len() as u32 * self.partitions_each
    }

    /// A partition's topic, and its index there.
    pub(super) fn split(&self, partition: u32) -> (&Topic, i32) {
        (
            &self.topics[(partition / self.partitions_each) as usize],
            (partition % self.partitions_each).cast_signed(),
        )
    }

    /// The partitions of the topic that a reply names, by id or else by name.
    pub(super) fn partitions_of(&self, name: &TopicName, id: Uuid) -> Option<std::ops::Range<u32>> {
        let number = if id.is_nil() { self.numbers_by_name.get(name) } else { self.numbers_by_id.get(&id) }?;
        Some(number * self.partitions_each..(number + 1) * self.partitions_each)
    }

    /// For messages.
    pub(super) fn name(&self, partition: u32) -> String {
        let (topic, index) = self.split(partition);
        format!("partition {index} of {:?}", topic.name.as_str())
    }
}

/// One of `count` nearly equal, consecutive parts.
pub fn share(partitions: &[u32], number: usize, count: usize) -> &[u32] {
    &partitions[partitions.len() * number / count..partitions.len() * (number + 1) / count]
}
