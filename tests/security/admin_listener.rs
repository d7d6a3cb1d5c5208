//! Who may use the admin listener, and how our own commands show who they are.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use kafka_protocol::messages::CreateAclsRequest;
use kafka_protocol::messages::create_acls_request::AclCreation;
use serde_json::json;
use trunkline::unstable::acl::Operation;

use super::certificates::Authority;
use super::issuer::Issuer;
use super::*;
use crate::harness::text;

/// The status, and the whole reply without its date.
fn get(broker: &Broker, target: &str, headers: &str) -> (u16, String) {
    let reply = broker.exchange(target, headers);
    (reply[9..12].parse().unwrap(), reply.lines().filter(|line| !line.starts_with("date:")).collect())
}

fn basic(pair: &str) -> String {
    format!("Authorization: Basic {}", STANDARD.encode(pair))
}

/// Makes the topics `open`, which alice may read, and `closed`. Returns the message ids of their records.
fn fill(client: &mut Client) -> [String; 2] {
    let (topic, literal, read, allow) = (2, 3, 3, 3);
    let acl = AclCreation::default().with_resource_type(topic).with_resource_name(text("open"));
    let acl = acl.with_resource_pattern_type(literal).with_operation(read).with_permission_type(allow);
    let acl = acl.with_principal(text("User:alice")).with_host(text("*"));
    assert_eq!(
        client.call(3, &CreateAclsRequest::default().with_creations(vec![acl])).results[0].error_code,
        0
    );
    ["open", "closed"].map(|name| {
        let id = client.create_topic(name, 1);
        client.produce(name, 0, &["treasure"]);
        format!("{}:0:0", URL_SAFE_NO_PAD.encode(id))
    })
}

#[test]
fn it_has_the_users_of_the_listener_and_tells_strangers_nothing() {
    let (files, issuer) = (Files::new(), Issuer::new());
    let launch = issuer.equip(secured("SASL_PLAINTEXT"), &files);
    let broker = launch.set("sasl.scram.initial.users=SCRAM-SHA-512=[name=alice,password=a:b]").start();
    fill(&mut admin(&broker));
    let ask = |header: &str| get(&broker, "/v1/records?topic=open", header);
    for header in [
        basic("alice:alice-secret"),
        basic("alice:a:b"),
        format!("authorization: bearer {}", issuer.token(json!({}))),
    ] {
        assert!(matches!(ask(&header), (200, reply) if reply.contains("treasure")), "{header}");
    }
    assert_eq!(ask(&basic("alice:wrong")), ask(&basic("nobody:wrong")));
    let stale = format!("Authorization: Bearer {}", issuer.token(json!({"exp": 1})));
    for header in ["Accept: */*", &basic("alice:wrong"), &basic("alice"), "Authorization: Digest x", &stale] {
        assert!(matches!(ask(header), (401, reply) if reply.contains("www-authenticate: Basic")), "{header}");
    }
    assert_eq!(get(&broker, "/elsewhere", "Accept: */*").0, 401);
}

#[test]
fn a_forbidden_topic_cannot_be_told_from_a_missing_one() {
    let broker = secured("SASL_PLAINTEXT").start();
    let [open, closed] = fill(&mut admin(&broker));
    let ask = |query: &str, pair| get(&broker, &format!("/v1/records?{query}"), &basic(pair));
    let denied = ask("topic=closed", "alice:alice-secret");
    assert_eq!(denied.0, 403);
    for query in
        ["topic=missing", "topic=closed&key=k", &format!("id={closed}"), "id=AQAAAAAAAAAAAAAAAAAAAQ:0:0"]
    {
        assert_eq!(ask(query, "alice:alice-secret"), denied, "{query}");
    }
    assert_eq!(ask(&format!("id={open}"), "alice:alice-secret").0, 200);
    assert_eq!(ask("topic=missing", "admin:admin-secret").0, 404);
}

