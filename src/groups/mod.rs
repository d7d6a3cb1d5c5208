//! Consumer groups and their committed offsets, as a state machine with no I/O and no clock.
//!
//! A request yields [`Effects`]. Before anything else touches the groups, the caller appends the records
//! and passes each to [`Groups::apply`]; it sends the replies once the log has committed them.
//!
//! What survives a restart (offsets, and each group's last settled generation) is a function of the latest
//! record of every key, so compaction may drop all others. A rebalance in progress lives in memory only:
//! after a restart its members find the previous generation and join again.

mod classic;
mod commits;
mod offsets;
mod pending;
mod record;
#[cfg(test)]
mod tests;
mod timers;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError;

use crate::settings::GroupSettings;
use classic::Classic;
pub use classic::{
    Assigned, Description, GroupState, Join, JoinRefused, Joined, MemberDescription, Protocol, Sync,
};
pub use offsets::{Committed, Offsets};
use pending::PendingOffsets;
pub use record::{GroupRecord, RecordError};
use record::{Key, MAX_STRING_BYTES};
use timers::Timers;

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

/// What the caller must do after a request or a deadline.
#[derive(Debug, Default)]
#[must_use]
pub struct Effects {
    pub records: Vec<GroupRecord>,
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
    pub protocol_type: Arc<str>,
    pub state: GroupState,
}

/// All groups of this coordinator.
pub struct Groups {
    settings: GroupSettings,
    groups: HashMap<Arc<str>, Group>,
    /// The groups in which each producer has pending offsets.
    in_transaction: HashMap<i64, BTreeSet<Arc<str>>>,
    timers: Timers,
}

/// Offsets belong to the group id, whichever protocol its members speak.
struct Group {
    classic: Classic,
    offsets: Offsets,
    pending: PendingOffsets,
}

/// What a group may use besides itself while it handles one event.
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
            groups: HashMap::default(),
            in_transaction: HashMap::default(),
            timers: Timers::default(),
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
        }
        if value.is_none() {
            self.drop_if_vacant(id);
        }
        Ok(())
    }

    /// Ends recovery: every member gets a whole session, from this moment of the steady clock, to show up.
    pub fn resume(&mut self, now_ms: i64) {
        for group in self.groups.values_mut() {
            group.classic.resume(now_ms, &mut self.timers);
        }
    }

    /// When [`Groups::expire`] next has work, on the steady clock.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.timers.next_deadline_ms()
    }

    /// Handles the earliest deadline that has passed, if any has, and names its group.
    pub fn expire(&mut self, now: Now) -> Option<(Arc<str>, Effects)> {
        let timer = self.timers.pop_due(now.steady_ms)?;
        let mut effects = Effects::default();
        self.visit(&timer.group, now, &mut effects, |group, turn| group.expire(timer.event, turn));
        self.drop_if_vacant(&timer.group);
        Some((timer.group, effects))
    }

    pub fn join(&mut self, group: &str, join: Join, ticket: Ticket, now: Now) -> Effects {
        let mut effects = Effects::default();
        let member_id = join.member_id.clone();
        let outcome = check_id(group).and_then(|()| join.check(&self.settings)).and_then(|()| {
            if member_id.is_empty() {
                self.create(group);
            }
            self.visit(group, now, &mut effects, |group, turn| group.join(join, ticket, turn))
                .ok_or(ResponseError::UnknownMemberId)
        });
        if let Err(error) = outcome {
            effects.joins.push((ticket, Err(JoinRefused { error, member_id })));
        }
        self.drop_if_vacant(group);
        effects
    }

    pub fn sync(&mut self, caller: Caller<'_>, sync: &Sync<'_>, ticket: Ticket, now: Now) -> Effects {
        let mut effects = Effects::default();
        let outcome = check_id(caller.group).and_then(|()| {
            self.visit(caller.group, now, &mut effects, |group, turn| group.sync(caller, sync, ticket, turn))
                .unwrap_or(Err(ResponseError::UnknownMemberId))
        });
        if let Err(error) = outcome {
            effects.syncs.push((ticket, Err(error)));
        }
        effects
    }

    pub fn heartbeat(&mut self, caller: Caller<'_>, now: Now) -> Result<(), ResponseError> {
        check_id(caller.group)?;
        let group = self.groups.get_mut(caller.group).ok_or(ResponseError::UnknownMemberId)?;
        group.classic.heartbeat(caller, now.steady_ms, &mut self.timers)
    }

    /// Removes members, and says how it went for each.
    pub fn leave(
        &mut self,
        group: &str,
        leavers: &[Identity<'_>],
        now: Now,
    ) -> Result<(Vec<Result<(), ResponseError>>, Effects), ResponseError> {
        check_id(group)?;
        let mut effects = Effects::default();
        let outcomes = self
            .visit(group, now, &mut effects, |group, turn| group.leave(leavers, turn))
            .unwrap_or_else(|| vec![Err(ResponseError::UnknownMemberId); leavers.len()]);
        self.drop_if_vacant(group);
        Ok((outcomes, effects))
    }

    /// Whether a classic or consumer group has this id, which no share group may then take.
    pub fn contains(&self, group: &str) -> bool {
        self.groups.contains_key(group)
    }

    pub fn describe(&self, group: &str) -> Option<Description> {
        self.groups.get(group).map(|group| group.classic.describe())
    }

    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.groups.values().map(|group| group.classic.listing())
    }

    fn create(&mut self, id: &str) -> &mut Group {
        self.groups.entry(id.into()).or_insert_with_key(|id| Group {
            classic: Classic::new(id.clone()),
            offsets: Offsets::default(),
            pending: PendingOffsets::default(),
        })
    }

    fn visit<T>(
        &mut self,
        id: &str,
        now: Now,
        effects: &mut Effects,
        handle: impl FnOnce(&mut Classic, &mut Turn<'_>) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let mut turn = Turn { settings: &self.settings, timers: &mut self.timers, effects, now };
        Some(handle(&mut group.classic, &mut turn))
    }

    /// A group with no record and nobody in it would not exist after a restart, so it does not exist now.
    fn drop_if_vacant(&mut self, id: &str) {
        if self.groups.get(id).is_some_and(|group| {
            group.offsets.is_empty() && group.pending.is_empty() && group.classic.is_vacant()
        }) {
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
