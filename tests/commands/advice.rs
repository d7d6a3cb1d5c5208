//! A command that cannot reach its cluster says why, and what to do.

use super::*;
use crate::harness::free_address;
use crate::security::secured;

#[test]
fn a_wrong_advertised_address_is_told_from_a_broker_that_is_down() {
    let (nowhere, other) = (free_address(), Broker::start());
    assert_says(other.run(&format!("topic list -b {nowhere}")).unwrap_err(), "--bootstrap-server");
    for (advertised, why) in [(nowhere, "cannot connect"), (other.address(), "another cluster")] {
        let broker = Broker::start_with(&[&format!("advertised.listeners=PLAINTEXT://{advertised}")]);
        broker.connect().create_topic("t", 1);
        for words in ["topic create u", "produce t", "consume t", "group list"] {
            let refusal = broker.feed(words, "a\n").unwrap_err();
            let says = [&advertised.to_string(), why, "advertised.listeners"].map(|it| refusal.contains(it));
            assert_eq!(says, [true; 3], "{words}: {refusal}");
        }
    }
    assert!(other.connect().list_topics().is_empty());
}

#[test]
fn a_listener_that_wants_a_login_is_named_as_such() {
    assert_says(secured("SASL_PLAINTEXT").start().run("topic list").unwrap_err(), "--command-config");
}

#[test]
fn completions_know_the_commands_in_each_shell() {
    let broker = Broker::start();
    for shell in ["bash", "zsh", "fish"] {
        assert_says(broker.run(&format!("completions {shell}")).unwrap(), "if-not-exists");
    }
}
