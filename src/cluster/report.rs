//! What a broker keeps telling the controller. It is a state, not an event, so a lost one is made up for by the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MemberId, Node, Roster, Rules};
use crate::batch::Epoch;
use crate::store::Position;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub id: MemberId,
    pub node: Node,
    /// What its set is founded with, if it is new.
    pub rules: Rules,
    pub set_size: usize,
    pub ballot: Ballot,
    pub stance: Stance,
    /// It has been told to stop, or its log is damaged. Either way, another had better be the master.
    pub is_leaving: bool,
}

/// A member's log. While no master has begun the epoch of its fence, the log cannot change, and this is a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    /// It takes nothing from a master of an earlier epoch. `None` until it first hears of its set.
    pub fence: Option<Epoch>,
    /// The epoch of its last entry. `None` if it has none.
    pub last_epoch: Option<Epoch>,
    /// How far its log is on its disk.
    pub end: Position,
    /// Its last start cut off a torn write, and it has not caught up since.
    pub was_cut: bool,
}

impl Ballot {
    /// Of two logs, the one for which this is greater holds all that is committed in the other.
    pub fn length(&self) -> (Option<Epoch>, Position) {
        (self.last_epoch, self.end)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stance {
    Replica {
        /// It is not in touch with a master, and has waited long enough.
        is_forsaken: bool,
        /// What keeps it from following, in words for the operator.
        trouble: Option<String>,
    },
    /// Of the epoch of its fence.
    Master {
        /// The roster that it asks for. Until that is decided, it commits under both.
        proposal: Option<Roster>,
        committed: Position,
        /// How far each replica that it is in touch with holds the log.
        replicas: BTreeMap<i32, Position>,
    },
}

impl Report {
    /// Whether the controller must hear of the difference at once, where positions can wait for the next heartbeat.
    pub fn is_news_after(&self, earlier: &Report) -> bool {
        let gist = |report: &Report| {
            let stance = match &report.stance {
                Stance::Replica { is_forsaken, .. } => Err(*is_forsaken),
                Stance::Master { proposal, .. } => Ok(proposal.as_ref().map(|it| it.version)),
            };
            (report.ballot.fence, report.ballot.last_epoch, stance, report.is_leaving, report.node.is_serving)
        };
        gist(self) != gist(earlier)
    }
}
