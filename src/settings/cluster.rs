//! Whether this node is part of a cluster, which part it plays, and where it finds the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::listeners::{self, Endpoint};
use super::schema::Kind::{AnyOf, Int, List, OneOf, Text};
use super::schema::{Setting, int_from, items, long_from, quoted};
use super::security::LinkSecurity;
use super::values::Values;
use super::{FlushMode, Listener, Settings, SettingsError};

/// The most members of one set.
pub const MAX_MEMBERS: usize = 9;

const VOTERS: &str = "controller.quorum.voters";
const MEMBERS: &str = "replication.members";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";
const ROLES: &str = "process.roles";
const SET: &str = "replication.set";
const ACK: &str = "replication.ack";
const ROLE: &str = "brokerRole";
const LISTENER: &str = "cluster.listener";
const ADVERTISED: &str = "cluster.advertised.listener";

pub(super) const ROWS: &[Setting] = &[
    Setting::optional(VOTERS, List).help(
        "The controllers, as ID@HOST:PORT of each one's cluster listener. With them, a set elects its own master.",
    ),
    Setting::optional(BOOTSTRAP, List).inert("No effect: the controllers are those in controller.quorum.voters."),
    Setting::optional(ROLES, AnyOf(&["broker", "controller"]))
        .help("What this node is. By default a broker, and a controller too if it is among the voters."),
    Setting::optional(MEMBERS, List)
        .help("For a set without a controller: all its nodes, as ID@HOST:PORT of each one's cluster listener."),
    Setting::optional(ROLE, OneOf(&["ASYNC_MASTER", "SYNC_MASTER", "SLAVE"]))
        .help("For a set without a controller: this node's role, until a promotion changes it."),
    Setting::optional(ACK, OneOf(&["async", "in-sync", "majority"])).help(
        "Who must hold a write before it is committed. The master's value counts. By default, what brokerRole \
         says, or else majority.",
    ),
    Setting::new(SET, Int(0, 1023), "0").help("The replica set that this node belongs to."),
    Setting::new("replication.set.size", Int(1, MAX_MEMBERS as i32), "3")
        .help("How many nodes a new set waits for before it elects its first master."),
    Setting::optional(LISTENER, Text).help(
        "Where to accept other nodes, as HOST:PORT. By default the listener in controller.listener.names, or else \
         this node's address among the voters or members.",
    ),
    Setting::optional(ADVERTISED, Text).help(
        "Where other nodes reach this one. By default its address among the voters or members, or else that of \
         cluster.listener.",
    ),
    Setting::new("broker.session.timeout.ms", int_from(100), "2000")
        .help("How long a node may be silent before the others go on without it."),
    Setting::new("replica.lag.time.max.ms", int_from(100), "10000")
        .help("How far a replica may trail its master and still be in sync."),
    Setting::new("replication.spare.bytes", long_from(0), "17179869184").help(
        "How much of the log's tail the cleaner leaves alone for a replica that lacks it. One that is further \
         behind copies the whole log.",
    ),
    Setting::new("replication.spare.ms", long_from(0), "3600000").help("The same limit, as an age."),
];

/// Who must hold a write before it is committed. The controller stores a variant by its number, so their order stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ack {
    /// The master.
    Async,
    /// Every member of the in-sync set.
    InSync,
    Majority,
}

impl Ack {
    /// Its value in `replication.ack`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Async => "async",
            Self::InSync => "in-sync",
            Self::Majority => "majority",
        }
    }
}

/// Node ids, each with the `HOST:PORT` of its cluster listener.
pub type Addresses = BTreeMap<i32, String>;

/// Who decides which member of a set is its master.
#[derive(Clone, Debug)]
pub enum Authority {
    Controller { voters: Addresses },
    Operator { members: Addresses, is_master: bool },
}

