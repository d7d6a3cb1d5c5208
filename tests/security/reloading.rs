//! Certificates that change while the broker runs.

use kafka_protocol::ResponseError::InvalidRequest;

use super::certificates::Authority;
use super::*;
use crate::admin::{BROKER, alter, value};

#[test]
fn a_changed_file_is_taken_up_and_a_bad_one_is_not() {
    let (files, old, new) = (Files::new(), Authority::new(), Authority::new());
    let broker = old.equip(secured("SSL"), &files, "required").start();
    let (old_keys, new_keys) = (old.keystore("alice"), new.keystore("alice"));
    let lasting = &mut old.connect(&broker, Some(&old_keys));
    assert!(is_served(lasting));
    for (content, reason) in
        [("nonsense".to_owned(), "must hold one private key"), (new.expired_keystore("broker"), "expired at")]
    {
        files.put("keystore", content);
        await_log(&broker, reason);
        assert!(is_served(&mut old.connect(&broker, Some(&old_keys))));
    }
    files.put("keystore", new.keystore("broker"));
    files.put("truststore", new.truststore());
    wait_until("both files to be in use", || is_served(&mut new.connect(&broker, Some(&new_keys))));
    assert!(!is_served(&mut new.connect(&broker, Some(&old_keys))));
    assert!(is_served(lasting));
    assert_eq!(broker.log().matches("keeping the old TLS files").count(), 2);
}

#[test]
fn another_keystore_can_be_named_while_the_broker_runs() {
    let (files, old, new) = (Files::new(), Authority::new(), Authority::new());
    let mut broker = old.equip(secured("SASL_SSL"), &files, "none").start();
    let client = &mut old.connect(&broker, None).log_in("PLAIN", "admin", "admin-secret");
    let (key, good) = ("listener.name.main.ssl.keystore.location", files.put("new", new.keystore("broker")));
    for (resource, bad) in [
        ("1", format!("{key}={}", files.put("bad", "nonsense"))),
        ("1", format!("{key}={good}.missing")),
        ("", format!("{key}={good}")),
        ("1", format!("listener.name.other.ssl.keystore.location={good}")),
        ("1", format!("ssl.keystore.location={good}")),
        ("1", "listener.name.main.ssl.keystore.type=JKS".to_owned()),
        ("1", format!("listener.name.main.ssl.keystore.key={}", new.keystore("broker"))),
    ] {
        assert_eq!(alter(client, (BROKER, resource), &[&bad]), Some(InvalidRequest), "{bad}");
    }
    assert_eq!(alter(client, (BROKER, "1"), &[&format!("{key}={good}")]), None);
    assert_eq!(value(client, (BROKER, "1"), key), format!("{good}/2"));
    await_log(&broker, "reloaded the TLS files");
    new.connect(&broker, None).log_in("PLAIN", "admin", "admin-secret");

    broker.stop();
    files.put("new", "nonsense");
    assert!(broker.refusal().contains("named while the broker ran"));
    files.put("new", new.keystore("broker"));
    broker.restart();
    let client = &mut new.connect(&broker, None).log_in("PLAIN", "admin", "admin-secret");
    assert_eq!(alter(client, (BROKER, "1"), &[key]), None);
    await_log(&broker, "reloaded the TLS files");
    old.connect(&broker, None).log_in("PLAIN", "admin", "admin-secret");
}
