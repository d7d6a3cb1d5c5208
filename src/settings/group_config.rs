//! The configs that an administrator can give one group.

/// One group's overrides. `None` leaves a value to the broker's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupConfig {
    pub consumer_session_timeout_ms: Option<i32>,
    pub consumer_heartbeat_interval_ms: Option<i32>,
    pub share_session_timeout_ms: Option<i32>,
    pub share_heartbeat_interval_ms: Option<i32>,
    pub share_record_lock_duration_ms: Option<i32>,
    pub share_delivery_count_limit: Option<i32>,
    pub share_partition_max_record_locks: Option<i32>,
    pub share_renew_acknowledge_enable: Option<bool>,
    /// How far back from now a share group starts in a partition. `None` is the end, `i64::MAX` the start.
    pub share_look_back_ms: Option<i64>,
    pub share_reads_committed: bool,
}
