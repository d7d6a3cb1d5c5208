//! A topic's effective config.

use super::schema::{Overrides, bare, items, typed};
use super::topic::TABLE;
use super::values::Values;
use super::{Role, SettingsError};
use crate::batch::{Codec, Levels};

/// RocketMQ and Kafka's topic key allow a retention of 0, but as a broker's default it would empty every topic.
pub(super) const ZERO_RETENTION: &str = "expected at least 1, or -1 to keep records for ever";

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
    pub max_decompressed_record_bytes: usize,
    /// `None` keeps each producer's codec.
    pub codec: Option<Codec>,
    pub levels: Levels,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// A topic's override is kept as given, so it can exceed the number of replicas.
    pub min_insync_replicas: i32,
    pub indexes_keys: bool,
    pub expires_records: bool,
    pub role: Role,
}

impl TopicConfig {
    /// This config with a topic's own keys applied. The error is a message for INVALID_CONFIG.
    ///
    /// Only the overrides decide whether it fails, so a stored topic loads under any broker settings.
    pub fn with_overrides(&self, overrides: &Overrides) -> Result<TopicConfig, String> {
        let mut config = self.clone();
        for (name, text) in overrides {
            let Some(setting) = TABLE.iter().find(|setting| setting.name == name) else {
                return Err(format!("Unknown topic config name: {}", bare(name)));
            };
            let value = setting.check(text)?;
            if name == "remote.storage.enable" && value == "true" {
                return Err(setting.invalid(text, "this broker has no tiered storage"));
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
        config.role = Role::read(overrides)?;
        if config.expires_records && config.role != Role::Plain {
            return Err("ttl.enable belongs on a view's source, or on a delay topic's target.".to_owned());
        }
        if config.excludes_compaction() && config.cleanup_compact {
            if overrides.contains_key("cleanup.policy") {
                return Err(Self::NOT_COMPACTED.to_owned());
            }
            // A default that came later must not compact pending records away.
            config.cleanup_compact = false;
        }
        Ok(config)
    }

    pub const NOT_COMPACTED: &str = "A topic with ttl.enable or delay.target needs cleanup.policy=delete.";

    pub fn excludes_compaction(&self) -> bool {
        self.expires_records || self.role.delay_ms().is_some()
    }

    /// Checks the broker keys that topics inherit, as far as their rows cannot.
    pub(super) fn check_defaults(values: &Values) -> Result<(), SettingsError> {
        values.require_order("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")?;
        let retention = TABLE.iter().find(|setting| setting.name == "retention.ms");
        match retention.and_then(|setting| values.strongest(setting)) {
            Some((given, _)) if given.text == "0" => Err(given.invalid(ZERO_RETENTION)),
            _ => Ok(()),
        }
    }

    /// The config of a topic with no overrides.
    pub(super) fn read(values: &Values) -> Self {
        let mut config = Self::BLANK;
        for setting in TABLE {
            if let Some(value) = values.inherited(setting) {
                config.apply(setting.name, &value);
            }
        }
        // The two may have been set at different times. The one that keeps records wins.
        config.max_compaction_lag_ms = config.max_compaction_lag_ms.max(config.min_compaction_lag_ms);
        config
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
        max_decompressed_record_bytes: 0,
        codec: None,
        levels: Levels::DEFAULT,
        log_append_time: false,
        timestamp_before_max_ms: 0,
        timestamp_after_max_ms: 0,
        min_insync_replicas: 0,
        indexes_keys: false,
        expires_records: false,
        role: Role::Plain,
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
            "max.decompressed.message.bytes" => self.max_decompressed_record_bytes = typed(value),
            "compression.type" if value == "uncompressed" => self.codec = Some(Codec::None),
            "compression.type" => {
                self.codec = Codec::ALL.into_iter().find(|codec| codec.to_string() == value)
            }
            "compression.gzip.level" => self.levels.gzip = typed(value),
            "compression.zstd.level" => self.levels.zstd = typed(value),
            "message.timestamp.type" => self.log_append_time = value == "LogAppendTime",
            "message.timestamp.before.max.ms" => self.timestamp_before_max_ms = typed(value),
            "message.timestamp.after.max.ms" => self.timestamp_after_max_ms = typed(value),
            "min.insync.replicas" => self.min_insync_replicas = typed(value),
            "index.keys" => self.indexes_keys = typed(value),
            "ttl.enable" => self.expires_records = typed(value),
            _ => {}
        }
    }
}

impl Default for TopicConfig {
    fn default() -> Self {
        Self::read(&Values::default())
    }
}
