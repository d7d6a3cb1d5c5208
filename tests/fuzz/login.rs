//! A listener that asks for a login, and the frames of one by each mechanism.

use std::fs;
use std::sync::{Arc, LazyLock};

use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use kafka_protocol::protocol::Request;
use trunkline::Settings;
use trunkline::unstable::security::Gate;

use super::request::header;

/// The key is the generator of P-256.
const KEY_SET: &str = r#"{"keys": [{"kty": "EC", "crv": "P-256", "kid": "k",
    "x": "axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY", "y": "T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}]}"#;
/// Its signature is wrong.
const BEARER: &str = "n,,\x01auth=Bearer eyJhbGciOiJFUzI1NiIsImtpZCI6ImsifQ.eyJzdWIiOiJhIiwiZXhwIjoxODAwMDAwMDAwfQ.AAAA\x01\x01";

pub static GATE: LazyLock<Arc<Gate>> = LazyLock::new(|| {
    let key_set = std::env::temp_dir().join(format!("trunkline-fuzz-keys-{}", std::process::id()));
    fs::write(&key_set, KEY_SET).unwrap();
    let users = r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_a="a";"#;
    let settings = Settings::builder()
        .set("listeners", "SASL_PLAINTEXT://127.0.0.1:0")
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,OAUTHBEARER")
        .set("listener.name.sasl_plaintext.plain.sasl.jaas.config", users)
        .set("sasl.oauthbearer.jwks.endpoint.url", format!("file:{}", key_set.display()))
        .set("connections.max.reauth.ms", 60_000);
    let gate = Gate::load_all(&settings.build().unwrap()).unwrap().remove(0);
    fs::remove_file(key_set).unwrap();
    gate
});

fn frame<R: Request>(version: i16, request: R) -> Vec<u8> {
    let mut frame = header(R::KEY, version);
    request.encode(&mut frame, version).unwrap();
    frame
}

pub fn logins() -> Vec<Vec<Vec<u8>>> {
    let user =
        ScramCredentialUpsertion::default().with_name("a".into()).with_mechanism(1).with_iterations(4096);
    let user = user.with_salt(vec![1; 16].into()).with_salted_password(vec![1; 32].into());
    let create_user = frame(0, AlterUserScramCredentialsRequest::default().with_upsertions(vec![user]));
    let exchanges: [(&str, &[&str]); 3] = [
        ("PLAIN", &["\0a\0a"]),
        ("SCRAM-SHA-256", &["n,a=a,n=a,r=nonce", "c=bixhPWEs,r=nonce,p=AAAA"]),
        ("OAUTHBEARER", &[BEARER]),
    ];
    let mut logins = Vec::new();
    for (mechanism, messages) in exchanges {
        let handshake =
            |version| frame(version, SaslHandshakeRequest::default().with_mechanism(mechanism.into()));
        let wrap = |message: &&'static str| {
            frame(2, SaslAuthenticateRequest::default().with_auth_bytes((*message).into()))
        };
        let wrapped = [create_user.clone(), handshake(1)].into_iter().chain(messages.iter().map(wrap));
        logins.push(wrapped.chain([handshake(1)]).collect());
        logins
            .push([handshake(0)].into_iter().chain(messages.iter().map(|it| it.as_bytes().into())).collect());
    }
    logins
}
