//! When a master is deposed, and who follows it.
//!
//! Deposing raises the set's epoch. Each member that sees that syncs it as its fence, and its next report is its vote.
//! A master is not deposed for being silent to the controller, but only when its replicas have lost it too. So a
//! healthy set is never disturbed by the controller's own troubles.

use std::cmp::Reverse;

use super::Conductor;
use crate::batch::Epoch;
use crate::cluster::{MemberId, Members, ReplicaSet, Report, Roster, Stance};
use crate::settings::Ack;

/// Once it could be decided, an election waits this fraction of a session for the votes of the others who are alive.
const PATIENCE_FRACTION: i64 = 8;

#[derive(Default)]
pub(super) struct Election {
    epoch: Epoch,
    /// A master that is alive, but whose replicas could not reach it. It would only fail them again.
    shunned: Option<MemberId>,
    decidable_since_ms: Option<i64>,
}

impl Conductor {
    pub(super) fn hold_election(&mut self, number: u32, set: &ReplicaSet, now_ms: i64) -> Option<ReplicaSet> {
        let fences = set.wanted.iter().filter_map(|it| self.report(*it)?.ballot.fence);
        if let Some(fence) = fences.max().filter(|fence| *fence > set.epoch) {
            // Such as one from before the set had a controller. Its member would follow nobody.
            let (epoch, former) = (fence.next(), set.master.or(set.former));
            return Some(ReplicaSet { epoch, master: None, former, ..set.clone() });
        }
        let Some(master) = set.master else { return self.count_votes(number, set, now_ms) };
        let (why, shunned) = self.grounds(set, master)?;
        let epoch = set.epoch.next();
        tracing::info!(%epoch, "set {number} elects a master, because {master} {why}");
        self.elections.insert(number, Election { epoch, shunned, decidable_since_ms: None });
        Some(ReplicaSet { epoch, master: None, former: Some(master), ..set.clone() })
    }

    fn grounds(&self, set: &ReplicaSet, master: MemberId) -> Option<(&'static str, Option<MemberId>)> {
        let report = self.report(master);
        let has_ended = |it: &Report| {
            it.ballot.last_epoch >= Some(set.epoch) && matches!(it.stance, Stance::Replica { .. })
        };
        if report.is_some_and(has_ended) {
            return Some(("has stepped down or started again", None));
        }
        let is_forsaken = |it: &Report| {
            it.ballot.fence == Some(set.epoch)
                && matches!(it.stance, Stance::Replica { is_forsaken: true, .. })
        };
        let others = set.roster.electors().iter().copied().filter(|it| *it != master);
        let forsaken: Members = others.filter(|it| self.report(*it).is_some_and(is_forsaken)).collect();
        let can_elect = set.roster.is_electorate(&forsaken, Some(master));
        match report {
            None => (can_elect || accepts_loss(&set.roster) && !forsaken.is_empty())
                .then_some(("has fallen silent", None)),
            Some(_) => {
                let can_go_on = set.roster.can_commit_with(&(&set.roster.members - &forsaken));
                (can_elect && !can_go_on && forsaken.len() >= set.roster.quorum_size())
                    .then_some(("is cut off from its replicas", Some(master)))
            }
        }
    }

    pub(super) fn vote(&self, set: &ReplicaSet, member: MemberId) -> Option<&Report> {
        self.report(member).filter(|it| it.ballot.fence == Some(set.epoch))
    }

    fn count_votes(&mut self, number: u32, set: &ReplicaSet, now_ms: i64) -> Option<ReplicaSet> {
        let electors = set.roster.electors().iter().copied();
        let voters: Members = electors.clone().filter(|it| self.vote(set, *it).is_some()).collect();
        let is_lossless = set.roster.is_electorate(&voters, set.former);
        let election = self.elections.entry(number).or_default();
        if election.epoch != set.epoch {
            *election = Election { epoch: set.epoch, ..Election::default() };
        }
        if !is_lossless && (voters.is_empty() || !accepts_loss(&set.roster)) {
            election.decidable_since_ms = None;
            return None;
        }
        let (shunned, waited_ms) =
            (election.shunned, now_ms - *election.decidable_since_ms.get_or_insert(now_ms));
        // A loss is accepted only when all have had the time to vote, also those who seek a new controller.
        let is_awaited = |it: MemberId| !voters.contains(&it) && (!is_lossless || self.report(it).is_some());
        let patience_ms = self.session_ms / if is_lossless { PATIENCE_FRACTION } else { 2 };
        if electors.into_iter().any(is_awaited) && waited_ms < patience_ms {
            return None;
        }

        let is_staying =
            |it: &MemberId| self.report(*it).is_some_and(|it| !it.is_leaving) && set.wanted.contains(it);
        let fit: Members =
            voters.iter().copied().filter(|it| Some(*it) != shunned && is_staying(it)).collect();
        let candidates = if set.roster.is_electorate(&fit, set.former) { &fit } else { &voters };
        let winner = candidates.iter().filter_map(|it| self.vote(set, *it)).max_by_key(
            |Report { id, ballot, .. }| {
                let is_named = (set.successor == Some(id.node), fit.contains(id), set.former == Some(*id));
                (ballot.length(), !ballot.was_cut, is_named, Reverse(*id))
            },
        )?;
        // Leaving out those who did not vote spares the new master a wait for them.
        let answering = set.roster.in_sync.intersection(candidates).copied().chain([winner.id]);
        let mut in_sync: Members = answering.collect();
        if set.roster.rules.ack == Ack::InSync && in_sync.len() < set.roster.quorum_size() {
            in_sync.clone_from(&set.roster.in_sync);
        }
        Some(appoint(number, set, winner.id, Roster { in_sync, ..set.roster.clone() }, is_lossless))
    }
}

fn accepts_loss(roster: &Roster) -> bool {
    roster.rules.ack == Ack::Async && roster.rules.accepts_loss
}

pub(super) fn appoint(
    number: u32,
    set: &ReplicaSet,
    master: MemberId,
    roster: Roster,
    is_lossless: bool,
) -> ReplicaSet {
    let roster = Roster { version: set.roster.version + 1, ..roster };
    let mut set = ReplicaSet { master: Some(master), successor: None, roster, ..set.clone() };
    if is_lossless {
        tracing::info!(epoch = %set.epoch, "{master} is the master of set {number}");
    } else {
        tracing::warn!(epoch = %set.epoch, "{master} is the master of set {number}, and committed writes may be lost");
        (set.lossy_elections, set.last_lossy_epoch) = (set.lossy_elections + 1, Some(set.epoch));
    }
    set
}
