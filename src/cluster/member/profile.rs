//! What a member is told at its start, and the periods that follow from it.

use crate::cluster::{MemberId, Node, Rules};
use crate::settings::{Ack, Authority, ClusterSettings};
use crate::store::Pledge;

/// Without a controller, nobody keeps the members' disk ids, and all go by this one.
pub(super) const NO_DISK: u128 = 0;

#[derive(Clone)]
pub struct Profile {
    pub(super) id: MemberId,
    pub(super) node: Node,
    pub(super) settings: ClusterSettings,
    /// The most bytes of the log in one letter.
    pub piece_bytes: u64,
}

impl Profile {
    pub fn new(id: i32, mut node: Node, settings: ClusterSettings) -> Self {
        if matches!(settings.authority, Authority::Operator { .. }) {
            node.disk = NO_DISK;
        }
        Self { id: MemberId { node: id, disk: node.disk }, node, settings, piece_bytes: 2 << 20 }
    }

    pub(super) fn has_controller(&self) -> bool {
        self.id.disk != NO_DISK
    }

    pub(super) fn shares_authority_with(&self, other: MemberId) -> bool {
        self.has_controller() == (other.disk != NO_DISK)
    }

    pub(super) fn session_ms(&self) -> i64 {
        self.settings.session_ms
    }

    /// A master writes to each replica at least this often.
    pub(super) fn beat_ms(&self) -> i64 {
        self.session_ms() / 10
    }

    /// The most bytes that are on their way to one replica.
    pub(super) fn window_bytes(&self) -> u64 {
        4 * self.piece_bytes
    }

    /// Those by which it would commit as a master. Where its settings are silent, it goes on as its master did.
    pub(super) fn rules(&self, pledge: Pledge) -> Rules {
        let ClusterSettings { ack, min_in_sync, accepts_loss, .. } = self.settings;
        let inherited = usize::from(if ack.is_none() { pledge.quorum_size } else { 0 });
        let ack = ack.or(pledge.ack).unwrap_or(Ack::Majority);
        Rules { ack, min_in_sync: min_in_sync.max(inherited), accepts_loss }
    }
}
