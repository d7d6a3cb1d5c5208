//! Passwords and keys stay out of logs, replies and the data directory.

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;

use super::certificates::Authority;
use super::*;
use crate::admin::{BROKER, LOGGER, alter};
use crate::harness::text;

#[test]
fn no_secret_is_described_logged_or_stored() {
    let authority = Authority::new();
    let keystore = authority.keystore("broker");
    let (key, chain) = keystore.split_at(keystore.find("-----BEGIN CERT").unwrap());
    let mut broker = secured("SASL_SSL")
        .set(&format!("listener.name.main.ssl.keystore.key={key}"))
        .set(&format!("ssl.keystore.certificate.chain={chain}"))
        .set("ssl.key.password=idle-secret")
        .set("plugin.pasword=misspelt-secret")
        .start();
    let client = &mut authority.connect(&broker, None).log_in("SCRAM-SHA-512", "admin", "admin-secret");
    assert_eq!(alter(client, (LOGGER, "1"), &["root=TRACE"]), None);
    for key in [
        "listener.name.main.plain.sasl.jaas.config",
        "listener.name.main.ssl.keystore.key",
        "sasl.jass.config",
    ] {
        assert!(alter(client, (BROKER, "1"), &[&format!("{key}=dynamic-secret")]).is_some());
    }
    for mechanism in PASSWORDS {
        // The second has the password in the field for the name.
        for (user, password) in [("admin", "wrong-secret"), ("admin-secret", "admin")] {
            assert_ne!(authority.connect(&broker, None).try_log_in(mechanism, user, password).error_code, 0);
        }
    }

    let resource =
        DescribeConfigsResource::default().with_resource_type(BROKER).with_resource_name(text("1"));
    let request =
        DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
    let reply = client.call(4, &request.with_include_synonyms(true));
    for name in [
        "listener.name.main.plain.sasl.jaas.config",
        "listener.name.main.ssl.keystore.key",
        "sasl.scram.initial.users",
    ] {
        let config = reply.results[0].configs.iter().find(|config| *config.name == *name).unwrap();
        assert_eq!(
            (config.is_sensitive, &config.value, config.config_type, config.config_source),
            (true, &None, 9, 4)
        );
    }
    broker.stop();
    let segments = std::fs::read_dir(broker.data_dir().join("commitlog")).unwrap();
    let stored =
        segments.map(|it| String::from_utf8_lossy(&std::fs::read(it.unwrap().path()).unwrap()).into_owned());
    let stored = String::from_iter(stored);
    assert!(stored.contains("admin"));
    for shown in [format!("{reply:?}"), broker.log(), stored] {
        assert!(!shown.contains("-secret") && !shown.contains(key.lines().nth(1).unwrap()));
    }
}
