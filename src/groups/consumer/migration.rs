//! A group changing between the classic and the consumer protocol. Its offsets stay as they are.
//!
//! The first member of the consumer protocol upgrades a classic group, and when the last one goes the classic
//! members that remain are downgraded. Either way one unit replaces all records of one kind by those of the other.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::enrol::{full, key_bytes, too_large};
use super::held::Held;
use super::member::Member;
use super::{ClassicTerms, Consumer, FIRST, Heartbeat, Holding, Refusal, Stamp, Step, Terms};
use crate::acl::{Operation, Resource};
use crate::groups::classic::{self, Classic};
use crate::groups::embedded::{self, CONSUMER_PROTOCOL};
use crate::groups::record::{self, Generation, Key, Seat, Value};
use crate::groups::tally::{Tally, elect_protocol};
use crate::groups::{GroupRecord, MAX_GROUP_BYTES, Partitions, Protocol, Topics, Visit};
use crate::settings::GroupSettings;

impl Visit<'_> {
    /// Makes a consumer group for a member that is joining, out of the classic group if there is one.
    pub(super) fn found_or_upgrade(&mut self, request: &Heartbeat) -> Result<(), Refusal> {
        let id: Arc<str> = self.id.into();
        let (groups, topics) = self.ledger.state();
        let classic = groups.groups.get(self.id).map(|group| &group.classic);
        let mut records = Vec::from_iter(classic.map(|_| Key::Group.tombstone(&id)));
        match classic.filter(|classic| !classic.is_empty()) {
            Some(classic) => records.extend(upgrade(&id, classic, request, &groups.settings, topics)?),
            None => records.push(Key::GroupEpoch.record(&id, FIRST.encode())),
        }
        request.check_pattern()?;
        self.classic(|classic, turn| classic.dissolve(turn));
        self.write(records);
        self.step(|group, step| {
            group.changes_seen = step.changes.count();
            group.resume(step.now.steady_ms, step.timers);
            group.update_digest(true, step);
        });
        Ok(())
    }

    /// Leaves an empty classic group in the place of an empty consumer group.
    pub(in crate::groups) fn downgrade_empty(&mut self) {
        self.step(|group, step| {
            step.records = group.tombstones();
            let generation = Generation { settled_time_ms: step.now.wall_ms, ..Generation::default() };
            step.records.push(record::generation(&group.id, &generation));
        });
    }

    /// Whether only classic members would remain, who have then been given a classic group.
    pub(super) fn downgrade_without(&mut self, leavers: &[Arc<str>]) -> bool {
        let downgrades = self.step(|group, step| {
            let members: Vec<_> = leavers.iter().map(|id| group.member(id)).collect();
            group.can_downgrade_without(&members, leavers.len(), step.settings)
        });
        if downgrades {
            let generation = self.step(|group, _| group.stamp().epoch);
            self.downgrade(leavers, generation, true);
        }
        downgrades
    }

    /// `leavers` is sorted, and `generation` is the group's epoch before the request.
    pub(super) fn downgrade(&mut self, leavers: &[Arc<str>], generation: i32, rebalances: bool) {
        tracing::info!(group = self.id, "group goes back to the classic protocol");
        let offers = self.step(|group, step| group.become_classic(leavers, generation, step));
        self.classic(|classic, turn| classic.take_over(offers, leavers, rebalances, turn));
    }
}

/// The records of a consumer group in which each classic member holds what it was last assigned.
fn upgrade(
    id: &Arc<str>,
    classic: &Classic,
    request: &Heartbeat,
    settings: &GroupSettings,
    topics: &dyn Topics,
) -> Result<Vec<GroupRecord>, Refusal> {
    let (members, max_size) = (classic.members().count(), settings.consumer.max_size);
    if !settings.consumer.can_upgrade {
        return Err(no_upgrade("group.consumer.migration.policy forbids it"));
    } else if !classic.is_of_consumers() {
        return Err(no_upgrade("its members are not consumers"));
    } else if members > max_size {
        return Err(no_upgrade("it has more members than group.consumer.max.size"));
    } else if key_bytes(id, members) > MAX_GROUP_BYTES {
        return Err(too_large());
    }
    let stamp = Stamp { epoch: classic.generation().max(FIRST.epoch), mark: 0 };
    let mut records =
        [Key::GroupEpoch, Key::AssignmentEpoch].map(|key| key.record(id, stamp.encode())).to_vec();
    let (mut held, mut has_seat) = (Held::default(), false);
    for member in classic.members() {
        let (terms, assigned) = convert(classic, member, request, topics)?;
        // Nothing has kept a classic leader from giving a partition to two members.
        let target = held.free_among(&assigned);
        held.add(&target);
        let epoch = stamp.epoch;
        let holding = Holding {
            epoch,
            previous_epoch: epoch,
            assigned: target.with_epoch(epoch),
            ..Holding::default()
        };
        records.push(Key::Terms(&member.id).record(id, terms.encode()));
        records.push(Key::Target(&member.id).record(id, target.encode()));
        records.push(Key::Holding(&member.id).record(id, holding.encode()));
        has_seat |= member.id == request.member_id
            || request.instance_id.is_some() && member.instance_id == request.instance_id;
    }
    if members == max_size && !has_seat {
        return Err(full(format!("{max_size} members")));
    }
    Ok(records)
}

