//! The Kafka protocol: one file per request, each with its version range beside its handler.
//!
//! This module turns a request frame into a [`Reply`] and does no socket I/O. `apis` lists the requests.

mod api_versions;
mod apis;
mod call;
mod decode;
mod fetch;
mod init_producer_id;
mod list_offsets;
mod offset_for_leader_epoch;
mod partition;
mod produce;
mod reply;

pub use apis::{appends, dispatch};
pub use call::{Call, Client, Service};
pub use reply::{Frame, Reply, Violation};
