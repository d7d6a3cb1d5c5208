//! The Kafka protocol: one file per request, each with its version range beside its handler.
//!
//! This module turns a request frame into a [`Reply`] and does no socket I/O. It lists the requests of the
//! data path, and each directory lists its own.

mod access;
mod admin;
mod api_versions;
mod apis;
mod call;
mod cluster;
mod costs;
mod fetch;
mod fields;
mod find_coordinator;
mod frame;
mod groups;
mod inspection;
mod list_offsets;
mod login;
mod offset_for_leader_epoch;
mod partition;
mod produce;
mod refusals;
mod reply;
mod service;
mod shares;
mod throttle;
mod transactions;

use access::Check;
pub use apis::{MIN_REQUEST_BYTES, dispatch, needs_room};
pub use call::{Call, Client};
pub use login::{LoginProgress, serve_bare_token};
pub use reply::{Frame, Reply, Violation, tls_hint};
pub use service::{Duty, Service};

apis::apis! {
    produce: Produce, ProduceRequest, custom, Appends, Leader;
    fetch: Fetch, FetchRequest, custom, Reads, Leader;
    list_offsets: ListOffsets, ListOffsetsRequest, waiting, Reads, Leader;
    api_versions: ApiVersions, ApiVersionsRequest, immediate, Reads, AnyNode;
    find_coordinator: FindCoordinator, FindCoordinatorRequest, custom, Urgent, AnyNode;
    offset_for_leader_epoch: OffsetForLeaderEpoch, OffsetForLeaderEpochRequest, waiting, Reads, Leader;
}
