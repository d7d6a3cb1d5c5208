//! Whether records from another log can follow this catalog's own. They cannot if that log has lost some.

use foldhash::HashSet;

use super::name::Folded;
use super::record::TopicRecord;
use super::{Catalog, CatalogRecord, RecordError};

impl Catalog {
    /// The records must be such as one catalog has taken in this order.
    pub fn check_copies(&self, records: &[CatalogRecord]) -> Result<(), RecordError> {
        let mut deleted = HashSet::default();
        for record in records {
            match record {
                CatalogRecord::Cluster { group_queues, transaction_queues }
                    if self
                        .coordinator_queues
                        .is_some_and(|it| it != (*group_queues, *transaction_queues)) =>
                {
                    return Err(RecordError::ClusterChanged);
                }
                CatalogRecord::NextQueue(next) if *next < self.next_queue => {
                    return Err(RecordError::Malformed("it would give out queue ids a second time"));
                }
                CatalogRecord::TopicDeleted { id } => _ = deleted.insert(*id),
                CatalogRecord::Topic(topic) => {
                    let namesake = self.by_name.get(&Folded(&*topic.name));
                    let is_taken = namesake.is_some_and(|it| it.id != topic.id && !deleted.contains(&it.id));
                    let checked = if is_taken {
                        Err("another topic has its name".into())
                    } else {
                        self.check_copy(topic)
                    };
                    checked.map_err(|reason| RecordError::Topic { name: topic.name.to_string(), reason })?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_copy(&self, TopicRecord { id, name, ranges, overrides }: &TopicRecord) -> Result<(), String> {
        self.config_with(overrides)?;
        let known = self.by_id.get(id);
        if known.is_some_and(|old| old.name != *name || !ranges.starts_with(&old.ranges)) {
            return Err("its name or its queues changed".into());
        }
        let mut added = ranges.iter().skip(known.map_or(0, |old| old.queue_ranges().count()));
        let is_used = |queues: std::ops::Range<crate::store::QueueId>| {
            !queues.start.is_internal() && queues.start < self.next_queue || self.is_taken(queues)
        };
        if added.any(is_used) { Err("one of its queues has been used before".into()) } else { Ok(()) }
    }
}
