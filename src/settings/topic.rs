//! The table of topic configs, and a topic's effective config.
//!
//! Every key of Apache Kafka 4.4 is here, with Kafka's type, default and valid values, because
//! applications set keys such as `segment.bytes` on their own and fail if one is refused.

use std::collections::BTreeMap;

use super::SettingsError;
use super::schema::Kind::{AnyOf, Boolean, GzipLevel, Int, OneOf, Ratio, Replicas};
use super::schema::{Setting, bare, int_from, items, long_from, typed};
use super::values::Values;

const NEVER: &str = "9223372036854775807";
const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

pub(super) const SHARED_SEGMENTS: &str = "No effect: all topics share the CommitLog's segments.";
const STORED_AS_SENT: &str = "No effect: batches are stored as the producer compressed them.";
const FLUSH_MODE_DECIDES: &str = "No effect: flushDiskType alone decides when data is synced.";
const ONE_COPY: &str = "No effect: there are no other replicas.";
const NO_TIERS: &str = "No effect: there is no tiered storage.";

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
        .help("The largest record batch, as sent."),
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
        .help("The copies that a write with acks=all must reach."),
    Setting::new(
        "compression.type",
        OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]),
        "producer",
    )
    .fallbacks(&[("compression.type", 1)])
    .inert(STORED_AS_SENT),
    Setting::new("compression.gzip.level", GzipLevel, "-1")
        .fallbacks(&[("compression.gzip.level", 1)])
        .inert(STORED_AS_SENT),
    Setting::new("compression.lz4.level", Int(1, 17), "9")
        .fallbacks(&[("compression.lz4.level", 1)])
        .inert(STORED_AS_SENT),
    Setting::new("compression.zstd.level", Int(-131_072, 22), "3")
        .fallbacks(&[("compression.zstd.level", 1)])
        .inert(STORED_AS_SENT),
    Setting::new("max.decompressed.message.bytes", Int(1, 2_147_483_639), "2147483639")
        .fallbacks(&[("max.decompressed.message.bytes", 1)])
        .inert("No effect: one bound on decompression applies to all topics."),
    Setting::new("flush.messages", long_from(1), NEVER)
        .fallbacks(&[("log.flush.interval.messages", 1)])
        .inert(FLUSH_MODE_DECIDES),
    Setting::new("flush.ms", long_from(0), NEVER)
        .fallbacks(&[("log.flush.interval.ms", 1)])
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
        .inert(ONE_COPY),
    Setting::new("leader.replication.throttled.replicas", Replicas, "").inert(ONE_COPY),
    Setting::new("follower.replication.throttled.replicas", Replicas, "").inert(ONE_COPY),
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
    Setting::new("errors.deadletterqueue.group.enable", Boolean, "false")
        .inert("No effect: there are no dead-letter queues."),
];

/// The config that a topic runs with: its overrides on top of the broker's defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub cleanup_delete: bool,
    pub cleanup_compact: bool,
    /// -1 keeps records for ever.
    pub retention_ms: i64,
    /// Per partition. Negative means no limit.
    pub retention_bytes: i64,
    pub segment_ms: i64,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub max_message_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// A topic's override is kept as given, so it can exceed the number of replicas.
    pub min_insync_replicas: i32,
}

impl TopicConfig {
    /// This config with a topic's own keys applied. The error is a message for INVALID_CONFIG.
    ///
    /// Only the overrides decide whether it fails, so a stored topic loads under any broker settings.
    pub fn with_overrides(&self, overrides: &BTreeMap<String, String>) -> Result<TopicConfig, String> {
        let mut config = self.clone();
        for (name, text) in overrides {
            let Some(setting) = TABLE.iter().find(|setting| setting.name == name) else {
                return Err(format!("Unknown topic config name: {}", bare(name)));
            };
            let invalid = |why: &str| format!("Invalid value {} for configuration {name}: {why}", bare(text));
            let Some(value) = setting.kind.normalize(text) else {
                return Err(invalid(&format!("expected {}", setting.kind.expected())));
            };
            if name == "remote.storage.enable" && value == "true" {
                return Err(invalid("this broker has no tiered storage"));
            }
            config.apply(name, &value);
        }
        let (min_ms, max_ms) = (config.min_compaction_lag_ms, config.max_compaction_lag_ms);
        if min_ms > max_ms {
            // An inherited bound gives way to the topic's own.
            if !overrides.contains_key("max.compaction.lag.ms") {
                config.max_compaction_lag_ms = min_ms;
            } else if !overrides.contains_key("min.compaction.lag.ms") {
                config.min_compaction_lag_ms = max_ms;
            } else {
                return Err(format!(
                    "min.compaction.lag.ms ({min_ms}) must not exceed max.compaction.lag.ms ({max_ms})"
                ));
            }
        }
        Ok(config)
    }

    /// The config of a topic with no overrides.
    pub(super) fn read(values: &Values) -> Result<Self, SettingsError> {
        values.require_order("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")?;
        let mut config = Self::BLANK;
        for setting in TABLE {
            let Some(value) = values.inherited(setting) else { continue };
            // RocketMQ and Kafka's topic key allow 0, but as a broker's default it would empty every topic.
            if let ("retention.ms", "0", Some((given, _))) =
                (setting.name, &*value, values.strongest(setting))
            {
                return Err(given.invalid("expected at least 1, or -1 to keep records for ever"));
            }
            config.apply(setting.name, &value);
        }
        Ok(config)
    }

    /// Where `read` starts; the table then supplies every field.
    const BLANK: Self = Self {
        cleanup_delete: false,
        cleanup_compact: false,
        retention_ms: 0,
        retention_bytes: 0,
        segment_ms: 0,
        delete_retention_ms: 0,
        min_compaction_lag_ms: 0,
        max_compaction_lag_ms: 0,
        min_cleanable_dirty_ratio: 0.0,
        max_message_bytes: 0,
        log_append_time: false,
        timestamp_before_max_ms: 0,
        timestamp_after_max_ms: 0,
        min_insync_replicas: 0,
    };

    fn apply(&mut self, name: &str, value: &str) {
        match name {
            "cleanup.policy" => {
                self.cleanup_delete = items(value).any(|policy| policy == "delete");
                self.cleanup_compact = items(value).any(|policy| policy == "compact");
            }
            "retention.ms" => self.retention_ms = typed(value),
            "retention.bytes" => self.retention_bytes = typed(value),
            "segment.ms" => self.segment_ms = typed(value),
            "delete.retention.ms" => self.delete_retention_ms = typed(value),
            "min.compaction.lag.ms" => self.min_compaction_lag_ms = typed(value),
            "max.compaction.lag.ms" => self.max_compaction_lag_ms = typed(value),
            "min.cleanable.dirty.ratio" => self.min_cleanable_dirty_ratio = typed(value),
            "max.message.bytes" => self.max_message_bytes = typed(value),
            "message.timestamp.type" => self.log_append_time = value == "LogAppendTime",
            "message.timestamp.before.max.ms" => self.timestamp_before_max_ms = typed(value),
            "message.timestamp.after.max.ms" => self.timestamp_after_max_ms = typed(value),
            "min.insync.replicas" => self.min_insync_replicas = typed(value),
            _ => {}
        }
    }
}

impl Default for TopicConfig {
    fn default() -> Self {
        Self::read(&Values::default()).expect("the defaults are valid")
    }
}
