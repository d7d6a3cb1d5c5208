//! The messages of SCRAM (RFC 5802), for the broker's end and for that of our own commands.
//!
//! A user who does not exist gets a challenge like any other, and fails where a wrong password would.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::passwords::verdict;
use super::{Denial, Exchange, Step};
use crate::broker::{Broker, Pending};
use crate::scram::{Credential, Hash, ITERATIONS, random_word, word_character};

/// It bounds what a connection keeps between the two steps.
const MAX_MESSAGE_BYTES: usize = 8 << 10;
/// Without channel binding, and for the user itself.
const PLAIN_HEADER: &str = "n,,";

/// Between the challenge and the proof.
pub struct ScramServer {
    hash: Hash,
    user: String,
    header: String,
    client_nonce: String,
    nonce: String,
    /// The two messages so far.
    transcript: String,
}

struct FirstMessage<'a> {
    header: &'a str,
    user: String,
    nonce: &'a str,
}

impl<'a> FirstMessage<'a> {
    fn parse(message: &'a str) -> Result<Self, Denial> {
        let mut fields = message.split(',');
        let (Some("n" | "y"), Some(acts_as), Some(user), Some(nonce), ..=MAX_MESSAGE_BYTES) =
            (fields.next(), fields.next(), fields.next(), fields.next(), message.len())
        else {
            return Err(Denial::MALFORMED);
        };
        let (user, nonce) = user.strip_prefix("n=").zip(nonce.strip_prefix("r=")).ok_or(Denial::MALFORMED)?;
        if !acts_as.is_empty() && acts_as.strip_prefix("a=") != Some(user) {
            return Err(Denial::IMPERSONATION);
        }
        if fields.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(Denial::Other("there are no delegation tokens"));
        }
        if nonce.is_empty()
            || user.split('=').skip(1).any(|it| !it.starts_with("2C") && !it.starts_with("3D"))
        {
            return Err(Denial::MALFORMED);
        }
        let header = &message[..PLAIN_HEADER.len() + acts_as.len()];
        Ok(Self { header, user: user.replace("=2C", ",").replace("=3D", "="), nonce })
    }
}

impl ScramServer {
    pub(super) fn begin(broker: &Broker, hash: Hash, message: &str) -> Pending<Result<Step, Denial>> {
        let FirstMessage { header, user, nonce: client_nonce } = match FirstMessage::parse(message) {
            Ok(first) => first,
            Err(denial) => return Pending::now(Err(denial)),
        };
        credential_or_decoy(broker, hash, &user).map(|(Credential { salt, iterations, .. }, _)| {
            let nonce = format!("{client_nonce}{}", random_word());
            let challenge = format!("r={nonce},s={},i={iterations}", STANDARD.encode(salt));
            let transcript = format!("{},{challenge}", &message[header.len()..]);
            let (header, client_nonce) = (header.to_owned(), client_nonce.to_owned());
            let server = Self { hash, user, header, client_nonce, nonce, transcript };
            Ok(Step::Continue(Exchange::ScramFinal(Box::new(server)), challenge.into()))
        })
    }

    /// The credential is looked up again, so that one that was deleted meanwhile lets nobody in.
    pub(super) fn finish(&self, broker: &Broker, message: &str) -> Pending<Result<Step, Denial>> {
        credential_or_decoy(broker, self.hash, &self.user).map(|(credential, is_known)| {
            let (unproved, proof) = message.rsplit_once(",p=").ok_or(Denial::MALFORMED)?;
            let proof = STANDARD.decode(proof).map_err(|_| Denial::MALFORMED)?;
            let mut fields = unproved.split(',');
            if fields.next().and_then(|it| it.strip_prefix("c=")) != Some(&STANDARD.encode(&self.header)) {
                return Err(Denial::MALFORMED);
            }
            // librdkafka before 2.6.1 puts its own nonce in front once more.
            let nonce = fields.next().and_then(|it| it.strip_prefix("r=")?.strip_suffix(&self.nonce));
            if nonce.is_none_or(|front| !front.is_empty() && front != self.client_nonce) {
                return Err(Denial::Other("the nonce is not that of this login"));
            }
            let transcript = format!("{},{unproved}", self.transcript);
            let is_right = credential.accepts_proof(self.hash, transcript.as_bytes(), &proof);
            let identity = verdict(&self.user, is_known, is_right)?;
            Ok(Step::Done(identity, signature(self.hash, &credential, &transcript).into()))
        })
    }
}

fn signature(hash: Hash, credential: &Credential, transcript: &str) -> String {
    format!("v={}", STANDARD.encode(hash.sign(&credential.server_key, transcript.as_bytes())))
}

/// With whether the user exists. A decoy is shaped like a real credential, and is the same at every try, after a
/// restart too. Nodes that share a secret agree on it, as they do on a real one.
pub(super) fn credential_or_decoy(broker: &Broker, hash: Hash, user: &str) -> Pending<(Credential, bool)> {
    let own = broker.store.identity().disk_id.to_be_bytes();
    let shared = broker.settings.cluster.as_ref().and_then(|it| it.security.secrets.first());
    let secret = shared.map_or(&own[..], |it| it.expose().as_bytes());
    let noise = Hash::Sha512.sign(secret, &[&[hash as u8], user.as_bytes()].concat());
    let found = broker.read_catalog(|catalog| {
        let users = catalog.scram_users();
        (users.get(hash, user).cloned(), users.first(hash).cloned())
    });
    found.map(|(own, model)| {
        let (salt_bytes, iterations) =
            model.as_ref().map_or((26, *ITERATIONS.start()), |it| (it.salt.len(), it.iterations));
        let is_word = model.is_none_or(|it| it.salt.is_ascii());
        let salt = noise
            .iter()
            .take(salt_bytes)
            .map(|&byte| if is_word { word_character(byte) as u8 } else { byte });
        let key = vec![0; hash.output_bytes()];
        let decoy = Credential { salt: salt.collect(), iterations, stored_key: key.clone(), server_key: key };
        let is_known = own.is_some();
        (own.unwrap_or(decoy), is_known)
    })
}

pub struct ScramClient {
    hash: Hash,
    nonce: String,
    first: String,
}

impl ScramClient {
    /// With its first message.
    pub fn begin(hash: Hash, user: &str) -> (Self, String) {
        let nonce = random_word();
        let first = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
        let message = format!("{PLAIN_HEADER}{first}");
        (Self { hash, nonce, first }, message)
    }

    /// The final message, and the reply by which the broker will show that it knows the password too.
    pub fn answer(self, challenge: &[u8], password: &str) -> Option<(String, String)> {
        let challenge = str::from_utf8(challenge).ok()?;
        let mut fields = challenge.split(',');
        let mut field = |name| fields.next()?.strip_prefix(name);
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let salt = STANDARD.decode(field("s=")?).ok()?;
        let iterations = field("i=")?.parse().ok().filter(|count| ITERATIONS.contains(count))?;
        let salted = self.hash.salted_password(password.as_bytes(), &salt, iterations);
        let unproved = format!("c={},r={nonce}", STANDARD.encode(PLAIN_HEADER));
        let transcript = format!("{},{challenge},{unproved}", self.first);
        let proof = STANDARD.encode(self.hash.proof(&salted, transcript.as_bytes()));
        let credential = self.hash.credential(&salted, &salt, iterations);
        Some((format!("{unproved},p={proof}"), signature(self.hash, &credential, &transcript)))
    }
}
