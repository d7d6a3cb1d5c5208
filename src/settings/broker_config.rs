//! The broker's keys as they are in force: what it was started with, under what was set while it ran.
//!
//! A key set for this node beats one set for the cluster, which beats the settings of the start.

use std::sync::Arc;

use super::schema::{Overrides, bare, items, typed};
use super::topic_config::ZERO_RETENTION;
use super::values::Values;
use super::{SettingsError, TopicConfig, kafka_only, scoped, security};

/// For whom a broker key was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Node,
}

pub struct BrokerConfig {
    pub topic_defaults: Arc<TopicConfig>,
    pub producer_id_expiration_ms: i64,
    pub(super) consumer_assignment_interval_ms: i32,
    pub(super) share_assignment_interval_ms: i32,
    pub(super) started: Arc<Values>,
    pub(super) cluster: Arc<Overrides>,
    pub(super) node: Arc<Overrides>,
    pub(super) in_force: Values,
    tls_listeners: Arc<[String]>,
}

impl BrokerConfig {
    pub(super) fn read(started: Values, tls_listeners: Arc<[String]>) -> Result<Self, SettingsError> {
        TopicConfig::check_defaults(&started)?;
        Ok(Self { tls_listeners, ..Self::new(Arc::new(started), Arc::default(), Arc::default()) })
    }

    fn new(started: Arc<Values>, cluster: Arc<Overrides>, node: Arc<Overrides>) -> Self {
        let in_force = Values::clone(&started).under(&cluster).under(&node);
        Self {
            topic_defaults: Arc::new(TopicConfig::read(&in_force)),
            producer_id_expiration_ms: in_force.get("producer.id.expiration.ms"),
            consumer_assignment_interval_ms: in_force.get("group.consumer.assignment.interval.ms"),
            share_assignment_interval_ms: in_force.get("group.share.assignment.interval.ms"),
            started,
            cluster,
            node,
            in_force,
            tls_listeners: Arc::default(),
        }
    }

    /// This config with one scope's overrides replaced.
    #[must_use]
    pub fn with(&self, scope: Scope, overrides: Arc<Overrides>) -> Self {
        let changed = match scope {
            Scope::Cluster => Self::new(self.started.clone(), overrides, self.node.clone()),
            Scope::Node => Self::new(self.started.clone(), self.cluster.clone(), overrides),
        };
        Self { tls_listeners: self.tls_listeners.clone(), ..changed }
    }

    /// What a broker resource of this name means here. `None` is some other broker.
    pub fn scope_named(&self, name: &str) -> Option<Scope> {
        let is_own = || name.parse() == Ok(self.started.get::<i32>("node.id"));
        if name.is_empty() { Some(Scope::Cluster) } else { is_own().then_some(Scope::Node) }
    }

    /// Checks one key that a client wants to set. As in Kafka, one that nobody knows is accepted.
    pub fn check_override(&self, scope: Scope, name: &str, text: &str) -> Result<(), String> {
        if let Some((_, setting)) = scoped::find(name).filter(|(_, row)| security::is_reloadable(row)) {
            return self.check_store_key(scope, name).and_then(|()| setting.check(text).map(drop));
        }
        let setting = match scoped::row(name) {
            Some(setting) if setting.is_dynamic => setting,
            None if !kafka_only::is_fixed(name) => return Ok(()),
            _ => {
                return Err(format!(
                    "Cannot update these configs dynamically: [{}]. It is read only when the broker starts.",
                    bare(name)
                ));
            }
        };
        let value = setting.check(text)?;
        if let Some((min, max)) = name.strip_prefix("group.").and_then(|key| self.bounds(key))
            && !(min..=max).contains(&typed(&value))
        {
            return Err(setting.invalid(text, &format!("this broker allows {min} to {max}")));
        }
        match (name, &*value) {
            ("log.retention.ms", "0") => Err(setting.invalid(text, ZERO_RETENTION)),
            ("log.cleanup.policy", policies) if items(policies).count() < items(text).count() => {
                Err(setting.invalid(text, "a policy is repeated"))
            }
            _ => Ok(()),
        }
    }

    fn check_store_key(&self, scope: Scope, name: &str) -> Result<(), String> {
        let names =
            |listener: &String| scoped::find(name).is_some_and(|(own, _)| own == scoped::fold(listener));
        if scope == Scope::Cluster {
            Err(format!("{} can be set only for one broker.", bare(name)))
        } else if !self.tls_listeners.iter().any(names) {
            Err(format!("{} names no listener that uses TLS.", bare(name)))
        } else {
            Ok(())
        }
    }
}

/// Leaves the overrides out, since one that nobody knows may be a password.
impl std::fmt::Debug for BrokerConfig {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("BrokerConfig").field("in_force", &self.in_force).finish_non_exhaustive()
    }
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::read(Values::default(), Arc::default()).expect("the defaults are valid")
    }
}
