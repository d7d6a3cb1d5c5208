//! The consumer protocol of KIP-848, in which the coordinator assigns the partitions.
//!
//! Three epochs chase each other:
//!
//! | Epoch | Moves when | In |
//! |---|---|---|
//! | the group's | members, their subscriptions or their topics change | `enrol.rs`, `session.rs`, `search.rs` |
//! | the assignment's | targets have been computed for the group's epoch | `target.rs` |
//! | a member's | it has given up all that is not in its target | `reconcile.rs` |
//!
//! A partition goes to a member only once no other holds it. Everything but deadlines and the progress of a
//! pattern's search is in records, so a restart disturbs nobody.

mod classic_members;
mod commits;
mod describe;
mod enrol;
mod heartbeat;
mod held;
mod member;
mod members;
mod migration;
mod patterns;
mod reconcile;
mod search;
mod session;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{Key, Value};
use super::timers::Timers;
use super::topics::Changes;
use super::{GroupRecord, Now, Partitions, RecordError, Topics};
use crate::settings::GroupSettings;
pub use describe::{ConsumerDescription, ConsumerMember};
pub use heartbeat::{Beat, Heartbeat, Refusal};
pub use member::{ClassicTerms, Holding, Names, Progress, Terms};
use members::Members;
pub use patterns::Pattern;
pub use search::Page;
use search::Search;

/// The epoch of a new group and of its empty assignment. A member's zero means that it is joining.
const FIRST: Stamp = Stamp { epoch: 1, mark: 0 };

/// An epoch, with a digest of the subscribed topics for the group's and a time for the assignment's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub epoch: i32,
    pub mark: i64,
}

pub(super) struct Consumer {
    id: Arc<str>,
    group_stamp: Option<Stamp>,
    assignment_stamp: Option<Stamp>,
    members: Members,
    /// The topics that each pattern is known to match.
    matches: BTreeMap<Arc<str>, Names>,
    matches_bytes: usize,
    searches: BTreeMap<Arc<str>, Search>,
    /// How many changes of topics the group has taken in.
    changes_seen: u64,
    /// The digest in the group's stamp may be out of date.
    needs_digest: bool,
}

/// What a group may use besides itself while it takes one step.
pub(super) struct Step<'a> {
    pub settings: &'a GroupSettings,
    pub timers: &'a mut Timers,
    pub topics: &'a dyn Topics,
    pub changes: &'a Changes,
    pub now: Now,
    pub records: Vec<GroupRecord>,
}

/// A decoded record.
pub(super) enum Update<'a> {
    Group(Option<Stamp>),
    Assignment(Option<Stamp>),
    Terms(&'a str, Option<Terms>),
    Target(&'a str, Option<Partitions>),
    Holding(&'a str, Option<Holding>),
    Matches(&'a str, Option<Names>),
}

impl<'a> Update<'a> {
    pub fn decode(key: Key<'a>, value: Option<&[u8]>) -> Result<Update<'a>, RecordError> {
        Ok(match key {
            Key::GroupEpoch => Update::Group(Value::decode(key, value)?),
            Key::AssignmentEpoch => Update::Assignment(Value::decode(key, value)?),
            Key::Terms(member) => Update::Terms(member, Value::decode(key, value)?),
            Key::Target(member) => Update::Target(member, Value::decode(key, value)?),
            Key::Holding(member) => Update::Holding(member, Value::decode(key, value)?),
            Key::Matches(pattern) => Update::Matches(pattern, Value::decode(key, value)?),
            other => return Err(RecordError::UnknownType(other.record_type())),
        })
    }
}

impl Consumer {
    pub fn new(id: Arc<str>) -> Consumer {
        Consumer {
            id,
            group_stamp: None,
            assignment_stamp: None,
            members: Members::default(),
            matches: BTreeMap::new(),
            matches_bytes: 0,
            searches: BTreeMap::new(),
            changes_seen: 0,
            needs_digest: true,
        }
    }

    pub fn apply(&mut self, update: Update<'_>, timers: &mut Timers) {
        match update {
            Update::Group(stamp) => self.group_stamp = stamp,
            Update::Assignment(stamp) => self.assignment_stamp = stamp,
            Update::Terms(id, terms) => {
                let old_pattern = self.members.get(id).map(|member| member.terms.pattern.clone());
                self.members.set_terms(id, terms, timers);
                if let Some(unused) = old_pattern.filter(|pattern| self.members.patterns.count(pattern) == 0)
                {
                    self.end_search(&unused, timers);
                }
            }
            Update::Target(id, target) => self.members.set_target(id, target, timers),
            Update::Holding(id, holding) => self.members.set_holding(id, holding, timers),
            Update::Matches(pattern, names) => {
                self.matches_bytes += names.as_ref().map_or(0, Names::size_bytes);
                let old = match names {
                    Some(names) => self.matches.insert(pattern.into(), names),
                    None => self.matches.remove(pattern),
                };
                self.matches_bytes -= old.as_ref().map_or(0, Names::size_bytes);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.len() == 0
    }

    /// Whether no record of it is left.
    pub fn is_vacant(&self) -> bool {
        self.is_empty() && self.group_stamp.or(self.assignment_stamp).is_none() && self.matches.is_empty()
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.members.named.count(topic) > 0 || self.matches.values().any(|names| names.contains(topic))
    }

    /// The tombstones of all its records.
    pub fn tombstones(&self) -> Vec<GroupRecord> {
        let members = self.members.iter().flat_map(|member| keys_of_member(&member.id));
        let patterns = self.matches.keys().map(|pattern| Key::Matches(pattern));
        let keys = members.chain(patterns).chain([Key::AssignmentEpoch, Key::GroupEpoch]);
        keys.map(|key| key.tombstone(&self.id)).collect()
    }

    fn stamp(&self) -> Stamp {
        self.group_stamp.unwrap_or(FIRST)
    }

    fn assignment_epoch(&self) -> i32 {
        self.assignment_stamp.unwrap_or(FIRST).epoch
    }

    /// Begins the group's next epoch. Its digest is brought up to date in a later step.
    fn advance(&mut self, step: &mut Step<'_>) {
        self.needs_digest = true;
        self.write(
            Key::GroupEpoch,
            &Stamp { epoch: self.stamp().epoch.saturating_add(1), ..self.stamp() },
            step,
        );
    }

    fn write(&self, key: Key<'_>, value: &impl Value, step: &mut Step<'_>) {
        step.records.push(key.record(&self.id, value.encode()));
    }
}

fn keys_of_member(id: &str) -> [Key<'_>; 3] {
    [Key::Holding(id), Key::Target(id), Key::Terms(id)]
}
