//! Reading and changing the catalog.

use foldhash::HashSet;
use uuid::Uuid;

use super::{Broker, Pending, Sequencer};
use crate::batch::Offset;
use crate::catalog::{Catalog, CatalogRecord, Plan, Topic, Usage};
use crate::groups::{self, GroupRecord};
use crate::store::{QueueId, Record};

/// Beyond this, the tombstones of a deleted topic's offsets go into further units.
const MAX_UNIT_BYTES: usize = 256 << 20;

pub(super) fn to_record(record: &CatalogRecord) -> Record {
    let (key, value) = record.encode();
    Record { queue: QueueId::CATALOG, key, value }
}

/// The queue that holds a group's records.
pub(super) fn group_queue(catalog: &Catalog, group: &str) -> QueueId {
    QueueId::FIRST_GROUP.plus(groups::partition_of(group, catalog.group_queues()).into())
}

pub(super) fn to_group_record(catalog: &Catalog, record: GroupRecord) -> Record {
    Record { queue: group_queue(catalog, &record.group), key: record.key, value: record.value }
}

fn pending<T>(log: &Sequencer<'_>, value: T) -> Pending<T> {
    Pending { value, after: log.changed_at(QueueId::CATALOG) }
}

impl Broker {
    /// Runs under the store's lock, so `read` must be short.
    pub fn read_catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> Pending<T> {
        let log = self.store.lock();
        pending(&log, read(&log.machine().catalog))
    }

    /// Makes the changes that `decide` plans, unless they are only to be validated.
    pub fn plan_catalog<T>(
        &self,
        validate_only: bool,
        decide: impl FnOnce(&Catalog, &mut Plan<'_>) -> T,
    ) -> Pending<T> {
        let sets = self.open_sets();
        self.change_catalog_under(|log| {
            let usage = |queue| match log.queue_end(queue) {
                _ if self.other_set_of(&log.machine().catalog, queue).is_some() => Usage::Unknown,
                Offset(0) => Usage::Unwritten,
                _ if log.has_pending(queue) => Usage::Pending,
                _ => Usage::Written,
            };
            let catalog = &log.machine().catalog;
            let plan = catalog.plan(self.settings.max_partitions).with_usage(&usage).with_sets(&sets);
            let mut plan = plan.with_full_disk(!self.store.has_space_for_records());
            (decide(catalog, &mut plan), if validate_only { Vec::new() } else { plan.into_records() })
        })
    }

    /// Appends what `decide` returns as one unit, with the removal of the offsets of any topic it deletes.
    /// [`Broker::shed_offsets`] sees to it that those are few.
    pub fn change_catalog<T>(&self, decide: impl FnOnce(&Catalog) -> (T, Vec<CatalogRecord>)) -> Pending<T> {
        self.change_catalog_under(|log| decide(&log.machine().catalog))
    }

    fn change_catalog_under<T>(
        &self,
        decide: impl FnOnce(&Sequencer<'_>) -> (T, Vec<CatalogRecord>),
    ) -> Pending<T> {
        let mut log = self.store.lock();
        let (value, decided) = decide(&log);
        assert!(decided.is_empty() || self.owns_catalog(), "only the first set changes the catalog");
        self.append_to_catalog(&mut log, &decided, decided.iter().map(to_record).collect());
        pending(&log, value)
    }

    /// Appends records of the catalog, and what follows from them in other queues. `decided` is what they say.
    pub(super) fn append_to_catalog(
        &self,
        log: &mut Sequencer<'_>,
        decided: &[CatalogRecord],
        mut records: Vec<Record>,
    ) {
        let state = log.machine();
        let deleted = decided.iter().filter_map(|record| match record {
            CatalogRecord::TopicDeleted { id } => state.catalog.topic_by_id(*id).map(|topic| &**topic),
            _ => None,
        });
        let deleted: Vec<&Topic> = deleted.collect();
        if !deleted.is_empty() {
            let names: HashSet<&str> = deleted.iter().map(|topic| &*topic.name).collect();
            let tombstones = state.groups.forget_topics(&names);
            records.extend(tombstones.into_iter().map(|record| to_group_record(&state.catalog, record)));
            records.extend(self.forget_deleted_shares(state, &deleted));
        }
        super::groups::notice_topics(log.machine_mut(), decided);
        self.wake_search(log);
        // A crash could part a deletion from some of a vast number of tombstones. Kafka's can too.
        let mut records = records.into_iter().peekable();
        while records.peek().is_some() {
            let mut unit_bytes = 0;
            let unit = std::iter::from_fn(|| {
                let record =
                    records.next_if(|next| next.queue == QueueId::CATALOG || unit_bytes < MAX_UNIT_BYTES)?;
                unit_bytes += record.key.len();
                Some(record)
            });
            log.append_records(unit, self.clock.wall_ms());
        }
        // Consumers may be waiting on a topic that has just become a view.
        for record in decided {
            if let CatalogRecord::Topic(record) = record
                && let Some(view) =
                    log.machine().catalog.topic(&record.name).filter(|it| it.config.role.is_view())
            {
                view.clone().queue_ranges().for_each(|queues| log.rewatch(queues));
            }
        }
    }

    /// Makes the group queues visible as `__consumer_offsets`, if they are not yet. That also places all
    /// coordinators.
    pub fn ensure_offsets_topic(&self) -> Pending<()> {
        self.plan_catalog(false, |_, plan| plan.ensure_offsets_topic(Uuid::new_v4()))
    }
}
