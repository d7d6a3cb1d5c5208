//! JoinGroup: who may come in, and whether that takes a rebalance.

use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::members::{Member, Protocol};
use super::{Classic, MemberDescription, Phase};
use crate::groups::record::MAX_STRING_BYTES;
use crate::groups::timers::{Event, TimerSlot};
use crate::groups::{Identity, MAX_GROUP_BYTES, Ticket, Turn};
use crate::settings::GroupSettings;

/// A new member cannot heartbeat while its first join is parked, so it gets this long in place of a session.
const NEW_MEMBER_TIMEOUT_MS: i64 = 5 * 60 * 1000;

/// A request to join. It owns its strings and bytes, because the group keeps them.
#[derive(Clone, Debug)]
pub struct Join {
    /// Empty on a first join.
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: Arc<str>,
    pub protocols: Vec<Protocol>,
    /// Makes the member's id unique, should it need one.
    pub nonce: Uuid,
    /// The client can take an id first and join with it afterwards, so a retried join adds no second member.
    pub can_reserve_id: bool,
    /// The client can lead without assigning.
    pub can_skip_assignment: bool,
    /// It subscribes to a name that its client may not describe. That matters only where the broker assigns.
    pub names_hidden_topic: bool,
}

/// A member's place in a generation.
#[derive(Debug)]
pub struct Joined {
    pub generation: i32,
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub leader: Arc<str>,
    pub member_id: Arc<str>,
    /// Only the leader is told.
    pub members: Vec<MemberDescription>,
    pub skip_assignment: bool,
}

#[derive(Debug)]
pub struct JoinRefused {
    pub error: ResponseError,
    /// The id to come back with, if any.
    pub member_id: Arc<str>,
}

impl Join {
    pub(in crate::groups) fn check(&self, settings: &GroupSettings) -> Result<(), ResponseError> {
        let allowed_ms = settings.min_session_timeout_ms..=settings.max_session_timeout_ms;
        if !allowed_ms.contains(&self.session_timeout_ms) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        let mut stored = [&self.member_id, &self.client_id, &self.client_host, &self.protocol_type]
            .into_iter()
            .chain(&self.instance_id)
            .chain(self.protocols.iter().map(|protocol| &protocol.name));
        if stored.any(|text| text.len() > MAX_STRING_BYTES) {
            return Err(ResponseError::InvalidRequest);
        }
        Ok(())
    }

    /// Kafka never chooses a protocol that a member names twice. If it names no other, its favourite stays.
    pub(in crate::groups) fn drop_repeated_protocols(&mut self) {
        let mut names = HashSet::default();
        let offered = self.protocols.iter().map(|protocol| protocol.name.clone());
        let repeated: HashSet<_> = offered.filter(|name| !names.insert(name.clone())).collect();
        if repeated.len() == names.len() {
            self.protocols.truncate(1);
        } else {
            self.protocols.retain(|protocol| !repeated.contains(&protocol.name));
        }
    }

    fn new_member_id(&self) -> Arc<str> {
        let name = self.instance_id.as_ref().unwrap_or(&self.client_id);
        let suffix = format!("-{}", self.nonce);
        let name = &name[..name.floor_char_boundary(MAX_STRING_BYTES - suffix.len())];
        [name, &suffix].concat().into()
    }

    /// `member` with the terms that every join states anew.
    fn restate(self, member: Member) -> Member {
        Member {
            session_timeout_ms: self.session_timeout_ms,
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            protocols: self.protocols,
            ..member
        }
    }
}

impl Classic {
    pub fn join(&mut self, join: Join, ticket: Ticket, turn: &mut Turn<'_>) {
        let is_first = join.member_id.is_empty();
        if let Err(refused) = self.admit(join, ticket, turn) {
            turn.effects.joins.push((ticket, Err(refused)));
        }
        // As in Kafka, a first join founds the group even if it admits nobody.
        if self.phase == Phase::Empty && self.settled_time_ms.is_none() && is_first {
            turn.effects.records.push(self.record(turn.now.wall_ms, |_| &[]));
        }
    }

    fn admit(&mut self, join: Join, ticket: Ticket, turn: &mut Turn<'_>) -> Result<(), JoinRefused> {
        let member_id = join.member_id.clone();
        if !self.has_room_for(&member_id, turn.settings) {
            if self.cancel_reservation(&member_id, turn) || self.expel(&member_id, turn) {
                self.end_joining_if_complete(turn);
            }
            return Err(JoinRefused { error: ResponseError::GroupMaxSizeReached, member_id: Arc::default() });
        }
        if self.members.size_bytes_without(&member_id) + Protocol::size_bytes(&join.protocols)
            > MAX_GROUP_BYTES
        {
            return Err(JoinRefused { error: ResponseError::GroupMaxSizeReached, member_id });
        }
        if !self.shares_a_protocol_with(&join) {
            return Err(JoinRefused { error: ResponseError::InconsistentGroupProtocol, member_id });
        }
        if member_id.is_empty() {
            return self.admit_stranger(join, ticket, turn);
        }
        if join.instance_id.is_none() && self.cancel_reservation(&member_id, turn) {
            self.add(member_id, join, ticket, turn);
            return Ok(());
        }
        self.readmit(join, ticket, turn).map_err(|error| JoinRefused { error, member_id })
    }

