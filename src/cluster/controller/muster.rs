//! Who the voters are: founding the quorum, and bringing it to what the settings list.
//!
//! The quorum is founded only when every voter says that it has no log. So one that lost its disk cannot start a
//! second quorum beside the first; it waits until the leader takes it in, under its new id.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use openraft::ChangeMembers;
use tokio::time::sleep;

use super::Controller;
use super::inquiry::{Presence, ask_presence};
use super::raft::{Membership, Origin, Post, VoterId};

/// Of those that answered, by node id.
type Roll = BTreeMap<i32, Presence>;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Teach(VoterId),
    Dismiss(VoterId),
    Seat(BTreeSet<VoterId>),
}

/// Logs what is the matter when that changes.
#[derive(Default)]
struct Complaint(Option<String>);

impl Complaint {
    fn set(&mut self, latest: Option<String>) {
        if let Some(why) = latest.as_ref().filter(|_| latest != self.0) {
            tracing::warn!("{why}");
        }
        self.0 = latest;
    }
}

impl Controller {
    async fn call_roll(&self) -> Roll {
        let calls = self.voters.iter().map(|(node, address)| async move {
            let presence = match *node == self.id.node {
                true => self.presence(),
                false => ask_presence(&self.caller, address, self.session / 2).await.ok()?,
            };
            (presence.id.node == *node).then_some((*node, presence))
        });
        join_all(calls).await.into_iter().flatten().collect()
    }

    /// While there is no leader: founds the quorum if that is due, and tells the operator what is missing.
    pub(super) async fn seek(&self) {
        let listed: BTreeSet<i32> = self.voters.keys().copied().collect();
        let (mut complaint, mut rounds) = (Complaint::default(), 0);
        loop {
            let is_founder = listed.first() == Some(&self.id.node) && !self.file.has_log();
            let is_overdue = self.tick() * rounds >= self.session * 2;
            if self.has_leader() {
                (complaint, rounds) = Default::default();
            } else if is_founder || is_overdue {
                let roll = self.call_roll().await;
                let is_blank = |it: &Presence| !it.has_log && it.listed == listed;
                if is_founder && roll.len() == listed.len() && roll.values().all(is_blank) {
                    self.found(&roll).await;
                } else if is_overdue && !self.has_leader() {
                    complaint.set(self.obstacle(&listed, &roll));
                    sleep(if is_founder { self.tick() } else { self.session }).await;
                }
            }
            rounds = rounds.saturating_add(1).min(1000);
            sleep(self.tick()).await;
        }
    }

    fn has_leader(&self) -> bool {
        let metrics = self.metrics();
        let is_recent = |at: openraft::type_config::alias::SerdeInstantOf<super::raft::Types>| {
            openraft::Instant::elapsed(&at.into_inner()) < self.session
        };
        *self.is_leading.borrow() || metrics.last_leader_contact.is_some_and(is_recent)
    }

    fn post(&self, id: VoterId, origin: Origin) -> (VoterId, Post) {
        (id, Post { address: self.voters[&id.node].clone(), origin })
    }

    async fn found(&self, roll: &Roll) {
        let origin = uuid::Uuid::new_v4().as_u128();
        let nodes = roll.values().map(|it| self.post(it.id, origin));
        match self.raft.initialize(nodes.collect::<BTreeMap<_, _>>()).await {
            Ok(()) => tracing::info!("founded the controllers' quorum, with {} voters", roll.len()),
            Err(error) => tracing::debug!("the controllers' quorum was not founded: {error}"),
        }
    }

    fn obstacle(&self, listed: &BTreeSet<i32>, roll: &Roll) -> Option<String> {
        let voters: Vec<_> = self.raft.voter_ids().collect();
        let fault = |node: &i32| {
            let what = match roll.get(node) {
                None => "does not answer",
                Some(it) if it.listed != *listed => "has other controller.quorum.voters",
                Some(it) if !voters.is_empty() && !voters.contains(&it.id) => "is new, or has lost its file",
                Some(_) => return None,
            };
            Some(format!("controller {node} {what}"))
        };
        let faults: Vec<_> = listed.iter().filter_map(fault).collect();
        let state = match roll.values().any(|it| it.has_log) {
            true => "this controller hears from no leader",
            false => "the controllers' first start needs all of them",
        };
        (!faults.is_empty()).then(|| format!("{state}: {}", faults.join(", ")))
    }

