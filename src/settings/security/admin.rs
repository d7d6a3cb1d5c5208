//! Who may use the admin listener. It borrows the certificate and the users of a listener for Kafka's clients.

use super::links::is_loopback;
use super::{Protocol, Security};
use crate::settings::listeners::{ADMIN, host_name};
use crate::settings::schema::Kind::{Boolean, List, OneOf, Text};
use crate::settings::schema::{Setting, items};
use crate::settings::values::Values;
use crate::settings::{Listener, SettingsError};

const LISTENER: &str = "admin.security.listener.name";
const PROTOCOL: &str = "admin.security.protocol";
const UNAUTHENTICATED: &str = "admin.unauthenticated.enable";
const HOSTS: &str = "admin.allowed.hosts";

pub const ROWS: &[Setting] = &[
    Setting::optional(LISTENER, Text).help(
        "The listener whose certificate and users it shares. By default the first that makes clients show who \
         they are, or else the first.",
    ),
    Setting::optional(PROTOCOL, OneOf(&Protocol::NAMES))
        .help("SSL stands for HTTPS here, and SASL for an Authorization header. By default, that listener's."),
    Setting::new(UNAUTHENTICATED, Boolean, "false")
        .help("Whether it may be opened beyond loopback although it lets anyone in."),
    Setting::optional(HOSTS, List).help(
        "The names by which it may be addressed, besides IP addresses, localhost, this machine's name and those \
         in the listeners' settings.",
    ),
];

#[derive(Clone, Debug)]
pub struct AdminSecurity {
    pub security: Security,
    /// In lower case.
    pub host_names: Vec<String>,
    pub is_loopback: bool,
}

impl AdminSecurity {
    pub(in crate::settings) fn read(
        values: &Values,
        host: &str,
        listeners: &[Listener],
    ) -> Result<Self, SettingsError> {
        let lender = match values.text(LISTENER) {
            Some(name) => listeners
                .iter()
                .find(|it| it.name.eq_ignore_ascii_case(name))
                .ok_or_else(|| values.invalid(LISTENER, "listeners has no entry of that name"))?,
            None => listeners.iter().find(|it| it.security.authenticates()).unwrap_or(&listeners[0]),
        };
        let protocol = values.text(PROTOCOL).and_then(Protocol::named).unwrap_or(lender.security.protocol());
        let security = Security::read(values, &lender.name, protocol)?;
        let is_loopback = is_loopback(host);
        if !is_loopback && !security.authenticates() && !values.get::<bool>(UNAUTHENTICATED) {
            let why = format!(
                "other machines could use it without showing who they are; give a listener SASL or \
                 ssl.client.auth=required, or use 127.0.0.1, or set {UNAUTHENTICATED}=true"
            );
            return Err(values.invalid(ADMIN, &why));
        }
        let machine = host_name();
        let known = listeners.iter().flat_map(|it| [&*it.host, &*it.advertised_host]);
        let names =
            known.chain([host, "localhost", &machine]).chain(items(values.text(HOSTS).unwrap_or_default()));
        let host_names = names.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect();
        Ok(Self { security, host_names, is_loopback })
    }
}
