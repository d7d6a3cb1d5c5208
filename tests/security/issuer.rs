//! Signs tokens, as an identity provider would.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::Files;
use crate::harness::Launch;

pub struct Issuer(EcdsaKeyPair);

pub fn now_seconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64
}

pub fn encode(value: &Value) -> String {
    URL_SAFE_NO_PAD.encode(value.to_string())
}

/// Those of a good token for alice, under these changes. A null removes a claim.
pub fn claims(changes: Value) -> Value {
    let mut claims =
        json!({"sub": "alice", "iss": "https://issuer.test", "aud": "kafka", "exp": now_seconds() + 3600});
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    claims
}

impl Issuer {
    pub fn new() -> Issuer {
        let random = SystemRandom::new();
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        Issuer(EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &random).unwrap())
    }

    /// With a key that must be passed over, as real ones have.
    pub fn key_set(&self) -> String {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|half| URL_SAFE_NO_PAD.encode(half));
        let shared = json!({"kty": "oct", "kid": "one", "k": "c2hhcmVk"});
        json!({"keys": [shared, {"kty": "EC", "crv": "P-256", "kid": "one", "use": "sig", "x": x, "y": y}]})
            .to_string()
    }

    pub fn token(&self, changes: Value) -> String {
        self.sign(&json!({"alg": "ES256", "kid": "one"}), &claims(changes))
    }

    pub fn sign(&self, header: &Value, claims: &Value) -> String {
        let signed = format!("{}.{}", encode(header), encode(claims));
        let signature = self.0.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    /// Adds OAUTHBEARER to a SASL listener, with the keys in the file `jwks`.
    pub fn equip(&self, launch: Launch, files: &Files) -> Launch {
        let key = "listener.name.main.oauthbearer.sasl.oauthbearer.jwks.endpoint.url";
        launch
            .set("sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER")
            .set(&format!("{key}=file://{}", files.put("jwks", self.key_set())))
            .set("sasl.oauthbearer.expected.audience=billing,kafka")
            .set("sasl.oauthbearer.expected.issuer=https://issuer.test")
    }
}
