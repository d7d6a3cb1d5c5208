//! What openraft needs of us: its types, its timing, a disk and a network.

mod file;
mod format;
mod log;
mod machine;
mod network;
#[cfg(test)]
mod tests;

use std::fmt;

use openraft::type_config::alias;
use openraft::{Config, SnapshotPolicy};
use serde::{Deserialize, Serialize};

pub use self::file::{FileError, StateFile};
pub use self::machine::Machine;
pub use self::network::{Network, answer};
use super::Change;

/// Each write replaces the whole file, so the log is kept short.
const ENTRIES_PER_SNAPSHOT: u64 = 32;

openraft::declare_raft_types!(pub Types: D = Change, R = bool, NodeId = VoterId, Node = Post);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Membership = openraft::Membership<VoterId, Post>;
type Entry = alias::EntryOf<Types>;
type LogId = alias::LogIdOf<Types>;
type Vote = alias::VoteOf<Types>;
type SnapshotMeta = alias::SnapshotMetaOf<Types>;
type Snapshot = alias::SnapshotOf<Types, crate::cluster::View>;

/// A controller that has lost its file has forgotten its votes, so it is another voter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VoterId {
    pub node: i32,
    /// Random, and made with the file.
    pub file: u128,
}

/// What the quorum's log says of a voter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub address: String,
    pub origin: Origin,
}

/// Random, and made when a quorum is founded. It tells the quorum from one that was founded after its files were lost.
pub type Origin = u128;

impl fmt::Display for VoterId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "controller {}", self.node)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self:?}")
    }
}

/// A follower stands when the leader's lease, which is the longest timeout, and then its own timeout have run out:
/// after 25 to 30% of a session. So there is a new leader before the replicas of a dead master ask for one.
pub fn config(session_ms: u64) -> Config {
    let heartbeat_ms = session_ms / 40;
    Config {
        heartbeat_interval: heartbeat_ms,
        election_timeout_min: session_ms / 10,
        election_timeout_max: session_ms * 3 / 20,
        enable_pre_vote: Some(true),
        // A leader that starts again would stand without a pre-vote, and unseat its successor.
        enable_leader_restore: Some(false),
        backoff: Some(format!("{heartbeat_ms}ms")),
        install_snapshot_timeout: session_ms,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: ENTRIES_PER_SNAPSHOT / 4,
        ..Config::default()
    }
}
