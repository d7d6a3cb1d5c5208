//! The commands that speak Kafka's protocol, and `config check`, as a user runs them.

mod access;
mod advice;
mod config;
mod groups;
mod records;
mod topics;

use serde_json::json;

use crate::harness::{Broker, Topic, assert_says, column, wait_until};