    /// The leader's part.
    pub(super) async fn tend_quorum(&self) {
        let (listed, mut complaint) = (self.voters.keys().copied().collect(), Complaint::default());
        loop {
            let roll = self.call_roll().await;
            let metrics = self.metrics();
            let (membership, since) =
                (metrics.membership_config.membership(), metrics.membership_config.log_id());
            let has_caught_up = |id| metrics.replication.as_ref().and_then(|it| it.get(&id)) >= Some(since);
            let step = next_step(membership, &listed, &roll, has_caught_up);
            let outsider = roll.values().find(|it| it.has_log && membership.get_node(&it.id).is_none());
            complaint.set(outsider.map(|Presence { id, .. }| {
                format!("{id} has the file of a former voter; stop it and remove its controller directory")
            }));
            let is_settled = step.is_none() && membership.non_write_voter_ids().next().is_none();
            if let Some(step) = step {
                self.take_step(step).await;
            }
            sleep(if is_settled { self.session / 2 } else { self.tick() }).await;
        }
    }

    /// One that fails is found to be due again.
    async fn take_step(&self, step: Step) {
        let (change, done) = match step {
            Step::Teach(id) => {
                let learner = BTreeMap::from([self.post(id, self.origin().expect("it leads a quorum"))]);
                (ChangeMembers::AddNodes(learner), format!("{id} is new, and is catching up"))
            }
            Step::Dismiss(id) => {
                (ChangeMembers::RemoveNodes([id].into()), format!("{id} is no longer awaited"))
            }
            Step::Seat(voters) => {
                let nodes: Vec<_> = voters.iter().map(|it| it.node).collect();
                (ChangeMembers::ReplaceAllVoters(voters), format!("the controllers are now {nodes:?}"))
            }
        };
        if self.raft.change_membership(change, false).await.is_ok() {
            tracing::info!("{done}");
        }
    }
}

/// Settings change one node at a time. So that leaders with different lists do not undo each other's work, a list is
/// followed only when all on it who answer have the same, and they are a majority of it.
pub(super) fn next_step(
    membership: &Membership,
    listed: &BTreeSet<i32>,
    roll: &Roll,
    has_caught_up: impl Fn(VoterId) -> bool,
) -> Option<Step> {
    let (voters, earlier) = membership.get_joint_config().split_last()?;
    if !earlier.is_empty() {
        return Some(Step::Seat(voters.clone()));
    }
    let is_agreed = roll.values().all(|it| it.listed == *listed) && roll.len() > listed.len() / 2;
    let is_stale = |id: &VoterId| match roll.get(&id.node) {
        Some(presence) => presence.id != *id,
        None => is_agreed && !listed.contains(&id.node),
    };
    if let Some(learner) = membership.non_write_voter_ids().find(is_stale) {
        return Some(Step::Dismiss(learner));
    }
    // A quorum that is not in touch could not even commit its own undoing.
    let if_alive = |next: BTreeSet<VoterId>| {
        let answering = next.iter().filter(|id| roll.get(&id.node).is_some_and(|it| it.id == **id)).count();
        (answering > next.len() / 2).then_some(Step::Seat(next))
    };
    let without = |node| voters.iter().copied().filter(move |it| it.node != node);
    let newcomers = roll.values().filter(|it| !voters.contains(&it.id));
    let mut welcome =
        newcomers.filter(|it| is_agreed || voters.iter().any(|old| old.node == it.id.node)).peekable();
    let is_growing = welcome.peek().is_some_and(|it| membership.get_node(&it.id).is_some());
    let joining = welcome.find_map(|&Presence { id, has_log, .. }| match membership.get_node(&id) {
        None => (!has_log).then_some(Step::Teach(id)),
        Some(_) => has_caught_up(id).then(|| if_alive(without(id.node).chain([id]).collect()))?,
    });
    let mut unlisted = voters.iter().filter(|it| is_agreed && !is_growing && !listed.contains(&it.node));
    joining.or_else(|| unlisted.find_map(|it| if_alive(without(it.node).collect())))
}
