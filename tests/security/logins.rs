//! SASL with passwords: both handshakes, what is allowed before a login, and how long one lasts.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{IllegalSaslState, SaslAuthenticationFailed, UnsupportedSaslMechanism};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest};

use super::issuer::Issuer;
use super::*;
use crate::harness::{Scram, encode_request, error, text};

#[test]
fn a_wrong_password_and_an_unknown_user_get_the_same_answer_and_are_cut_off() {
    let broker = secured("SASL_PLAINTEXT").set("connection.failed.authentication.delay.ms=150").start();
    for mechanism in PASSWORDS {
        broker.connect().log_in(mechanism, "admin", "admin-secret").create_topic(mechanism, 1);
        let [wrong, unknown] = ["admin", "nobody"].map(|user| {
            let (mut client, start) = (broker.connect(), Instant::now());
            let reply = client.try_log_in(mechanism, user, "alice-secret");
            assert!(start.elapsed() >= Duration::from_millis(150) && client.receive_frame().is_none());
            reply
        });
        assert_eq!((error(wrong.error_code), &wrong), (Some(SaslAuthenticationFailed), &unknown));
    }
    assert_user(&mut broker.connect().log_in("PLAIN", "alice", "alice-secret"), "alice");
}

#[test]
fn an_unknown_user_gets_a_challenge_that_looks_real_and_never_changes() {
    let mut broker = secured("SASL_PLAINTEXT").start();
    let [real, one, other] =
        ["admin", "nobody", "somebody"].map(|user| broker.connect().salt_and_count(user));
    assert!(one != other && one.len() == real.len() && one.ends_with(",i=4096"));
    broker.stop();
    broker.restart();
    assert_eq!(broker.connect().salt_and_count("nobody"), one);
}

#[test]
fn after_the_old_handshake_messages_come_bare() {
    let broker = secured("SASL_PLAINTEXT").start();
    for (mechanism, password) in PASSWORDS.into_iter().flat_map(|it| [(it, "admin-secret"), (it, "wrong")]) {
        let (client, scram) = (&mut broker.connect(), Scram::new(mechanism, "admin", password));
        assert_eq!(client.choose(0, mechanism), None);
        let (last, expected) = if mechanism == "PLAIN" {
            (format!("admin\0admin\0{password}"), String::new())
        } else {
            client.send_frame(scram.first().as_bytes());
            scram.last(&client.receive_frame().unwrap(), str::to_owned)
        };
        client.send_frame(last.as_bytes());
        assert_eq!(client.receive_frame(), (password != "wrong").then(|| expected.into()), "{mechanism}");
        assert_eq!(is_served(client), password != "wrong");
    }
}

#[test]
fn the_nonce_must_be_the_brokers_or_that_behind_the_clients_own() {
    let broker = secured("SASL_PLAINTEXT").start();
    let own = Scram::NONCE;
    for (echo, is_good) in
        [("{}", true), (&*format!("{own}{{}}"), true), ("x{}", false), ("{}x", false), (own, false)]
    {
        let (client, scram) = (&mut broker.connect(), Scram::new("SCRAM-SHA-256", "admin", "admin-secret"));
        client.choose(1, "SCRAM-SHA-256");
        let (last, _) =
            scram.last(&client.authenticate(&scram.first()).auth_bytes, |it| echo.replace("{}", it));
        assert_eq!(client.authenticate(&last).error_code == 0, is_good, "{echo}");
    }
}

#[test]
fn a_malformed_message_or_one_for_another_user_fails() {
    let broker = secured("SASL_PLAINTEXT").set("connection.failed.authentication.delay.ms=0").start();
    let plain = ["", "\0\0", "admin-secret", "admin\0alice\0alice-secret", "\0admin\0admin-secret\0"];
    let scram = [
        "",
        "n,,",
        "n,,n=admin,r=",
        "p=tls-unique,,n=admin,r=1",
        "n,a=alice,n=admin,r=1",
        "n,,n=a=b,r=1",
        "n,,n=admin,r=1,tokenauth=true",
    ];
    for (mechanism, message) in
        plain.map(|it| ("PLAIN", it)).into_iter().chain(scram.map(|it| (PASSWORDS[1], it)))
    {
        let client = &mut broker.connect();
        client.choose(1, mechanism);
        assert_eq!(
            error(client.authenticate(message).error_code),
            Some(SaslAuthenticationFailed),
            "{message:?}"
        );
    }
}

