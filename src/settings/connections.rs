//! The limits on connections.

use std::net::IpAddr;

use foldhash::HashMap;

use super::schema::{Kind, Setting, int_from, items, typed};
use super::{BrokerConfig, scoped};

const MAX: &str = "max.connections";
const MAX_PER_IP: &str = "max.connections.per.ip";
const OVERRIDES: &str = "max.connections.per.ip.overrides";
const RATE: &str = "max.connection.creation.rate";
const EXEMPT: &str = "inter.broker.listener.name";
const NO_LIMIT: &str = "2147483647";

pub(super) const ROWS: &[Setting] = &[
    Setting::new(MAX, int_from(0), NO_LIMIT)
        .dynamic()
        .per_listener()
        .help("The most connections of Kafka's clients. A listener's own limit applies as well as the broker's."),
    Setting::new(MAX_PER_IP, int_from(0), NO_LIMIT).dynamic().help("The most connections from one address."),
    Setting::new(OVERRIDES, Kind::AddressCounts, "").dynamic().help("Other limits for some addresses."),
    Setting::new(RATE, int_from(0), NO_LIMIT)
        .dynamic()
        .per_listener()
        .help("The most new connections a second. A listener's own limit applies as well as the broker's."),
    Setting::optional(EXEMPT, Kind::Text).help(
        "If there are several listeners, the one to which only its own limits on connections apply. It lets an \
         operator in when the others are full.",
    ),
];

#[derive(Clone, Copy)]
pub struct ConnectionLimit {
    pub count: usize,
    pub per_second: f64,
}

/// The limits that the connections of one listener are held to.
pub struct ConnectionLimits {
    pub of_listener: ConnectionLimit,
    /// `None` if the listener is exempt, from these and from those of addresses.
    pub of_broker: Option<ConnectionLimit>,
    per_address: usize,
    overrides: HashMap<IpAddr, usize>,
}

impl ConnectionLimits {
    pub fn of_address(&self, address: IpAddr) -> usize {
        self.overrides.get(&address).copied().unwrap_or(self.per_address)
    }
}

/// Names are not accepted, since looking one up could hold up the whole broker.
pub(super) fn address_count(item: &str) -> Option<(IpAddr, usize)> {
    let (address, count) = item.rsplit_once(':')?;
    let address: IpAddr = address.trim().trim_start_matches('[').trim_end_matches(']').parse().ok()?;
    Some((address.to_canonical(), count.trim().parse().ok()?))
}

impl BrokerConfig {
    pub fn connection_limits(&self, listener: &str, is_alone: bool) -> ConnectionLimits {
        let (values, scope) = (&self.in_force, scoped::fold(listener));
        let own = |key| values.scoped.get(&(scope.clone(), key)).map_or(NO_LIMIT, |given| &given.text);
        let is_exempt = !is_alone && values.text(EXEMPT).is_some_and(|name| scoped::fold(name) == scope);
        ConnectionLimits {
            of_listener: ConnectionLimit { count: typed(own(MAX)), per_second: typed(own(RATE)) },
            of_broker: (!is_exempt)
                .then(|| ConnectionLimit { count: values.get(MAX), per_second: values.get(RATE) }),
            per_address: values.get(MAX_PER_IP),
            overrides: items(values.text(OVERRIDES).unwrap_or_default()).filter_map(address_count).collect(),
        }
    }
}
