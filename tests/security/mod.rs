//! TLS, SASL, SCRAM users and the admin listener's guard, on the real binary.

mod admin_listener;
pub mod certificates;
mod issuer;
mod logins;
mod reloading;
mod secrets;
mod tls;
mod tokens;
mod users;

use std::path::PathBuf;

use kafka_protocol::messages::MetadataRequest;
use tempfile::TempDir;

use crate::harness::{Broker, Client, Launch, new_topic, wait_until};

const PASSWORDS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// A listener named MAIN. Each mechanism with passwords has the user admin, whose password is `admin-secret`, and
/// PLAIN has alice too. ACLs are on, and bind all but admin.
pub fn secured(protocol: &str) -> Launch {
    let launch = Launch::new()
        .listeners("MAIN://127.0.0.1:0")
        .set(&format!("listener.security.protocol.map=MAIN:{protocol}"))
        .set("authorizer.class.name=StandardAuthorizer")
        .set("super.users=User:admin;User:CN=admin");
    if !protocol.starts_with("SASL") {
        return launch;
    }
    let users = r#"user_admin="admin-secret" user_alice="alice-secret""#;
    let first = PASSWORDS[1..].iter().map(|it| format!("{it}=[name=admin,password=admin-secret]"));
    launch
        .set(&format!("sasl.enabled.mechanisms={}", PASSWORDS.join(",")))
        .set(&format!("listener.name.main.plain.sasl.jaas.config=PlainLoginModule required {users};"))
        .set(&format!("sasl.scram.initial.users={}", Vec::from_iter(first).join(",")))
}

fn admin(broker: &Broker) -> Client {
    broker.connect().log_in("PLAIN", "admin", "admin-secret")
}

/// Whether the connection is open, and takes ordinary requests.
fn is_served(client: &mut Client) -> bool {
    client.try_call(12, &MetadataRequest::default()).is_some()
}

/// Expects the broker to take a client that has no rights for this user. A denial tells whom it denies.
#[track_caller]
fn assert_user(client: &mut Client, name: &str) {
    let request =
        kafka_protocol::messages::CreateTopicsRequest::default().with_topics(vec![new_topic("t", 1, &[])]);
    let message = client.call(7, &request).topics.remove(0).error_message.unwrap();
    assert!(message.contains(&format!("{:?}", format!("User:{name}"))), "{message:?}");
}

#[track_caller]
fn await_log(broker: &Broker, words: &str) {
    wait_until(&format!("the log to say {words:?}"), || broker.log().contains(words));
}

pub struct Files(TempDir);

impl Files {
    pub fn new() -> Files {
        Files(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// Replaces the file in one step, and returns its path.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let [fresh, path]: [PathBuf; 2] = ["fresh", name].map(|name| self.0.path().join(name));
        std::fs::write(&fresh, content).unwrap();
        std::fs::rename(fresh, &path).unwrap();
        path.to_str().unwrap().to_owned()
    }
}
