//! How a command reaches a broker, from the properties file that Kafka's tools take as `--command-config`.

use std::path::{Path, PathBuf};

use super::jaas::Jaas;
use super::sasl::{JAAS, file_of_url};
use super::{Mechanism, Protocol, Stores};
use crate::settings::layers::{self, Layer};
use crate::settings::values::Values;
use crate::settings::{Secret, SettingsError};

const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";
const TOKEN: &str = "sasl.oauthbearer.token.endpoint.url";
const IDENTIFICATION: &str = "ssl.endpoint.identification.algorithm";

#[derive(Debug, Default)]
pub struct ClientSettings {
    pub tls: Option<ClientTls>,
    pub login: Option<(Mechanism, ClientLogin)>,
}

#[derive(Debug)]
pub struct ClientTls {
    pub stores: Stores,
    /// Whether the broker's certificate must be for the host that was asked for.
    pub checks_host: bool,
}

#[derive(Debug)]
pub enum ClientLogin {
    Password { user: String, password: Secret },
    TokenFile(PathBuf),
}

impl ClientSettings {
    /// Keys that are not about security are passed over, since the same file serves other programs.
    pub fn read(path: &Path) -> Result<Self, SettingsError> {
        let mut merged = layers::merge(vec![Layer::from_file(path)?])?;
        merged.retain(|key, _| ["security.", "ssl.", "sasl."].iter().any(|prefix| key.starts_with(prefix)));
        let values = Values::check(&merged)?;
        let text = |key: &str| merged.get(key).map(|given| &*given.text);
        let refuse = |key: &str, why: &str| SettingsError::new(format!("{key} in {path:?}: {why}"));
        // Falling back to plain text would hide a misspelt key.
        let protocol = text(PROTOCOL).or(merged.is_empty().then_some("PLAINTEXT")).and_then(Protocol::named);
        let protocol = protocol
            .ok_or_else(|| refuse(PROTOCOL, &format!("expected one of {}", Protocol::NAMES.join(", "))))?;
        let mut settings = Self::default();
        if protocol.has_tls {
            let checks_host = text(IDENTIFICATION) != Some("");
            settings.tls = Some(ClientTls { stores: Stores::of_client(&values)?, checks_host });
        }
        if protocol.has_sasl {
            let mechanism = Mechanism::named(text(MECHANISM).unwrap_or_default());
            let mechanism = mechanism.map_err(|why| refuse(MECHANISM, &why))?;
            let login = if mechanism == Mechanism::OAuthBearer {
                let file = text(TOKEN).and_then(file_of_url);
                ClientLogin::TokenFile(
                    file.ok_or_else(|| refuse(TOKEN, "name a file with a token, as file:PATH"))?,
                )
            } else {
                let mut jaas = Jaas::parse(text(JAAS).unwrap_or(";")).map_err(|why| refuse(JAAS, why))?;
                let mut option = |name| {
                    jaas.options.swap_remove(name).ok_or_else(|| refuse(JAAS, &format!("it has no {name}")))
                };
                ClientLogin::Password { user: option("username")?.0, password: option("password")? }
            };
            settings.login = Some((mechanism, login));
        }
        Ok(settings)
    }
}
