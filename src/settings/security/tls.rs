//! The settings of TLS.

use std::path::PathBuf;

use super::{PrincipalRules, Protocol};
use crate::settings::schema::Kind::{AnyOf, List, OneOf, PemText, Text};
use crate::settings::schema::{Setting, items};
use crate::settings::values::Values;
use crate::settings::{BrokerConfig, Secret, SettingsError, scoped};

const KEYSTORE: &str = "ssl.keystore.location";
const KEYSTORE_TYPE: &str = "ssl.keystore.type";
const KEY: &str = "ssl.keystore.key";
const CHAIN: &str = "ssl.keystore.certificate.chain";
const TRUSTSTORE: &str = "ssl.truststore.location";
const TRUSTSTORE_TYPE: &str = "ssl.truststore.type";
const AUTHORITIES: &str = "ssl.truststore.certificates";
pub(super) const CLIENT_AUTH: &str = "ssl.client.auth";
pub(super) const PROTOCOLS: &str = "ssl.enabled.protocols";
const CIPHER_SUITES: &str = "ssl.cipher.suites";
const RULES: &str = "ssl.principal.mapping.rules";

pub const ROWS: &[Setting] = &[
    Setting::optional(KEYSTORE, Text).per_listener().help(
        "A PEM file with the private key, unencrypted, then the broker's certificate, then any intermediates.",
    ),
    Setting::new(KEYSTORE_TYPE, Text, "PEM").per_listener().help("Only PEM is read."),
    Setting::optional(KEY, PemText).per_listener().help("The private key itself, in place of a file."),
    Setting::optional(CHAIN, PemText).per_listener().help("The certificates that go with ssl.keystore.key."),
    Setting::new(CLIENT_AUTH, OneOf(&["required", "requested", "none"]), "none").per_listener().help(
        "Whether a client must, or may, show a certificate. A SASL_SSL listener heeds only its own key.",
    ),
    Setting::optional(TRUSTSTORE, Text)
        .per_listener()
        .help("A PEM file with the authorities that sign clients' certificates, and any revocation lists."),
    Setting::new(TRUSTSTORE_TYPE, Text, "PEM").per_listener().help("Only PEM is read."),
    Setting::optional(AUTHORITIES, PemText).per_listener().help("The authorities themselves, in place of a file."),
    Setting::new(RULES, Text, "DEFAULT").per_listener().help(
        "How a certificate's subject becomes a user's name: RULE:PATTERN/REPLACEMENT/ with an optional L or U, \
         or DEFAULT for the subject as it is, with commas between. The first that matches counts.",
    ),
    Setting::new(PROTOCOLS, AnyOf(&["TLSv1.2", "TLSv1.3", "TLSv1.1", "TLSv1"]), "TLSv1.2,TLSv1.3")
        .per_listener()
        .help("The versions that clients may use. Those before TLSv1.2 are never served."),
    Setting::new(CIPHER_SUITES, List, "")
        .per_listener()
        .help("Narrows the cipher suites to these. By default, AES-GCM and ChaCha20 with forward secrecy."),
];

