//! The arithmetic of SCRAM (RFC 5802), for both ends of a login.
//!
//! As in Kafka, a password is taken as its UTF-8 bytes, without Unicode normalisation.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use ring::rand::SystemRandom;
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

/// Kafka's bounds. The lower one is also what its tools choose.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

/// The discriminant is the mechanism's code in Kafka's protocol, and is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

/// What a broker keeps of a password. It is enough to check one, and not enough to log in with.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Hash {
    pub const ALL: [Hash; 2] = [Hash::Sha256, Hash::Sha512];

    pub fn from_code(code: i8) -> Option<Hash> {
        Self::ALL.into_iter().find(|hash| *hash as i8 == code)
    }

    pub fn mechanism(self) -> &'static str {
        match self {
            Hash::Sha256 => "SCRAM-SHA-256",
            Hash::Sha512 => "SCRAM-SHA-512",
        }
    }

    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Hash::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Hash::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub fn output_bytes(self) -> usize {
        self.algorithms().0.digest_algorithm().output_len()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().into()
    }

    pub fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message).as_ref().into()
    }

    /// It takes milliseconds, on purpose.
    pub fn salted_password(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        let mut salted = vec![0; self.output_bytes()];
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(self.algorithms().1, iterations, salt, password, &mut salted);
        salted
    }

    pub fn credential(self, salted_password: &[u8], salt: &[u8], iterations: u32) -> Credential {
        Credential {
            salt: salt.into(),
            iterations,
            stored_key: self.digest(&self.sign(salted_password, b"Client Key")),
            server_key: self.sign(salted_password, b"Server Key"),
        }
    }

    /// What a client sends to show that it knows the password.
    pub fn proof(self, salted_password: &[u8], transcript: &[u8]) -> Vec<u8> {
        let client_key = self.sign(salted_password, b"Client Key");
        exclusive_or(&client_key, &self.sign(&self.digest(&client_key), transcript))
    }
}

impl Credential {
    pub fn accepts_proof(&self, hash: Hash, transcript: &[u8], proof: &[u8]) -> bool {
        let client_key = exclusive_or(proof, &hash.sign(&self.stored_key, transcript));
        proof.len() == hash.output_bytes() && hash.digest(&client_key).ct_eq(&self.stored_key).into()
    }

    pub fn accepts_password(&self, hash: Hash, password: &[u8]) -> bool {
        let salted = hash.salted_password(password, &self.salt, self.iterations);
        hash.credential(&salted, &[], 0).stored_key.ct_eq(&self.stored_key).into()
    }
}

/// Its keys would let a password be guessed at leisure.
impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

fn exclusive_or(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

/// Random digits and small letters, for a nonce or a salt. Kafka's tools make their salts of these too.
pub fn random_word() -> String {
    let random = ring::rand::generate::<[u8; 26]>(&SystemRandom::new());
    random.expect("the system has random numbers").expose().into_iter().map(word_character).collect()
}

pub fn word_character(byte: u8) -> char {
    char::from_digit(u32::from(byte) % 36, 36).expect("the digit is below its radix")
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn the_example_of_rfc_7677_comes_out() {
        let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let (hash, salt) = (Hash::Sha256, "W22ZaJ0SNY7soEsUEjb6gQ==");
        let transcript = format!("n=user,r={},r={nonce},s={salt},i=4096,c=biws,r={nonce}", &nonce[..20]);
        let (transcript, salt) = (transcript.as_bytes(), STANDARD.decode(salt).unwrap());
        let salted = hash.salted_password(b"pencil", &salt, 4096);
        let (proof, credential) = (hash.proof(&salted, transcript), hash.credential(&salted, &salt, 4096));
        assert_eq!(STANDARD.encode(&proof), "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        let signature = hash.sign(&credential.server_key, transcript);
        assert_eq!(STANDARD.encode(signature), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(credential.accepts_proof(hash, transcript, &proof));
        for wrong in [&proof[..31], &[&proof[..], &[0]].concat(), &[]] {
            assert!(!credential.accepts_proof(hash, transcript, wrong));
        }
        assert!(credential.accepts_password(hash, b"pencil") && !credential.accepts_password(hash, b"pen"));
    }
}
