//! Checking a password that a client has sent as it is: by PLAIN (RFC 4616), or in an HTTP header.

use ring::digest::{Digest, SHA256, digest};
use subtle::{Choice, ConstantTimeEq};

use super::scram_exchange::credential_or_decoy;
use super::{Denial, Identity, Sasl};
use crate::broker::{Broker, Pending};
use crate::scram::Hash;
use crate::settings::{Mechanism, Secret};

/// Digests of names and passwords, so that a comparison takes the same time whatever their lengths.
pub(super) struct PlainUsers(Vec<(Digest, Digest)>);

impl PlainUsers {
    pub fn new(users: &[(String, Secret)]) -> Self {
        Self(users.iter().map(|(name, password)| (digest_of(name), digest_of(password.expose()))).collect())
    }

    pub fn log_in(&self, message: &str) -> Result<Identity, Denial> {
        match Vec::from_iter(message.splitn(4, '\0'))[..] {
            [acts_as, user, password] if acts_as.is_empty() || acts_as == user => self.check(user, password),
            [_, _, _] => Err(Denial::IMPERSONATION),
            _ => Err(Denial::MALFORMED),
        }
    }

    fn check(&self, user: &str, password: &str) -> Result<Identity, Denial> {
        let given = (digest_of(user), digest_of(password));
        let (mut is_known, mut is_right) = (Choice::from(0), Choice::from(0));
        for (name, password) in &self.0 {
            let is_named = name.as_ref().ct_eq(given.0.as_ref());
            is_known |= is_named;
            is_right |= is_named & password.as_ref().ct_eq(given.1.as_ref());
        }
        verdict(user, is_known.into(), is_right.into())
    }
}

fn digest_of(text: &str) -> Digest {
    digest(&SHA256, text.as_bytes())
}

pub(super) fn verdict(user: &str, is_known: bool, is_right: bool) -> Result<Identity, Denial> {
    match (is_known, is_right) {
        (true, true) => Ok(Identity::lasting(user)),
        (true, false) => Err(Denial::WrongPassword(user.to_owned())),
        (false, _) => Err(Denial::NoUser),
    }
}

impl Sasl {
    /// Tries the users of each mechanism that is on. It takes milliseconds, also for a user who does not exist.
    pub fn check_password(
        &self,
        broker: &Broker,
        user: &str,
        password: &str,
    ) -> Pending<Result<Identity, Denial>> {
        let mut outcome = Pending::now(self.plain_users.check(user, password));
        for hash in Hash::ALL.into_iter().filter(|hash| self.settings.offers(Mechanism::Scram(*hash))) {
            if outcome.value.is_ok() {
                break;
            }
            let Pending { value: (credential, is_known), after } = credential_or_decoy(broker, hash, user);
            let is_right = credential.accepts_password(hash, password.as_bytes());
            outcome.after = after;
            if is_known {
                outcome.value = verdict(user, is_known, is_right);
            }
        }
        outcome
    }
}
