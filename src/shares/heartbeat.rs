//! Membership. A heartbeat joins, stays or leaves, and moves the group along in the steps that Kafka takes:
//! a change raises the group's epoch, the assignment follows, and each member follows that. There is nothing
//! to revoke. A topic is enrolled by one heartbeat and assigned by the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError::{
    FencedMemberEpoch, GroupMaxSizeReached, InvalidGroupId, InvalidRequest, UnknownMemberId,
};

use super::assignor::{Slice, assign};
use super::group::{
    Enrolment, Epochs, Group, Membership, Target, TopicShape, fingerprint, subscription_bytes,
};
use super::record::Key;
use super::timers::Event;
use super::{Effects, MAX_GROUP_ID_BYTES, NO_SUCH_GROUP, Refusal, Rules, Shares, check_member_id};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// For the names of one member's topics, which are written again whenever its epoch changes.
const MAX_SUBSCRIPTION_BYTES: usize = 8 << 20;
/// For the [`subscription_bytes`] of all members, whose names are gone through whenever one of them changes.
const MAX_GROUP_SUBSCRIPTION_BYTES: usize = 128 << 20;

/// The topics that exist.
pub trait Topics {
    fn find(&self, name: &str) -> Option<TopicShape>;
    /// A number that changes whenever they do.
    fn stamp(&self) -> u64;
    /// The names of those that were created, grown or deleted after a stamp, unless that is too long ago.
    fn changed_since(&self, stamp: u64) -> Option<impl Iterator<Item = &str>>;
}

#[derive(Clone, Default)]
pub struct Heartbeat<'a> {
    pub group: &'a str,
    pub member: &'a str,
    pub epoch: i32,
    pub client_id: &'a str,
    pub client_host: &'a str,
    /// `None` means unchanged.
    pub rack: Option<&'a str>,
    /// Sorted, each once. `None` means unchanged.
    pub topics: Option<Vec<String>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Beat {
    pub epoch: i32,
    pub interval_ms: i32,
    /// `None` if the member knows it.
    pub assignment: Option<Vec<Slice>>,
}

/// Each subscribed topic that exists, by name, with the numbers of its subscribers.
type Audiences<'a> = BTreeMap<&'a str, (TopicShape, Vec<usize>)>;

impl Heartbeat<'_> {
    pub fn is_joining(&self) -> bool {
        self.epoch == JOINING
    }

    pub fn check(&self) -> Result<(), Refusal> {
        check_member_id(self.member)?;
        let is_blank = |text: &str| text.chars().all(|character| character <= ' ');
        let topics = self.topics.as_deref().unwrap_or_default();
        let reason = if is_blank(self.member) || is_blank(self.group) || self.rack.is_some_and(is_blank) {
            "The id of a group, a member or a rack cannot be blank."
        } else if self.is_joining() && topics.is_empty() {
            "A member that joins must name its topics."
        } else if self.epoch < LEAVING {
            "A member epoch cannot be below -1."
        } else if topics.iter().map(|name| name.len() + 1).sum::<usize>() > MAX_SUBSCRIPTION_BYTES {
            "The names of a member's topics can take up to 8 MiB."
        } else if self.rack.is_some_and(|rack| rack.len() > i16::MAX as usize) {
            "The id of a rack can take up to 32,767 bytes."
        } else {
            return check_new_group_id(self.group);
        };
        Err(Refusal(InvalidRequest, reason))
    }

    fn changes(&self, old: &Membership) -> bool {
        self.topics.as_ref().is_some_and(|topics| *topics != old.topics)
            || self.rack.is_some_and(|rack| old.rack.as_deref() != Some(rack))
            || (self.client_id, self.client_host) != (&old.client_id, &old.client_host)
    }
}

pub(super) fn check_new_group_id(id: &str) -> Result<(), Refusal> {
    let is_valid = (1..=MAX_GROUP_ID_BYTES).contains(&id.len());
    is_valid.then_some(()).ok_or(Refusal(InvalidGroupId, "The id of a share group takes 1 to 1,024 bytes."))
}