#[test]
fn no_mangled_message_lets_a_client_in_or_upsets_the_broker() {
    let (files, issuer) = (Files::new(), Issuer::new());
    let launch = issuer.equip(secured("SASL_PLAINTEXT"), &files);
    let broker = launch.set("connection.failed.authentication.delay.ms=0").start();
    let bearer = format!("n,a=alice,\x01auth=Bearer {}\x01\x01", Issuer::new().token(serde_json::json!({})));
    let (scram, mut random) = (Scram::new(PASSWORDS[1], "admin", "wrong"), fastrand::Rng::with_seed(8));
    for round in 0..400 {
        let client = &mut broker.connect();
        client.choose(1, ["PLAIN", "OAUTHBEARER", PASSWORDS[1], PASSWORDS[1]][round % 4]);
        let message = match round % 4 {
            0 => "admin\0admin\0wrong".to_owned(),
            1 => bearer.clone(),
            2 => "n,a=a=2Cb,n=a=2Cb,r=nonce,x=y".to_owned(),
            _ => scram.last(&client.authenticate(&scram.first()).auth_bytes, str::to_owned).0,
        };
        let mut characters = Vec::from_iter(message.chars());
        let at = random.usize(..characters.len());
        let end = characters.len().min(at + random.usize(..6));
        characters
            .splice(at..end, random.choice(["", ",", "=", ".", "\0", "\x01", "é", " "]).unwrap().chars());
        client.authenticate(&String::from_iter(characters));
        assert!(!is_served(client));
    }
}

#[test]
fn before_a_login_every_other_request_closes_the_connection() {
    let broker = secured("SASL_PLAINTEXT").start();
    let served = broker.connect().call(0, &ApiVersionsRequest::default()).api_keys;
    for has_chosen in [false, true] {
        let allowed: &[_] = if has_chosen {
            &[ApiKey::SaslAuthenticate]
        } else {
            &[ApiKey::ApiVersions, ApiKey::SaslHandshake]
        };
        for api in served.iter().filter(|api| !allowed.iter().any(|key| *key as i16 == api.api_key)) {
            let client = &mut broker.connect();
            assert!(!has_chosen || client.choose(1, "PLAIN").is_none());
            client.send_frame(
                &[&api.api_key.to_be_bytes()[..], &api.max_version.to_be_bytes(), &[0; 4]].concat(),
            );
            assert!(client.receive_frame().is_none());
            await_log(&broker, &format!("request {} came without a login", api.api_key));
        }
    }
    assert!(!broker.log().contains("malformed"));
}

#[test]
fn requests_sent_behind_a_login_are_served_only_if_it_succeeds() {
    let broker = secured("SASL_PLAINTEXT").start();
    for (password, replies) in [("admin-secret", 3), ("wrong", 2)] {
        let login = SaslAuthenticateRequest::default().with_auth_bytes(format!("\0admin\0{password}").into());
        let frames = [
            encode_request(1, 1, &SaslHandshakeRequest::default().with_mechanism(text("PLAIN"))),
            encode_request(2, 0, &login),
            encode_request(3, 12, &MetadataRequest::default()),
        ];
        let client = &mut broker.connect();
        client.send_bytes(&frames.map(|it| [&(it.len() as u32).to_be_bytes()[..], &it].concat()).concat());
        assert_eq!((0..3).map_while(|_| client.receive_frame()).count(), replies);
    }
}

#[test]
fn the_option_for_a_plain_listener_does_not_replace_a_secured_one() {
    assert!(
        secured("SASL_PLAINTEXT").argument("--listen=127.0.0.1:0").refusal().contains("is for plain text")
    );
}

#[test]
fn a_mechanism_that_is_not_on_is_told_those_that_are() {
    let broker = secured("SASL_PLAINTEXT").start();
    let client = &mut broker.connect();
    let reply = client.call(1, &SaslHandshakeRequest::default().with_mechanism(text("GSSAPI")));
    assert_eq!(
        (error(reply.error_code), reply.mechanisms),
        (Some(UnsupportedSaslMechanism), PASSWORDS.map(text).into())
    );
    assert!(client.receive_frame().is_none());
}

