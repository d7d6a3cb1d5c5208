//! The public keys that sign tokens, from a JWKS file (RFC 7517).
//!
//! A key's own type limits the algorithms that it is used with. None is `none`, and none has a shared secret.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;

use crate::tls::text_of;

const MIN_MODULUS_BYTES: usize = 2048 / 8;

pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The only one that it may be used with.
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// With the one algorithm that fits its curve.
    Curve(&'static str, UnparsedPublicKey<Vec<u8>>),
}

#[derive(Deserialize)]
struct Listing {
    keys: Vec<serde_json::Value>,
}

impl KeySet {
    /// Keys of other kinds and uses are passed over, as the RFC asks. An empty list is how to revoke them all.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, String> {
        let listing: Listing = serde_json::from_str(&text_of(bytes)).map_err(|error| {
            format!(
                "{path:?} is no JWKS file: expected {{\"keys\": [...]}}, and line {} differs",
                error.line()
            )
        })?;
        let keys: Vec<Key> = listing.keys.iter().filter_map(Key::parse).collect();
        if keys.is_empty() && !listing.keys.is_empty() {
            return Err(format!(
                "{path:?} has no signing key of RSA from 2048 bits, P-256, P-384 or Ed25519"
            ));
        }
        Ok(Self(keys))
    }

    pub fn has_signed(
        &self,
        key_id: Option<&str>,
        algorithm: &str,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let fits = |key: &&Key| {
            (key_id.is_none() || key.id.as_deref() == key_id)
                && key.algorithm.as_ref().is_none_or(|it| it == algorithm)
        };
        self.0.iter().filter(fits).any(|key| key.material.has_signed(algorithm, message, signature))
    }
}

impl Key {
    fn parse(key: &serde_json::Value) -> Option<Self> {
        let text = |name: &str| key[name].as_str();
        // Some issuers write the other alphabet, or pad.
        let bytes = |name| {
            URL_SAFE_NO_PAD.decode(text(name)?.replace('+', "-").replace('/', "_").trim_end_matches('=')).ok()
        };
        let number = |name| Some(Vec::from_iter(bytes(name)?.into_iter().skip_while(|byte| *byte == 0)));
        let point = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
        let material = match (text("kty")?, text("crv")) {
            _ if text("use").is_some_and(|purpose| purpose != "sig") => return None,
            ("RSA", _) => {
                let modulus = number("n").filter(|modulus| modulus.len() >= MIN_MODULUS_BYTES)?;
                Material::Rsa(RsaPublicKeyComponents { n: modulus, e: number("e")? })
            }
            ("EC", Some("P-256")) => Material::Curve(
                "ES256",
                UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, point()?),
            ),
            ("EC", Some("P-384")) => Material::Curve(
                "ES384",
                UnparsedPublicKey::new(&signature::ECDSA_P384_SHA384_FIXED, point()?),
            ),
            ("OKP", Some("Ed25519")) => {
                Material::Curve("EdDSA", UnparsedPublicKey::new(&signature::ED25519, bytes("x")?))
            }
            _ => return None,
        };
        Some(Self { id: text("kid").map(str::to_owned), algorithm: text("alg").map(str::to_owned), material })
    }
}

impl Material {
    fn has_signed(&self, algorithm: &str, message: &[u8], signed: &[u8]) -> bool {
        match self {
            Self::Curve(own, key) => *own == algorithm && key.verify(message, signed).is_ok(),
            Self::Rsa(key) => {
                let parameters = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                key.verify(parameters, message, signed).is_ok()
            }
        }
    }
}
