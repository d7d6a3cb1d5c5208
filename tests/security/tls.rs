//! Handshakes, clients' certificates, and the files that cannot be used.

use rustls::version::{TLS12, TLS13};

use super::certificates::Authority;
use super::*;
use crate::harness::{Topic, batch_of, fetched, offsets_in};

#[test]
fn large_requests_and_replies_pass_whole_when_many_are_in_flight() {
    let (files, authority) = (Files::new(), Authority::new());
    let broker = authority.equip(secured("SSL"), &files, "required").start();
    for version in [&TLS12, &TLS13] {
        let client =
            &mut broker.connect().over_tls(authority.config(Some(&authority.keystore("admin")), &[version]));
        let topic = Topic::create(client, 1, &[]);
        let value = Vec::from_iter((0..900_000u32).map(|index| (index % 251) as u8));
        assert_eq!(topic.offer(client, batch_of(&[&value])).error_code, 0);
        // More than the sockets hold, so that the broker's writes must wait in the middle of a record.
        let sent = Vec::from_iter((0..24).map(|_| client.send(12, &topic.fetch(&[(0, 0)]))));
        for sent in sent {
            assert_eq!(offsets_in(&fetched(client.receive(sent))[0]), [0]);
        }
        assert!(client.read(&topic.name, 0)[0].value.as_deref() == Some(&value));
    }
}

#[test]
fn a_required_certificate_must_be_there_trusted_current_and_not_revoked() {
    let (files, authority) = (Files::new(), Authority::new());
    let launch = authority.equip(secured("SSL"), &files, "required");
    files.put("truststore", authority.truststore() + &authority.revocation_of(7));
    let broker = launch.start();
    assert_user(
        &mut authority.connect(&broker, Some(&authority.keystore("alice,OU=ops"))),
        "CN=alice,OU=ops",
    );
    for (keystore, reason) in [
        (None, "ssl.client.auth is required"),
        (Some(Authority::new().keystore("admin")), "no authority in the truststore signed it"),
        (Some(authority.expired_keystore("admin")), "expired"),
        (Some(authority.keystore_with("admin", |it| it.serial_number = Some(7.into()))), "Revoked"),
    ] {
        assert!(!is_served(&mut authority.connect(&broker, keystore.as_deref())), "{reason}");
        await_log(&broker, reason);
    }
}

#[test]
fn a_requested_certificate_is_mapped_by_the_rules_and_none_is_anonymous() {
    let (files, authority) = (Files::new(), Authority::new());
    let rules = "ssl.principal.mapping.rules=RULE:^CN=(.*?),OU=(ops|dev)$/$1_$2/L";
    let broker = authority.equip(secured("SSL"), &files, "requested").set(rules).start();
    assert_user(&mut authority.connect(&broker, None), "ANONYMOUS");
    assert_user(&mut authority.connect(&broker, Some(&authority.keystore("Alice,OU=ops"))), "alice_ops");
    assert!(!is_served(&mut authority.connect(&broker, Some(&authority.keystore("admin")))));
    await_log(&broker, r#"make no name of "CN=admin""#);
}

#[test]
fn with_sasl_a_certificate_opens_the_door_and_the_login_names_the_user() {
    let (files, authority) = (Files::new(), Authority::new());
    let broker = authority.equip(secured("SASL_SSL"), &files, "required").start();
    let connect = || authority.connect(&broker, Some(&authority.keystore("admin")));
    assert!(!is_served(&mut connect()));
    assert_user(&mut connect().log_in("PLAIN", "alice", "alice-secret"), "alice");
    let versions = kafka_protocol::messages::ApiVersionsRequest::default();
    assert!(authority.connect(&broker, None).try_call(0, &versions).is_none());
}

#[test]
fn versions_and_cipher_suites_can_be_narrowed() {
    let (files, authority) = (Files::new(), Authority::new());
    for setting in
        ["ssl.enabled.protocols=TLSv1.3", "ssl.cipher.suites=TLS_AES_256_GCM_SHA384,TLS_UNHEARD_OF"]
    {
        let broker = authority.equip(secured("SSL"), &files, "none").set(setting).start();
        let works = |version| is_served(&mut broker.connect().over_tls(authority.config(None, &[version])));
        assert_eq!((works(&TLS12), works(&TLS13)), (false, true), "{setting}");
    }
}

#[test]
fn the_log_tells_when_only_one_end_speaks_tls() {
    let (files, authority) = (Files::new(), Authority::new());
    let broker = authority.equip(secured("SSL"), &files, "none").start();
    assert!(!is_served(&mut broker.connect()));
    await_log(&broker, "it does not speak TLS; it needs security.protocol=SSL");
    for protocol in ["PLAINTEXT", "SASL_PLAINTEXT"] {
        let broker = secured(protocol).start();
        assert!(!is_served(&mut authority.connect(&broker, None)));
        await_log(&broker, "the client speaks TLS, and this listener does not");
    }
}

#[test]
fn keys_can_be_given_in_a_file_of_settings_or_in_variables() {
    let (files, authority) = (Files::new(), Authority::new());
    let keystore = authority.keystore("broker");
    let (key, chain) = keystore.split_at(keystore.find("-----BEGIN CERT").unwrap());
    let properties =
        format!("ssl.keystore.type=PEM\nssl.keystore.key={}", key.trim().replace('\n', " \\\n  "));
    let broker = secured("SSL")
        .argument(files.put("server.properties", properties))
        .environment("KAFKA_LISTENER_NAME_MAIN_SSL_KEYSTORE_CERTIFICATE_CHAIN", &chain.replace('\n', "\\n"))
        .environment("KAFKA_SSL_TRUSTSTORE_CERTIFICATES", &authority.truststore())
        .environment("KAFKA_SSL_CLIENT_AUTH", "required")
        .start();
    assert_user(&mut authority.connect(&broker, Some(&authority.keystore("alice"))), "CN=alice");
}

#[test]
fn a_keystore_that_cannot_be_used_stops_the_start_with_what_to_do() {
    let (files, authority) = (Files::new(), Authority::new());
    let [good, other] = ["broker", "other"].map(|name| authority.keystore(name));
    let split = |pem: &str| pem.find("-----BEGIN CERT").unwrap();
    let data = files.0.path().join("data");
    let launch = authority.equip(secured("SSL"), &files, "required").data_dir(&data);
    for (content, advice) in [
        (b"\xfe\xed\xfe\xed\0\0\0\x02".to_vec(), "keytool -importkeystore"),
        (b"\x30\x82\x0a\x0b\x02\x01\x03".to_vec(), "openssl pkcs12"),
        (good.replace("PRIVATE", "ENCRYPTED PRIVATE").into(), "openssl pkey"),
        (good[split(&good)..].into(), "must hold one private key and its certificate"),
        (good[..good.len() - 40].into(), "cut short"),
        ([&other[..split(&other)], &good[split(&good)..]].concat().into(), "must be that of the private key"),
    ] {
        files.put("keystore", content);
        let refusal = launch.refusal();
        assert!(refusal.contains("listener MAIN") && refusal.contains(advice), "{refusal}");
        assert!(!refusal.contains(good.lines().nth(1).unwrap()) && !data.exists());
    }
    // As an editor on Windows saves it.
    files.put("keystore", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    files.put("truststore", b"\xfe\xed\xfe\xed");
    assert!(launch.refusal().contains("keytool -list -rfc"));
    files.put("truststore", authority.truststore());
    assert!(is_served(&mut authority.connect(&launch.start(), Some(&other))));
}
