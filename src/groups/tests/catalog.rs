//! Stands in for the catalog.

use std::ops::Range;

use indexmap::IndexMap;

use super::*;
use crate::settings::GroupConfig;

#[derive(Default)]
pub struct Catalog {
    topics: IndexMap<Arc<str>, TopicShape>,
    /// Of every topic that there ever was, by id.
    names: Vec<Arc<str>>,
    pub config: GroupConfig,
}

impl Catalog {
    pub fn former_name(&self, id: Uuid) -> &str {
        &self.names[id.as_u128() as usize]
    }
}

impl Topics for Catalog {
    fn shape(&self, name: &str) -> Option<TopicShape> {
        self.topics.get(name).copied()
    }

    fn name(&self, id: Uuid) -> Option<&Arc<str>> {
        self.names
            .get(id.as_u128() as usize)
            .filter(|name| self.shape(name).is_some_and(|shape| shape.id == id))
    }

    fn count(&self) -> usize {
        self.topics.len()
    }

    fn names(&self, places: Range<usize>) -> Vec<&Arc<str>> {
        self.topics[places].keys().collect()
    }

    fn config_of_group(&self, _group: &str) -> GroupConfig {
        self.config.clone()
    }
}

impl Bench {
    /// Creates the topic if need be.
    pub fn add_partitions(&mut self, name: &str, count: i32) {
        let Catalog { topics, names, .. } = &mut self.catalog;
        let shape = topics.entry(name.into()).or_insert_with(|| {
            names.push(name.into());
            TopicShape { id: Uuid::from_u128(names.len() as u128 - 1), partitions: 0 }
        });
        shape.partitions += count;
        self.groups.notice_topics([name.into()]);
    }

    pub fn delete_topic(&mut self, name: &str) {
        self.catalog.topics.swap_remove(name);
        self.groups.notice_topics([name.into()]);
        self.append(self.groups.forget_topics(&[name].into_iter().collect()));
    }
}