/// Whether a listener's own key can be set while the broker runs. The private key itself cannot: it would be
/// written to the log, and from there to every backup.
pub fn is_reloadable(row: &Setting) -> bool {
    [KEYSTORE, KEYSTORE_TYPE, TRUSTSTORE, TRUSTSTORE_TYPE, AUTHORITIES].contains(&row.name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pem {
    File(PathBuf),
    Text(Secret),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stores {
    /// The private key and its certificates.
    pub keys: Option<Pem>,
    pub trust: Option<Pem>,
}

#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub client_auth: ClientAuth,
    pub allows_tls12: bool,
    pub allows_tls13: bool,
    /// Empty for all.
    pub cipher_suites: Vec<String>,
    pub principal_rules: PrincipalRules,
}

impl TlsSettings {
    /// A certificate is asked for only if there are authorities.
    pub fn between_nodes() -> Self {
        Self {
            client_auth: ClientAuth::Required,
            allows_tls12: false,
            allows_tls13: true,
            cipher_suites: Vec::new(),
            principal_rules: PrincipalRules::parse("DEFAULT").expect("it is the default"),
        }
    }

    pub(super) fn read(values: &Values, listener: &str, protocol: Protocol) -> Result<Self, SettingsError> {
        // Kafka's rule, on which files with both kinds of listener rely.
        let is_own = values.given(CLIENT_AUTH).is_some_and(|given| given.key.starts_with(scoped::PREFIX));
        let client_auth = match values.text(CLIENT_AUTH).filter(|_| is_own || !protocol.has_sasl) {
            Some("required") => ClientAuth::Required,
            Some("requested") => ClientAuth::Requested,
            _ => ClientAuth::None,
        };
        Stores::of_listener(values, listener, client_auth)?;
        let list = |key| items(values.text(key).unwrap_or_default());
        let allows = |version| list(PROTOCOLS).any(|it| it == version) || list(PROTOCOLS).next().is_none();
        if !allows("TLSv1.2") && !allows("TLSv1.3") {
            return Err(values.invalid(PROTOCOLS, "only TLSv1.2 and TLSv1.3 are served"));
        }
        let rules = PrincipalRules::parse(values.text(RULES).unwrap_or_default());
        Ok(Self {
            client_auth,
            allows_tls12: allows("TLSv1.2"),
            allows_tls13: allows("TLSv1.3"),
            cipher_suites: list(CIPHER_SUITES).map(str::to_owned).collect(),
            principal_rules: rules.map_err(|why| values.invalid(RULES, &why))?,
        })
    }
}

impl BrokerConfig {
    /// Where a TLS listener's keys and authorities now come from.
    pub fn stores(&self, listener: &str, client_auth: ClientAuth) -> Result<Stores, SettingsError> {
        Stores::of_listener(&self.in_force.within(listener), listener, client_auth)
    }
}

impl Stores {
    pub(super) fn of_listener(
        values: &Values,
        listener: &str,
        client_auth: ClientAuth,
    ) -> Result<Self, SettingsError> {
        let keys = read_keys(values)?;
        if keys.is_none() {
            let why =
                format!("listener {listener} uses TLS, so name a PEM file with its key and certificate");
            return Err(values.invalid(KEYSTORE, &why));
        }
        if client_auth == ClientAuth::None {
            return Ok(Self { keys, trust: None });
        }
        let why = format!("name the authorities that sign clients' certificates in {TRUSTSTORE}");
        Ok(Self { keys, trust: Some(read_trust(values)?.ok_or_else(|| values.invalid(CLIENT_AUTH, &why))?) })
    }

    pub(super) fn of_client(values: &Values) -> Result<Self, SettingsError> {
        let why = "name a PEM file with the authority that signed the broker's certificate";
        let trust = read_trust(values)?.ok_or_else(|| values.invalid(TRUSTSTORE, why))?;
        Ok(Self { keys: read_keys(values)?, trust: Some(trust) })
    }
}

pub(super) fn read_keys(values: &Values) -> Result<Option<Pem>, SettingsError> {
    let text = match (values.text(KEY), values.text(CHAIN)) {
        (Some(key), Some(chain)) => Some(format!("{key}\n{chain}")),
        (Some(_), None) => return Err(values.invalid(KEY, &format!("it needs {CHAIN} too"))),
        (None, Some(_)) => return Err(values.invalid(CHAIN, &format!("it needs {KEY} too"))),
        (None, None) => None,
    };
    read_store(values, [KEYSTORE, KEYSTORE_TYPE, KEY], text)
}

fn read_trust(values: &Values) -> Result<Option<Pem>, SettingsError> {
    read_store(values, [TRUSTSTORE, TRUSTSTORE_TYPE, AUTHORITIES], values.optional(AUTHORITIES))
}

/// The authorities that a listener's own keys name, whatever the keys for all listeners do.
pub(super) fn read_own_trust(values: &Values, listener: &str) -> Result<Option<Pem>, SettingsError> {
    let mut own = Values::default();
    own.scoped.clone_from(&values.scoped);
    read_trust(&own.within(listener))
}

fn read_store(values: &Values, keys: [&str; 3], text: Option<String>) -> Result<Option<Pem>, SettingsError> {
    let [location, kind, inline] = keys;
    if values
        .given(kind)
        .is_some_and(|given| !given.text.is_empty() && !given.text.eq_ignore_ascii_case("PEM"))
    {
        let advice = conversion_advice(location == KEYSTORE);
        return Err(values.invalid(kind, &format!("only PEM is read. {advice}, and set the type to PEM")));
    }
    match (values.text(location), text) {
        (Some(_), Some(_)) => {
            Err(values.invalid(location, &format!("{inline} is set too; keep one of them")))
        }
        (Some(path), None) if path.contains("-----BEGIN") => {
            Err(values.invalid(location, &format!("expected a path; PEM text goes into {inline}")))
        }
        (path, text) => {
            Ok(path.map(|path| Pem::File(path.into())).or(text.map(|text| Pem::Text(Secret(text)))))
        }
    }
}

/// How to turn a Java keystore, or else a truststore, into PEM.
pub fn conversion_advice(is_keystore: bool) -> &'static str {
    if is_keystore {
        "Convert a JKS or PKCS12 keystore with `keytool -importkeystore -srckeystore KEYSTORE -destkeystore keys.p12 \
         -deststoretype PKCS12`, then `openssl pkcs12 -in keys.p12 -nodes -out keystore.pem`"
    } else {
        "Convert a JKS or PKCS12 truststore with `keytool -list -rfc -keystore TRUSTSTORE > truststore.pem`"
    }
}
