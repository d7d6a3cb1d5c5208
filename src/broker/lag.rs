//! Walking a group's partitions, a page at a time, to see how far behind it is.

use std::sync::Arc;

use serde::Serialize;

use super::extents::{Extent, Measurement};
use super::{Broker, State};
use crate::batch::Offset;
use crate::catalog::Topic;

const PAGE: usize = 1024;
/// Measuring a group ends with a wait for a commit, or for another set. So many should share it.
pub const GROUPS_AT_ONCE: usize = 64;

/// The partitions in which a group has an offset, by topic and number.
pub struct Standings {
    group: Arc<str>,
    /// For a share group, its topics in order.
    shared: Option<Vec<Arc<Topic>>>,
    /// `None` at the end.
    pub next: Option<(Arc<str>, i32)>,
}

pub struct Standing {
    pub topic: Arc<Topic>,
    pub partition: i32,
    pub extent: Option<Extent>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct GroupLag {
    pub partitions: u64,
    /// Those whose master did not answer. They add nothing to the lag.
    pub unmeasured_partitions: u64,
    pub lag_records: i64,
    /// That of the partition in which it is the greatest.
    pub lag_ms: i64,
}

type Place = (Arc<Topic>, i32, Option<Offset>);

impl Standings {
    pub fn new(broker: &Broker, group: &Arc<str>, from: (Arc<str>, i32)) -> Self {
        let is_shared = broker.store.lock().machine().shares.contains(group);
        let mut shared = is_shared.then(|| broker.shared_topics(group).value);
        shared.iter_mut().for_each(|topics| topics.sort_unstable_by(|one, other| one.name.cmp(&other.name)));
        Self { group: group.clone(), shared, next: Some(from) }
    }

    /// Looks at `limit` partitions, and gives those of them whose topics it `includes`.
    pub async fn page(
        &mut self,
        broker: &Arc<Broker>,
        limit: usize,
        includes: impl Fn(&Topic) -> bool,
    ) -> Vec<Standing> {
        let Some((name, first)) = self.next.take() else { return Vec::new() };
        let mut places = self.places(broker, (&name, first), limit + 1);
        self.next = places.get(limit).map(|(topic, partition, _)| (topic.name.clone(), *partition));
        places.truncate(limit);
        places.retain(|(topic, partition, _)| topic.queue(*partition).is_some() && includes(topic));
        let queues =
            places.iter().filter_map(|(topic, partition, offset)| Some((topic.queue(*partition)?, *offset)));
        let share_group = self.shared.as_ref().map(|_| self.group.to_string());
        let extents =
            broker.measure(Measurement { queues: queues.collect(), share_group, wants_bytes: false }).await;
        let standing = |((topic, partition, _), extent)| Standing { topic, partition, extent };
        places.into_iter().zip(extents).map(standing).collect()
    }

    fn places(&self, broker: &Broker, (name, first): (&str, i32), count: usize) -> Vec<Place> {
        if let Some(topics) = &self.shared {
            let places = topics[topics.partition_point(|it| *it.name < *name)..].iter().flat_map(|topic| {
                let first = if *topic.name == *name { first.max(0) } else { 0 };
                (first..topic.partition_count()).map(|partition| (topic.clone(), partition, None))
            });
            return places.take(count).collect();
        }
        let log = broker.store.lock();
        let State { groups, catalog, .. } = log.machine();
        let topics = groups.offsets(&self.group).into_iter().flat_map(|it| it.topics_from(name, first));
        let known = topics.filter_map(|(topic, partitions)| Some((catalog.topic(topic)?, partitions)));
        let places = known.flat_map(|(topic, partitions)| {
            partitions.map(|(partition, it)| {
                (topic.clone(), partition, Some(Offset(it.offset)).filter(|it| it.0 >= 0))
            })
        });
        places.take(count).collect()
    }
}

impl Broker {
    pub async fn group_lag(
        self: &Arc<Self>,
        group: &Arc<str>,
        includes: impl Fn(&Topic) -> bool,
    ) -> GroupLag {
        let (mut standings, mut sum) = (Standings::new(self, group, ("".into(), 0)), GroupLag::default());
        while standings.next.is_some() {
            for Standing { extent, .. } in standings.page(self, PAGE, &includes).await {
                sum.partitions += 1;
                sum.unmeasured_partitions += u64::from(extent.is_none());
                if let Some(lag) = extent.and_then(|it| it.lag) {
                    sum.lag_records = sum.lag_records.saturating_add(lag.records);
                    sum.lag_ms = sum.lag_ms.max(lag.age_ms);
                }
            }
        }
        sum
    }
}
