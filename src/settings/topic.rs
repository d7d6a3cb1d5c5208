//! The table of topic configs.
//!
//! Every key of Apache Kafka 4.4 is here, with Kafka's type, default and valid values, because
//! applications set keys such as `segment.bytes` on their own and fail if one is refused. Those of the
//! key index, views, delay topics and time to live are our own.

use super::schema::Kind::{AnyOf, Boolean, GzipLevel, Int, Long, OneOf, Ratio, Replicas, Text};
use super::schema::{Setting, int_from, long_from};
use crate::batch::MAX_DELAY_MS;

pub(super) const NEVER: &str = "9223372036854775807";
const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

pub(super) const SHARED_SEGMENTS: &str = "No effect: all topics share the CommitLog's segments.";
pub(super) const FLUSH_MODE_DECIDES: &str = "No effect: flushDiskType alone decides when data is synced.";
pub(super) const ONE_STREAM: &str = "No effect: a replica gets the whole log in one stream, unthrottled.";
pub(super) const NO_TIERS: &str = "No effect: there is no tiered storage.";
pub(super) const NO_DEAD_LETTERS: &str = "No effect: there are no dead-letter queues.";

pub(super) const TABLE: &[Setting] = &[
    Setting::new("cleanup.policy", AnyOf(&["compact", "delete"]), "delete")
        .fallbacks(&[("log.cleanup.policy", 1)])
        .help(
            "Whether old records expire (delete), give way to newer ones with their key (compact), or both.",
        ),
    Setting::new("retention.ms", long_from(-1), "604800000")
        .fallbacks(&[
            ("log.retention.ms", 1),
            ("log.retention.minutes", MINUTE_MS),
            ("log.retention.hours", HOUR_MS),
        ])
        .help("How long records are kept under the delete policy. -1 means for ever."),
    Setting::new("retention.bytes", long_from(i64::MIN), "-1")
        .fallbacks(&[("log.retention.bytes", 1)])
        .help("How many bytes a partition keeps under the delete policy. -1 means no limit."),
    Setting::new("segment.ms", long_from(1), "604800000")
        .fallbacks(&[("log.roll.ms", 1), ("log.roll.hours", HOUR_MS)])
        .help("How long records may stay in the open segment, where they are not cleaned."),
    Setting::new("delete.retention.ms", long_from(0), "86400000")
        .fallbacks(&[("log.cleaner.delete.retention.ms", 1)])
        .help("How long compaction keeps a tombstone."),
    Setting::new("min.compaction.lag.ms", long_from(0), "0")
        .fallbacks(&[("log.cleaner.min.compaction.lag.ms", 1)])
        .help("The age below which a record is not compacted."),
    Setting::new("max.compaction.lag.ms", long_from(1), NEVER)
        .fallbacks(&[("log.cleaner.max.compaction.lag.ms", 1)])
        .help("The age at which a record is due for compaction, however little else is."),
    Setting::new("min.cleanable.dirty.ratio", Ratio, "0.5")
        .fallbacks(&[("log.cleaner.min.cleanable.ratio", 1)])
        .help("The share of a partition that must be new before it is compacted again."),
    Setting::new("max.message.bytes", int_from(0), "1048588")
        .fallbacks(&[("message.max.bytes", 1)])
        .help("The largest record batch, both as sent and as stored."),
    Setting::new("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime")
        .fallbacks(&[("log.message.timestamp.type", 1)])
        .help("Whether records keep the producer's timestamp or get the broker's."),
    Setting::new("message.timestamp.before.max.ms", long_from(0), NEVER)
        .fallbacks(&[("log.message.timestamp.before.max.ms", 1)])
        .help("How far a producer's timestamp may lie behind the broker's clock."),
    Setting::new("message.timestamp.after.max.ms", long_from(0), "3600000")
        .fallbacks(&[("log.message.timestamp.after.max.ms", 1)])
        .help("How far a producer's timestamp may lie ahead of the broker's clock."),
    Setting::new("min.insync.replicas", int_from(1), "1")
        .fallbacks(&[("min.insync.replicas", 1)])
        .capped()
        .help(
            "The copies that a write with acks=all must reach. An in-sync set also reads the broker's key, at \
             the start only, as the fewest members that may commit, and takes 2 if it is not set.",
        ),
    Setting::new(
        "compression.type",
        OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]),
        "producer",
    )
    .fallbacks(&[("compression.type", 1)])
    .help("The codec that batches are stored in. With producer, each is stored as it was sent."),
    Setting::new("compression.gzip.level", GzipLevel, "-1")
        .fallbacks(&[("compression.gzip.level", 1)])
        .help("The level at which batches are recompressed with gzip. -1 means 6."),
    Setting::new("compression.lz4.level", Int(1, 17), "9")
        .fallbacks(&[("compression.lz4.level", 1)])
        .inert("No effect: lz4 is always written in its fast mode, which is Kafka's at level 9."),
    Setting::new("compression.zstd.level", Int(-131_072, 22), "3")
        .fallbacks(&[("compression.zstd.level", 1)])
        .help("The level at which batches are recompressed with zstd."),
    Setting::new("max.decompressed.message.bytes", Int(1, 2_147_483_639), "2147483639")
        .fallbacks(&[("max.decompressed.message.bytes", 1)])
        .help("The largest record that a producer may send in a compressed batch."),
    Setting::new("index.keys", Boolean, "true")
        .fallbacks(&[("messageIndexEnable", 1)])
        .help("Whether trunkline find can look records up by key."),
    Setting::optional("view.source", Text)
        .help("Makes the topic a read-only view of this one. Only a topic that was never written to can become one, and it stays one."),
    Setting::optional("view.filter", Text)
        .help("The tags that a view serves, joined by two vertical bars. By default, all records."),
    Setting::optional("view.header", Text).help("The header that holds a view's tags. By default, tag."),
    Setting::optional("delay.target", Text)
        .help("Makes the topic a delay topic, whose records reach this one when due."),
    Setting::optional("delay.ms", Long(0, MAX_DELAY_MS))
        .help("The delay of a record that has no header to give one. By default, none."),
    Setting::new("ttl.enable", Boolean, "false").help("Whether a record expires by its ttl-ms header."),
    Setting::new("flush.messages", long_from(1), NEVER)
        .fallbacks(&[("log.flush.interval.messages", 1)])
        .inert(FLUSH_MODE_DECIDES),
    Setting::new("flush.ms", long_from(0), NEVER)
        .fallbacks(&[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)])
        .inert(FLUSH_MODE_DECIDES),
    Setting::new("segment.bytes", int_from(1 << 20), "1073741824")
        .fallbacks(&[("log.segment.bytes", 1)])
        .inert(SHARED_SEGMENTS),
    Setting::optional("internal.segment.bytes", int_from(i32::MIN)).inert(SHARED_SEGMENTS),
    Setting::new("segment.index.bytes", int_from(4), "10485760")
        .fallbacks(&[("log.index.size.max.bytes", 1)])
        .inert(SHARED_SEGMENTS),
    Setting::new("segment.jitter.ms", long_from(0), "0")
        .fallbacks(&[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR_MS)])
        .inert(SHARED_SEGMENTS),
    Setting::new("file.delete.delay.ms", long_from(0), "60000")
        .fallbacks(&[("log.segment.delete.delay.ms", 1)])
        .inert(SHARED_SEGMENTS),
    Setting::new("preallocate", Boolean, "false").fallbacks(&[("log.preallocate", 1)]).inert(SHARED_SEGMENTS),
    Setting::new("index.interval.bytes", int_from(0), "4096")
        .fallbacks(&[("log.index.interval.bytes", 1)])
        .inert("No effect: every batch is indexed."),
    Setting::new("unclean.leader.election.enable", Boolean, "false")
        .fallbacks(&[("unclean.leader.election.enable", 1)])
        .help(
            "Whether an async set may elect a replica that lacks the latest writes. Only the broker's key \
             counts, and it is read at the start.",
        ),
    Setting::new("leader.replication.throttled.replicas", Replicas, "").inert(ONE_STREAM),
    Setting::new("follower.replication.throttled.replicas", Replicas, "").inert(ONE_STREAM),
    Setting::new("remote.storage.enable", Boolean, "false")
        .inert("Must be false: there is no tiered storage."),
    Setting::new("remote.log.copy.disable", Boolean, "false").inert(NO_TIERS),
    Setting::new("remote.log.delete.on.disable", Boolean, "false").inert(NO_TIERS),
    Setting::new("remote.copy.lag.bytes", long_from(-1), "-1")
        .fallbacks(&[("log.remote.copy.lag.bytes", 1)])
        .inert(NO_TIERS),
    Setting::new("remote.copy.lag.ms", long_from(-1), "0")
        .fallbacks(&[("log.remote.copy.lag.ms", 1)])
        .inert(NO_TIERS),
    Setting::new("local.retention.bytes", long_from(-2), "-2")
        .fallbacks(&[("log.local.retention.bytes", 1)])
        .inert(NO_TIERS),
    Setting::new("local.retention.ms", long_from(-2), "-2")
        .fallbacks(&[("log.local.retention.ms", 1)])
        .inert(NO_TIERS),
    Setting::new("errors.deadletterqueue.group.enable", Boolean, "false").inert(NO_DEAD_LETTERS),
];
