//! A small client for any Kafka cluster, for the commands that talk to one.
//!
//! Nothing in a reply is trusted: its counts are screened, its size is bounded, every wait for it ends, and
//! its text is escaped in errors.

mod admin;
mod cluster;
mod connection;
mod error;
mod login;
mod patience;

pub use crate::security::Connector;
pub use cluster::{Cluster, Described};
pub use connection::{Connection, Replies, Requests, Sent};
pub use error::ClientError;
pub use patience::Patience;
