//! The contents of the controller's file, in postcard.
//!
//! They stay readable for ever, so openraft's types are spelt out in our own, which no upgrade of it can change.

use std::collections::{BTreeMap, BTreeSet};

use openraft::impls::leader_id_adv::LeaderId;
use openraft::{EntryPayload, StoredMembership};
use serde::{Deserialize, Serialize};

use super::{Change, Entry, LogId, Membership, Post, Snapshot, SnapshotMeta, Vote, VoterId};
use crate::cluster::View;

/// The magic and the version of its first block.
pub const FORMAT: ([u8; 8], u32) = (*b"TRNKctrl", 1);

/// All that a controller must remember.
#[derive(Clone, Debug)]
pub struct State {
    pub cluster_id: String,
    pub id: VoterId,
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    /// By index.
    pub entries: BTreeMap<u64, Entry>,
    pub snapshot: Option<Snapshot>,
}

#[derive(Serialize, Deserialize)]
struct Body {
    cluster_id: String,
    id: VoterId,
    /// The term, the candidate, and whether a quorum has chosen it.
    vote: Option<(u64, VoterId, bool)>,
    purged: Option<Place>,
    entries: Vec<(Place, Payload)>,
    snapshot: Option<Summary>,
}

/// The term, its leader and the index.
#[derive(Serialize, Deserialize)]
struct Place(u64, VoterId, u64);

#[derive(Serialize, Deserialize)]
enum Payload {
    Blank,
    Change(Change),
    Quorum(Quorum),
}

#[derive(Serialize, Deserialize)]
struct Quorum {
    /// Two sets while it is changing.
    voters: Vec<BTreeSet<VoterId>>,
    /// Those of learners too.
    posts: BTreeMap<VoterId, Post>,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    last: Option<Place>,
    quorum_place: Option<Place>,
    quorum: Quorum,
    view: View,
}

impl Place {
    fn of(id: LogId) -> Self {
        Self(id.leader_id.term, id.leader_id.node_id, id.index)
    }

    fn log_id(self) -> LogId {
        LogId::new(LeaderId { term: self.0, node_id: self.1 }, self.2)
    }
}

impl Quorum {
    fn of(membership: &Membership) -> Self {
        let posts = membership.nodes().map(|(id, post)| (*id, post.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), posts }
    }

    fn membership(self) -> Option<Membership> {
        Membership::new(self.voters, self.posts).ok()
    }
}

impl State {
    pub fn new(cluster_id: String, id: VoterId) -> Self {
        Self { cluster_id, id, vote: None, purged: None, entries: BTreeMap::new(), snapshot: None }
    }

    pub fn last_log_id(&self) -> Option<LogId> {
        self.entries.values().next_back().map(|it| it.log_id).or(self.purged)
    }

    pub fn encode(&self) -> Vec<u8> {
        let payload = |entry: &Entry| match &entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(change) => Payload::Change(change.clone()),
            EntryPayload::Membership(membership) => Payload::Quorum(Quorum::of(membership)),
        };
        let body = Body {
            cluster_id: self.cluster_id.clone(),
            id: self.id,
            vote: self.vote.map(|it| (it.leader_id.term, it.leader_id.node_id, it.committed)),
            purged: self.purged.map(Place::of),
            entries: self.entries.values().map(|it| (Place::of(it.log_id), payload(it))).collect(),
            snapshot: self.snapshot.as_ref().map(|Snapshot { meta, snapshot }| Summary {
                last: meta.last_log_id.map(Place::of),
                quorum_place: meta.last_membership.log_id().map(Place::of),
                quorum: Quorum::of(meta.last_membership.membership()),
                view: snapshot.clone(),
            }),
        };
        postcard::to_stdvec(&body).expect("the body has plain types")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let Body { cluster_id, id, vote, purged, entries, snapshot } = postcard::from_bytes(bytes).ok()?;
        let mut state = Self::new(cluster_id, id);
        state.vote =
            vote.map(|(term, node_id, committed)| Vote { leader_id: LeaderId { term, node_id }, committed });
        state.purged = purged.map(Place::log_id);
        for (place, payload) in entries {
            let payload = match payload {
                Payload::Blank => EntryPayload::Blank,
                Payload::Change(change) => EntryPayload::Normal(change),
                Payload::Quorum(quorum) => EntryPayload::Membership(quorum.membership()?),
            };
            let log_id = place.log_id();
            state.entries.insert(log_id.index, Entry { log_id, payload });
        }
        if let Some(Summary { last, quorum_place, quorum, view }) = snapshot {
            let last_membership =
                StoredMembership::new(quorum_place.map(Place::log_id), quorum.membership()?);
            let meta = SnapshotMeta { last_log_id: last.map(Place::log_id), last_membership };
            state.snapshot = Some(Snapshot { meta, snapshot: view });
        }
        Some(state)
    }
}