impl Shares {
    /// Takes a heartbeat that has passed [`Heartbeat::check`].
    pub fn heartbeat(
        &mut self,
        beat: Heartbeat<'_>,
        rules: &Rules,
        topics: &impl Topics,
        now_ms: i64,
    ) -> Result<(Beat, Effects), Refusal> {
        self.admit(&beat)?;
        if beat.epoch == LEAVING {
            let effects = self.dismiss(beat.group, beat.member, topics);
            return Ok((Beat { epoch: LEAVING, interval_ms: 0, assignment: None }, effects));
        }
        let (member, is_full) = (Arc::<str>::from(beat.member), beat.topics.is_some());
        let group = self.group_or_new(beat.group);
        group.pass_over_others(topics);
        let (id, mut effects) = (group.id.clone(), Effects::default());
        let is_current = |old: &&Membership| {
            group.settled_at.is_some() && old.epoch == group.epochs.assignment && !beat.changes(old)
        };
        let (epoch, assignment) = match group.members.get(&member).filter(is_current) {
            Some(old) => (old.epoch, is_full.then(|| old.assignment.clone())),
            None => {
                let new = group.advance(beat, rules, topics, now_ms, &mut effects);
                let old = group.members.get(&member);
                if old != Some(&new) {
                    effects.records.push(Key::Member(&member).record(&id, &new));
                }
                let is_news = is_full || old.is_none_or(|old| old.assignment != new.assignment);
                (new.epoch, is_news.then_some(new.assignment))
            }
        };
        self.timers.set(&id, Event::Silence(member), Some(now_ms + i64::from(rules.session_timeout_ms)));
        Ok((Beat { epoch, interval_ms: rules.heartbeat_interval_ms, assignment }, effects))
    }

    fn admit(&self, beat: &Heartbeat<'_>) -> Result<(), Refusal> {
        let check_room_for_member = || {
            let has_room = self.timers.members() < self.max_members;
            has_room
                .then_some(())
                .ok_or(Refusal(GroupMaxSizeReached, "The broker has reached max.group.members."))
        };
        let Some(group) = self.groups.get(beat.group) else {
            return if beat.is_joining() {
                self.check_room_for(beat.group).and_then(|()| check_room_for_member())
            } else {
                Err(NO_SUCH_GROUP)
            };
        };
        let old = group.members.get(beat.member);
        if let Some(topics) = beat.topics.as_ref().filter(|_| beat.epoch != LEAVING) {
            let others_bytes =
                group.subscription_bytes - old.map_or(0, |old| subscription_bytes(&old.topics));
            if others_bytes + subscription_bytes(topics) > MAX_GROUP_SUBSCRIPTION_BYTES {
                return Err(Refusal(GroupMaxSizeReached, "A group's subscriptions can take up to 128 MiB."));
            }
        }
        match old {
            Some(old) if [JOINING, LEAVING, old.epoch, old.previous_epoch].contains(&beat.epoch) => Ok(()),
            Some(_) => {
                Err(Refusal(FencedMemberEpoch, "The member's epoch is not its latest. It must join again."))
            }
            None if beat.epoch != LEAVING && group.members.len() >= self.max_size => {
                Err(Refusal(GroupMaxSizeReached, "The group is full; see group.share.max.size."))
            }
            None if beat.is_joining() => check_room_for_member(),
            None => Err(Refusal(UnknownMemberId, "The group has no such member.")),
        }
    }

    /// Removes a member. Its locks stay until they end or its share session does.
    pub(super) fn dismiss(&mut self, id: &str, member: &str, topics: &impl Topics) -> Effects {
        let group = self.groups.get_mut(id).expect("a member's group exists");
        let others: Vec<_> = group.members.iter().filter(|(other, _)| ***other != *member).collect();
        let audiences = audiences(others.iter().map(|(_, membership)| &membership.topics), topics);
        let subscribed = fingerprint(audiences.values().map(|(topic, _)| *topic));
        let mut epochs = Epochs { group: next(group.epochs.group), subscribed, ..group.epochs };
        if others.is_empty() {
            (epochs.assignment, epochs.assigned, group.target) = (epochs.group, 0, None);
        } else if let Some(target) = &mut group.target {
            target.slices.remove(member);
        }
        group.settled_at = None;
        let records = vec![Key::Member(member).tombstone(id), Key::Group.record(id, &epochs)];
        Effects { records, wakes: Vec::new() }
    }
}

