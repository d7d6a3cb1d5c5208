//! What a queue's owner wants kept.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    /// A batch goes once its largest timestamp is this old, and all before it have gone.
    pub retention_ms: Option<i64>,
    /// The oldest batches go as long as this many bytes remain.
    pub retention_bytes: Option<u64>,
    /// How long its batches may stay in the open segment, which is never rewritten.
    pub segment_ms: Option<i64>,
    pub compaction: Option<Compaction>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compaction {
    pub delete_retention_ms: i64,
    pub min_lag_ms: i64,
    pub max_lag_ms: Option<i64>,
    pub min_dirty_ratio: f64,
}
