//! How the nodes of a cluster know each other: by a secret, by certificates, or not at all.
//!
//! A node can read and rewrite all data. So the authority that signs clients' certificates never vouches for one.

use std::net::IpAddr;

use super::tls::{read_keys, read_own_trust};
use super::{Protocol, Stores};
use crate::settings::schema::Kind::{Boolean, OneOf};
use crate::settings::schema::{Kind, Setting, items};
use crate::settings::values::Values;
use crate::settings::{Listener, Secret, SettingsError, scoped};

const PROTOCOL: &str = "cluster.security.protocol";
const SECRET: &str = "cluster.secret";
const ALTERNATE: &str = "cluster.secret.alternate";
const UNAUTHENTICATED: &str = "cluster.unauthenticated.enable";
/// Whoever overhears a greeting can try guesses against it for as long as they like.
const MIN_SECRET_CHARS: usize = 20;

pub const ROWS: &[Setting] = &[
    Setting::optional(PROTOCOL, OneOf(&["PLAINTEXT", "SSL"])).help(
        "Whether links between nodes use TLS. By default, what listener.security.protocol.map says of the cluster \
         listener, or else SSL if any listener has TLS.",
    ),
    Setting::optional(SECRET, Kind::Secret)
        .help("What all nodes know, and prove to each other: at least 20 random characters. It is never sent."),
    Setting::optional(ALTERNATE, Kind::Secret)
        .help("A second secret that is accepted from others, while cluster.secret is being changed."),
    Setting::new(UNAUTHENTICATED, Boolean, "false").help(
        "Whether the cluster listener may let anyone in, although it is open beyond loopback or the listeners for \
         clients are secured.",
    ),
];

#[derive(Clone, Debug)]
pub struct LinkSecurity {
    /// The name under which `listener.name.` keys are for the cluster listener.
    pub listener: String,
    /// With TLS. If it has authorities, both ends must show a certificate of theirs.
    pub stores: Option<Stores>,
    /// This node proves the first, and accepts any.
    pub secrets: Vec<Secret>,
}

impl LinkSecurity {
    /// `host` is where the cluster listener is bound.
    pub(in crate::settings) fn read(
        values: &Values,
        host: &str,
        listeners: &[Listener],
    ) -> Result<Self, SettingsError> {
        let first_name = items(values.text("controller.listener.names").unwrap_or_default()).next();
        let listener = first_name.unwrap_or("CLUSTER").to_ascii_uppercase();
        let (own, mapped) = (values.within(&listener), mapped_protocol(values, &listener));
        let (scope, trust) = (scoped::fold(&listener), read_own_trust(values, &listener)?);
        let is_named = values.scoped.keys().any(|(it, key)| *it == scope && key.starts_with("ssl."));
        let with_tls = || listeners.iter().filter(|it| it.security.tls.is_some());
        let has_tls = match (values.text(PROTOCOL), mapped) {
            (Some(protocol), _) => protocol == "SSL",
            (None, Some(protocol)) => protocol.has_tls,
            (None, None) => is_named || with_tls().next().is_some(),
        };
        let prefix = format!("{}{}", scoped::PREFIX, listener.to_ascii_lowercase());
        let mut stores = None;
        if has_tls {
            let lent = || with_tls().find_map(|it| read_keys(&values.within(&it.name)).ok()?);
            let why =
                format!("links between nodes use TLS, so name a PEM file in {prefix}.ssl.keystore.location");
            let keys = read_keys(&own)?.or_else(lent).ok_or_else(|| values.invalid(PROTOCOL, &why))?;
            stores = Some(Stores { keys: Some(keys), trust: trust.clone() });
        }
        let security = Self { listener, stores, secrets: secrets(values)? };

        let signs_clients = |it: &Listener| {
            let of_clients = |auth| Stores::of_listener(&values.within(&it.name), &it.name, auth).ok();
            it.security
                .tls
                .as_ref()
                .and_then(|tls| of_clients(tls.client_auth))
                .is_some_and(|it| it.trust == trust)
        };
        let has_authority = has_tls && trust.is_some() && !listeners.iter().any(signs_clients);
        if !security.secrets.is_empty() || has_authority || values.get(UNAUTHENTICATED) {
            return Ok(security);
        }
        let is_secured = mapped.is_some_and(|it| it != Protocol::default())
            || listeners.iter().any(|it| it.security.is_secured());
        let who = match (is_secured, is_loopback(host)) {
            _ if has_tls && trust.is_some() => "any client with a certificate",
            (_, false) => "any machine that reaches the cluster listener",
            (true, true) => "any program on this machine",
            (false, true) => return Ok(security),
        };
        let why = format!(
            "without it, {who} could pose as a node, and read or change all data; give every node the same, as from \
             `openssl rand -base64 24`, or name an authority for nodes alone in {prefix}.ssl.truststore.location, or \
             set {UNAUTHENTICATED}=true"
        );
        Err(values.invalid(SECRET, &why))
    }

    /// Whether a key of this scope means anything to the links.
    pub(super) fn uses(&self, scope: Option<&str>, key: &str) -> bool {
        let is_own = scope == Some(&scoped::fold(&self.listener));
        self.stores.is_some()
            && (key.starts_with("ssl.keystore.") && (is_own || scope.is_none())
                || key.starts_with("ssl.truststore.") && is_own)
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

fn mapped_protocol(values: &Values, listener: &str) -> Option<Protocol> {
    let mut pairs = items(values.text("listener.security.protocol.map")?).filter_map(|it| it.split_once(':'));
    Protocol::named(pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(listener))?.1.trim())
}

fn secrets(values: &Values) -> Result<Vec<Secret>, SettingsError> {
    if values.given(SECRET).is_none() && values.given(ALTERNATE).is_some() {
        return Err(values.invalid(ALTERNATE, &format!("it needs {SECRET} too")));
    }
    let read = |key| {
        let text = values.text(key)?;
        Some(if text.contains("${") {
            Err(values.invalid(key, "there are no config providers to fill in ${...}; use a KAFKA_ variable"))
        } else if text.chars().count() < MIN_SECRET_CHARS {
            let why =
                format!("it needs at least {MIN_SECRET_CHARS} characters; try `openssl rand -base64 24`");
            Err(values.invalid(key, &why))
        } else {
            Ok(Secret(text.to_owned()))
        })
    };
    [SECRET, ALTERNATE].into_iter().filter_map(read).collect()
}
