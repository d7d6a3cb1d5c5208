//! All that the controller keeps: the nodes, and each set's members, master and epoch.
//!
//! The controller stores these types, so their encoding stays readable for ever.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MemberId, Members, Roster};
use crate::batch::Epoch;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// It grows with each change.
    pub revision: u64,
    pub nodes: BTreeMap<i32, Node>,
    pub sets: BTreeMap<u32, ReplicaSet>,
}

/// A broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub disk: u128,
    pub set: u32,
    /// Of its cluster listener, as `HOST:PORT`.
    pub address: String,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    /// Whether it is alive and takes clients.
    pub is_serving: bool,
}

/// Where the clients of one listener reach a broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaSet {
    pub epoch: Epoch,
    /// `None` while the epoch's election is open.
    pub master: Option<MemberId>,
    /// The master of the latest earlier epoch that had one.
    pub former: Option<MemberId>,
    /// Whom an operator has asked the master to hand over to.
    pub successor: Option<i32>,
    pub roster: Roster,
    /// What the master is to bring the roster's members to, one node at a time.
    pub wanted: Members,
    /// Those that an operator removed, who do not join again unasked.
    pub removed: Members,
    /// How many of its elections may have lost committed writes, and the epoch of the last.
    pub lossy_elections: u32,
    pub last_lossy_epoch: Option<Epoch>,
}

impl View {
    pub fn master_of(&self, set: u32) -> Option<(i32, &Node)> {
        let master = self.sets.get(&set)?.master?;
        Some((master.node, self.nodes.get(&master.node)?))
    }

    /// Those of the cluster listeners of the other nodes in a node's set.
    pub fn addresses_beside(&self, own: i32, set: u32) -> Vec<String> {
        let others = self.nodes.iter().filter(|(id, node)| **id != own && node.set == set);
        others.map(|(_, node)| node.address.clone()).collect()
    }

    /// Whether this is the disk that its node is known by.
    pub(super) fn knows(&self, member: MemberId) -> bool {
        self.nodes.get(&member.node).is_some_and(|node| node.disk == member.disk)
    }
}
