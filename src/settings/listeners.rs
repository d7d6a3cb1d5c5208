//! Works out what to bind and what to advertise from Kafka's listener keys.

use std::net::{IpAddr, Ipv6Addr};

use super::schema::{bare, items, quoted};
use super::security::{AdminSecurity, Protocol, Security};
use super::values::Values;
use super::{SettingsError, scoped};

const LISTENERS: &str = "listeners";
const ADVERTISED: &str = "advertised.listeners";
pub(super) const ADMIN: &str = "admin.listener";
pub const DEFAULT_ADMIN_LISTENER: &str = "127.0.0.1:9644";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";

/// A listener for clients. IPv6 hosts have no brackets.
#[derive(Clone, Debug)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// Empty for every interface.
    pub host: String,
    /// 0 for any free port.
    pub port: u16,
    /// Never empty or a wildcard.
    pub advertised_host: String,
    /// `None` for the port that was bound.
    pub advertised_port: Option<u16>,
    pub security: Security,
}

#[derive(Clone, Debug)]
pub struct AdminListener {
    pub host: String,
    pub port: u16,
    /// Nobody chose the port, so another will do if it is taken.
    pub is_default: bool,
    pub access: AdminSecurity,
}

/// One `NAME://HOST:PORT`.
pub(super) struct Endpoint {
    name: String,
    pub host: String,
    pub port: u16,
}

pub(super) fn read(values: &Values) -> Result<Vec<Listener>, SettingsError> {
    let bound = client_endpoints(values, LISTENERS)?;
    if bound.is_empty() {
        return Err(
            values.invalid(LISTENERS, "there must be a listener for clients, besides any for a controller")
        );
    }
    let protocols = protocols(values, &bound)?;

    let advertised = client_endpoints(values, ADVERTISED)?;
    for Endpoint { name, host, .. } in &advertised {
        if !bound.iter().any(|listener| listener.name == *name) {
            return Err(values.invalid(ADVERTISED, &format!("listeners has no entry named {name}")));
        }
        if is_unspecified(host) {
            let why = format!("clients cannot connect to {host}; give a name or address that they can reach");
            return Err(values.invalid(ADVERTISED, &why));
        }
    }

    let listeners = bound.iter().zip(protocols).map(|(listener, protocol)| {
        let public = advertised.iter().find(|endpoint| endpoint.name == listener.name);
        let host = &public.unwrap_or(listener).host;
        Ok(Listener {
            name: listener.name.clone(),
            host: listener.host.clone(),
            port: listener.port,
            advertised_host: public_host(host),
            advertised_port: public.map(|endpoint| endpoint.port).filter(|port| *port != 0),
            security: Security::read(values, &listener.name, protocol)?,
        })
    });
    listeners.collect()
}

pub(super) fn read_admin(
    values: &Values,
    listeners: &[Listener],
) -> Result<Option<AdminListener>, SettingsError> {
    let Some(text) = values.text(ADMIN).filter(|text| !text.is_empty()) else { return Ok(None) };
    let Some(Endpoint { host, port, .. }) = Endpoint::unnamed(text) else {
        return Err(
            values.invalid(ADMIN, "expected HOST:PORT with a port up to 65535, or nothing for no listener")
        );
    };
    let access = AdminSecurity::read(values, &host, listeners)?;
    Ok(Some(AdminListener { host, port, is_default: values.given(ADMIN).is_none(), access }))
}

/// The first entry of `listeners` that is a controller's.
pub(super) fn of_controller(values: &Values) -> Result<Option<Endpoint>, SettingsError> {
    Ok(endpoints(values, LISTENERS)?.into_iter().find(|it| it.is_of_controller(values)))
}

/// The entries of `key`, less those of a controller.
fn client_endpoints(values: &Values, key: &str) -> Result<Vec<Endpoint>, SettingsError> {
    Ok(endpoints(values, key)?.into_iter().filter(|it| !it.is_of_controller(values)).collect())
}

fn endpoints(values: &Values, key: &str) -> Result<Vec<Endpoint>, SettingsError> {
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for item in items(values.text(key).unwrap_or_default()) {
        let Some(endpoint) = Endpoint::parse(item) else {
            let why = format!("expected NAME://HOST:PORT with a port up to 65535, not {}", quoted(item));
            return Err(values.invalid(key, &why));
        };
        if endpoints.iter().any(|earlier| scoped::fold(&earlier.name) == scoped::fold(&endpoint.name)) {
            return Err(values.invalid(key, &format!("two entries are named {}", endpoint.name)));
        }
        endpoints.push(endpoint);
    }
    Ok(endpoints)
}

fn protocols(values: &Values, listeners: &[Endpoint]) -> Result<Vec<Protocol>, SettingsError> {
    let map = values.text(PROTOCOL_MAP).unwrap_or_default().to_ascii_uppercase();
    let mut protocols: Vec<(&str, &str)> = Vec::new();
    for item in items(&map) {
        match item.split_once(':').map(|(name, protocol)| (name.trim(), protocol.trim())) {
            Some((name, _)) if protocols.iter().any(|(earlier, _)| *earlier == name) => {
                return Err(values.invalid(PROTOCOL_MAP, &format!("two entries are named {}", bare(name))));
            }
            Some(pair) if Protocol::NAMES.contains(&pair.1) => protocols.push(pair),
            _ => {
                let why = format!(
                    "expected NAME:PROTOCOL with one of {}, not {}",
                    Protocol::NAMES.join(", "),
                    quoted(item)
                );
                return Err(values.invalid(PROTOCOL_MAP, &why));
            }
        }
    }
    let protocol = |Endpoint { name, .. }: &Endpoint| {
        let mapped =
            protocols.iter().find(|(mapped, _)| mapped == name).map_or(&**name, |(_, protocol)| protocol);
        Protocol::named(mapped).ok_or_else(|| {
            let why = format!("listener {name} has no protocol; add {name}:PLAINTEXT to {PROTOCOL_MAP}");
            values.invalid(LISTENERS, &why)
        })
    };
    listeners.iter().map(protocol).collect()
}

impl Endpoint {
    /// From `HOST:PORT`.
    pub fn unnamed(text: &str) -> Option<Self> {
        Self::parse(&format!("ANY://{text}"))
    }

    /// As `HOST:PORT`, with this machine's name in place of a wildcard.
    pub fn public_address(&self) -> String {
        match public_host(&self.host) {
            host if host.contains(':') => format!("[{host}]:{}", self.port),
            host => format!("{host}:{}", self.port),
        }
    }

    fn is_of_controller(&self, values: &Values) -> bool {
        let controllers = values.text("controller.listener.names").unwrap_or_default();
        items(controllers).any(|name| name.eq_ignore_ascii_case(&self.name))
    }

    fn parse(text: &str) -> Option<Self> {
        let is_word =
            |text: &str, marks: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
        let (name, address) = text.split_once("://")?;
        let (host, port) = address.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let without_zone = host.split('%').next()?;
        let is_host =
            is_word(host, "-._%:") && (!host.contains(':') || without_zone.parse::<Ipv6Addr>().is_ok());
        let port = port.parse().ok()?;
        (is_host && !name.is_empty() && is_word(name, "-._")).then(|| Self {
            name: name.to_ascii_uppercase(),
            host: host.to_owned(),
            port,
        })
    }
}

fn public_host(host: &str) -> String {
    if host.is_empty() || is_unspecified(host) { host_name() } else { host.to_owned() }
}

fn is_unspecified(host: &str) -> bool {
    host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
