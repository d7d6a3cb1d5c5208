//! `trunkline user` and `trunkline acl`, over TLS and SASL.

use super::*;
use crate::security::certificates::Authority;
use crate::security::{Files, secured};

#[test]
fn a_user_is_made_given_rights_and_deleted() {
    let (files, authority) = (Files::new(), Authority::new());
    let broker = authority.equip(secured("SASL_SSL"), &files, "none").start();
    let trust = files.put("trust", authority.truststore());
    let run = |(user, password): (&str, &str), words: &str, input: &str| {
        let properties = format!(
            "security.protocol=SASL_SSL\nssl.truststore.location={trust}\nsasl.mechanism=SCRAM-SHA-512\n\
             sasl.jaas.config=ScramLoginModule required username=\"{user}\" password=\"{password}\";"
        );
        broker.feed(&format!("{words} --command-config {}", files.put(user, properties)), input)
    };
    let (admin, bob) = (("admin", "admin-secret"), ("bob", "p w"));
    assert_says(run(admin, "user create bob", "").unwrap_err(), "a password has");
    run(admin, "user create bob", "first\n").unwrap();
    assert_says(run(admin, "user create bob", "x").unwrap_err(), "trunkline user update");
    assert_says(run(bob, "topic list", "").unwrap_err(), "Check the user and the password");
    run(admin, "user update bob", "p w\r\n").unwrap();
    assert_says(run(admin, "user list", "").unwrap(), "bob\tSCRAM-SHA-256\t8192\nbob\tSCRAM-SHA-512\t8192\n");

    assert_says(run(bob, "topic create bob.t", "").unwrap_err(), "trunkline acl create");
    assert_says(
        run(admin, "acl create --principal bob --topic bob.", "").unwrap_err(),
        "needs --principal, --operation",
    );
    run(admin, "acl create --principal bob --topic bob. --prefixed --operation create,read,write", "")
        .unwrap();
    run(bob, "produce bob.t", "a\n").unwrap();
    assert_eq!(run(bob, "consume bob.t", "").unwrap(), "a\n");
    run(admin, "acl create --principal User:bob --topic bob.t --operation read --deny", "").unwrap();
    assert_says(run(bob, "consume bob.t", "").unwrap_err(), "TopicAuthorizationFailed");
    assert_eq!(run(admin, "acl list", "").unwrap().lines().count(), 4);

    assert_says(run(admin, "acl delete", "").unwrap_err(), "give --principal or a resource");
    assert_eq!(
        run(admin, "acl delete --principal bob --deny", "").unwrap(),
        "User:bob\tDeny\tRead\tTopic\tbob.t\tLiteral\t*\n"
    );
    assert_eq!(run(bob, "consume bob.t", "").unwrap(), "a\n");
    run(admin, "user delete bob", "").unwrap();
    assert!(run(bob, "topic list", "").is_err() && !run(admin, "user list", "").unwrap().contains("bob"));
}
