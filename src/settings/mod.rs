//! Typed settings, layered as defaults, file, environment and explicit values.
//!
//! `broker` and `topic` hold the tables that define every key. A `Settings` has passed all of their
//! checks, so the rest of the crate reads its fields without validating them again.

mod authorizer;
mod broker;
mod broker_config;
mod builder;
mod cluster;
mod connections;
mod describe;
mod edit;
mod error;
mod group;
mod group_config;
mod groups;
mod kafka_only;
mod layers;
mod listeners;
pub mod logger;
#[cfg(test)]
mod manual;
mod offset_reset;
mod roles;
mod schema;
mod scoped;
mod secret;
mod security;
mod shares;
mod store;
pub mod subscription;
#[cfg(test)]
mod tests;
mod topic;
mod topic_config;
mod transactions;
mod values;
mod warnings;

pub use authorizer::AuthorizerSettings;
pub use broker_config::{BrokerConfig, Scope};
pub use builder::SettingsBuilder;
pub use cluster::{Ack, Addresses, Authority, ClusterSettings, MAX_MEMBERS};
pub use connections::{ConnectionLimit, ConnectionLimits};
pub use describe::{Described, Source, Synonym};
pub use edit::Edit;
pub use error::SettingsError;
pub use group_config::GroupConfig;
pub use groups::GroupSettings;
pub use listeners::{AdminListener, DEFAULT_ADMIN_LISTENER, Listener};
pub use roles::Role;
pub use schema::Overrides;
#[cfg(feature = "unstable")]
pub use schema::ValueType;
pub use secret::Secret;
pub use security::{
    ClientAuth, ClientLogin, ClientSettings, ClientTls, FirstUser, Mechanism, Pem, SaslSettings, Security,
    Stores, TlsSettings, TokenSettings, conversion_advice,
};
pub use shares::ShareSettings;
pub use store::{FlushMode, StoreSettings};
pub use topic_config::TopicConfig;
pub use transactions::TransactionSettings;

use std::sync::Arc;

use values::Values;

/// Everything a broker needs in order to start.
///
/// The default listens on 127.0.0.1:9092, keeps data in `./data` and syncs before it acknowledges.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) node_id: i32,
    pub(crate) rack: Option<String>,
    /// The id that a new data directory adopts.
    pub(crate) cluster_id: Option<String>,
    /// `None` for a lone broker.
    pub(crate) cluster: Option<ClusterSettings>,
    /// Those for clients. Only a controller that is no broker has none.
    pub(crate) listeners: Vec<Listener>,
    pub(crate) admin_listener: Option<AdminListener>,
    pub(crate) first_users: Vec<FirstUser>,
    pub(crate) num_partitions: i32,
    pub(crate) default_replication_factor: i16,
    /// Whether a topic that asks for more copies than there are brokers is made with fewer.
    pub(crate) caps_replication_factor: bool,
    pub(crate) auto_create_topics: bool,
    pub(crate) delete_topic_enable: bool,
    /// Over all topics.
    pub(crate) max_partitions: usize,
    pub(crate) partitions_per_page: i32,
    pub(crate) socket_request_max_bytes: usize,
    pub(crate) queued_max_request_bytes: Option<usize>,
    buffered_max_bytes: Option<usize>,
    /// Negative when idle connections stay open.
    pub(crate) connections_max_idle_ms: i64,
    /// How much of its rate a client may use at once.
    pub(crate) quota_burst_ms: i64,
    pub(crate) fetch_max_bytes: usize,
    pub(crate) fetch_session_slots: usize,
    pub(crate) producer_state_max_bytes: usize,
    /// `None` if ACLs are switched off.
    pub(crate) authorizer: Option<AuthorizerSettings>,
    pub(crate) store: StoreSettings,
    pub(crate) transactions: TransactionSettings,
    pub(crate) groups: GroupSettings,
    pub(crate) shares: ShareSettings,
    /// What can change while the broker runs, as it is before any change. The catalog has what is in force.
    pub(crate) broker_config: Arc<BrokerConfig>,
    warnings: Vec<String>,
}

