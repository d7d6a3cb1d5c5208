//! The Kafka protocol: one file per request, each with its version range beside its handler.
//!
//! This module turns a request frame into a [`Reply`] and does no socket I/O. `apis` lists the requests.

mod alter_configs;
mod api_versions;
mod apis;
mod call;
mod config_changes;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod fetch;
mod find_coordinator;
mod group;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_groups;
mod list_offsets;
mod long_reply;
mod metadata;
mod offset_commit;
mod offset_fetch;
mod offset_for_leader_epoch;
mod partition;
mod produce;
mod refusals;
mod reply;
mod sync_group;
mod topic_changes;

pub use apis::{dispatch, needs_room};
pub use call::{Call, Client, Service};
pub use reply::{Frame, Reply, Violation};
