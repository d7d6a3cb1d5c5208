//! The settings of SASL.

use std::path::PathBuf;

use super::first_users::FIRST_USERS;
use super::jaas::Jaas;
use crate::scram::Hash;
use crate::settings::layers::Given;
use crate::settings::schema::Kind::{self, Int, List, Text};
use crate::settings::schema::{Setting, bare, int_from, items, long_from};
use crate::settings::values::Values;
use crate::settings::{Secret, SettingsError, scoped};

const MECHANISMS: &str = "sasl.enabled.mechanisms";
pub(super) const JAAS: &str = "sasl.jaas.config";
const MAX_RECEIVE: &str = "sasl.server.max.receive.size";
pub(super) const HANDLER: &str = "sasl.server.callback.handler.class";
pub(super) const MAX_SESSION: &str = "connections.max.reauth.ms";
pub(super) const TIMEOUT: &str = "connection.authentication.timeout.ms";
pub(super) const FAILURE_DELAY: &str = "connection.failed.authentication.delay.ms";
const KEY_SET: &str = "sasl.oauthbearer.jwks.endpoint.url";
const AUDIENCE: &str = "sasl.oauthbearer.expected.audience";
const ISSUER: &str = "sasl.oauthbearer.expected.issuer";
const SUBJECT_CLAIM: &str = "sasl.oauthbearer.sub.claim.name";
const CLOCK_SKEW: &str = "sasl.oauthbearer.clock.skew.seconds";

/// Kafka's own classes, whose work is built in.
const HANDLERS: [&str; 3] =
    ["OAuthBearerValidatorCallbackHandler", "PlainServerCallbackHandler", "ScramServerCallbackHandler"];

pub const ROWS: &[Setting] = &[
    Setting::optional(MECHANISMS, List)
        .per_listener()
        .help("Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. A SASL listener needs one."),
    Setting::optional(JAAS, Kind::Secret).per_listener().help(
        "The users of PLAIN, as listener.name.NAME.plain.sasl.jaas.config: a PlainLoginModule with an option \
         user_NAME=\"PASSWORD\" for each.",
    ),
    Setting::optional(FIRST_USERS, Kind::Secret).help(
        "The SCRAM users to create at a start that finds none, each as SCRAM-SHA-512=[name=NAME,password=PASSWORD], \
         with commas between.",
    ),
    Setting::optional(KEY_SET, Text)
        .per_listener()
        .help("The JWKS file with the keys that sign tokens, as file:PATH."),
    Setting::optional(AUDIENCE, List)
        .per_listener()
        .help("A token's aud must hold one of these. Without any, a token must have no aud."),
    Setting::optional(ISSUER, Text).per_listener().help("What a token's iss must be."),
    Setting::new(SUBJECT_CLAIM, Text, "sub").per_listener().help("The claim that names a token's user."),
    Setting::new(CLOCK_SKEW, int_from(0), "30")
        .per_listener()
        .help("For how long before its nbf and after its exp a token is still good."),
    Setting::optional(HANDLER, Text)
        .per_listener()
        .help("Not needed. Kafka's own classes are accepted, and any other is refused."),
    Setting::new(MAX_SESSION, long_from(0), "0").per_listener().help(
        "How long a login lasts before the client must repeat it. 0 means for ever, or until its token expires.",
    ),
    Setting::new(MAX_RECEIVE, Int(8, 16 << 20), "524288")
        .per_listener()
        .help("The largest request before a client has logged in."),
    Setting::new(TIMEOUT, int_from(1), "30000")
        .per_listener()
        .help("How long a client has for its TLS handshake and its login together."),
    Setting::new(FAILURE_DELAY, int_from(0), "100")
        .per_listener()
        .help("How long a client waits to learn that its login failed."),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(Hash),
    OAuthBearer,
}

