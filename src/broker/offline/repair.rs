//! Making the catalog whole after a repair has taken entries out of the log.
//!
//! Any lost entry may have been a catalog record. So every counter moves past all that the rest of the log
//! shows to be in use, and records whose topic is lost get a new one rather than being left to the cleaner.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use crate::batch::Epoch;
use crate::broker::catalog::to_record;
use crate::broker::transactions::ids_of_set;
use crate::catalog::{Catalog, CatalogRecord, OFFSETS_TOPIC, Topic};
use crate::producers::Producers;
use crate::settings::Settings;
use crate::store::fs::Fs;
use crate::store::offline::{Progress, Stopped, Verification};
use crate::store::repair::{Mender, Mending, Remains, Repair, Stage, TransactionStatus};
use crate::store::{Identity, QueueId, Record, StoreError};
use crate::transactions::{Change, Phase};

/// A producer may hold an id that no intact entry shows, and a client may have seen such an epoch. These
/// are far more of each than a damaged stretch of log can be expected to have used.
pub(super) const PRODUCER_ID_LEAP: i64 = 1 << 32;
pub(in crate::broker) const EPOCH_LEAP: i32 = 1 << 16;

/// What the next start finds once a repair is carried out.
pub struct Outlook {
    /// Empty if the store is healthy.
    pub catalog: Catalog,
    /// The topics that are made for records whose own is lost.
    pub found_topics: Vec<Arc<Topic>>,
}

pub fn plan_repair(
    settings: &Settings,
    fs: Arc<dyn Fs>,
    progress: &mut dyn Progress,
) -> Result<(Repair, Outlook), StoreError> {
    let mut mender = CatalogMender::new(settings);
    Repair::plan(&settings.store, fs, &mut mender, progress).map(|repair| (repair, mender.into_outlook()))
}

pub fn verify(
    settings: &Settings,
    store: &Stopped,
    progress: &mut dyn Progress,
) -> Result<(Verification, Outlook), StoreError> {
    let mut mender = CatalogMender::new(settings);
    store.verify(&mut mender, progress).map(|found| (found, mender.into_outlook()))
}

fn empty_catalog(settings: &Settings) -> Catalog {
    Catalog::new(settings.broker_config.clone())
}

fn apply(catalog: &mut Catalog, record: &Record) -> Result<(), String> {
    catalog.apply(&record.key, record.value.as_deref()).map(drop).map_err(|error| error.to_string())
}

struct CatalogMender<'a> {
    settings: &'a Settings,
    catalog: Catalog,
    /// The start and end of each range of queues that an intact record gives to a topic, deleted or not.
    ever_owned: BTreeMap<QueueId, QueueId>,
    records: Vec<Record>,
    found_topics: Vec<Arc<Topic>>,
}

impl Mender for CatalogMender<'_> {
    type QueueState = Producers;

    fn new_identity(&self) -> Result<Identity, StoreError> {
        crate::broker::start::identity(self.settings, None)
    }

    fn mend(&mut self, remains: &Remains) -> Result<Mending, String> {
        let tombstones = self.replay(&remains.catalog)?;
        // By the leap, other sets know not to take a topic that is missing here for deleted.
        let is_copied = self.catalog.is_spread() || self.settings.cluster.is_some();
        let leap =
            if remains.has_lost_tail || remains.has_lost_entries && is_copied { EPOCH_LEAP } else { 1 };
        let epoch =
            Epoch(self.catalog.epoch().unwrap_or_default().max(remains.last_epoch).0.saturating_add(leap));
        self.push(&CatalogRecord::EpochStart { epoch, id: Uuid::new_v4().as_u128(), position: remains.end })?;
        let retracted_keys = tombstones.iter().map(|tombstone| tombstone.key.clone()).collect();
        self.records.extend(tombstones);

        if remains.has_lost_entries {
            if let Some(offsets) =
                self.catalog.topic(OFFSETS_TOPIC).filter(|_| !self.catalog.is_initialised())
            {
                self.push(&CatalogRecord::Cluster {
                    group_queues: offsets.partition_count() as u32,
                    transaction_queues: self.settings.transactions.queues,
                })?;
            }
            // A client may put any id in a batch. The counter needs room above it, and must keep to its set's range.
            let own = self.settings.cluster.as_ref().map(|cluster| ids_of_set(cluster.set));
            let seen = match own {
                Some(own) if !own.contains(&remains.last_producer_id) => own.start,
                _ => remains.last_producer_id.min(i64::MAX / 2),
            };
            let used = self.catalog.producer_ids_reserved_end().max(seen);
            self.push(&CatalogRecord::ProducerIds { reserved_end: used + PRODUCER_ID_LEAP })?;
            let floor = self.catalog.next_queue().max(remains.last_queue.plus(1));
            self.push(&CatalogRecord::NextQueue(
                self.ever_owned.values().copied().fold(floor, QueueId::max),
            ))?;
            for queues in self.orphans(&remains.recent_queues) {
                self.adopt(queues)?;
            }
        }
        Ok(Mending { epoch, records: std::mem::take(&mut self.records), retracted_keys })
    }

    fn transaction_status(key: &[u8], value: Option<&[u8]>) -> Option<TransactionStatus> {
        let Ok((_, Change::Status(Some(status)))) = Change::decode(key, value) else { return None };
        let stage = match status.phase {
            Phase::Empty => Stage::Idle,
            Phase::Ongoing => Stage::Open,
            Phase::Ending(outcome) | Phase::Ended(outcome) => Stage::Decided(outcome),
        };
        Some(TransactionStatus { producer_id: status.producer.id, started_ms: status.started_ms, stage })
    }
}

