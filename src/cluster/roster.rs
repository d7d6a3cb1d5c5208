//! Who belongs to a set, and the two kinds of quorum: those that commit, and those that elect.
//!
//! Every quorum that elects shares a member with every quorum that commits. All safety rests on that.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::Ack;
use crate::store::Position;

/// A node with a new disk has none of what it acknowledged, so it is a new member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId {
    pub node: i32,
    pub disk: u128,
}

impl fmt::Display for MemberId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "node {}", self.node)
    }
}

pub type Members = BTreeSet<MemberId>;

/// From the master's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub ack: Ack,
    pub min_in_sync: usize,
    /// Whether an `async` set may elect a replica that lacks the latest writes.
    pub accepts_loss: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    pub version: u64,
    pub rules: Rules,
    pub members: Members,
    /// The members that keep up, with the master. Under `in-sync` they are never fewer than
    /// [`Roster::quorum_size`], so one that has fallen silent stays, and holds up commits, until another takes its place.
    pub in_sync: Members,
}

impl Roster {
    /// The fewest members that hold a write when it is committed.
    pub fn quorum_size(&self) -> usize {
        match self.rules.ack {
            Ack::Async => 1,
            Ack::InSync => self.rules.min_in_sync.min(self.members.len()),
            Ack::Majority => self.members.len() / 2 + 1,
        }
    }

    /// Whether these are enough to commit, if need be once the others are out of the in-sync set.
    pub(super) fn can_commit_with(&self, keeping: &Members) -> bool {
        self.members.intersection(keeping).count() >= self.quorum_size()
    }

    /// How far a quorum holds the log. It takes the master's own copy for granted.
    pub(super) fn held_up_to(&self, end_of: impl Fn(MemberId) -> Position) -> Position {
        let all = Position(u64::MAX);
        match self.rules.ack {
            Ack::Async => all,
            Ack::InSync => self.in_sync.iter().map(|it| end_of(*it)).min().unwrap_or(all),
            Ack::Majority => {
                let mut ends: Vec<_> = self.members.iter().map(|it| end_of(*it)).collect();
                ends.sort_unstable();
                ends[ends.len() - self.quorum_size()]
            }
        }
    }

    /// Those whose word counts in an election.
    pub(super) fn electors(&self) -> &Members {
        if self.rules.ack == Ack::InSync { &self.in_sync } else { &self.members }
    }

    /// Whether one of these electors is sure to hold all that was committed under `former`.
    pub(super) fn is_electorate(&self, voters: &Members, former: Option<MemberId>) -> bool {
        match self.rules.ack {
            Ack::Async => former.map_or(!voters.is_empty(), |former| voters.contains(&former)),
            Ack::InSync => !voters.is_empty(),
            Ack::Majority => voters.len() >= self.quorum_size(),
        }
    }
}
