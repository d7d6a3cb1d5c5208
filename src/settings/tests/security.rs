//! The settings of TLS, SASL and the admin listener. No file that they name is read here.

use super::*;

const SSL: &str = "listeners=SSL://:1";
const KEYSTORE: &str = "ssl.keystore.location=keys.pem";
const SASL: &str = "listeners=SASL_PLAINTEXT://:1";
const PLAIN: &str = "sasl.enabled.mechanisms=PLAIN";
const SCRAM: &str = "sasl.enabled.mechanisms=SCRAM-SHA-512";
const JAAS: &str = "listener.name.sasl_plaintext.plain.sasl.jaas.config";

fn plain_users(settings: &Settings) -> Vec<String> {
    let users = &settings.listeners[0].security.sasl.as_ref().unwrap().plain_users;
    users.iter().map(|(name, password)| format!("{name}:{}", password.expose())).collect()
}

#[test]
fn the_secure_example_is_valid_and_has_no_idle_key() {
    let settings = from_file(include_str!("../../../config/secure.properties")).unwrap();
    assert!(settings.securities().all(Security::authenticates) && settings.warnings().is_empty());
}

#[test]
fn users_are_read_from_jaas_as_people_write_it() {
    let file = format!(
        r#"{SASL}
           {PLAIN}
           {JAAS}=org.apache.kafka.common.security.plain.PlainLoginModule Required \
              username="admin" password="a" /* the broker's own */ user_admin = "a #;\\"=ü" \
              "user_b@c"='b' user_d-e=bare;"#
    );
    assert_eq!(plain_users(&from_file(file).unwrap()), ["admin:a #;\"=ü", "b@c:b", "d-e:bare"]);
}

#[test]
fn a_variable_beats_the_file_however_it_spells_the_listener() {
    let file = format!("{SASL}\n{PLAIN}\n{JAAS}=PlainLoginModule required user_old=\"1\";");
    for listener in ["SASL_PLAINTEXT", "SASL__PLAINTEXT"] {
        let variable = format!("KAFKA_LISTENER_NAME_{listener}_PLAIN_SASL_JAAS_CONFIG");
        let builder =
            Settings::builder().environment([(variable, "PlainLoginModule required user_new=\"2\";")]);
        let settings = with_file(&file, builder).unwrap();
        assert_eq!((plain_users(&settings), settings.warnings()), (vec!["new:2".to_owned()], &[][..]));
    }
}

#[test]
fn first_users_are_written_as_for_kafkas_storage_tool() {
    let users =
        r#"SCRAM-SHA-256=[name=a,password=b=c], SCRAM-SHA-512=[iterations=8192,name="d",password="e,]"]"#;
    let settings = settings(&[SASL, SCRAM, &format!("sasl.scram.initial.users={users}")]);
    let read =
        settings.first_users.iter().map(|it| (it.hash as i8, &*it.name, it.password.expose(), it.iterations));
    assert_eq!(Vec::from_iter(read), [(1, "a", "b=c", 4096), (2, "d", "e,]", 8192)]);
}

#[test]
fn subjects_are_mapped_by_the_first_rule_that_matches_them_whole() {
    let rules = r"RULE:^CN=(.*?),OU=Service.*$/$1/, RULE:CN=(\w+),O=a\/b/$1@x\$/U,RULE:CN=empty//,DEFAULT";
    let settings = settings(&[SSL, KEYSTORE, &format!("ssl.principal.mapping.rules={rules}")]);
    let rules = &settings.listeners[0].security.tls.as_ref().unwrap().principal_rules;
    for (subject, name) in [
        ("CN=Billing,OU=Services,O=x", Some("Billing")),
        ("CN=bob,O=a/b", Some("BOB@X$")),
        ("CN=bob,O=a/b,C=DE", Some("CN=bob,O=a/b,C=DE")),
        ("CN=empty", None),
    ] {
        assert_eq!(rules.name_of(subject).as_deref(), name);
    }
}

#[test]
fn a_protection_that_would_not_be_given_stops_the_start() {
    let oauth = "sasl.enabled.mechanisms=OAUTHBEARER";
    let cases: &[(&[&str], &str)] = &[
        (&[SSL, KEYSTORE, "ssl.keystore.type=JKS"], "keytool -importkeystore"),
        (&[SSL, KEYSTORE, "ssl.client.auth=required"], "name the authorities"),
        (&[SSL, KEYSTORE, "ssl.client.auht=required"], "did you mean ssl.client.auth?"),
        (&[SSL, KEYSTORE, "sl.client.auth=required"], "did you mean ssl.client.auth?"),
        (&[SSL, KEYSTORE, "authoriser.class.name=x"], "did you mean authorizer.class.name?"),
        (&[SSL, KEYSTORE, "listener.name.ssl.client.auth=required"], "no such security setting"),
        (&[SSL, KEYSTORE, "listener.name.sll.ssl.client.auth=required"], "names no listener"),
        (&[SSL, KEYSTORE, "ssl.engine.factory.class=Mine"], "no such security setting"),
        (&[SSL, KEYSTORE, "principal.builder.class=Mine"], "no Java plugins"),
        (&[SSL, KEYSTORE, "ssl.enabled.protocols=TLSv1.1"], "only TLSv1.2 and TLSv1.3"),
        (&[SSL, KEYSTORE, "ssl.principal.mapping.rules=RULE:(?=a)/b/"], "no valid pattern"),
        (&[SSL, KEYSTORE, "ssl.principal.mapping.rules=RULE:a/b/X"], "expected DEFAULT or RULE"),
        (&[SASL, "sasl.enabled.mechanisms=GSSAPI,PLAIN"], "GSSAPI is none of PLAIN"),
        (&[SASL, PLAIN, "sasl.jaas.config=PlainLoginModule required user_a=b;"], JAAS),
        (&[SASL, SCRAM, "sasl.server.callback.handler.class=com.example.Ldap"], "no Java plugins"),
        (&[SASL, oauth], "JWKS file"),
        (&[SASL, oauth, "sasl.oauthbearer.jwks.endpoint.url=https://issuer.test/keys"], "file:PATH"),
        (&["admin.listener=0.0.0.0:1"], "admin.unauthenticated.enable=true"),
        (&[SSL, KEYSTORE, "admin.listener=:1"], "without showing who they are"),
        (
            &[SASL, SCRAM, "admin.listener=host.test:1", "admin.security.protocol=PLAINTEXT"],
            "without showing",
        ),
        (&["admin.security.listener.name=OTHER"], "no entry of that name"),
    ];
    for (pairs, message) in cases {
        assert!(refusal(pairs).contains(message), "{}", refusal(pairs));
    }
}

