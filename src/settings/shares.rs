//! The settings of share groups.

use super::SettingsError;
use super::schema::Kind::{Int, OneOf};
use super::schema::{Setting, int_from};
use super::values::Values;

pub(super) const ROWS: &[Setting] = &[
    Setting::new("group.share.session.timeout.ms", int_from(1), "45000")
        .help("How long a member of a share group lasts without a heartbeat."),
    Setting::new("group.share.min.session.timeout.ms", int_from(1), "45000")
        .help("The least that a group's share.session.timeout.ms can be."),
    Setting::new("group.share.max.session.timeout.ms", int_from(1), "60000")
        .help("The most that a group's share.session.timeout.ms can be."),
    Setting::new("group.share.heartbeat.interval.ms", int_from(1), "5000")
        .help("How often the members of a share group are told to send a heartbeat."),
    Setting::new("group.share.min.heartbeat.interval.ms", int_from(1), "5000")
        .help("The least that a group's share.heartbeat.interval.ms can be."),
    Setting::new("group.share.max.heartbeat.interval.ms", int_from(1), "15000")
        .help("The most that a group's share.heartbeat.interval.ms can be."),
    Setting::new("group.share.record.lock.duration.ms", Int(1000, 3_600_000), "30000")
        .help("How long a member holds a record before it is offered again."),
    Setting::new("group.share.min.record.lock.duration.ms", Int(1000, 30_000), "15000")
        .help("The least that a group's share.record.lock.duration.ms can be."),
    Setting::new("group.share.max.record.lock.duration.ms", Int(30_000, 3_600_000), "60000")
        .help("The most that a group's share.record.lock.duration.ms can be."),
    Setting::new("group.share.delivery.count.limit", Int(2, 10), "5")
        .help("How many times a record is delivered before the group gives up on it."),
    Setting::new("group.share.min.delivery.count.limit", Int(2, 5), "2")
        .help("The least that a group's share.delivery.count.limit can be."),
    Setting::new("group.share.max.delivery.count.limit", Int(5, 25), "10")
        .help("The most that a group's share.delivery.count.limit can be."),
    Setting::new("group.share.partition.max.record.locks", Int(100, 10_000), "2000")
        .help("How far past a partition's oldest unfinished record a share group may be served."),
    Setting::new("group.share.min.partition.max.record.locks", Int(100, 2000), "100")
        .help("The least that a group's share.partition.max.record.locks can be."),
    Setting::new("group.share.max.partition.max.record.locks", Int(2000, 10_000), "4000")
        .help("The most that a group's share.partition.max.record.locks can be."),
    Setting::new("group.share.assignment.interval.ms", int_from(0), "1000")
        .dynamic()
        .help("The least time between two assignments of one share group."),
    Setting::new("group.share.min.assignment.interval.ms", int_from(0), "0")
        .help("The least that a group's share.assignment.interval.ms can be."),
    Setting::new("group.share.max.assignment.interval.ms", int_from(0), "15000")
        .help("The most that a group's share.assignment.interval.ms can be."),
    Setting::new("group.share.assignors", OneOf(&["simple"]), "simple")
        .help("How a share group's partitions are divided among its members."),
    Setting::new("group.share.max.size", Int(1, 1000), "200").help("The most members in one share group."),
    Setting::new("group.share.max.share.sessions", int_from(1), "2000")
        .help("The most share sessions. Each share consumer needs one."),
];

/// What follows `group.share.` in the keys that have a `min.` and a `max.` beside them.
const BOUNDED: [&str; 6] = [
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "record.lock.duration.ms",
    "delivery.count.limit",
    "partition.max.record.locks",
    "assignment.interval.ms",
];

/// Limits and timing of share groups. A group's own config overrides most of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareSettings {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub record_lock_duration_ms: i32,
    pub delivery_count_limit: i32,
    pub partition_max_record_locks: i32,
    pub assignment_interval_ms: i32,
    pub max_size: usize,
    pub max_groups: usize,
    /// Over all groups.
    pub max_members: usize,
    pub max_sessions: usize,
}

impl ShareSettings {
    pub(super) fn read(values: &Values) -> Result<Self, SettingsError> {
        for name in BOUNDED {
            let key = format!("group.share.{name}");
            values.require_order(&format!("group.share.min.{name}"), &key)?;
            values.require_order(&key, &format!("group.share.max.{name}"))?;
        }
        values.require_below("group.share.heartbeat.interval.ms", "group.share.session.timeout.ms")?;
        values.require_order("group.share.max.size", "group.share.max.share.sessions")?;
        Ok(Self {
            session_timeout_ms: values.get("group.share.session.timeout.ms"),
            heartbeat_interval_ms: values.get("group.share.heartbeat.interval.ms"),
            record_lock_duration_ms: values.get("group.share.record.lock.duration.ms"),
            delivery_count_limit: values.get("group.share.delivery.count.limit"),
            partition_max_record_locks: values.get("group.share.partition.max.record.locks"),
            assignment_interval_ms: values.get("group.share.assignment.interval.ms"),
            max_size: values.get("group.share.max.size"),
            max_groups: values.get("max.groups"),
            max_members: values.get("max.group.members"),
            max_sessions: values.get("group.share.max.share.sessions"),
        })
    }
}

impl Default for ShareSettings {
    fn default() -> Self {
        Self::read(&Values::default()).expect("the defaults are valid")
    }
}