#[derive(Clone, Debug)]
pub struct ClusterSettings {
    pub authority: Authority,
    pub is_broker: bool,
    pub is_voter: bool,
    /// Empty for every interface.
    pub host: String,
    pub port: u16,
    /// As `HOST:PORT`.
    pub advertised: String,
    pub security: LinkSecurity,
    pub set: u32,
    pub set_size: usize,
    /// `None` for a `SLAVE` that, once promoted, goes on as its master did.
    pub ack: Option<Ack>,
    pub min_in_sync: usize,
    /// Whether an `async` set may elect a replica that lacks the latest writes.
    pub accepts_loss: bool,
    pub session_ms: i64,
    pub max_lag_ms: i64,
    pub spare_bytes: u64,
    pub spare_ms: i64,
}

/// Kafka's own settings for a single node name it as the only voter, and mean a lone broker.
pub(super) fn is_wanted(text_of: impl Fn(&str) -> Option<String>) -> bool {
    let given = |key| text_of(key).filter(|text| !text.is_empty());
    let own = format!("{}@", given("node.id").as_deref().unwrap_or("1"));
    let is_controller_alone = given(ROLES).is_some_and(|roles| !roles.contains("broker"));
    given(MEMBERS).is_some()
        || given(VOTERS).is_some_and(|voters| {
            is_controller_alone || given(ACK).is_some() || items(&voters).any(|it| !it.starts_with(&own))
        })
}

/// Only a controller can be no broker.
pub(super) fn is_broker(values: &Values) -> bool {
    values.text(ROLES).is_none_or(|roles| items(roles).any(|it| it == "broker"))
}

pub(super) fn warning(settings: &Settings) -> Option<String> {
    let cluster = settings.cluster.as_ref().filter(|it| it.is_broker && it.ack != Some(Ack::Async))?;
    let ack = cluster.ack.unwrap_or(Ack::InSync).name();
    (settings.store.flush == FlushMode::Async).then(|| {
        format!("under ASYNC_FLUSH, a power cut can lose acknowledged records in spite of {ACK}={ack}")
    })
}

/// A setting that speaks of other nodes must not leave its operator with a lone broker.
fn refuse_company(values: &Values) -> Result<(), SettingsError> {
    if items(values.text(BOOTSTRAP).unwrap_or_default()).count() > 1 {
        return Err(values.invalid(BOOTSTRAP, &format!("list the controllers in {VOTERS}, as ID@HOST:PORT")));
    }
    let differs = |(key, alone): &(&str, &str)| values.text(key).is_some_and(|text| text != *alone);
    let key = [(ROLE, "ASYNC_MASTER"), (ACK, "async"), (SET, "0")].into_iter().find(differs).map(|it| it.0);
    match key.or((!is_broker(values)).then_some(ROLES)) {
        Some(key) => Err(values.invalid(key, &format!("it needs other nodes; set {VOTERS} or {MEMBERS}"))),
        None => Ok(()),
    }
}

