//! The settings of consumer groups.

use super::SettingsError;
use super::schema::{Kind, Setting, int_from, items, long_from};
use super::values::Values;

const ASSIGNORS: Kind = Kind::AnyOf(&[
    "uniform",
    "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
]);

pub(super) const ROWS: &[Setting] = &[
    Setting::new("group.min.session.timeout.ms", int_from(0), "6000")
        .help("The shortest session timeout that a classic member may ask for."),
    Setting::new("group.max.session.timeout.ms", int_from(0), "1800000")
        .help("The longest session timeout that a classic member may ask for."),
    Setting::new("group.initial.rebalance.delay.ms", int_from(0), "3000")
        .help("How long an empty classic group waits for more members before its first rebalance."),
    Setting::new("group.max.size", int_from(1), "2147483647").help("The most members in one classic group."),
    Setting::new("max.groups", int_from(1), "1000000")
        .help("The most consumer groups of both protocols, and again the most share groups."),
    Setting::new("max.group.members", int_from(1), "1000000")
        .help("The most members over all consumer groups, and again over all share groups."),
    Setting::new("group.consumer.session.timeout.ms", int_from(1), "45000")
        .help("How long a member of the consumer protocol may stay silent."),
    Setting::new("group.consumer.min.session.timeout.ms", int_from(1), "45000")
        .help("The least that a group's configs may set that to."),
    Setting::new("group.consumer.max.session.timeout.ms", int_from(1), "60000")
        .help("The most that a group's configs may set that to."),
    Setting::new("group.consumer.heartbeat.interval.ms", int_from(1), "5000")
        .help("How often members of the consumer protocol are told to heartbeat."),
    Setting::new("group.consumer.min.heartbeat.interval.ms", int_from(1), "5000")
        .help("The least that a group's configs may set that to."),
    Setting::new("group.consumer.max.heartbeat.interval.ms", int_from(1), "15000")
        .help("The most that a group's configs may set that to."),
    Setting::new("group.consumer.assignment.interval.ms", int_from(0), "1000")
        .dynamic()
        .help("The least time between two assignments of a group, so that a burst of joins shares one."),
    Setting::new("group.consumer.min.assignment.interval.ms", int_from(0), "0")
        .help("The least that a group's configs may set that to."),
    Setting::new("group.consumer.max.assignment.interval.ms", int_from(0), "15000")
        .help("The most that a group's configs may set that to."),
    Setting::new("group.consumer.max.size", int_from(1), "2147483647")
        .help("The most members in one group of the consumer protocol."),
    Setting::new("group.consumer.assignors", ASSIGNORS, "uniform,range")
        .help("The assignors that members may ask for. The first is the default."),
    Setting::new("group.consumer.migration.policy", Kind::Text, "bidirectional").help(
        "Which way a group with members may change protocol: bidirectional, upgrade, downgrade or disabled.",
    ),
    Setting::new("offsets.retention.minutes", int_from(1), "10080")
        .help("How long offsets are kept once their group is empty or no longer reads their topic."),
    Setting::new("offsets.retention.check.interval.ms", long_from(1), "600000")
        .help("How often expired offsets and empty groups are removed."),
    Setting::new("offset.metadata.max.bytes", int_from(0), "4096")
        .help("The longest note that can be committed with an offset."),
    Setting::new("offsets.topic.num.partitions", Kind::Int(1, 1 << 16), "50")
        .help("The partitions of __consumer_offsets. It is fixed when the data directory is created."),
];

/// Limits and timing of consumer groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub min_session_timeout_ms: i32,
    pub max_session_timeout_ms: i32,
    pub initial_rebalance_delay_ms: i32,
    pub max_size: usize,
    pub max_groups: usize,
    /// Over all groups.
    pub max_members: usize,
    pub offset_metadata_max_bytes: usize,
    pub offsets_topic_partitions: i32,
    pub offsets_retention_ms: i64,
    pub offsets_check_interval_ms: u64,
    pub consumer: ConsumerSettings,
}

/// For groups of the consumer protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerSettings {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub assignment_interval_ms: i32,
    pub max_size: usize,
    /// By their short names. There is at least one, and the first is the default.
    pub assignors: Vec<&'static str>,
    pub can_upgrade: bool,
    pub can_downgrade: bool,
}

impl ConsumerSettings {
    fn read(values: &Values) -> Result<Self, SettingsError> {
        let bounded = |name: &str| {
            let [min, key, max] = ["min.", "", "max."].map(|bound| format!("group.consumer.{bound}{name}"));
            values.require_order(&min, &key)?;
            values.require_order(&key, &max)?;
            Ok(values.get(&key))
        };
        let session_timeout_ms = bounded("session.timeout.ms")?;
        let heartbeat_interval_ms = bounded("heartbeat.interval.ms")?;
        let assignment_interval_ms = bounded("assignment.interval.ms")?;
        values.require_below("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms")?;
        let short = |name: &str| {
            if name == "range" || name.ends_with(".RangeAssignor") { "range" } else { "uniform" }
        };
        let assignors: Vec<_> = items(&values.get::<String>("group.consumer.assignors")).map(short).collect();
        if assignors.is_empty() {
            return Err(values.invalid("group.consumer.assignors", "expected at least one assignor"));
        }
        let policy = "group.consumer.migration.policy";
        let (can_upgrade, can_downgrade) = match &*values.get::<String>(policy).to_ascii_lowercase() {
            "bidirectional" => (true, true),
            "upgrade" => (true, false),
            "downgrade" => (false, true),
            "disabled" => (false, false),
            _ => {
                return Err(
                    values.invalid(policy, "expected one of bidirectional, upgrade, downgrade, disabled")
                );
            }
        };
        Ok(Self {
            session_timeout_ms,
            heartbeat_interval_ms,
            assignment_interval_ms,
            max_size: values.get("group.consumer.max.size"),
            assignors,
            can_upgrade,
            can_downgrade,
        })
    }
}

impl GroupSettings {
    pub(super) fn read(values: &Values) -> Result<Self, SettingsError> {
        values.require_order("group.min.session.timeout.ms", "group.max.session.timeout.ms")?;
        Ok(Self {
            min_session_timeout_ms: values.get("group.min.session.timeout.ms"),
            max_session_timeout_ms: values.get("group.max.session.timeout.ms"),
            initial_rebalance_delay_ms: values.get("group.initial.rebalance.delay.ms"),
            max_size: values.get("group.max.size"),
            max_groups: values.get("max.groups"),
            max_members: values.get("max.group.members"),
            offset_metadata_max_bytes: values.get("offset.metadata.max.bytes"),
            offsets_topic_partitions: values.get("offsets.topic.num.partitions"),
            offsets_retention_ms: values.get::<i64>("offsets.retention.minutes") * 60_000,
            offsets_check_interval_ms: values.get("offsets.retention.check.interval.ms"),
            consumer: ConsumerSettings::read(values)?,
        })
    }
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self::read(&Values::default()).expect("the defaults are valid")
    }
}
