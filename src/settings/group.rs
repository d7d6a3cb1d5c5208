//! The table of group configs: every key of Apache Kafka 4.4, with its type, default and bounds.

use super::kafka_only::{NO_OFFLOAD, NO_STREAMS_GROUPS};
use super::schema::Kind::{Boolean, Names, OffsetReset, OneOf, Text};
use super::schema::{Setting, int_from, long_from};
use super::topic::NO_DEAD_LETTERS;

/// A key that a group inherits from the broker key of the same name behind `group.`.
macro_rules! inherited {
    ($name:literal, $kind:expr, $default:literal) => {
        Setting::new($name, $kind, $default).fallbacks(&[(concat!("group.", $name), 1)])
    };
}

pub(super) const TABLE: &[Setting] = &[
    inherited!("consumer.session.timeout.ms", int_from(1), "45000")
        .help("How long a member of a consumer group may stay silent."),
    inherited!("consumer.heartbeat.interval.ms", int_from(1), "5000")
        .help("How often the members of a consumer group are told to send a heartbeat."),
    inherited!("share.session.timeout.ms", int_from(1), "45000")
        .help("How long a member of a share group may stay silent."),
    inherited!("share.heartbeat.interval.ms", int_from(1), "5000")
        .help("How often the members of a share group are told to send a heartbeat."),
    inherited!("share.record.lock.duration.ms", int_from(1000), "30000")
        .help("How long a member holds a record before it is given to another."),
    inherited!("share.delivery.count.limit", int_from(2), "5")
        .help("How many times a record is delivered before it is given up."),
    inherited!("share.partition.max.record.locks", int_from(100), "2000")
        .help("How many records of one partition can be in flight."),
    Setting::new("share.renew.acknowledge.enable", Boolean, "true")
        .help("Whether a member may renew its hold on a record."),
    Setting::new("share.auto.offset.reset", OffsetReset, "latest")
        .help("Where a share group starts in a partition that is new to it."),
    Setting::new("share.isolation.level", OneOf(&["read_committed", "read_uncommitted"]), "read_uncommitted")
        .help("Whether a share group gets the records of open and aborted transactions."),
    inherited!("consumer.assignment.interval.ms", int_from(0), "1000")
        .help("The least time between two assignments of a consumer group."),
    inherited!("consumer.assignor.offload.enable", Boolean, "true").inert(NO_OFFLOAD).hidden(),
    inherited!("share.assignment.interval.ms", int_from(0), "1000")
        .help("The least time between two assignments of a share group."),
    inherited!("share.assignor.offload.enable", Boolean, "true").inert(NO_OFFLOAD).hidden(),
    Setting::new("errors.deadletterqueue.topic.name", Text, "").inert(NO_DEAD_LETTERS),
    Setting::new("errors.deadletterqueue.copy.record.enable", Boolean, "false").inert(NO_DEAD_LETTERS),
    inherited!("streams.session.timeout.ms", int_from(1), "45000").inert(NO_STREAMS_GROUPS),
    inherited!("streams.heartbeat.interval.ms", int_from(1), "5000").inert(NO_STREAMS_GROUPS),
    inherited!("streams.num.standby.replicas", int_from(0), "0").inert(NO_STREAMS_GROUPS),
    inherited!("streams.initial.rebalance.delay.ms", int_from(0), "3000").inert(NO_STREAMS_GROUPS),
    inherited!("streams.assignment.interval.ms", int_from(0), "1000").inert(NO_STREAMS_GROUPS),
    inherited!("streams.rack.aware.assignment.tags", Names, "").inert(NO_STREAMS_GROUPS),
    Setting::new("streams.assignor.name", OneOf(&["sticky"]), "sticky")
        .fallbacks(&[("group.streams.assignors", 1)])
        .inert(NO_STREAMS_GROUPS),
    inherited!("streams.assignor.offload.enable", Boolean, "true").inert(NO_STREAMS_GROUPS).hidden(),
    inherited!("streams.task.offset.interval.ms", int_from(1), "60000").inert(NO_STREAMS_GROUPS).hidden(),
    inherited!("streams.num.warmup.replicas", int_from(0), "2").inert(NO_STREAMS_GROUPS).hidden(),
    inherited!("streams.acceptable.recovery.lag", long_from(0), "10000").inert(NO_STREAMS_GROUPS).hidden(),
];

/// Kafka's default bounds. The broker's `group.KIND.min.REST` and `group.KIND.max.REST` replace those of the
/// key `KIND.REST`, where its table has them.
pub(super) const BOUNDS: &[(&str, i64, i64)] = &[
    ("consumer.session.timeout.ms", 45_000, 60_000),
    ("consumer.heartbeat.interval.ms", 5000, 15_000),
    ("consumer.assignment.interval.ms", 0, 15_000),
    ("share.session.timeout.ms", 45_000, 60_000),
    ("share.heartbeat.interval.ms", 5000, 15_000),
    ("share.record.lock.duration.ms", 15_000, 60_000),
    ("share.delivery.count.limit", 2, 10),
    ("share.partition.max.record.locks", 100, 4000),
    ("share.assignment.interval.ms", 0, 15_000),
    ("streams.session.timeout.ms", 45_000, 60_000),
    ("streams.heartbeat.interval.ms", 5000, 15_000),
    ("streams.assignment.interval.ms", 0, 15_000),
    ("streams.num.standby.replicas", 0, 2),
    ("streams.num.warmup.replicas", 0, 20),
    ("streams.task.offset.interval.ms", 15_000, i32::MAX as i64),
];

pub(super) fn find(key: &str) -> Option<&'static Setting> {
    TABLE.iter().find(|setting| setting.name == key)
}
