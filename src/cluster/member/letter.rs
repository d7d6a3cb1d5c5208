//! What the members of a set write to one another. Nothing relies on a letter's arriving: each side keeps repeating
//! where it stands, and a gap in a stream makes the master offer a new one.

use serde::{Deserialize, Serialize};

use crate::batch::Epoch;
use crate::cluster::{Ballot, MemberId, Node, View};
use crate::settings::Ack;
use crate::store::backup::Listed;
use crate::store::{EpochStart, Position};

#[derive(Clone, Serialize, Deserialize)]
pub struct Letter {
    pub from: MemberId,
    pub(super) set: u32,
    pub(super) to: i32,
    pub(super) message: Message,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Message {
    Down(Attempt, Down),
    Up(Attempt, Up),
    /// From a master, so that its replicas route clients well while no controller answers.
    View(View),
    /// The sender's fence, in answer to a master of an earlier epoch.
    Fenced(Epoch),
    Canvass(Canvass),
}

/// Names one stream from a master to a replica. A later one takes the place of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub epoch: Epoch,
    pub number: u64,
}

/// From a master. `Entries` and `Piece` have a payload, which is empty when they only show that it is alive.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Down {
    Offer {
        epochs: Vec<EpochStart>,
        ack: Ack,
        quorum_size: u8,
    },
    Entries(Entries),
    /// The master's files will follow in place of its entries.
    Copy {
        files: Vec<Listed>,
        end: Position,
        relied: Position,
    },
    Piece {
        after_bytes: u64,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Entries {
    pub position: Position,
    pub committed: Position,
    /// Every replica has the log up to here.
    pub spared: Position,
    /// The master hears this replica. One that does not is of no use to it.
    pub is_heard: bool,
}

/// From a replica.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Up {
    /// Its log is now a prefix of the master's.
    Accept(Progress, Node),
    /// It cannot cut its log back that far.
    NeedsCopy,
    Progress(Progress),
    Copied {
        bytes: u64,
    },
    /// It does not have this stream, or found a gap in it.
    Lost,
    /// It cannot follow for now, and its report says why. Perhaps the master's entry at this position is damaged.
    Refuse(Option<Position>),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Progress {
    pub received: Position,
    pub flushed: Position,
    pub has_room: bool,
    pub is_serving: bool,
    /// Its log has damage that only a copy can mend.
    pub needs_copy: bool,
    /// Of its view.
    pub revision: u64,
}

/// An election in a set without a controller.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Canvass {
    /// It changes nothing.
    Inquire,
    /// Asks the master of this epoch to hand over.
    Resign(Epoch),
    /// Asks for a fence at `epoch`, if it is still at `over`.
    Fence {
        epoch: Epoch,
        over: Option<Epoch>,
    },
    Answer(Standing),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Standing {
    pub ballot: Ballot,
    pub is_master: bool,
    /// These three are from its pledge.
    pub was_current: bool,
    pub is_chosen: bool,
    pub quorum_size: u8,
}