#[test]
fn denials_name_their_topic_and_do_not_flood_the_log() {
    let broker = crate::acls::start_with(&[]);
    crate::acls::deny(&mut broker.connect(), Operation::Read, "closed");
    let start = Instant::now();
    (0..200).for_each(|_| assert_eq!(get(&broker, "/v1/records?topic=closed", "Accept: */*").0, 403));
    let lines = broker.log().matches(r#"denied Read on Topic "closed""#).count() as u128;
    assert!((1..=2 + start.elapsed().as_millis() / 100).contains(&lines), "{lines}");
}

#[test]
fn a_search_ends_with_its_right() {
    let broker = crate::acls::start_with(&[]);
    let client = &mut broker.connect();
    client.create_topic("orders", 2);
    // More than the sockets and the broker hold for a client that does not read.
    (0..32).for_each(|_| _ = client.produce("orders", 0, &[vec![b'a'; 900_000]]));
    let (mut stream, mut reply) =
        (TcpStream::connect(broker.admin_address().unwrap()).unwrap(), String::new());
    write!(stream, "GET /v1/records?topic=orders HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    stream.peek(&mut [0]).unwrap();
    crate::acls::deny(client, Operation::Read, "orders");
    client.produce("orders", 1, &["treasure"]);
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 200") && !reply.contains("treasure"));
    assert!(reply.lines().last().unwrap().contains("lacks the right Read"));
}

#[test]
fn a_stranger_has_one_request_to_a_connection_and_few_connections() {
    let broker = secured("SASL_PLAINTEXT").start();
    let connect = || Client::connect(broker.admin_address().unwrap());
    for (request, host, status) in [
        ("GET /v1/backup", "localhost", "401"),
        ("GET /v1/backup", "rebound.test", "403"),
        ("DELETE /v1/backup", "localhost", "401"),
        ("GET /nowhere", "localhost", "401"),
        ("GET /healthz", "localhost", "200"),
        ("POST /healthz", "localhost", "405"),
        ("POST /readyz", "localhost", "405"),
    ] {
        let (mut stream, mut reply) =
            (TcpStream::connect(broker.admin_address().unwrap()).unwrap(), String::new());
        write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply[9..].starts_with(status) && reply.contains("connection: close"), "{reply}");
    }
    let idle = Vec::from_iter((0..100).map(|_| connect()));
    await_log(&broker, "64 from one address");
    wait_until("the others to be closed", || idle.iter().filter(|it| it.is_readable()).count() >= 36);
    assert!(is_served(&mut admin(&broker)));
    drop(idle);
    wait_until("their places to be free", || broker.find(&["any"]).unwrap_err().contains("Give a user"));
}

#[test]
fn a_backup_needs_the_right_of_a_replica() {
    let (files, broker) = (Files::new(), secured("SASL_PLAINTEXT").start());
    fill(&mut admin(&broker));
    let back_up = |user: &str| {
        let jaas = format!("sasl.jaas.config=Module required username={user} password={user}-secret;");
        let config = files.put(
            "client.properties",
            format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n{jaas}"),
        );
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command.args(["store", "backup", "--command-config", &config, "--admin"]);
        command
            .arg(broker.admin_address().unwrap().to_string())
            .arg(files.0.path().join(user))
            .output()
            .unwrap()
    };
    assert!(String::from_utf8(back_up("alice").stderr).unwrap().contains("ClusterAction"));
    assert!(back_up("admin").status.success());
}

#[test]
fn a_request_that_another_site_could_have_caused_is_refused() {
    let broker = Broker::start_with(&["admin.allowed.hosts=Console.test"]);
    broker.connect().create_topic("orders", 1);
    for (headers, status) in [
        ("Host: 127.0.0.1:9644", 200),
        ("Host: [::1]:9644", 200),
        ("Host: console.TEST\r\nOrigin: https://console.test\r\nSec-Fetch-Site: same-origin", 200),
        ("Host: rebound.test:9644", 403),
        ("Host: localhost.rebound.test", 403),
        ("Host-Is-Missing: 1", 403),
        ("Origin: http://other.test", 403),
        ("Origin: http://localhost:2", 403),
        ("Origin: null", 403),
        ("Sec-Fetch-Site: cross-site", 403),
    ] {
        assert_eq!(get(&broker, "/v1/records?topic=orders", headers).0, status, "{headers}");
    }
}

#[test]
fn another_site_may_link_to_the_console_and_to_nothing_else() {
    let broker = Broker::start();
    let link = "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: navigate";
    assert_eq!(["/", "/v1/node"].map(|target| get(&broker, target, link).0), [200, 403]);
    assert_eq!(get(&broker, "/", &format!("Host: rebound.test\r\n{link}")).0, 403);
    assert_eq!(get(&broker, "/", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: cors").0, 403);
}

#[test]
fn commands_take_tls_and_credentials_from_a_clients_properties() {
    let (files, authority, issuer) = (Files::new(), Authority::new(), Issuer::new());
    let broker = authority.equip(issuer.equip(secured("SASL_SSL"), &files), &files, "none").start();
    fill(&mut authority.connect(&broker, None).log_in("PLAIN", "admin", "admin-secret"));
    let (trust, token) = (
        files.put("ca", authority.truststore()),
        files.put("token", issuer.token(json!({"sub": "admin"})) + "\n"),
    );
    let config = |mechanism: &str, more: &str| {
        let properties = format!(
            "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location={trust}\nacks=all
             sasl.mechanism={mechanism}\nsasl.oauthbearer.token.endpoint.url=file:{token}
             sasl.jaas.config=Module required username=\"admin\" password=\"admin-secret\";\n{more}"
        );
        files.put("client.properties", properties)
    };
    let find = |config: String| broker.find(&["closed", "--command-config", &config]);
    let bench = |config: String| {
        let options = "bench --partitions 1 --connections 1 --rate 100 --warm-up 0 --duration 0.1".split(' ');
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command.args(options).args([
            "--bootstrap-server",
            &broker.address().to_string(),
            "--command-config",
            &config,
        ]);
        command.output().unwrap()
    };
    for mechanism in PASSWORDS.into_iter().chain(["OAUTHBEARER"]) {
        assert!(find(config(mechanism, "")).unwrap().contains("treasure"));
        let output = bench(config(mechanism, ""));
        assert!(output.status.success(), "{output:?}");
    }
    let stranger = format!("ssl.truststore.location={}", files.put("other", Authority::new().truststore()));
    for (more, reason) in [
        ("sasl.jaas.config=Module required username=admin password=wrong;", "invalid username or password"),
        (&stranger, "no authority in the truststore signed it"),
        (&format!("{stranger}\nssl.endpoint.identification.algorithm="), "no authority in the truststore"),
        ("security.protocol=TLS", "expected one of PLAINTEXT"),
    ] {
        assert!(find(config("SCRAM-SHA-512", more)).unwrap_err().contains(reason), "{reason}");
        assert!(
            String::from_utf8(bench(config("SCRAM-SHA-512", more)).stderr).unwrap().contains(reason),
            "{reason}"
        );
    }
    assert!(broker.find(&["closed"]).unwrap_err().contains("or it uses TLS"));
}

#[test]
fn a_certificate_names_the_user_and_the_brokers_must_fit_its_address() {
    let (files, authority) = (Files::new(), Authority::new());
    let launch = authority.equip(secured("SSL"), &files, "required");
    files.put("keystore", authority.keystore_with("broker", |it| it.subject_alt_names.truncate(1)));
    let broker = launch.start();
    authority.connect(&broker, Some(&authority.keystore("admin"))).create_topic("orders", 1);
    let find = |user: &str, more: &str| {
        let (keys, trust) =
            (files.put("keys", authority.keystore(user)), files.put("ca", authority.truststore()));
        let properties = format!(
            "security.protocol=SSL\nssl.keystore.location={keys}\nssl.truststore.location={trust}\n{more}"
        );
        broker.find(&["orders", "--command-config", &files.put("client.properties", properties)])
    };
    let any_host = "ssl.endpoint.identification.algorithm=";
    assert!(find("admin", "").unwrap_err().contains("not valid for name"));
    assert_eq!(find("admin", any_host), Ok(String::new()));
    assert!(find("alice", any_host).unwrap_err().contains("User:CN=alice"));
}
