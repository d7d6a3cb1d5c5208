//! The settings of consumer groups.

use super::SettingsError;
use super::schema::{Setting, int_from};
use super::values::Values;

pub(super) const ROWS: &[Setting] = &[
    Setting::new("group.min.session.timeout.ms", int_from(0), "6000")
        .help("The shortest session timeout that a member may ask for."),
    Setting::new("group.max.session.timeout.ms", int_from(0), "1800000")
        .help("The longest session timeout that a member may ask for."),
    Setting::new("group.initial.rebalance.delay.ms", int_from(0), "3000")
        .help("How long an empty group waits for more members before its first rebalance."),
    Setting::new("group.max.size", int_from(1), "2147483647").help("The most members in one group."),
    Setting::new("offset.metadata.max.bytes", int_from(0), "4096")
        .help("The longest note that can be committed with an offset."),
    Setting::new("offsets.topic.num.partitions", int_from(1), "50")
        .help("The partitions of __consumer_offsets. It is fixed when the data directory is created."),
];

/// Limits and timing of consumer groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub min_session_timeout_ms: i32,
    pub max_session_timeout_ms: i32,
    pub initial_rebalance_delay_ms: i32,
    pub max_size: usize,
    pub offset_metadata_max_bytes: usize,
    pub offsets_topic_partitions: i32,
}

impl GroupSettings {
    pub(super) fn read(values: &Values) -> Result<Self, SettingsError> {
        values.require_order("group.min.session.timeout.ms", "group.max.session.timeout.ms")?;
        Ok(Self {
            min_session_timeout_ms: values.get("group.min.session.timeout.ms"),
            max_session_timeout_ms: values.get("group.max.session.timeout.ms"),
            initial_rebalance_delay_ms: values.get("group.initial.rebalance.delay.ms"),
            max_size: values.get("group.max.size"),
            offset_metadata_max_bytes: values.get("offset.metadata.max.bytes"),
            offsets_topic_partitions: values.get("offsets.topic.num.partitions"),
        })
    }
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self::read(&Values::default()).expect("the defaults are valid")
    }
}