impl<'a> CatalogMender<'a> {
    fn new(settings: &'a Settings) -> Self {
        let (ever_owned, records, found_topics) = Default::default();
        Self { settings, catalog: empty_catalog(settings), ever_owned, records, found_topics }
    }

    fn into_outlook(self) -> Outlook {
        Outlook { catalog: self.catalog, found_topics: self.found_topics }
    }

    fn push(&mut self, record: &CatalogRecord) -> Result<(), String> {
        let record = to_record(record);
        apply(&mut self.catalog, &record)?;
        self.records.push(record);
        Ok(())
    }

    /// Applies the records, and returns the tombstones that must have been among the lost ones: where two
    /// topics have one name, the older was deleted.
    fn replay(&mut self, records: &[Record]) -> Result<Vec<Record>, String> {
        let mut tombstones = Vec::new();
        for record in records {
            let mut alone = empty_catalog(self.settings);
            apply(&mut alone, record)?;
            if let Some(topic) = alone.topics().next() {
                self.ever_owned.extend(topic.queue_ranges().map(|queues| (queues.start, queues.end)));
                if let Some(rival) = self.rival_of(topic) {
                    let deleted = if rival.queue(0) < topic.queue(0) { rival.id } else { topic.id };
                    let tombstone = to_record(&CatalogRecord::TopicDeleted { id: deleted });
                    apply(&mut self.catalog, &tombstone)?;
                    tombstones.push(tombstone);
                    if deleted == topic.id {
                        continue;
                    }
                }
            }
            apply(&mut self.catalog, record)?;
        }
        Ok(tombstones)
    }

    /// Another topic whose name collides with this one's.
    fn rival_of(&self, topic: &Topic) -> Option<Arc<Topic>> {
        let is_known = self.catalog.topic_by_id(topic.id).is_some();
        if is_known || self.catalog.plan(0).check_new_name(&topic.name).is_ok() {
            return None;
        }
        let folded = topic.name.replace('.', "_");
        self.catalog.topics().find(|other| other.name.replace('.', "_") == folded).cloned()
    }

    /// Ranges that cover the queues of no known topic, and no queue of one.
    fn orphans(&self, queues: &[QueueId]) -> Vec<Range<QueueId>> {
        let mut ranges: Vec<Range<QueueId>> = Vec::new();
        for &queue in queues {
            let owned_end = self.ever_owned.range(..=queue).next_back().map_or(QueueId(0), |(_, end)| *end);
            match ranges.last_mut() {
                _ if queue < owned_end => {}
                Some(last) if last.start >= owned_end => last.end = queue.plus(1),
                _ => ranges.push(queue..queue.plus(1)),
            }
        }
        ranges
    }

    fn adopt(&mut self, queues: Range<QueueId>) -> Result<(), String> {
        // A plan gives out the next queues, so it is made on a catalog in which these are the next.
        let mut alone = empty_catalog(self.settings);
        apply(&mut alone, &to_record(&CatalogRecord::NextQueue(queues.start)))?;
        let (id, name) = (Uuid::new_v4(), format!("lost-and-found-{}", queues.start));
        let partitions = i32::try_from(queues.end.0 - queues.start.0).map_err(|error| error.to_string())?;
        let kept_for_ever = [("cleanup.policy", "delete"), ("retention.bytes", "-1"), ("retention.ms", "-1")];
        let overrides = kept_for_ever.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let mut plan = alone.plan(usize::MAX);
        plan.create_topic(id, &name, partitions, overrides).map_err(|refusal| refusal.message)?;
        for record in plan.into_records().iter().filter(|record| matches!(record, CatalogRecord::Topic(_))) {
            self.push(record)?;
        }
        self.found_topics.extend(self.catalog.topic_by_id(id).cloned());
        Ok(())
    }
}
