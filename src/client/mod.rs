//! A small client for any Kafka cluster, for the commands that talk to one.
//!
//! Nothing in a reply is trusted: its counts are screened, its size is bounded, every wait for it ends, and
//! its text is escaped in errors.

mod admin;
mod cluster;
mod commits;
mod connection;
mod consumer;
mod error;
mod groups;
mod leaders;
mod login;
mod offsets;
mod producer;

use std::time::Duration;

pub use crate::tls::Connector;
pub use cluster::{Cluster, address_of};
pub use connection::{Connection, Replies, Requests, Sent};
pub use consumer::{Consumer, Cursor, Fetched};
pub use error::ClientError;
pub use groups::GroupKind;
pub use leaders::{Described, Partition};
pub use offsets::{Isolation, Offsets, Place};
pub use producer::{Outgoing, Producer};

/// The longest wait for one reply. Kafka takes minutes over many new partitions.
pub const PATIENCE: Duration = Duration::from_secs(180);
/// How long a broker is told that it may take over a change.
pub const TIMEOUT_MS: i32 = 120_000;
/// So many fit the memory that a small broker has for one request.
const PARTITIONS_A_REQUEST: usize = 10_000;
