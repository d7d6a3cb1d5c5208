//! Consumer groups and their committed offsets, as a state machine with no I/O and no clock.
//!
//! A request is a [`Visit`] to one group. It writes records to a [`Ledger`], which passes each to
//! [`Groups::apply`]. The caller sends the replies once the log has committed them.
//!
//! What survives a restart (offsets, consumer groups, and each classic group's last settled generation) is a
//! function of the latest record of every key, so compaction may drop all others. A classic rebalance in progress
//! lives in memory only: after a restart its members find the previous generation and join again.

mod assign;
mod classic;
mod commits;
mod consumer;
mod deletion;
mod embedded;
mod expiry;
mod offsets;
mod partitions;
mod pending;
mod record;
mod tally;
#[cfg(test)]
mod tests;
mod timers;
mod topics;
mod visit;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError;

use crate::settings::GroupSettings;
use classic::Classic;
pub use classic::{Assigned, Description, Join, JoinRefused, Joined, MemberDescription, Protocol, Sync};
use commits::Sent;
pub use commits::{Commit, CommitKind};
pub use consumer::{Beat, ConsumerDescription, ConsumerMember, Heartbeat, Page, Pattern, Refusal};
use consumer::{Consumer, Update};
pub use embedded::subscribed_topics;
pub use expiry::Sweep;
pub use offsets::{Committed, Offsets};
pub use partitions::Partitions;
use pending::PendingOffsets;
use record::Key;
pub use record::{GroupRecord, MAX_STRING_BYTES, OFFSET_OVERHEAD_BYTES, RecordError};
use timers::Timers;
pub use topics::{Changes, TopicShape, Topics};
pub use visit::{Ledger, Visit, expire};

/// The most that a group's members may say about themselves, and the most that a classic leader may assign. It
/// bounds a generation's record, which Kafka limits to about 1 MiB.
const MAX_GROUP_BYTES: usize = 256 << 20;

/// A moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Never jumps; all deadlines are on this clock.
    pub steady_ms: i64,
    /// Since the Unix epoch; only written into records.
    pub wall_ms: i64,
}

/// Names a JoinGroup or SyncGroup request. Each gets exactly one reply, at once or in later effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

/// What a classic group has decided. A [`Visit`] writes the records, and leaves the replies to its caller.
#[derive(Debug, Default)]
#[must_use]
pub struct Effects {
    records: Vec<GroupRecord>,
    pub joins: Vec<(Ticket, Result<Joined, JoinRefused>)>,
    pub syncs: Vec<(Ticket, Result<Assigned, ResponseError>)>,
}

/// Who a request says it comes from.
#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
}

/// A member speaking for one generation of its group.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub group: &'a str,
    pub generation: i32,
    pub identity: Identity<'a>,
}

impl Caller<'_> {
    fn is_anonymous(&self) -> bool {
        self.generation < 0 && self.identity.member_id.is_empty() && self.identity.instance_id.is_none()
    }
}

/// One line of ListGroups.
#[derive(Debug)]
pub struct Listing {
    pub group: Arc<str>,
    /// This and the state are as Kafka spells them.
    pub kind: &'static str,
    pub protocol_type: Arc<str>,
    pub state: &'static str,
}

/// All groups of this coordinator.
pub struct Groups {
    settings: GroupSettings,
    groups: BTreeMap<Arc<str>, Group>,
    /// By producer, for those that have pending offsets.
    in_transaction: HashMap<i64, Sent>,
    timers: Timers,
    changes: Changes,
}

/// Offsets belong to the group id, whichever protocol its members speak.
struct Group {
    /// Empty while there is a consumer group.
    classic: Classic,
    consumer: Option<Box<Consumer>>,
    offsets: Offsets,
    pending: PendingOffsets,
    /// What the records of the pending offsets take.
    pending_bytes: usize,
}

impl Group {
    fn has_offsets(&self) -> bool {
        !self.offsets.is_empty() || !self.pending.is_empty()
    }
}

/// What a classic group may use besides itself while it handles one event.
struct Turn<'a> {
    settings: &'a GroupSettings,
    timers: &'a mut Timers,
    effects: &'a mut Effects,
    now: Now,
}

/// The partition of `__consumer_offsets` that holds a group: Java's string hash, made positive as Kafka does.
pub fn partition_of(group_id: &str, partitions: u32) -> u32 {
    let hash =
        group_id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0).unsigned_abs() % partitions
}

impl Groups {
    pub fn new(settings: &GroupSettings) -> Groups {
        Groups {
            settings: settings.clone(),
            groups: BTreeMap::new(),
            in_transaction: HashMap::default(),
            timers: Timers::default(),
            changes: Changes::default(),
        }
    }