impl Group {
    /// Keeps the group settled if the topics that have changed are none of its own.
    fn pass_over_others(&mut self, topics: &impl Topics) {
        let is_subscribed = |name: &str| {
            let has =
                |member: &Membership| member.topics.binary_search_by(|it| it.as_str().cmp(name)).is_ok();
            self.members.values().any(has)
        };
        let changed = self.settled_at.and_then(|stamp| topics.changed_since(stamp));
        let is_settled = changed.is_some_and(|mut names| !names.any(is_subscribed));
        self.settled_at = is_settled.then(|| topics.stamp());
    }

    /// Takes every step that is due, and returns what the member is afterwards.
    fn advance(
        &mut self,
        beat: Heartbeat<'_>,
        rules: &Rules,
        topics: &impl Topics,
        now_ms: i64,
        effects: &mut Effects,
    ) -> Membership {
        let mut new = self.members.get(beat.member).cloned().unwrap_or_default();
        let resubscribes = beat.topics.as_ref().is_some_and(|topics| *topics != new.topics);
        (new.client_id, new.client_host) = (beat.client_id.into(), beat.client_host.into());
        new.rack = beat.rack.map(str::to_owned).or(new.rack);
        new.topics = beat.topics.unwrap_or(new.topics);

        let mut epochs = self.epochs;
        if resubscribes || self.settled_at.is_none() {
            let mut subscriptions: BTreeMap<_, _> =
                self.members.iter().map(|(id, membership)| (id.clone(), &membership.topics)).collect();
            subscriptions.insert(beat.member.into(), &new.topics);
            let audiences = audiences(subscriptions.values().copied(), topics);
            let shapes = || audiences.values().map(|(topic, _)| *topic);
            let subscribed = fingerprint(shapes());
            let enrolled = fingerprint(shapes().map(|topic| self.enrolled(topic.id)));
            let has_unassigned = epochs.assignment == epochs.group && enrolled != epochs.assigned;
            if resubscribes || subscribed != epochs.subscribed || has_unassigned {
                (epochs.group, epochs.subscribed) = (next(epochs.group), subscribed);
            }
            let is_due = |target: &Target| {
                epochs.assignment != epochs.group
                    && now_ms >= target.made_at_ms + i64::from(rules.assignment_interval_ms)
            };
            if self.target.as_ref().is_none_or(is_due) {
                let assignable =
                    audiences.values().map(|(topic, audience)| (self.enrolled(topic.id), &audience[..]));
                let slices =
                    subscriptions.keys().cloned().zip(assign(subscriptions.len(), assignable)).collect();
                self.target = Some(Target { slices, made_at_ms: now_ms });
                (epochs.assignment, epochs.assigned) = (epochs.group, enrolled);
            }
            if epochs != self.epochs {
                effects.records.push(Key::Group.record(&self.id, &epochs));
            }
            for topic in shapes().filter(|topic| self.enrolled(topic.id) != *topic) {
                let original = self.topics.get(&topic.id).map_or(topic.partitions, |known| known.original);
                let enrolment = Enrolment { partitions: topic.partitions, original };
                effects.records.push(Key::Topic(topic.id).record(&self.id, &enrolment));
            }
            let is_settled = epochs.assignment == epochs.group && enrolled == subscribed;
            self.settled_at = is_settled.then(|| topics.stamp());
        }

        if new.epoch != epochs.assignment {
            (new.previous_epoch, new.epoch) = (new.epoch, epochs.assignment);
        }
        let slices = self.target.as_ref().and_then(|target| target.slices.get(beat.member));
        new.assignment = slices.cloned().unwrap_or_default();
        if epochs.assignment != epochs.group {
            // The target is out of date, and may hold topics that the member has dropped or that are gone.
            let wanted: foldhash::HashSet<_> =
                new.topics.iter().filter_map(|name| Some(topics.find(name)?.id)).collect();
            new.assignment.retain(|slice| wanted.contains(&slice.topic));
        }
        new
    }
}

/// It skips the epochs that mean joining and leaving.
fn next(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(JOINING + 1)
}

fn audiences<'a>(
    subscriptions: impl Iterator<Item = &'a Vec<String>>,
    topics: &impl Topics,
) -> Audiences<'a> {
    let mut subscribers: foldhash::HashMap<&str, Vec<usize>> = foldhash::HashMap::default();
    for (member, names) in subscriptions.enumerate() {
        names.iter().for_each(|name| subscribers.entry(name).or_default().push(member));
    }
    subscribers
        .into_iter()
        .filter_map(|(name, audience)| Some((name, (topics.find(name)?, audience))))
        .collect()
}