    fn has_room_for(&self, member_id: &str, settings: &GroupSettings) -> bool {
        let max_size = settings.max_size;
        let member = self.members.get(member_id);
        match self.phase {
            Phase::Empty => true,
            // Counting joins, not members, lets a group shrink to a lowered limit: the last ones lose out.
            Phase::Gathering { .. } | Phase::Joining => {
                member.is_some_and(|member| member.parked_join.is_some()) || self.members.joined() < max_size
            }
            Phase::Syncing | Phase::Stable => member.is_some() || self.members.len() < max_size,
        }
    }

    fn shares_a_protocol_with(&self, join: &Join) -> bool {
        if self.phase == Phase::Empty {
            return !join.protocol_type.is_empty() && !join.protocols.is_empty();
        }
        join.protocol_type == self.protocol_type
            && join.protocols.iter().any(|protocol| self.members.all_offer(&protocol.name))
    }

    fn admit_stranger(&mut self, join: Join, ticket: Ticket, turn: &mut Turn<'_>) -> Result<(), JoinRefused> {
        let member_id = join.new_member_id();
        if join.instance_id.is_none() && join.can_reserve_id {
            let mut timer = TimerSlot::default();
            let ends_ms = turn.now.steady_ms + i64::from(join.session_timeout_ms);
            turn.timers.set(&mut timer, ends_ms, &self.id, Event::SessionEnded(member_id.clone()));
            self.reserved_ids.insert(member_id.clone(), timer);
            return Err(JoinRefused { error: ResponseError::MemberIdRequired, member_id });
        }
        let holder = join.instance_id.as_ref().and_then(|id| self.members.id_of_instance(id)).cloned();
        match holder.and_then(|holder| self.members.remove(&holder, turn.timers)) {
            Some(predecessor) => self.replace(predecessor, member_id, join, ticket, turn),
            None => self.add(member_id, join, ticket, turn),
        }
        Ok(())
    }

    fn add(&mut self, id: Arc<str>, join: Join, ticket: Ticket, turn: &mut Turn<'_>) {
        self.protocol_type = join.protocol_type.clone();
        self.leader.get_or_insert_with(|| id.clone());
        let mut member = Member {
            id,
            instance_id: join.instance_id.clone(),
            client_id: join.client_id.clone(),
            client_host: join.client_host.clone(),
            is_new: true,
            parked_join: Some(ticket),
            ..Member::default()
        };
        member.end_session_at(&self.id, turn.now.steady_ms + NEW_MEMBER_TIMEOUT_MS, turn.timers);
        self.members.insert(join.restate(member));
        if let Phase::Gathering { grew, .. } = &mut self.phase {
            *grew = true;
        }
        self.rebalance(turn);
    }

    /// A join by a member of the group.
    fn readmit(&mut self, join: Join, ticket: Ticket, turn: &mut Turn<'_>) -> Result<(), ResponseError> {
        let identity = Identity { member_id: &join.member_id, instance_id: join.instance_id.as_deref() };
        let member = self.members.identify(identity)?;
        // A member with nothing new to say has probably lost our reply. But the leader of a stable group
        // joins when it wants to assign again, as when a topic has grown.
        let is_repeat = member.protocols == join.protocols
            && (self.phase == Phase::Syncing || self.phase == Phase::Stable && !self.is_leader(&member.id));
        if is_repeat {
            turn.effects.joins.push((ticket, Ok(self.joined(&member.id))));
            return Ok(());
        }
        let mut member = self.members.take(&join.member_id).ok_or(ResponseError::UnknownMemberId)?;
        if let Some(superseded) = member.parked_join.replace(ticket) {
            let refused =
                JoinRefused { error: ResponseError::RebalanceInProgress, member_id: member.id.clone() };
            turn.effects.joins.push((superseded, Err(refused)));
        }
        self.members.insert(join.restate(member));
        self.rebalance(turn);
        Ok(())
    }

    /// A static member has restarted: it takes over its predecessor's place under a new id.
    fn replace(&mut self, old: Member, id: Arc<str>, join: Join, ticket: Ticket, turn: &mut Turn<'_>) {
        Self::dismiss(&old, ResponseError::FencedInstanceId, old.id.clone(), turn);
        let can_skip_assignment = join.can_skip_assignment;
        let mut member = join.restate(Member {
            id: id.clone(),
            instance_id: old.instance_id,
            client_id: old.client_id,
            client_host: old.client_host,
            assignment: old.assignment,
            ..Member::default()
        });
        member.renew_session(&self.id, turn.now.steady_ms, turn.timers);
        self.members.insert(member);
        let leads = self.is_leader(&old.id);
        if leads {
            self.leader = Some(id.clone());
        }

        // While syncing, the leader is assigning to the old id, so only a stable group can carry on.
        if self.phase != Phase::Stable || self.members.elect_protocol() != self.protocol {
            self.members.update(&id, |member| member.parked_join = Some(ticket));
            return self.rebalance(turn);
        }
        turn.effects.records.push(self.record(turn.now.wall_ms, |member| &member.assignment));
        let mut joined = self.joined(&id);
        if leads && can_skip_assignment {
            joined.skip_assignment = true;
        } else if leads {
            // A stable group would ignore a new assignment, so an older client must not learn that it leads.
            joined.leader = old.id;
            joined.members.clear();
        }
        turn.effects.joins.push((ticket, Ok(joined)));
    }

    /// What a member is told about the current generation.
    pub(super) fn joined(&self, member_id: &Arc<str>) -> Joined {
        Joined {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().unwrap_or_default(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: member_id.clone(),
            members: if self.is_leader(member_id) { self.describe_members(true) } else { Vec::new() },
            skip_assignment: false,
        }
    }
}
