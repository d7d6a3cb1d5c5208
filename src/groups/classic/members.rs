//! The members of a classic group, with the tallies that keep a join or a sync from visiting them all.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;

use crate::groups::record::Seat;
use crate::groups::tally::{Tally, elect_protocol};
use crate::groups::timers::{Event, TimerSlot, Timers};
use crate::groups::{Identity, Ticket};

/// A way of assigning work that a member can take part in, and what it tells the leader under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub name: Arc<str>,
    pub metadata: Bytes,
}

impl Protocol {
    pub(in crate::groups) fn size_bytes(protocols: &[Protocol]) -> usize {
        protocols
            .iter()
            .map(|protocol| size_of::<Protocol>() + protocol.name.len() + protocol.metadata.len())
            .sum()
    }
}

#[derive(Default)]
pub(in crate::groups) struct Member {
    pub id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    /// Most preferred first, each name once.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
    /// Has not been through a rebalance, so nothing shows that its client is still there.
    pub is_new: bool,
    pub parked_join: Option<Ticket>,
    pub parked_sync: Option<Ticket>,
    /// Was told of this generation and has not asked for its assignment yet.
    pub owes_sync: bool,
    pub session: Session,
}

/// A heartbeat only moves `ends_ms`. The timer stays where it was, and is set again when it fires early.
#[derive(Default)]
pub(in crate::groups) struct Session {
    pub ends_ms: i64,
    pub timer: TimerSlot,
}

impl Member {
    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|offered| &*offered.name == protocol).map(|offered| &offered.metadata)
    }

    /// About what it takes in memory and in a record, without its assignment.
    fn size_bytes(&self) -> usize {
        let texts = [&self.id, &self.client_id, &self.client_host].into_iter().chain(&self.instance_id);
        size_of::<Member>()
            + texts.map(|text| text.len()).sum::<usize>()
            + Protocol::size_bytes(&self.protocols)
    }

    pub fn renew_session(&mut self, group: &Arc<str>, now_ms: i64, timers: &mut Timers) {
        self.end_session_at(group, now_ms + i64::from(self.session_timeout_ms), timers);
    }

    pub fn end_session_at(&mut self, group: &Arc<str>, ends_ms: i64, timers: &mut Timers) {
        self.session.ends_ms = ends_ms;
        if !self.session.timer.fires_by(ends_ms) {
            timers.set(&mut self.session.timer, ends_ms, group, Event::SessionEnded(self.id.clone()));
        }
    }

    pub fn seat<'a>(&'a self, protocol: &str, assignment: &'a [u8]) -> Seat<'a> {
        Seat {
            member_id: &self.id,
            instance_id: self.instance_id.as_deref(),
            client_id: &self.client_id,
            client_host: &self.client_host,
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            session_timeout_ms: self.session_timeout_ms,
            subscription: self.metadata(protocol).map_or(&[], |metadata| metadata),
            assignment,
        }
    }
}

/// A member's ids and protocols change only by taking it out and putting it back, and the rest only through
/// the `update` methods. That keeps the indexes and tallies true.
#[derive(Default)]
pub(super) struct Members {
    by_id: IndexMap<Arc<str>, Member, RandomState>,
    id_of_instance: HashMap<Arc<str>, Arc<str>>,
    /// How many members offer each protocol.
    offers: Tally<Arc<str>>,
    progress: Progress,
    size_bytes: usize,
}

/// How far the members are through a rebalance.
#[derive(Default)]
struct Progress {
    joined: usize,
    owing_sync: usize,
}

impl Progress {
    fn add(&mut self, member: &Member) {
        self.joined += usize::from(member.parked_join.is_some());
        self.owing_sync += usize::from(member.owes_sync);
    }

    fn subtract(&mut self, member: &Member) {
        self.joined -= usize::from(member.parked_join.is_some());
        self.owing_sync -= usize::from(member.owes_sync);
    }