    /// Makes one record part of the state. A record that cannot be read changes nothing.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let (id, key) = Key::decode(key)?;
        match key {
            Key::Offset { topic, partition } => {
                let committed = value.map(record::decode_offset).transpose()?;
                self.set_offset(id, topic, partition, committed);
            }
            Key::PendingOffset { producer_id, topic, partition } => {
                let committed = value.map(record::decode_offset).transpose()?;
                self.set_pending_offset(id, producer_id, topic, partition, committed);
            }
            Key::Group => {
                let generation = value.map(record::decode_generation).transpose()?;
                self.create(id);
                if let Some(found) = self.groups.get_mut(id) {
                    found.classic.settle(generation, &mut self.timers);
                }
            }
            _ => self.update_consumer(id, Update::decode(key, value)?),
        }
        if value.is_none() {
            self.drop_if_vacant(id);
        }
        Ok(())
    }

    fn update_consumer(&mut self, id: &str, update: Update<'_>) {
        let found = self.create(id).consumer.take();
        let mut consumer = found.unwrap_or_else(|| Box::new(Consumer::new(id.into())));
        consumer.apply(update, &mut self.timers);
        self.create(id).consumer = Some(consumer).filter(|consumer| !consumer.is_vacant());
    }

    /// Ends recovery: every member gets a whole session, from this moment of the steady clock, to show up.
    pub fn resume(&mut self, now_ms: i64) {
        for group in self.groups.values_mut() {
            group.classic.resume(now_ms, &mut self.timers);
            group.consumer.iter_mut().for_each(|consumer| consumer.resume(now_ms, &mut self.timers));
        }
    }

    /// When [`expire`] next has work, on the steady clock.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.timers.next_deadline_ms()
    }

    /// Share groups follow these too.
    pub fn topic_changes(&self) -> &Changes {
        &self.changes
    }

    /// Notes topics that have been created, grown or deleted.
    pub fn notice_topics(&mut self, names: impl IntoIterator<Item = Arc<str>>) {
        names.into_iter().for_each(|name| self.changes.push(name));
    }

    /// Whether a classic or consumer group has this id, which no share group may then take.
    pub fn contains(&self, group: &str) -> bool {
        self.groups.contains_key(group)
    }

    /// Only of a classic group.
    pub fn describe(&self, group: &str) -> Option<Description> {
        self.groups.get(group).filter(|group| group.consumer.is_none()).map(|group| group.classic.describe())
    }

    pub fn describe_consumers(&self, group: &str) -> Option<ConsumerDescription> {
        Some(self.groups.get(group)?.consumer.as_ref()?.describe(&self.settings))
    }

    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.list_from(Bound::Unbounded)
    }

    /// In the order of their ids.
    pub fn list_from(&self, first: Bound<&str>) -> impl Iterator<Item = Listing> {
        let listing =
            |group: &Group| group.consumer.as_ref().map_or_else(|| group.classic.listing(), |c| c.listing());
        self.groups.range::<str, _>((first, Bound::Unbounded)).map(move |(_, group)| listing(group))
    }

    pub fn ids(&self) -> impl Iterator<Item = Arc<str>> {
        self.groups.keys().cloned()
    }

    /// Whether the group exists, or `max.groups` lets it be made.
    fn has_room_for(&self, id: &str) -> bool {
        self.groups.len() < self.settings.max_groups || self.contains(id)
    }

    fn has_room_for_member(&self) -> bool {
        self.timers.sessions() < self.settings.max_members
    }

    fn create(&mut self, id: &str) -> &mut Group {
        self.groups.entry(id.into()).or_insert_with_key(|id| Group {
            classic: Classic::new(id.clone()),
            consumer: None,
            offsets: Offsets::default(),
            pending: PendingOffsets::default(),
            pending_bytes: 0,
        })
    }

    /// A group with no record and nobody in it would not exist after a restart, so it does not exist now.
    fn drop_if_vacant(&mut self, id: &str) {
        let is_vacant =
            |group: &Group| !group.has_offsets() && group.consumer.is_none() && group.classic.is_vacant();
        if self.groups.get(id).is_some_and(is_vacant) {
            self.groups.remove(id);
        }
    }
}

/// Members need a group with a name. Offsets alone may be committed to the empty one.
fn check_id(group: &str) -> Result<(), ResponseError> {
    if group.is_empty() || group.len() > MAX_STRING_BYTES {
        return Err(ResponseError::InvalidGroupId);
    }
    Ok(())
}
