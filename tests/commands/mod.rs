//! The commands that speak Kafka's protocol, and `config check`, as a user runs them.

mod access;
mod advice;
mod config;
mod groups;
mod records;
mod topics;

use serde_json::json;

use crate::harness::{Broker, Topic, assert_says, column, wait_until};

#[test]
fn a_bad_argument_exits_with_2_whoever_finds_it() {
    let lines = [
        "topic create",
        "acl create --principal alice",
        "acl delete",
        "config check --override unequal",
        "config check --data-dir=",
        "serve --listen 9092",
    ];
    let broker = Broker::start();
    for words in lines {
        assert_eq!(broker.client_command(words).output().unwrap().status.code(), Some(2), "{words}");
    }
}
