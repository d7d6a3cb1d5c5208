//! The cluster as an operator sees it. The names here are the JSON output, which scripts rely on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cluster::controller::{Overview, Voter};
use crate::cluster::{MemberId, ReplicaSet, Report, Stance};

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// Empty where roles come from the settings.
    pub controllers: Vec<Voter>,
    pub sets: Vec<SetStatus>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SetStatus {
    pub set: u32,
    /// `None` while a new set waits for its nodes.
    pub epoch: Option<i32>,
    /// `None` during an election.
    pub master: Option<i32>,
    /// Whether the master is alive, and takes clients.
    pub is_serving: bool,
    /// Whom the master is handing over to.
    pub successor: Option<i32>,
    pub ack: String,
    /// The fewest members that hold a write when it is committed. For a new set, the nodes that it waits for.
    pub quorum: usize,
    pub committed_position: Option<u64>,
    pub lossy_elections: u32,
    pub last_lossy_epoch: Option<i32>,
    pub members: Vec<MemberStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberStatus {
    pub node: i32,
    pub role: Role,
    /// Of its cluster listener.
    pub address: Option<String>,
    pub is_alive: bool,
    /// Whether it takes clients.
    pub is_serving: bool,
    pub is_in_sync: bool,
    /// The latest that it has heard of.
    pub epoch: Option<i32>,
    pub end_position: Option<u64>,
    /// How far it is behind the master, if they are in touch.
    pub lag_bytes: Option<u64>,
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    Replica,
    /// It counts for nothing until it has caught up.
    Joining,
    /// It was removed, or its node has a new disk, and it still counts.
    Leaving,
    Removed,
    /// It runs, but cannot join: its node's id is in use, or its set is full.
    Waiting,
}

impl Status {
    pub fn of(overview: &Overview) -> Self {
        let known = overview.view.sets.iter().map(|(number, set)| (*number, of_set(overview, *number, set)));
        let mut sets: BTreeMap<_, _> = known.collect();
        for report in &overview.reports {
            let set = sets.entry(report.node.set).or_insert_with(|| SetStatus {
                set: report.node.set,
                ack: report.rules.ack.name().to_owned(),
                quorum: report.set_size,
                ..SetStatus::default()
            });
            let role = match overview.view.sets.get(&report.node.set) {
                None => Role::Joining,
                Some(set) if set.roster.members.contains(&report.id) || set.wanted.contains(&report.id) => {
                    continue;
                }
                Some(set) if set.removed.contains(&report.id) => Role::Removed,
                Some(_) => Role::Waiting,
            };
            set.members.push(of_member(overview, report.id, role));
        }
        Self { controllers: overview.voters.clone(), sets: sets.into_values().collect() }
    }
}

fn report_of(overview: &Overview, member: MemberId) -> Option<&Report> {
    overview.reports.iter().find(|it| it.id == member)
}

fn of_set(overview: &Overview, number: u32, set: &ReplicaSet) -> SetStatus {
    let master =
        set.master.and_then(|it| report_of(overview, it)).filter(|it| it.ballot.fence == Some(set.epoch));
    let reign = master.and_then(|it| match &it.stance {
        Stance::Master { committed, replicas, .. } => Some((it, committed.0, replicas)),
        Stance::Replica { .. } => None,
    });
    let member = |&id: &MemberId| {
        let role = match (set.roster.members.contains(&id), set.wanted.contains(&id)) {
            _ if set.master == Some(id) => Role::Master,
            (true, true) => Role::Replica,
            (true, false) => Role::Leaving,
            (false, _) => Role::Joining,
        };
        let status = of_member(overview, id, role);
        let lag_bytes = reign.filter(|_| status.is_alive).and_then(|(master, _, replicas)| {
            let held = if id == master.id { master.ballot.end } else { *replicas.get(&id.node)? };
            Some(master.ballot.end.0.saturating_sub(held.0))
        });
        MemberStatus { is_in_sync: set.roster.in_sync.contains(&id), lag_bytes, ..status }
    };
    SetStatus {
        set: number,
        epoch: Some(set.epoch.0),
        master: set.master.map(|it| it.node),
        is_serving: reign.is_some_and(|(master, ..)| master.node.is_serving),
        successor: set.successor,
        ack: set.roster.rules.ack.name().to_owned(),
        quorum: set.roster.quorum_size(),
        committed_position: reign.map(|(_, committed, _)| committed),
        lossy_elections: set.lossy_elections,
        last_lossy_epoch: set.last_lossy_epoch.map(|it| it.0),
        members: set.roster.members.union(&set.wanted).map(member).collect(),
    }
}

fn of_member(overview: &Overview, id: MemberId, role: Role) -> MemberStatus {
    let report = report_of(overview, id);
    let node = report.map(|it| &it.node).or(overview.view.nodes.get(&id.node));
    MemberStatus {
        node: id.node,
        role,
        address: node.map(|it| it.address.clone()),
        is_alive: report.is_some(),
        is_serving: report.is_some_and(|it| it.node.is_serving),
        is_in_sync: false,
        epoch: report.and_then(|it| Some(it.ballot.fence?.0)),
        end_position: report.map(|it| it.ballot.end.0),
        lag_bytes: None,
        trouble: report.and_then(|it| match &it.stance {
            Stance::Replica { trouble, .. } => trouble.clone(),
            Stance::Master { .. } => None,
        }),
    }
}