/// A classic member's terms, and what it was last assigned of the topics that the joining member may see.
fn convert(
    classic: &Classic,
    member: &classic::Member,
    request: &Heartbeat,
    topics: &dyn Topics,
) -> Result<(Terms, Partitions), Refusal> {
    // The broker is about to assign these topics, which tells whether they exist.
    let is_visible = |name: &str| {
        request.rights.as_ref().is_none_or(|it| it.allow(Operation::Describe, Resource::Topic(name)))
    };
    let malformed = |_| no_upgrade("a member's subscription or assignment is malformed");
    let (assigned, has_user_data) = embedded::assignment(&member.assignment, topics).map_err(malformed)?;
    if has_user_data {
        return Err(no_upgrade("its assignor keeps data of its own, which would be lost"));
    }
    let subscription = embedded::subscription(classic.subscription_of(member), topics).map_err(malformed)?;
    if !subscription.topics.iter().all(|name| is_visible(name)) {
        let message = "To upgrade a classic group, a member needs Describe on the topics of the others.";
        return Err(Refusal::new(ResponseError::TopicAuthorizationFailed, message));
    }
    // Nothing has kept a classic leader from naming any topic.
    let visible = assigned.topics().filter(|(id, _)| topics.name(*id).is_some_and(|it| is_visible(it)));
    let assigned = Partitions::of(visible.flat_map(|(id, numbers)| numbers.map(move |it| (id, it))));
    let terms = Terms {
        instance_id: member.instance_id.clone(),
        rack_id: subscription.rack.map(Arc::from),
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        topics: subscription.topics.into_iter().map(Arc::from).collect(),
        rebalance_timeout_ms: member.rebalance_timeout_ms,
        classic: Some(ClassicTerms {
            session_timeout_ms: member.session_timeout_ms,
            protocols: member.protocols.clone(),
        }),
        ..Terms::default()
    };
    Ok((terms, assigned))
}

fn no_upgrade(why: &str) -> Refusal {
    Refusal::no_group(&format!("The classic group of this name cannot be upgraded: {why}."))
}

impl Consumer {
    /// Whether all others are classic members, and a classic group may hold them once `gone` have left.
    pub(super) fn can_downgrade_without(
        &self,
        apart: &[&Member],
        gone: usize,
        settings: &GroupSettings,
    ) -> bool {
        let modern = apart.iter().filter(|member| member.terms.classic.is_none()).count();
        settings.consumer.can_downgrade
            && self.members.classic_count + modern == self.members.len()
            && (1..=settings.max_size).contains(&(self.members.len() - gone))
    }

    /// Returns the protocols of those who stay, of which the record holds only one.
    fn become_classic(
        &mut self,
        leavers: &[Arc<str>],
        number: i32,
        step: &mut Step<'_>,
    ) -> Vec<(Arc<str>, Vec<Protocol>)> {
        let (leaving, staying): (Vec<_>, Vec<_>) =
            self.members.iter().partition(|member| leavers.binary_search(&member.id).is_ok());
        let (lists, mut offers) = (staying.iter().map(|member| member.terms.protocols()), Tally::default());
        lists.clone().flatten().for_each(|offered| _ = offers.add(&offered.name));
        let protocol = elect_protocol(&offers, lists).unwrap_or_default();
        let subscription = |member: &Member| {
            let chosen = member.terms.protocols().iter().find(|offered| offered.name == protocol);
            chosen.map(|chosen| chosen.metadata.clone()).unwrap_or_default()
        };
        // The leavers are recorded too, as in any classic group, so that a restart cannot lose the rebalance.
        let shares: Vec<_> = (staying.iter().chain(&leaving))
            .map(|&member| (member, subscription(member)))
            .map(|(member, subscription)| {
                (
                    member,
                    embedded::encode_assignment(&member.target, &subscription, step.topics),
                    subscription,
                )
            })
            .collect();
        let seats = shares.iter().enumerate().map(|(place, (member, assignment, subscription))| Seat {
            member_id: &member.id,
            instance_id: member.terms.instance_id.as_deref().filter(|_| place < staying.len()),
            client_id: &member.terms.client_id,
            client_host: &member.terms.client_host,
            rebalance_timeout_ms: member.terms.rebalance_timeout_ms,
            session_timeout_ms: member.terms.classic.as_ref().map_or(0, |classic| classic.session_timeout_ms),
            subscription,
            assignment,
        });
        let generation = Generation {
            protocol_type: CONSUMER_PROTOCOL,
            number,
            protocol: Some(&protocol),
            leader: staying.first().map(|member| &*member.id),
            settled_time_ms: step.now.wall_ms,
            members: seats.collect(),
        };
        step.records = self.tombstones();
        step.records.push(record::generation(&self.id, &generation));
        staying.iter().map(|member| (member.id.clone(), member.terms.protocols().to_vec())).collect()
    }
}
