//! Share groups, as a state machine with no I/O and no clock.
//!
//! A share group reads partitions as queues: any member may take any record, holds it under a lock, and says
//! how it went. Members, their assignments and each partition's [`Ledger`] are records in the log. Locks are
//! not: after a restart, a record that was held is available again and that delivery is not counted.

mod assignor;
mod delivery;
mod group;
mod heartbeat;
mod ledger;
mod offsets;
mod record;
mod rules;
#[cfg(test)]
mod tests;
mod timers;
mod window;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use kafka_protocol::ResponseError;

pub use self::assignor::{Slice, by_topic};
pub use self::delivery::{Holder, Standing};
use self::group::Group;
pub use self::group::{Description, Enrolment, Membership, TopicShape};
pub use self::heartbeat::{Beat, Heartbeat, Topics};
#[cfg(any(test, feature = "unstable"))]
pub use self::ledger::Fate;
pub use self::ledger::{Ledger, Progress};
pub use self::offsets::Restart;
use self::record::Key;
pub use self::record::{RecordError, ShareRecord};
pub use self::rules::Rules;
use self::timers::{Event, Timers};
pub use self::window::{Acknowledgement, Acquired, Ask, Read, Verdict};
use crate::settings::ShareSettings;
use crate::store::QueueId;

/// Every record of a group repeats its id, and there is a record for each of its partitions.
pub const MAX_GROUP_ID_BYTES: usize = 1024;
/// Kafka's limit: the length of a UUID.
const MAX_MEMBER_ID_CHARS: usize = 36;

/// An error for a client, and the reason for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub ResponseError, pub &'static str);

impl Refusal {
    pub fn denied(error: ResponseError) -> Refusal {
        match error {
            ResponseError::NotCoordinator => Refusal(error, "This broker is not the group's coordinator."),
            _ if error.is_retriable() => {
                Refusal(error, "Too few replicas keep up for a write to be committed.")
            }
            _ => Refusal(error, "No ACL allows this."),
        }
    }
}

pub const NO_SUCH_GROUP: Refusal = Refusal(ResponseError::GroupIdNotFound, "No share group has this id.");

/// What a decision about one group leads to.
#[derive(Debug, Default)]
pub struct Effects {
    /// They must be appended before anything else touches the group.
    pub records: Vec<ShareRecord>,
    /// Members that found nothing to take in a partition, and may now.
    pub wakes: Vec<(Arc<str>, QueueId)>,
}

pub struct Shares {
    max_size: usize,
    max_groups: usize,
    max_members: usize,
    groups: BTreeMap<Arc<str>, Group>,
    timers: Timers,
    resets: u64,
}

pub fn check_member_id(id: &str) -> Result<(), Refusal> {
    let is_valid = !id.is_empty() && id.encode_utf16().nth(MAX_MEMBER_ID_CHARS).is_none();
    is_valid
        .then_some(())
        .ok_or(Refusal(ResponseError::InvalidRequest, "A member id has 1 to 36 characters."))
}

impl Shares {
    pub fn new(settings: &ShareSettings) -> Shares {
        Shares {
            max_size: settings.max_size,
            max_groups: settings.max_groups,
            max_members: settings.max_members,
            groups: BTreeMap::new(),
            timers: Timers::default(),
            resets: 0,
        }
    }

    /// Makes one record of a share queue part of the state. After compaction a group's own record may follow
    /// those of its parts, so any of them brings the group into being.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let (id, key) = record::decode_key(key)?;
        let Some(value) = value else {
            self.remove(id, key);
            return Ok(());
        };
        match key {
            Key::Group => self.group_or_new(id).epochs = record::decode_value(value)?,
            Key::Member(member) => {
                let membership = record::decode_value(value)?;
                self.group_or_new(id).set_member(member, Some(membership));
            }
            Key::Topic(topic) => {
                let enrolment = record::decode_value(value)?;
                self.group_or_new(id).topics.insert(topic, enrolment);
            }
            Key::Partition(queue) => {
                let ledger: Ledger = record::decode_value(value)?;
                ledger.end().ok_or(RecordError::Malformed)?;
                let partition = self.group_or_new(id).partitions.entry(queue).or_default();
                (partition.finished_count, partition.ledger) = (ledger.finished_count(), ledger);
            }
        }
        Ok(())
    }

    /// Checks that the group exists, or that `max.groups` lets it be made.
    pub fn check_room_for(&self, id: &str) -> Result<(), Refusal> {
        let has_room = self.groups.len() < self.max_groups || self.contains(id);
        has_room
            .then_some(())
            .ok_or(Refusal(ResponseError::GroupMaxSizeReached, "The broker has reached max.groups."))
    }

    fn remove(&mut self, id: &str, key: Key<'_>) {
        let Some(group) = self.groups.get_mut(id) else { return };
        match key {
            Key::Group => drop(self.groups.remove(id)),
            Key::Member(member) => {
                group.set_member(member, None);
                self.timers.set(&group.id, Event::Silence(member.into()), None);
            }
            Key::Topic(topic) => drop(group.topics.remove(&topic)),
            Key::Partition(queue) => {
                group.partitions.remove(&queue);
                self.timers.set(&group.id, Event::LockEnd(queue), None);
                self.resets += 1;
            }
        }
    }

    fn group_or_new(&mut self, id: &str) -> &mut Group {
        if !self.groups.contains_key(id) {
            let id: Arc<str> = id.into();
            self.groups.insert(id.clone(), Group::new(id));
        }
        self.groups.get_mut(id).expect("it was just made")
    }

    /// Ends recovery, at this moment of the steady clock. Every member gets a whole session.
    pub fn resume(&mut self, now_ms: i64, rules_of: impl Fn(&str) -> Rules) {
        for group in self.groups.values() {
            let deadline_ms = now_ms + i64::from(rules_of(&group.id).session_timeout_ms);
            for member in group.members.keys() {
                self.timers.set(&group.id, Event::Silence(member.clone()), Some(deadline_ms));
            }
        }
    }

    /// Whether a share group has this id, which no other kind of group may then take.
    pub fn contains(&self, group: &str) -> bool {
        self.groups.contains_key(group)
    }

    /// Each group's id, and its state as Kafka spells it.
    pub fn list(&self) -> impl Iterator<Item = (Arc<str>, &'static str)> {
        self.list_from(Bound::Unbounded)
    }

    /// In the order of their ids.
    pub fn list_from(&self, first: Bound<&str>) -> impl Iterator<Item = (Arc<str>, &'static str)> {
        self.groups.range::<str, _>((first, Bound::Unbounded)).map(|(id, group)| (id.clone(), group.state()))
    }

    pub fn describe(&self, group: &str) -> Option<Description> {
        self.groups.get(group).map(Group::describe)
    }

    /// A number that grows whenever a partition's state is replaced or removed from outside.
    pub fn resets(&self) -> u64 {
        self.resets
    }

    /// The earliest deadline of all, and its group.
    pub fn next_deadline(&self) -> Option<(i64, &Arc<str>)> {
        self.timers.first()
    }

    /// Acts on the earliest deadline if it has passed. `rules` and `topics` are those of its group.
    pub fn expire(&mut self, now_ms: i64, rules: &Rules, topics: &impl Topics) -> Effects {
        match self.timers.pop_due(now_ms) {
            Some((group, Event::Silence(member))) => self.dismiss(&group, &member, topics),
            Some((group, Event::LockEnd(queue))) => self.end_locks(&group, queue, rules, now_ms),
            None => Effects::default(),
        }
    }
}