#[test]
fn a_security_key_that_is_merely_idle_gets_a_warning() {
    let trust = "ssl.truststore.location=ca.pem";
    let cases: &[(&[&str], &str)] = &[
        (&["ssl.client.auth=required"], "uses these security settings: ssl.client.auth"),
        (&[SSL, KEYSTORE, trust], "uses these security settings: ssl.truststore.location"),
        (&[SSL, KEYSTORE, "ssl.keystore.password=x"], "no effect: ssl.keystore.password"),
        (&[SSL, KEYSTORE, "ssl.enabled.protocols=TLSv1.2,TLSv1"], "before TLSv1.2 are not served"),
        (
            &[SSL, KEYSTORE, "controller.listener.names=C", "listener.name.c.ssl.client.auth=none"],
            "no listener",
        ),
        (
            &["listeners=SASL_SSL://:1", KEYSTORE, SCRAM, "ssl.client.auth=required"],
            "set listener.name.sasl_ssl.",
        ),
        (&[SASL, SCRAM, "super.users=User:admin"], "ACLs are off"),
        (&["allow.everyone.if.no.acl.found=false"], "ACLs are off"),
        (&[SASL, SCRAM, "admin.listener=:2"], "takes passwords without TLS"),
    ];
    for (pairs, warning) in cases {
        let settings = settings(pairs);
        assert!(matches!(settings.warnings(), [only] if only.contains(warning)), "{:?}", settings.warnings());
    }
}

#[test]
fn the_admin_listener_follows_the_first_listener_that_authenticates() {
    let protocol = |more: &[&str]| {
        let settings =
            settings(&[&["listeners=PLAINTEXT://:1,SASL_SSL://:2", KEYSTORE, SCRAM], more].concat());
        settings.admin_listener.unwrap().access.security.protocol()
    };
    let has = |more| (protocol(more).has_tls, protocol(more).has_sasl);
    assert_eq!(has(&["admin.listener=:3"]), (true, true));
    assert_eq!(has(&["admin.security.protocol=SASL_PLAINTEXT"]), (false, true));
    let open =
        ["admin.security.listener.name=plaintext", "admin.listener=:3", "admin.unauthenticated.enable=true"];
    assert_eq!(has(&open), (false, false));
}

#[test]
fn no_mistake_in_a_file_brings_a_secret_to_light() {
    let module = format!("{SASL}\n{PLAIN}\n{JAAS}=PlainLoginModule required");
    let good = format!("{module} user_a=\"hunter2\";");
    for file in [
        format!("{module} user_a=\"hunter2\""),
        format!("{module} user_a=\"hunter2;"),
        format!("{module} user_a hunter2;"),
        format!("{module}\nuser_a=\"hunter2\";"),
        format!("{module} user_a=\"${{file:hunter2}}\";\nconfig.providers=file"),
        format!("{SASL}\n{PLAIN}\n{JAAS}=\"PlainLoginModule required user_a='hunter2';\""),
        format!("{good}\n{}=hunter2", JAAS.replace("jaas", "jass")),
        format!("{good}\n{}=hunter2", JAAS.replace('_', "-")),
        format!("{good}\nsasl.scram.initial.users=SCRAM-SHA-1=[name=a,password=hunter2]"),
        // The keystore in place of the settings, and a key under a misspelt name.
        "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----".to_owned(),
        "keystore.key=-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----".to_owned(),
        format!("{good}\nbroker.rack=a\\\nssl.key.password=hunter2"),
        format!("{good}\nssl.keystore.key=-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----"),
        format!(
            "{good}\nssl.keystore.location=-----BEGIN PRIVATE KEY----- hunter2 -----END PRIVATE KEY-----"
        ),
    ] {
        let message = from_file(&file).unwrap_err();
        assert!(!message.contains("hunter2"), "{message}");
    }
    let first = "sasl.scram.initial.users=SCRAM-SHA-256=[name=a,password=hunter2]";
    assert!(!format!("{:?}", from_file(format!("{good}\n{first}")).unwrap()).contains("hunter2"));
}