impl Mechanism {
    const ALL: [Self; 4] =
        [Self::Plain, Self::Scram(Hash::Sha256), Self::Scram(Hash::Sha512), Self::OAuthBearer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(hash) => hash.mechanism(),
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    /// The error says which names there are.
    pub(super) fn named(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("{} is none of {}", bare(name), Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Debug)]
pub struct SaslSettings {
    /// Each with how long its logins last, in milliseconds.
    pub mechanisms: Vec<(Mechanism, Option<i64>)>,
    pub plain_users: Vec<(String, Secret)>,
    pub tokens: Option<TokenSettings>,
    pub max_request_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct TokenSettings {
    pub key_set: PathBuf,
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub subject_claim: String,
    pub clock_skew_ms: i64,
}

impl SaslSettings {
    pub(super) fn read(values: &Values, listener: &str) -> Result<Self, SettingsError> {
        let (mechanisms, plain_users, tokens) = Default::default();
        let mut sasl = Self { mechanisms, plain_users, tokens, max_request_bytes: values.get(MAX_RECEIVE) };
        for name in items(values.text(MECHANISMS).unwrap_or_default()) {
            let mechanism = Mechanism::named(name).map_err(|why| values.invalid(MECHANISMS, &why))?;
            if sasl.offers(mechanism) {
                continue;
            }
            let own = values.within(&format!("{listener}.{name}"));
            let is_kafkas = |class: &str| {
                class.starts_with("org.apache.kafka.") && HANDLERS.iter().any(|it| class.ends_with(it))
            };
            if !own.text(HANDLER).is_none_or(is_kafkas) {
                return Err(
                    own.invalid(HANDLER, "there are no Java plugins, so its checks would not be made")
                );
            }
            match mechanism {
                Mechanism::Plain => sasl.plain_users = read_plain_users(&own, listener)?,
                Mechanism::OAuthBearer => sasl.tokens = Some(TokenSettings::read(&own)?),
                Mechanism::Scram(_) => {}
            }
            sasl.mechanisms.push((mechanism, Some(own.get(MAX_SESSION)).filter(|ms| *ms > 0)));
        }
        if sasl.mechanisms.is_empty() {
            let all = Mechanism::ALL.map(Mechanism::name).join(", ");
            return Err(
                values.invalid(MECHANISMS, &format!("listener {listener} uses SASL, so list any of {all}"))
            );
        }
        Ok(sasl)
    }

    pub fn offers(&self, mechanism: Mechanism) -> bool {
        self.mechanisms.iter().any(|(offered, _)| *offered == mechanism)
    }
}

fn read_plain_users(values: &Values, listener: &str) -> Result<Vec<(String, Secret)>, SettingsError> {
    let key = format!("{}{}.plain.{JAAS}", scoped::PREFIX, listener.to_ascii_lowercase());
    let is_own = |given: &&_| is_for_plain(given, listener);
    let Some(given) = values.given(JAAS).filter(is_own) else {
        return Err(
            values.invalid(MECHANISMS, &format!("PLAIN takes its users from {key}, which is not set"))
        );
    };
    let jaas = Jaas::parse(&given.text).map_err(|why| given.invalid(why))?;
    if jaas.module.rsplit('.').next() != Some("PlainLoginModule") {
        return Err(given.invalid("expected org.apache.kafka.common.security.plain.PlainLoginModule"));
    }
    let users =
        jaas.options.into_iter().filter_map(|(key, it)| Some((key.strip_prefix("user_")?.to_owned(), it)));
    let users: Vec<(String, Secret)> = users.collect();
    if users.is_empty() || users.iter().any(|(name, password)| name.is_empty() || password.0.is_empty()) {
        return Err(given.invalid("expected user_NAME=\"PASSWORD\" for each user, and neither part empty"));
    }
    Ok(users)
}

/// As in Kafka, a JAAS line without a mechanism is a client's, and names no users.
fn is_for_plain(given: &Given, listener: &str) -> bool {
    scoped::find(&given.key).is_some_and(|(scope, _)| scope == scoped::fold(&format!("{listener}.plain")))
}

impl TokenSettings {
    fn read(values: &Values) -> Result<Self, SettingsError> {
        let why =
            "OAUTHBEARER checks tokens against a JWKS file; download the issuer's, and name it as file:PATH";
        let key_set =
            values.text(KEY_SET).and_then(file_of_url).ok_or_else(|| values.invalid(KEY_SET, why))?;
        Ok(Self {
            key_set,
            audiences: items(values.text(AUDIENCE).unwrap_or_default()).map(str::to_owned).collect(),
            issuer: values.optional(ISSUER),
            subject_claim: values.get(SUBJECT_CLAIM),
            clock_skew_ms: values.get::<i64>(CLOCK_SKEW) * 1000,
        })
    }
}

pub(super) fn file_of_url(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("file:")?;
    Some(path.strip_prefix("//").unwrap_or(path).into())
}
