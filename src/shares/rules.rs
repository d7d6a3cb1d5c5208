//! What governs one group just now: its own config, and the broker's settings for the rest.

use crate::batch::Epoch;
use crate::settings::{GroupConfig, ShareSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub assignment_interval_ms: i32,
    pub lock_duration_ms: i32,
    pub delivery_limit: u8,
    /// How far past a partition's start records may be acquired. A batch is not cut to keep within it.
    pub max_in_flight: i64,
    pub may_renew: bool,
    /// How far back from now the group starts in a partition. `None` is the end, `i64::MAX` the start.
    pub look_back_ms: Option<i64>,
    pub reads_committed: bool,
    /// The broker's, which is noted with each change of a partition.
    pub epoch: Epoch,
}

impl Rules {
    pub fn new(settings: &ShareSettings, config: &GroupConfig, epoch: Epoch) -> Rules {
        let delivery_limit = config.share_delivery_count_limit.unwrap_or(settings.delivery_count_limit);
        let max_in_flight =
            config.share_partition_max_record_locks.unwrap_or(settings.partition_max_record_locks);
        Rules {
            session_timeout_ms: config.share_session_timeout_ms.unwrap_or(settings.session_timeout_ms),
            heartbeat_interval_ms: config
                .share_heartbeat_interval_ms
                .unwrap_or(settings.heartbeat_interval_ms),
            assignment_interval_ms: config
                .share_assignment_interval_ms
                .unwrap_or(settings.assignment_interval_ms),
            lock_duration_ms: config
                .share_record_lock_duration_ms
                .unwrap_or(settings.record_lock_duration_ms),
            delivery_limit: u8::try_from(delivery_limit).unwrap_or(u8::MAX),
            max_in_flight: max_in_flight.into(),
            may_renew: config.share_renew_acknowledge_enable.unwrap_or(true),
            look_back_ms: config.share_look_back_ms,
            reads_committed: config.share_reads_committed,
            epoch,
        }
    }
}
