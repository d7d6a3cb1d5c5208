//! Trunkline is a Kafka-compatible broker whose partitions are indexes into one shared commit log.
//!
//! Most people run the `trunkline` binary. This library starts the same broker inside another program.
//!
#![doc = include_str!("../docs/embedding.md")]

#[deny(clippy::disallowed_methods)]
mod acl;
mod admin;
mod batch;
mod bench;
mod broker;
#[deny(clippy::disallowed_methods)]
mod catalog;
mod client;
mod cluster;
mod decode;
#[deny(clippy::disallowed_methods)]
mod delay;
#[deny(clippy::disallowed_methods)]
mod groups;
mod kafka;
mod memory;
mod metrics;
mod node;
#[deny(clippy::disallowed_methods)]
mod producers;
mod progress;
#[deny(clippy::disallowed_methods)]
mod quotas;
mod scram;
mod security;
mod server;
mod settings;
#[deny(clippy::disallowed_methods)]
mod shares;
#[deny(clippy::disallowed_methods)]
mod store;
mod tls;
#[deny(clippy::disallowed_methods)]
mod transactions;

/// The binary's entry point. It is not part of the library's API.
#[doc(hidden)]
pub mod cli;

pub use node::{Server, StartError};
pub use settings::{Settings, SettingsBuilder, SettingsError};

/// The crate's insides, for its own tests and benches. Any release may change them.
#[cfg(feature = "unstable")]
#[doc(hidden)]
pub mod unstable {
    macro_rules! expose {
        ($($name:ident),*) => { $(pub mod $name { pub use crate::$name::*; })* };
    }
    expose!(
        acl,
        batch,
        bench,
        broker,
        catalog,
        client,
        cluster,
        groups,
        kafka,
        producers,
        security,
        settings,
        shares,
        store,
        transactions
    );
}
