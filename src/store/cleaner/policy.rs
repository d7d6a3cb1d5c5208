//! What a queue's owner wants kept.

use crate::store::QueueId;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    /// A batch goes once its largest timestamp is this old, and all before it have gone.
    pub retention_ms: Option<i64>,
    /// The oldest batches go as long as this many bytes remain.
    pub retention_bytes: Option<u64>,
    /// How long its batches may stay in the open segment, which is never rewritten.
    pub segment_ms: Option<i64>,
    pub compaction: Option<Compaction>,
    /// A record goes once its time to live is over.
    pub expires_records: bool,
    /// Its records wait for delivery, so its start may lag far behind its retention.
    pub delays_records: bool,
    /// The first queue of its topic. Keys are indexed by topic.
    pub key_space: QueueId,
    pub indexes_keys: bool,
}

impl Policy {
    /// The first moment at which a batch is older than its retention.
    pub(super) fn expiry_ms(&self, age_from_ms: i64) -> i64 {
        self.retention_ms
            .map_or(i64::MAX, |retention_ms| age_from_ms.saturating_add(retention_ms).saturating_add(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compaction {
    pub delete_retention_ms: i64,
    pub min_lag_ms: i64,
    pub max_lag_ms: Option<i64>,
    pub min_dirty_ratio: f64,
}
