//! One listener's SASL mechanisms, and the steps of a login.

use super::key_set::KeySet;
use super::passwords::PlainUsers;
use super::scram_exchange::ScramServer;
use super::{bearer, token};
use crate::acl::Principal;
use crate::broker::{Broker, Pending};
use crate::scram::Hash;
use crate::settings::{Mechanism, SaslSettings};
use crate::tls::{Watched, read_file};

pub struct Sasl {
    pub settings: SaslSettings,
    pub(super) plain_users: PlainUsers,
    key_set: Option<Watched<Vec<u8>, KeySet>>,
}

/// A login that is waiting for the client's next message.
pub enum Exchange {
    Plain,
    ScramFirst(Hash),
    ScramFinal(Box<ScramServer>),
    Bearer,
}

/// Each has the message for the client.
pub enum Step {
    Continue(Exchange, Vec<u8>),
    Done(Identity, Vec<u8>),
}

pub struct Identity {
    pub principal: Principal,
    /// When its token is no longer good, on the wall clock.
    pub expires_ms: Option<i64>,
}

/// Why a login failed. It displays as the reason for the log, which may say more than the client is told.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// The name is left out: it may be a password that was typed into the wrong field.
    #[error("there is no such user")]
    NoUser,
    #[error("the password of {0:?} is wrong")]
    WrongPassword(String),
    #[error("the token {0}")]
    BadToken(&'static str),
    #[error("{0}")]
    Other(&'static str),
}

impl Denial {
    pub(super) const MALFORMED: Self = Self::Other("the message is malformed");
    pub(super) const IMPERSONATION: Self = Self::Other("a user cannot act as another");

    pub fn for_client(&self) -> String {
        match self {
            Self::NoUser | Self::WrongPassword(_) => {
                "Authentication failed: invalid username or password.".into()
            }
            other => format!("Authentication failed: {other}."),
        }
    }
}

impl Identity {
    pub(super) fn lasting(user: &str) -> Self {
        Self { principal: Principal::user(user), expires_ms: None }
    }
}

impl From<Mechanism> for Exchange {
    fn from(mechanism: Mechanism) -> Self {
        match mechanism {
            Mechanism::Plain => Self::Plain,
            Mechanism::Scram(hash) => Self::ScramFirst(hash),
            Mechanism::OAuthBearer => Self::Bearer,
        }
    }
}

impl Sasl {
    pub(super) fn load(settings: &SaslSettings) -> Result<Self, String> {
        let key_set = settings.tokens.as_ref().map(|tokens| {
            Watched::new(read_file(&tokens.key_set)?, |bytes| KeySet::parse(bytes, &tokens.key_set))
        });
        let plain_users = PlainUsers::new(&settings.plain_users);
        Ok(Self { settings: settings.clone(), plain_users, key_set: key_set.transpose()? })
    }

    pub(super) fn has_key_set(&self) -> bool {
        self.key_set.is_some()
    }

    /// Returns whether the keys of tokens had changed.
    pub(super) fn reload(&self) -> Result<bool, String> {
        let Some((key_set, tokens)) = self.key_set.as_ref().zip(self.settings.tokens.as_ref()) else {
            return Ok(false);
        };
        key_set.update(read_file(&tokens.key_set), |bytes| KeySet::parse(bytes, &tokens.key_set))
    }

    pub fn step(&self, broker: &Broker, exchange: Exchange, message: &[u8]) -> Pending<Result<Step, Denial>> {
        // A login that is repeated comes in a request of any size.
        if message.len() > self.settings.max_request_bytes {
            return Pending::now(Err(Denial::Other("the message is over sasl.server.max.receive.size")));
        }
        let Ok(message) = str::from_utf8(message) else { return Pending::now(Err(Denial::MALFORMED)) };
        let done = |identity| Step::Done(identity, Vec::new());
        match exchange {
            Exchange::Plain => Pending::now(self.plain_users.log_in(message).map(done)),
            Exchange::ScramFirst(hash) => ScramServer::begin(broker, hash, message),
            Exchange::ScramFinal(server) => server.finish(broker, message),
            Exchange::Bearer => {
                let check = |token: &str| self.check_token(token, broker.clock.wall_ms());
                Pending::now(bearer::log_in(message, check).map(done))
            }
        }
    }

    pub fn check_token(&self, text: &str, now_ms: i64) -> Result<Identity, Denial> {
        let offered = self.key_set.as_ref().zip(self.settings.tokens.as_ref());
        let (key_set, settings) = offered.ok_or(Denial::Other("tokens are not accepted here"))?;
        token::check(text, &key_set.get(), settings, now_ms).map_err(Denial::BadToken)
    }
}
