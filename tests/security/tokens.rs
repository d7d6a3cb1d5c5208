//! OAUTHBEARER.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use serde_json::json;

use super::issuer::{Issuer, claims, encode, now_seconds};
use super::*;

const MECHANISM: &str = "OAUTHBEARER";

fn refusal(broker: &Broker, token: &str) -> Option<String> {
    let reply = broker.connect().try_log_in(MECHANISM, "", token);
    (reply.error_code != 0).then(|| reply.error_message.unwrap().to_string())
}

#[test]
fn a_token_must_be_signed_current_and_meant_for_this_broker() {
    let (files, issuer, now) = (Files::new(), Issuer::new(), now_seconds());
    let launch =
        issuer.equip(secured("SASL_PLAINTEXT"), &files).set("sasl.oauthbearer.clock.skew.seconds=600");
    let broker = launch.set("connection.failed.authentication.delay.ms=0").start();
    for good in
        [json!({}), json!({"aud": ["other", "kafka"]}), json!({"exp": now - 100}), json!({"nbf": now + 100})]
    {
        assert_user(&mut broker.connect().log_in(MECHANISM, "", &issuer.token(good)), "alice");
    }
    let unsigned = |algorithm| {
        format!("{}.{}", encode(&json!({"alg": algorithm, "kid": "one"})), encode(&claims(json!({}))))
    };
    let shared = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared"), unsigned("HS256").as_bytes());
    let good = issuer.token(json!({}));
    let forged = good.replace(good.split('.').nth(1).unwrap(), &encode(&claims(json!({"sub": "admin"}))));
    for (token, reason) in [
        (unsigned("none") + ".", "not signed"),
        (unsigned("HS256") + "." + &URL_SAFE_NO_PAD.encode(shared), "not signed"),
        (forged, "not signed"),
        (Issuer::new().token(json!({})), "not signed"),
        (issuer.sign(&json!({"alg": "ES384", "kid": "one"}), &claims(json!({}))), "not signed"),
        (issuer.sign(&json!({"alg": "ES256", "kid": "two"}), &claims(json!({}))), "not signed"),
        (issuer.sign(&json!({"alg": "ES256", "crit": ["b64"]}), &claims(json!({}))), "critical"),
        (issuer.sign(&json!({"alg": "ES256"}), &json!([])), "has no exp"),
        (issuer.token(json!({"exp": now - 601})), "has expired"),
        (issuer.token(json!({"exp": null})), "has no exp"),
        (issuer.token(json!({"nbf": now + 3000})), "not valid yet"),
        (issuer.token(json!({"aud": "other"})), "expected.audience"),
        (issuer.token(json!({"aud": null})), "expected.audience"),
        (issuer.token(json!({"iss": null})), "expected.issuer"),
        (issuer.token(json!({"sub": " "})), "names its user"),
        ("nonsense".into(), "no signed JWT"),
    ] {
        assert!(
            refusal(&broker, &token).is_some_and(|message| message.contains(reason)),
            "{reason}: {token}"
        );
        assert!(!broker.log().contains(&token));
    }
    for (acts_as, is_allowed) in [("alice", true), ("admin", false)] {
        let client = &mut broker.connect();
        client.choose(1, MECHANISM);
        let reply = client.authenticate(&format!("n,a={acts_as},\x01auth=Bearer {good}\x01trace=1\x01\x01"));
        assert_eq!(reply.error_code == 0, is_allowed);
    }
}

#[test]
fn a_login_ends_with_its_token_and_another_claim_can_name_the_user() {
    let (files, issuer) = (Files::new(), Issuer::new());
    let launch =
        issuer.equip(secured("SASL_PLAINTEXT"), &files).set("sasl.oauthbearer.sub.claim.name=client_id");
    let broker = launch.set("sasl.oauthbearer.clock.skew.seconds=0").start();
    let client = &mut broker.connect();
    let reply = client.try_log_in(MECHANISM, "", &issuer.token(json!({"client_id": "billing"})));
    assert!((3_000_000..=3_600_000).contains(&reply.session_lifetime_ms), "{reply:?}");
    assert_user(client, "billing");
    let reply = client.try_log_in(MECHANISM, "", &issuer.token(json!({"client_id": "billing", "exp": 1e30})));
    assert!(reply.error_code == 0 && is_served(client));
    client.try_log_in(
        MECHANISM,
        "",
        &issuer.token(json!({"client_id": "billing", "exp": now_seconds() + 2})),
    );
    wait_until("the token to expire", || !is_served(client));
}

#[test]
fn a_changed_key_set_is_taken_up_and_a_bad_one_is_not() {
    let (files, old, new) = (Files::new(), Issuer::new(), Issuer::new());
    let launch = old.equip(secured("SASL_PLAINTEXT"), &files);
    let broker = launch.start();
    files.put("jwks", "<html>");
    await_log(&broker, "keeping the old token keys");
    assert_eq!(refusal(&broker, &old.token(json!({}))), None);
    assert!(launch.refusal().contains("is no JWKS file"));
    files.put("jwks", new.key_set());
    await_log(&broker, "reloaded the token keys");
    assert_eq!([old, new].map(|it| refusal(&broker, &it.token(json!({}))).is_none()), [false, true]);
}