    fn track<T>(&mut self, member: &mut Member, change: impl FnOnce(&mut Member) -> T) -> T {
        self.subtract(member);
        let result = change(member);
        self.add(member);
        result
    }
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The size of all members but this one.
    pub fn size_bytes_without(&self, id: &str) -> usize {
        self.size_bytes - self.get(id).map_or(0, Member::size_bytes)
    }

    /// How many have a join parked.
    pub fn joined(&self) -> usize {
        self.progress.joined
    }

    pub fn owing_sync(&self) -> usize {
        self.progress.owing_sync
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.by_id.values()
    }

    pub fn ids_where(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<Arc<str>> {
        self.iter().filter(|member| is_wanted(member)).map(|member| member.id.clone()).collect()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&Arc<str>> {
        self.id_of_instance.get(instance_id)
    }

    pub fn identify(&self, identity: Identity<'_>) -> Result<&Member, ResponseError> {
        if let Some(instance_id) = identity.instance_id {
            let holder = self.id_of_instance(instance_id).ok_or(ResponseError::UnknownMemberId)?;
            if &**holder != identity.member_id {
                return Err(ResponseError::FencedInstanceId);
            }
        }
        self.get(identity.member_id).ok_or(ResponseError::UnknownMemberId)
    }

    pub fn update<T>(&mut self, id: &str, change: impl FnOnce(&mut Member) -> T) -> Option<T> {
        self.by_id.get_mut(id).map(|member| self.progress.track(member, change))
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&mut Member)) {
        for member in self.by_id.values_mut() {
            self.progress.track(member, &mut change);
        }
    }

    /// Adds a member whose id is not here yet.
    pub fn insert(&mut self, member: Member) {
        self.progress.add(&member);
        self.size_bytes += member.size_bytes();
        for protocol in &member.protocols {
            self.offers.add(&protocol.name);
        }
        if let Some(instance_id) = &member.instance_id {
            self.id_of_instance.insert(instance_id.clone(), member.id.clone());
        }
        self.by_id.insert(member.id.clone(), member);
    }

    /// Takes a member out with its session timer still set, to change it and put it back.
    pub fn take(&mut self, id: &str) -> Option<Member> {
        let member = self.by_id.swap_remove(id)?;
        self.progress.subtract(&member);
        self.size_bytes -= member.size_bytes();
        for protocol in &member.protocols {
            self.offers.subtract(&protocol.name);
        }
        if let Some(instance_id) = &member.instance_id {
            self.id_of_instance.remove(instance_id);
        }
        Some(member)
    }

    pub fn remove(&mut self, id: &str, timers: &mut Timers) -> Option<Member> {
        let mut member = self.take(id)?;
        timers.cancel(&mut member.session.timer);
        Some(member)
    }

    /// Makes a member what its seat in a record says.
    pub fn seat(&mut self, seat: &Seat<'_>, protocol: &Arc<str>) {
        let mut member = self
            .take(seat.member_id)
            .unwrap_or_else(|| Member { id: seat.member_id.into(), ..Member::default() });
        if member.metadata(protocol).is_none_or(|metadata| metadata != seat.subscription) {
            let metadata = Bytes::copy_from_slice(seat.subscription);
            member.protocols = vec![Protocol { name: protocol.clone(), metadata }];
        }
        self.insert(Member {
            instance_id: seat.instance_id.map(Arc::from),
            client_id: seat.client_id.into(),
            client_host: seat.client_host.into(),
            rebalance_timeout_ms: seat.rebalance_timeout_ms,
            session_timeout_ms: seat.session_timeout_ms,
            assignment: Bytes::copy_from_slice(seat.assignment),
            ..member
        });
    }

    pub fn all_offer(&self, protocol: &str) -> bool {
        self.offers.count(protocol) == self.len()
    }

    pub fn elect_protocol(&self) -> Option<Arc<str>> {
        elect_protocol(&self.offers, self.by_id.values().map(|member| &member.protocols[..]))
    }
}