#[test]
fn a_login_where_none_is_due_is_refused_and_harmless() {
    let (open, closed) = (Broker::start(), secured("SASL_PLAINTEXT").start());
    for client in &mut [open.connect(), admin(&closed)] {
        assert_eq!(client.choose(1, "PLAIN"), Some(IllegalSaslState));
        assert_eq!(error(client.authenticate("\0alice\0alice-secret").error_code), Some(IllegalSaslState));
        client.create_topic("still-served", 1);
    }
}

#[test]
fn a_stranger_gets_few_bytes_few_requests_and_little_time() {
    let broker = secured("SASL_PLAINTEXT").set("sasl.server.max.receive.size=100000").start();
    let client = &mut broker.connect();
    client.send_bytes(&100_001u32.to_be_bytes());
    assert!(client.receive_frame().is_none());
    await_log(&broker, "where 100000 (sasl.server.max.receive.size) are allowed");
    assert_eq!(
        error(broker.connect().try_log_in("PLAIN", "admin", &"x".repeat(99_000)).error_code),
        Some(SaslAuthenticationFailed)
    );
    let client = &mut broker.connect();
    assert_eq!((0..100).map_while(|_| client.try_call(0, &ApiVersionsRequest::default())).count(), 8);
    let mut client = broker.connect();
    (0..6).for_each(|_| _ = client.call(0, &ApiVersionsRequest::default()));
    assert!(is_served(&mut client.log_in("PLAIN", "admin", "admin-secret")));
    // Once decoded, this would take of the memory for clients who have logged in.
    let tags = (0..10_000).map(|tag| (tag, Default::default())).collect();
    let request = ApiVersionsRequest::default().with_unknown_tagged_fields(tags);
    assert!(
        broker.connect().try_call(3, &request).is_none() && admin(&broker).try_call(3, &request).is_some()
    );
    // The bound on size ends with the login.
    let client = &mut admin(&broker);
    client.create_topic("large", 1);
    client.produce("large", 0, &[vec![0; 200_000]]);

    let broker = secured("SASL_PLAINTEXT").set("connection.authentication.timeout.ms=50").start();
    assert!(broker.connect().receive_frame().is_none());
    await_log(&broker, "connection.authentication.timeout.ms");
}

#[test]
fn a_login_with_a_lifetime_can_be_repeated_but_only_as_it_was() {
    let broker = secured("SASL_PLAINTEXT").set("connections.max.reauth.ms=3600000").start();
    for mechanism in PASSWORDS {
        let client = &mut broker.connect();
        for _ in 0..2 {
            assert_eq!(client.try_log_in(mechanism, "admin", "admin-secret").session_lifetime_ms, 3_600_000);
            assert!(is_served(client));
        }
    }
    for (user, password) in [("alice", "alice-secret"), ("admin", "wrong")] {
        let client = &mut admin(&broker);
        assert_eq!(
            error(client.try_log_in("PLAIN", user, password).error_code),
            Some(SaslAuthenticationFailed)
        );
        assert!(client.receive_frame().is_none());
    }
    let reply = admin(&broker).try_log_in("PLAIN", "admin", &"x".repeat(1 << 20));
    assert!(reply.error_message.unwrap().contains("sasl.server.max.receive.size"));
    assert_eq!(admin(&broker).choose(1, "SCRAM-SHA-256"), Some(UnsupportedSaslMechanism));
    let client = &mut admin(&broker);
    assert!(client.choose(1, "PLAIN").is_none() && !is_served(client));
}

#[test]
fn an_expired_login_serves_nothing_but_its_repetition() {
    let broker =
        secured("SASL_PLAINTEXT").set("listener.name.main.plain.connections.max.reauth.ms=200").start();
    let mut lasting = broker.connect().log_in("SCRAM-SHA-256", "admin", "admin-secret");
    let (mut idle, mut busy) = (admin(&broker), admin(&broker));
    wait_until("the login to expire", || !is_served(&mut busy));
    await_log(&broker, "its login has expired");
    assert_eq!(idle.try_log_in("PLAIN", "admin", "admin-secret").session_lifetime_ms, 200);
    assert!(is_served(&mut lasting));
}
