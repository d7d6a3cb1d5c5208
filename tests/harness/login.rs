//! Logging in by SASL. SCRAM is worked out here from the RFC, apart from the broker's own code.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use ring::{digest, hmac, pbkdf2};

use super::{Client, error, text};

impl Client {
    /// Sends SaslHandshake.
    pub fn choose(&mut self, version: i16, mechanism: &str) -> Option<ResponseError> {
        error(self.call(version, &SaslHandshakeRequest::default().with_mechanism(text(mechanism))).error_code)
    }

    pub fn authenticate(&mut self, message: &str) -> SaslAuthenticateResponse {
        self.call(2, &SaslAuthenticateRequest::default().with_auth_bytes(Bytes::from(message.to_owned())))
    }

    /// What a SCRAM challenge says of a user.
    pub fn salt_and_count(&mut self, user: &str) -> String {
        self.choose(1, "SCRAM-SHA-512");
        let challenge = self.authenticate(&Scram::new("SCRAM-SHA-512", user, "").first()).auth_bytes;
        str::from_utf8(&challenge).unwrap().split_once(',').unwrap().1.to_owned()
    }

    /// Returns the reply to the last step. A token is given as the password.
    #[track_caller]
    pub fn try_log_in(&mut self, mechanism: &str, user: &str, password: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.choose(1, mechanism), None);
        match mechanism {
            "PLAIN" => self.authenticate(&format!("\0{user}\0{password}")),
            "OAUTHBEARER" => self.authenticate(&format!("n,,\x01auth=Bearer {password}\x01\x01")),
            _ => {
                let scram = Scram::new(mechanism, user, password);
                let challenge = self.authenticate(&scram.first()).auth_bytes;
                let (last, signature) = scram.last(&challenge, str::to_owned);
                let reply = self.authenticate(&last);
                assert!(reply.error_code != 0 || reply.auth_bytes == signature, "{reply:?}");
                reply
            }
        }
    }

    #[track_caller]
    pub fn log_in(mut self, mechanism: &str, user: &str, password: &str) -> Client {
        let reply = self.try_log_in(mechanism, user, password);
        assert_eq!(error(reply.error_code), None, "{reply:?}");
        self
    }
}

pub struct Scram {
    hmac: hmac::Algorithm,
    pbkdf2: pbkdf2::Algorithm,
    bare_first: String,
    password: String,
}

impl Scram {
    pub const NONCE: &str = "client-nonce";

    pub fn new(mechanism: &str, user: &str, password: &str) -> Scram {
        let (hmac, pbkdf2) = match mechanism {
            "SCRAM-SHA-256" => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            _ => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        };
        let bare_first = format!("n={},r={}", user.replace('=', "=3D").replace(',', "=2C"), Self::NONCE);
        Scram { hmac, pbkdf2, bare_first, password: password.into() }
    }

    pub fn first(&self) -> String {
        format!("n,,{}", self.bare_first)
    }

    pub fn salted_password(&self, salt: &[u8], iterations: u32) -> Vec<u8> {
        let mut salted = vec![0; self.hmac.digest_algorithm().output_len()];
        pbkdf2::derive(
            self.pbkdf2,
            iterations.try_into().unwrap(),
            salt,
            self.password.as_bytes(),
            &mut salted,
        );
        salted
    }

    /// The final message, with the nonce that `echo` makes of the broker's, and the reply that it should get.
    pub fn last(&self, challenge: &[u8], echo: impl Fn(&str) -> String) -> (String, String) {
        let challenge = str::from_utf8(challenge).unwrap();
        let fields = Vec::from_iter(challenge.split(',').map(|field| &field[2..]));
        let salted = self.salted_password(&STANDARD.decode(fields[1]).unwrap(), fields[2].parse().unwrap());
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(self.hmac, key), text.as_bytes());
        let unproved = format!("c=biws,r={}", echo(fields[0]));
        let transcript = format!("{},{challenge},{unproved}", self.bare_first);
        let key = sign(&salted, "Client Key");
        let mask = sign(digest::digest(self.hmac.digest_algorithm(), key.as_ref()).as_ref(), &transcript);
        let proof = Vec::from_iter(key.as_ref().iter().zip(mask.as_ref()).map(|(left, right)| left ^ right));
        let signature = sign(sign(&salted, "Server Key").as_ref(), &transcript);
        (format!("{unproved},p={}", STANDARD.encode(proof)), format!("v={}", STANDARD.encode(signature)))
    }
}
