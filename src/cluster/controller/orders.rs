//! What an operator can ask of the controller. An order changes what is wanted, and masters carry it out.

use serde::{Deserialize, Serialize};

use super::Conductor;
use super::change::{Change, Edit};
use super::election::appoint;
use crate::cluster::{MemberId, Members, ReplicaSet, Report, Roster, Stance, View};
use crate::settings::Ack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Makes a node the master of its set. It may have to accept a loss if the set cannot elect one.
    Promote {
        node: i32,
        accepts_loss: bool,
    },
    Remove {
        node: i32,
    },
    /// Lets a node that was removed join again.
    Add {
        node: i32,
    },
}

impl Conductor {
    /// The error says why the order is refused.
    pub fn obey(&self, view: &View, order: Order) -> Result<Obeyed, String> {
        let (Order::Promote { node, .. } | Order::Remove { node } | Order::Add { node }) = order;
        let is_named = |member: &&MemberId| member.node == node;
        let found = view.sets.iter().find_map(|(number, set)| {
            Some((*number, set, *set.wanted.iter().chain(&set.removed).find(is_named)?))
        });
        let (number, set, member) =
            found.ok_or(format!("no set has a node {node}; start it, and it joins"))?;
        let mut next = set.clone();
        match order {
            Order::Promote { accepts_loss, .. } => {
                next = self.promote((number, set), member, accepts_loss)?
            }
            Order::Remove { .. } if set.wanted == Members::from([member]) => {
                return Err(format!(
                    "{member} is the last member of set {number}, whose partitions cannot move"
                ));
            }
            Order::Remove { .. } => {
                next.wanted.remove(&member);
                next.removed.insert(member);
                next.successor.take_if(|it| *it == node);
            }
            Order::Add { .. } => next.removed.retain(|it| it.node != node),
        }
        let is_final = next.master.is_some() || !matches!(order, Order::Promote { .. });
        let change = (next != *set).then(|| Edit::of_set(number, next).on(view));
        Ok(Obeyed { change, is_final })
    }

    fn promote(
        &self,
        (number, set): (u32, &ReplicaSet),
        member: MemberId,
        accepts_loss: bool,
    ) -> Result<ReplicaSet, String> {
        if self.report(member).is_none() || !set.wanted.contains(&member) {
            return Err(format!("{member} is not running, or was removed"));
        }
        let has_master = set.master.is_some_and(|it| self.report(it).is_some());
        let is_content =
            |it: &Report| matches!(it.stance, Stance::Replica { is_forsaken: false, trouble: None });
        let running =
            |among: &Members| among.iter().copied().filter(|it| self.report(*it).is_some()).collect();
        // If so, nothing need be lost, and the master that they elect hands over.
        let can_elect = set.roster.is_electorate(&running(set.roster.electors()), set.former);
        let is_stranded = !set.roster.can_commit_with(&running(&set.roster.members));
        match set.master {
            // No change of members can be committed, so it goes on in a new epoch without those who are missing.
            Some(master) if master == member && accepts_loss && is_stranded => {
                Ok(appoint_alone(number, &ReplicaSet { epoch: set.epoch.next(), ..set.clone() }, member))
            }
            Some(master) if master == member => Ok(ReplicaSet { successor: None, ..set.clone() }),
            _ if has_master && set.roster.in_sync.contains(&member) => {
                Ok(ReplicaSet { successor: Some(member.node), ..set.clone() })
            }
            _ if has_master => Err(format!("{member} is not in sync; wait until it has caught up")),
            _ if !accepts_loss => Err(format!(
                "set {number} has no master to hand over, and elects one by itself as soon as that loses nothing; \
                 with --accept-loss, {member} takes over with what it has"
            )),
            Some(master) if self.vote(set, member).is_some_and(is_content) => Err(format!(
                "the controller does not hear from {master}, but {member} has not lost it; stop it, or try again"
            )),
            Some(master) => {
                Ok(ReplicaSet { epoch: set.epoch.next(), master: None, former: Some(master), ..set.clone() })
            }
            None if self.vote(set, member).is_none() || can_elect => Ok(set.clone()),
            None => Ok(appoint_alone(number, set, member)),
        }
    }
}

/// It could not commit with those who are missing. They join again as they catch up.
fn appoint_alone(number: u32, set: &ReplicaSet, member: MemberId) -> ReplicaSet {
    let in_sync = Members::from([member]);
    let is_async = set.roster.rules.ack == Ack::Async;
    let members = if is_async { &set.roster.members | &in_sync } else { in_sync.clone() };
    appoint(number, set, member, Roster { members, in_sync, ..set.roster.clone() }, false)
}

pub struct Obeyed {
    pub change: Option<Change>,
    /// If not, it has only opened an election, and is to be given again when the members have voted.
    pub is_final: bool,
}
