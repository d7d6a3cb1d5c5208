//! The configs that an administrator can give one group.
//!
//! A value must lie within the broker's bounds when it is set. If those narrow later, it is moved inside them.

use super::schema::{Overrides, Setting, bare, items, typed};
use super::{BrokerConfig, group, offset_reset};

/// One group's overrides. `None` leaves a value to the broker's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupConfig {
    pub consumer_session_timeout_ms: Option<i32>,
    pub consumer_heartbeat_interval_ms: Option<i32>,
    pub consumer_assignment_interval_ms: Option<i32>,
    pub share_assignment_interval_ms: Option<i32>,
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

impl BrokerConfig {
    pub fn group_config(&self, overrides: &Overrides) -> GroupConfig {
        let own = |key| self.group_override(group::find(key)?, overrides);
        let number = |key| own(key).map(|value| typed(&value));
        GroupConfig {
            consumer_session_timeout_ms: number("consumer.session.timeout.ms"),
            consumer_heartbeat_interval_ms: number("consumer.heartbeat.interval.ms"),
            consumer_assignment_interval_ms: number("consumer.assignment.interval.ms"),
            share_assignment_interval_ms: number("share.assignment.interval.ms"),
            share_session_timeout_ms: number("share.session.timeout.ms"),
            share_heartbeat_interval_ms: number("share.heartbeat.interval.ms"),
            share_record_lock_duration_ms: number("share.record.lock.duration.ms"),
            share_delivery_count_limit: number("share.delivery.count.limit"),
            share_partition_max_record_locks: number("share.partition.max.record.locks"),
            share_renew_acknowledge_enable: own("share.renew.acknowledge.enable").map(|value| typed(&value)),
            share_look_back_ms: own("share.auto.offset.reset")
                .and_then(|it| offset_reset::look_back_ms(&it)?),
            share_reads_committed: own("share.isolation.level").is_some_and(|it| it == "read_committed"),
        }
    }

    /// Fills in the defaults that can change while the broker runs.
    pub fn complete(&self, mut config: GroupConfig) -> GroupConfig {
        config.consumer_assignment_interval_ms.get_or_insert(self.consumer_assignment_interval_ms);
        config.share_assignment_interval_ms.get_or_insert(self.share_assignment_interval_ms);
        config
    }

    /// The error is a message for INVALID_CONFIG.
    pub fn check_group(&self, overrides: &Overrides) -> Result<(), String> {
        for (key, text) in overrides {
            let setting =
                group::find(key).ok_or_else(|| format!("Unknown group config name: {}", bare(key)))?;
            let value = setting.check(text)?;
            let why = match (key.as_str(), self.bounds(key)) {
                (_, Some((min, max))) if !(min..=max).contains(&typed(&value)) => {
                    format!("this broker allows {min} to {max}")
                }
                ("errors.deadletterqueue.topic.name", _) if value.starts_with("__") => {
                    "the name must not start with __".to_owned()
                }
                ("streams.rack.aware.assignment.tags", _) if items(&value).count() < items(text).count() => {
                    "a tag is repeated".to_owned()
                }
                _ => continue,
            };
            return Err(setting.invalid(text, &why));
        }
        for kind in ["consumer", "share", "streams"] {
            let [session_ms, heartbeat_ms] = ["session.timeout.ms", "heartbeat.interval.ms"].map(|rest| {
                let setting = group::find(&format!("{kind}.{rest}")).expect("each kind of group has both");
                let own = self.group_override(setting, overrides);
                typed::<i64>(own.as_deref().unwrap_or_else(|| self.group_default(setting)))
            });
            if session_ms <= heartbeat_ms {
                return Err(format!(
                    "{kind}.session.timeout.ms ({session_ms}) must be greater than \
                     {kind}.heartbeat.interval.ms ({heartbeat_ms})"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn group_override(&self, setting: &Setting, overrides: &Overrides) -> Option<String> {
        let value = setting.kind.normalize(overrides.get(setting.name)?)?;
        Some(match self.bounds(setting.name) {
            Some((min, max)) => typed::<i64>(&value).max(min).min(max).to_string(),
            None => value,
        })
    }

    pub(super) fn group_default(&self, setting: &Setting) -> &str {
        let inherited = setting.fallbacks.first().and_then(|(name, _)| self.in_force.lookup(name));
        inherited.or(setting.default).expect("every group key has a default")
    }

    /// None of the bounds can change while the broker runs.
    pub(super) fn bounds(&self, key: &str) -> Option<(i64, i64)> {
        let &(_, min, max) = group::BOUNDS.iter().find(|(name, ..)| *name == key)?;
        let (kind, rest) = key.split_once('.')?;
        let bound =
            |end, default| self.started.lookup(&format!("group.{kind}.{end}.{rest}")).map_or(default, typed);
        Some((bound("min", min), bound("max", max)))
    }
}
