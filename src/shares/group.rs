//! One share group: what its records say, and what is worked out from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::assignor::Slice;
use super::ledger::Ledger;
use super::window::Window;
use crate::store::QueueId;

/// Kafka's groups are born at this epoch, so the first member gets the next.
const FIRST_EPOCH: i32 = 1;
/// About what it takes to keep a name, besides its characters.
const NAME_BYTES: usize = 32;

pub(super) struct Group {
    pub id: Arc<str>,
    pub epochs: Epochs,
    pub members: BTreeMap<Arc<str>, Membership>,
    /// Of all members.
    pub subscription_bytes: usize,
    pub topics: HashMap<Uuid, Enrolment>,
    /// Only those that were fetched from, or given an offset.
    pub partitions: BTreeMap<QueueId, Partition>,
    /// What the members are to get. It is a function of the records, so a restart works it out again.
    pub target: Option<Target>,
    /// The stamp of the topics at which the group last had nothing to catch up on.
    pub settled_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Epochs {
    pub group: i32,
    pub assignment: i32,
    /// The [`fingerprint`] of the subscribed topics at the group's epoch.
    pub subscribed: u64,
    /// That of their enrolled partitions at the assignment's.
    pub assigned: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub epoch: i32,
    /// It is still accepted, since the reply that told of the next may have been lost.
    pub previous_epoch: i32,
    pub client_id: String,
    pub client_host: String,
    pub rack: Option<String>,
    /// Sorted, each once.
    pub topics: Vec<String>,
    pub assignment: Vec<Slice>,
}

/// The partitions of a topic that the group has taken on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    /// Those below this number.
    pub partitions: i32,
    /// Those below this one start where `share.auto.offset.reset` says. The others were added while the group
    /// knew the topic, and start at 0, so that nothing written to them is missed.
    pub original: i32,
}

#[derive(Default)]
pub(super) struct Partition {
    pub ledger: Ledger,
    /// That of the ledger.
    pub finished_count: u64,
    /// The ledger with the locks laid over it, once a member has fetched in this run.
    pub window: Option<Window>,
    /// The members to wake when the window changes in their favour.
    pub waiters: Vec<Arc<str>>,
}

pub(super) struct Target {
    pub slices: HashMap<Arc<str>, Vec<Slice>>,
    pub made_at_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicShape {
    pub id: Uuid,
    pub partitions: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub state: &'static str,
    pub group_epoch: i32,
    pub assignment_epoch: i32,
    pub members: Vec<(Arc<str>, Membership)>,
}

/// Tells one set of topics and sizes from another. Ids are random, so a sum is as good as a hash.
pub(super) fn fingerprint(topics: impl Iterator<Item = TopicShape>) -> u64 {
    topics.fold(0, |sum: u64, topic| {
        let (high, low) = topic.id.as_u64_pair();
        sum.wrapping_add(((high ^ low) << 1 | 1).wrapping_mul(topic.partitions as u64))
    })
}

pub(super) fn subscription_bytes(names: &[String]) -> usize {
    names.iter().map(|name| name.len() + NAME_BYTES).sum()
}

impl Group {
    pub fn new(id: Arc<str>) -> Group {
        let epochs = Epochs { group: FIRST_EPOCH, assignment: FIRST_EPOCH, subscribed: 0, assigned: 0 };
        let (members, topics, partitions) = Default::default();
        Group {
            id,
            epochs,
            members,
            subscription_bytes: 0,
            topics,
            partitions,
            target: None,
            settled_at: None,
        }
    }

    /// `None` removes the member.
    pub fn set_member(&mut self, id: &str, membership: Option<Membership>) {
        self.subscription_bytes += membership.as_ref().map_or(0, |new| subscription_bytes(&new.topics));
        let old = match membership {
            Some(new) => self.members.insert(id.into(), new),
            None => self.members.remove(id),
        };
        self.subscription_bytes -= old.map_or(0, |old| subscription_bytes(&old.topics));
    }

    pub fn state(&self) -> &'static str {
        if self.members.is_empty() { "Empty" } else { "Stable" }
    }

    /// The part of a topic that can be assigned.
    pub fn enrolled(&self, id: Uuid) -> TopicShape {
        TopicShape { id, partitions: self.topics.get(&id).map_or(0, |enrolment| enrolment.partitions) }
    }

    pub fn describe(&self) -> Description {
        Description {
            state: self.state(),
            group_epoch: self.epochs.group,
            assignment_epoch: self.epochs.assignment,
            members: self.members.iter().map(|(id, membership)| (id.clone(), membership.clone())).collect(),
        }
    }
}