impl ClusterSettings {
    /// `None` for a lone broker.
    pub(super) fn read(values: &Values, listeners: &[Listener]) -> Result<Option<Self>, SettingsError> {
        if !is_wanted(|key| values.given(key).map(|given| given.text.clone())) {
            return refuse_company(values).map(|()| None);
        }
        let role = values.text(ROLE);
        let node_id: i32 = values.get("node.id");
        let (voters, members) = (addresses(values, VOTERS)?, addresses(values, MEMBERS)?);
        let own_address = voters.get(&node_id).or(members.get(&node_id)).cloned();
        let is_voter = voters.contains_key(&node_id);
        let has_role = |name| values.text(ROLES).map(|roles| items(roles).any(|it| it == name));
        if has_role("controller").is_some_and(|said| said != is_voter) {
            let why = format!("a node is a controller if and only if {VOTERS} has its node.id, {node_id}");
            return Err(values.invalid(ROLES, &why));
        }
        if values.given("cluster.id").is_none() {
            let why = "every node of a cluster needs it, and the same; if a lone broker becomes the first, it is that broker's";
            return Err(values.invalid("cluster.id", why));
        }
        let authority = match (voters.is_empty(), members.is_empty()) {
            (false, true) => Authority::Controller { voters },
            (true, _) => by_operator(values, members, node_id)?,
            (false, false) => return Err(values.invalid(MEMBERS, &format!("give it or {VOTERS}, not both"))),
        };
        let ack = match (values.text(ACK), role) {
            (Some("async"), _) | (None, Some("ASYNC_MASTER")) => Some(Ack::Async),
            (Some("in-sync"), _) | (None, Some("SYNC_MASTER")) => Some(Ack::InSync),
            (None, Some(_)) if matches!(authority, Authority::Operator { .. }) => None,
            _ => Some(Ack::Majority),
        };
        let bound = match (endpoint(values, LISTENER)?, listeners::of_controller(values)?, &own_address) {
            (Some(endpoint), ..) | (_, Some(endpoint), _) => endpoint,
            (.., Some(address)) => Endpoint::unnamed(address).expect("it was checked"),
            _ => {
                return Err(values.invalid(LISTENER, "a broker that is no controller needs it, as HOST:PORT"));
            }
        };
        let advertised = endpoint(values, ADVERTISED)?.map(|it| it.public_address()).or(own_address);
        let topic_default = |key| values.given(key).map(|given| given.text.as_str());
        Ok(Some(Self {
            authority,
            is_broker: is_broker(values),
            is_voter,
            advertised: advertised.unwrap_or_else(|| bound.public_address()),
            security: LinkSecurity::read(values, &bound.host, listeners)?,
            host: bound.host,
            port: bound.port,
            set: values.get(SET),
            set_size: values.get("replication.set.size"),
            ack,
            min_in_sync: topic_default("min.insync.replicas").and_then(|it| it.parse().ok()).unwrap_or(2),
            accepts_loss: topic_default("unclean.leader.election.enable") == Some("true"),
            session_ms: values.get("broker.session.timeout.ms"),
            max_lag_ms: values.get("replica.lag.time.max.ms"),
            spare_bytes: values.get("replication.spare.bytes"),
            spare_ms: values.get("replication.spare.ms"),
        }))
    }
}

fn by_operator(values: &Values, members: Addresses, node_id: i32) -> Result<Authority, SettingsError> {
    if !members.contains_key(&node_id) {
        return Err(
            values.invalid(MEMBERS, &format!("it must list this node too, whose node.id is {node_id}"))
        );
    }
    if values.get::<u32>(SET) != 0 {
        return Err(values.invalid(SET, &format!("several sets need a controller; set {VOTERS}")));
    }
    match values.text(ROLE) {
        Some(role) => Ok(Authority::Operator { members, is_master: role != "SLAVE" }),
        None => {
            Err(values.invalid(ROLE, "without a controller, it must say whether this node is the master"))
        }
    }
}

fn endpoint(values: &Values, key: &str) -> Result<Option<Endpoint>, SettingsError> {
    let parse = |text| Endpoint::unnamed(text).filter(|it| it.port != 0);
    let refuse = || values.invalid(key, "expected HOST:PORT with a port from 1 to 65535");
    values.text(key).map(|text| parse(text).ok_or_else(refuse)).transpose()
}

fn addresses(values: &Values, key: &str) -> Result<Addresses, SettingsError> {
    let mut addresses = Addresses::new();
    for item in items(values.text(key).unwrap_or_default()) {
        let parsed = item.split_once('@').and_then(|(id, address)| {
            let endpoint = Endpoint::unnamed(address).filter(|it| it.port != 0 && !it.host.is_empty())?;
            Some((id.parse().ok().filter(|id| *id >= 0)?, endpoint.public_address()))
        });
        let Some((id, address)) = parsed else {
            return Err(values.invalid(key, &format!("expected ID@HOST:PORT, not {}", quoted(item))));
        };
        if addresses.values().any(|earlier| *earlier == address) || addresses.insert(id, address).is_some() {
            return Err(values.invalid(key, &format!("{} repeats an id or an address", quoted(item))));
        }
    }
    if addresses.len() > MAX_MEMBERS {
        return Err(values.invalid(key, &format!("it may list at most {MAX_MEMBERS} nodes")));
    }
    Ok(addresses)
}