impl Settings {
    /// Starts from the defaults. Nothing is read from a file or the environment unless asked for.
    pub fn builder() -> SettingsBuilder {
        SettingsBuilder::default()
    }

    /// What the operator should be told, one line each: keys without effect and values that were capped.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The size of the memory budget.
    pub(crate) fn buffered_bytes(&self) -> usize {
        self.buffered_max_bytes.unwrap_or_else(|| crate::memory::usable_bytes() / 2)
    }

    /// For tests, which need sizes far below what an operator may set.
    #[cfg(feature = "unstable")]
    #[doc(hidden)]
    pub fn store_mut(&mut self) -> &mut StoreSettings {
        &mut self.store
    }

    /// For tests, which run a member without a node around it.
    #[cfg(feature = "unstable")]
    #[doc(hidden)]
    pub fn cluster(&self) -> Option<&ClusterSettings> {
        self.cluster.as_ref()
    }

    /// Those of the listeners, and then that of the admin listener.
    pub(crate) fn securities(&self) -> impl Iterator<Item = &Security> {
        securities(&self.listeners, self.admin_listener.as_ref())
    }

    fn read(values: Values, warnings: Vec<String>) -> Result<Self, SettingsError> {
        let is_broker = cluster::is_broker(&values);
        let listeners = if is_broker { listeners::read(&values)? } else { Vec::new() };
        // The admin API has its users and ACLs from a broker's log.
        let admin_listener = if is_broker { listeners::read_admin(&values, &listeners)? } else { None };
        let cluster = ClusterSettings::read(&values, &listeners)?;
        let with_tls = securities(&listeners, admin_listener.as_ref()).filter(|it| it.tls.is_some());
        let tls_listeners = with_tls.map(|it| it.listener.clone()).collect();
        Ok(Self {
            node_id: values.get("node.id"),
            rack: values.optional("broker.rack"),
            cluster_id: values.optional("cluster.id"),
            cluster,
            listeners,
            admin_listener,
            first_users: security::first_users(&values)?,
            num_partitions: values.get("num.partitions"),
            default_replication_factor: values.get("default.replication.factor"),
            caps_replication_factor: values.get("replication.factor.cap.enable"),
            auto_create_topics: values.get("auto.create.topics.enable"),
            delete_topic_enable: values.get("delete.topic.enable"),
            max_partitions: values.get("max.partitions"),
            partitions_per_page: values.get("max.request.partition.size.limit"),
            socket_request_max_bytes: values.get("socket.request.max.bytes"),
            queued_max_request_bytes: usize::try_from(values.get::<i64>("queued.max.request.bytes"))
                .ok()
                .filter(|&bytes| bytes > 0),
            buffered_max_bytes: values.optional("buffered.max.bytes"),
            connections_max_idle_ms: values.get("connections.max.idle.ms"),
            quota_burst_ms: (values.get::<i64>("quota.window.num") - 1)
                .saturating_mul(values.get::<i64>("quota.window.size.seconds") * 1000),
            fetch_max_bytes: values.get("fetch.max.bytes"),
            fetch_session_slots: values.get("max.incremental.fetch.session.cache.slots"),
            producer_state_max_bytes: values.get("producer.state.max.bytes"),
            authorizer: AuthorizerSettings::read(&values)?,
            store: StoreSettings::read(&values)?,
            transactions: TransactionSettings::read(&values),
            groups: GroupSettings::read(&values)?,
            shares: ShareSettings::read(&values)?,
            broker_config: Arc::new(BrokerConfig::read(values, tls_listeners)?),
            warnings,
        })
    }
}

fn securities<'a>(
    listeners: &'a [Listener],
    admin: Option<&'a AdminListener>,
) -> impl Iterator<Item = &'a Security> {
    listeners.iter().map(|it| &it.security).chain(admin.map(|it| &it.access.security))
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(Values::default(), Vec::new()).expect("the defaults are valid")
    }
}
