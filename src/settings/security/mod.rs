//! What a listener asks of its clients: TLS, a login, both or neither.
//!
//! These are the settings alone. The files that they name are read by `crate::security`.

mod admin;
mod client;
mod first_users;
mod jaas;
mod links;
mod principal_rules;
mod sasl;
mod tls;
mod unused;

use std::time::Duration;

pub use self::admin::AdminSecurity;
pub use self::client::{ClientLogin, ClientSettings, ClientTls};
pub use self::first_users::FirstUser;
pub use self::links::LinkSecurity;
pub(super) use self::links::ROWS as LINK_ROWS;
pub use self::principal_rules::PrincipalRules;
pub use self::sasl::{Mechanism, SaslSettings, TokenSettings};
pub use self::tls::{ClientAuth, Pem, Stores, TlsSettings, conversion_advice};
pub(super) use self::{admin::ROWS as ADMIN_ROWS, sasl::ROWS as SASL_ROWS, tls::ROWS as TLS_ROWS};
pub(super) use self::{first_users::read as first_users, tls::is_reloadable, unused::unused};
use super::SettingsError;
use super::values::Values;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl Protocol {
    pub(super) const NAMES: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

    pub fn name(self) -> &'static str {
        Self::NAMES[usize::from(self.has_tls) + 2 * usize::from(self.has_sasl)]
    }

    pub(super) fn named(name: &str) -> Option<Protocol> {
        let index = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))?;
        Some(Protocol { has_tls: index & 1 != 0, has_sasl: index & 2 != 0 })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Security {
    /// The listener whose keys these are.
    pub listener: String,
    pub tls: Option<TlsSettings>,
    pub sasl: Option<SaslSettings>,
    /// For the TLS handshake and the login together.
    pub timeout: Duration,
    pub failure_delay: Duration,
}

impl Security {
    pub(super) fn read(values: &Values, listener: &str, protocol: Protocol) -> Result<Self, SettingsError> {
        let own = values.within(listener);
        let duration = |key| Duration::from_millis(own.get(key));
        Ok(Self {
            listener: listener.to_owned(),
            tls: protocol.has_tls.then(|| TlsSettings::read(&own, listener, protocol)).transpose()?,
            sasl: protocol.has_sasl.then(|| SaslSettings::read(&own, listener)).transpose()?,
            timeout: duration(sasl::TIMEOUT),
            failure_delay: duration(sasl::FAILURE_DELAY),
        })
    }

    pub fn protocol(&self) -> Protocol {
        Protocol { has_tls: self.tls.is_some(), has_sasl: self.sasl.is_some() }
    }

    pub fn is_secured(&self) -> bool {
        self.tls.is_some() || self.sasl.is_some()
    }

    /// Whether every client must show who it is.
    pub fn authenticates(&self) -> bool {
        self.sasl.is_some() || self.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
    }
}
