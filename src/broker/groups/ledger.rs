//! The log and the catalog, as the groups see them.

use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use crate::broker::catalog::to_group_record;
use crate::broker::{Sequencer, State};
use crate::catalog::{Catalog, CatalogRecord};
use crate::groups::{GroupRecord, Groups, Ledger, Now, TopicShape, Topics};
use crate::settings::GroupConfig;

pub(super) struct LogLedger<'a, 'store> {
    pub log: &'a mut Sequencer<'store>,
    pub now: Now,
}

impl Ledger for LogLedger<'_, '_> {
    fn state(&mut self) -> (&mut Groups, &dyn Topics) {
        let state = self.log.machine_mut();
        (&mut state.groups, &state.catalog)
    }

    fn write(&mut self, records: Vec<GroupRecord>) {
        let catalog = &self.log.machine().catalog;
        let records: Vec<_> = records.into_iter().map(|record| to_group_record(catalog, record)).collect();
        self.log.append_records(records, self.now.wall_ms);
    }

    fn is_taken(&self, group: &str) -> bool {
        self.log.machine().shares.contains(group)
    }
}

impl Topics for Catalog {
    fn shape(&self, name: &str) -> Option<TopicShape> {
        self.topic(name).map(|topic| TopicShape { id: topic.id, partitions: topic.partition_count() })
    }

    fn name(&self, id: Uuid) -> Option<&Arc<str>> {
        self.topic_by_id(id).map(|topic| &topic.name)
    }

    fn count(&self) -> usize {
        self.topics().len()
    }

    // The catalog appends new topics, and fills a deleted one's place with its last.
    fn names(&self, places: Range<usize>) -> Vec<&Arc<str>> {
        self.topics().skip(places.start).take(places.len()).map(|topic| &topic.name).collect()
    }

    fn config_of_group(&self, group: &str) -> GroupConfig {
        self.group_config(group)
    }
}

/// Tells the groups which topics these records, which are about to be appended, will change.
pub(in crate::broker) fn notice_topics(state: &mut State, records: &[CatalogRecord]) {
    state.groups.notice_topics(records.iter().filter_map(|record| match record {
        CatalogRecord::Topic(topic) => Some(topic.name.clone()),
        CatalogRecord::TopicDeleted { id } => state.catalog.name(*id).cloned(),
        _ => None,
    }));
}
