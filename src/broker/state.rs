//! The state machines that the log drives, and which queue feeds which.

use std::ops::Range;

use super::sets::Fences;
use crate::batch::{Batch, Offset};
use crate::catalog::{Catalog, Topic};
use crate::delay::Progress;
use crate::groups::Groups;
use crate::producers::Producers;
use crate::settings::{Settings, TopicConfig};
use crate::shares::Shares;
use crate::store::cleaner::{Compaction, Policy};
use crate::store::{Lens, Machine, QueueId};
use crate::transactions::Transactions;

/// For the internal queues that are no topic.
const INTERNAL_COMPACTION: Compaction =
    Compaction { delete_retention_ms: 86_400_000, min_lag_ms: 0, max_lag_ms: None, min_dirty_ratio: 0.5 };

pub struct State {
    pub catalog: Catalog,
    pub delays: Progress,
    pub fences: Fences,
    pub groups: Groups,
    pub shares: Shares,
    pub transactions: Transactions,
    /// The next id to hand out. Not durable: a start skips what is left of the reserved ones.
    pub(super) next_producer_id: i64,
}

impl State {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            catalog: Catalog::new(settings.broker_config.clone()),
            delays: Progress::default(),
            fences: Fences::default(),
            groups: Groups::new(&settings.groups),
            shares: Shares::new(&settings.shares),
            transactions: Transactions::new(&settings.transactions),
            next_producer_id: 0,
        }
    }

    /// At `time_ms`, producers last seen before the result have expired.
    pub fn producers_live_since_ms(&self, time_ms: i64) -> i64 {
        time_ms.saturating_sub(self.catalog.broker_config().producer_id_expiration_ms)
    }
}

impl Machine for State {
    type QueueState = Producers;

    fn apply_record(
        &mut self,
        queue: QueueId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Vec<Range<QueueId>>, String> {
        if queue == QueueId::CATALOG {
            self.catalog.apply(key, value).map_err(|error| error.to_string())
        } else if queue == QueueId::DELAYS {
            self.delays.apply(key, value).map(|()| Vec::new()).map_err(str::to_owned)
        } else if queue == QueueId::FENCES {
            self.fences.apply(key, value).map(|()| Vec::new()).map_err(str::to_owned)
        } else if queue.is_group() {
            self.groups.apply(key, value).map(|()| Vec::new()).map_err(|error| error.to_string())
        } else if queue.is_transaction() {
            self.transactions.apply(key, value).map(|()| Vec::new()).map_err(|error| error.to_string())
        } else if queue.is_share() {
            self.shares.apply(key, value).map(|()| Vec::new()).map_err(|error| error.to_string())
        } else {
            Err(format!("a record of internal queue {queue}"))
        }
    }

    fn apply_batch(&self, producers: &mut Producers, batch: Batch<'_>, time_ms: i64) {
        producers.apply(batch, time_ms, self.producers_live_since_ms(time_ms));
    }

    fn policy(&self, queue: QueueId) -> Option<Policy> {
        let topic = self.catalog.topic_of(queue);
        if !queue.is_internal() {
            return topic.map(|topic| policy_of(topic));
        }
        let config = topic.map(|topic| &topic.config);
        // Whatever their configs say, internal queues are compacted and nothing else: they are the state.
        let compaction = config.map_or(INTERNAL_COMPACTION, |config| compaction_of(config));
        let segment_ms = config.map(|config| config.segment_ms);
        Some(Policy { compaction: Some(compaction), segment_ms, ..Policy::default() })
    }

    fn lens(&self, queue: QueueId) -> Option<Lens> {
        self.catalog.lens(queue)
    }

    fn delivered_before_ms(&self) -> i64 {
        self.delays.cursor().due_ms
    }

    fn policy_revision(&self) -> u64 {
        self.catalog.revision()
    }

    fn remembered_offsets(&self, producers: &Producers, now_ms: i64) -> Vec<Offset> {
        producers.remembered_offsets(self.producers_live_since_ms(now_ms)).collect()
    }
}

fn policy_of(topic: &Topic) -> Policy {
    let config = &topic.config;
    Policy {
        retention_ms: Some(config.retention_ms).filter(|ms| config.cleanup_delete && *ms >= 0),
        retention_bytes: u64::try_from(config.retention_bytes).ok().filter(|_| config.cleanup_delete),
        segment_ms: Some(config.segment_ms),
        compaction: config.cleanup_compact.then(|| compaction_of(config)),
        expires_records: config.expires_records,
        delays_records: config.role.delay_ms().is_some(),
        key_space: topic.key_space(),
        indexes_keys: config.indexes_keys,
    }
}

fn compaction_of(config: &TopicConfig) -> Compaction {
    Compaction {
        delete_retention_ms: config.delete_retention_ms,
        min_lag_ms: config.min_compaction_lag_ms,
        max_lag_ms: Some(config.max_compaction_lag_ms).filter(|ms| *ms < i64::MAX),
        min_dirty_ratio: config.min_cleanable_dirty_ratio,
    }
}
