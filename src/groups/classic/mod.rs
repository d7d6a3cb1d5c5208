//! The classic group protocol, in which the coordinator gathers members and their leader assigns the work.
//!
//! ```text
//! Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//!  (join.rs)  (rebalance.rs)         (sync.rs)
//! ```
//!
//! A change of membership (`session.rs`) goes back to PreparingRebalance, and from there to Empty if nobody
//! is left. Only a record makes a group Stable. Protocols and assignments are opaque bytes, so cooperative
//! rebalancing needs nothing here: it is two ordinary rounds.

mod describe;
mod join;
mod members;
mod migration;
mod rebalance;
mod session;
mod sync;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;

use super::expiry::Retention;
use super::record::{self, Generation, GroupRecord};
use super::timers::{Event, TimerSlot, Timers};
use super::{Caller, Turn};
pub use describe::{Description, MemberDescription};
pub use join::{Join, JoinRefused, Joined};
pub(super) use members::Member;
use members::Members;
pub use members::Protocol;
pub use sync::{Assigned, Sync};

pub(super) struct Classic {
    id: Arc<str>,
    phase: Phase,
    /// Ends the wait for joins, or for the syncs that follow them.
    phase_timer: TimerSlot,
    generation: i32,
    /// Empty for a group that only stores offsets.
    protocol_type: Arc<str>,
    protocol: Option<Arc<str>>,
    /// A member, whenever there is one.
    leader: Option<Arc<str>>,
    members: Members,
    /// Ids that were handed out and have not come back in a join yet.
    reserved_ids: HashMap<Arc<str>, TimerSlot>,
    /// When the generation in the log was settled, if the log holds one.
    settled_time_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Empty,
    /// The first rebalance of an empty group, which lingers while members keep arriving.
    Gathering {
        limit_ms: i64,
        grew: bool,
    },
    /// Waiting for the known members to join again.
    Joining,
    /// Waiting for the leader's assignment.
    Syncing,
    Stable,
}

impl Classic {
    pub fn new(id: Arc<str>) -> Classic {
        Classic {
            id,
            phase: Phase::Empty,
            phase_timer: TimerSlot::default(),
            generation: 0,
            protocol_type: Arc::default(),
            protocol: None,
            leader: None,
            members: Members::default(),
            reserved_ids: HashMap::default(),
            settled_time_ms: None,
        }
    }

    pub fn is_vacant(&self) -> bool {
        self.phase == Phase::Empty && self.settled_time_ms.is_none() && self.reserved_ids.is_empty()
    }

    /// Whether someone has been given an id to join with.
    pub fn expects_members(&self) -> bool {
        !self.reserved_ids.is_empty()
    }

    pub fn retention(&self) -> Retention {
        match self.phase {
            _ if self.protocol_type.is_empty() => Retention::FromCommit,
            Phase::Empty => self.settled_time_ms.map_or(Retention::FromCommit, Retention::From),
            Phase::Stable if self.is_of_consumers() => Retention::FromCommit,
            _ => Retention::Suspended,
        }
    }

    /// Takes on the generation in a record, or with `None` forgets the last one.
    ///
    /// Members that are here already keep what no record holds: their session, and the protocols that
    /// were not chosen.
    pub fn settle(&mut self, generation: Option<Generation<'_>>, timers: &mut Timers) {
        self.settled_time_ms = generation.as_ref().map(|generation| generation.settled_time_ms);
        let generation = generation.unwrap_or_default();
        self.generation = generation.number;
        self.protocol_type = generation.protocol_type.into();
        self.protocol = generation.protocol.map(Arc::from);
        self.leader = generation.leader.map(Arc::from);

        let seated: HashSet<&str> = generation.members.iter().map(|seat| seat.member_id).collect();
        for id in self.members.ids_where(|member| !seated.contains(&*member.id)) {
            self.members.remove(&id, timers);
        }
        let protocol = self.protocol.clone().unwrap_or_default();
        for seat in &generation.members {
            self.members.seat(seat, &protocol);
        }

        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Stable };
        if self.members.owing_sync() == 0 {
            timers.cancel(&mut self.phase_timer);
        }
    }

    pub fn expire(&mut self, event: Event, turn: &mut Turn<'_>) {
        match (event, self.phase) {
            (Event::SessionEnded(member_id), _) => self.end_session(&member_id, turn),
            (Event::PhaseEnded, Phase::Gathering { limit_ms, grew }) => {
                self.end_gathering(limit_ms, grew, turn);
            }
            (Event::PhaseEnded, Phase::Joining) => self.end_joining(turn),
            (Event::PhaseEnded, Phase::Syncing | Phase::Stable) => self.end_syncing(turn),
            (Event::PhaseEnded, Phase::Empty) | (Event::Overdue(_), _) => {}
        }
    }

    /// The record that settles the current generation with these assignments.
    fn record<'a>(&'a self, wall_ms: i64, assignment_of: impl Fn(&'a Member) -> &'a [u8]) -> GroupRecord {
        let protocol = self.protocol.as_deref();
        let seat = |member: &'a Member| member.seat(protocol.unwrap_or_default(), assignment_of(member));
        let generation = Generation {
            protocol_type: &self.protocol_type,
            number: self.generation,
            protocol,
            leader: self.leader.as_deref(),
            settled_time_ms: wall_ms,
            members: self.members.iter().map(seat).collect(),
        };
        record::generation(&self.id, &generation)
    }

    /// The caller's member, if it belongs to the current generation.
    fn authenticate(&self, caller: Caller<'_>) -> Result<&Member, ResponseError> {
        let member = self.members.identify(caller.identity)?;
        if caller.generation != self.generation {
            return Err(ResponseError::IllegalGeneration);
        }
        Ok(member)
    }

    fn is_leader(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }

    fn is_collecting_joins(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining)
    }

    fn end_phase_at(&mut self, deadline_ms: i64, timers: &mut Timers) {
        timers.set(&mut self.phase_timer, deadline_ms, &self.id, Event::PhaseEnded);
    }

    /// How long the most patient member lets a phase last.
    fn rebalance_deadline_ms(&self, now_ms: i64) -> i64 {
        now_ms + i64::from(self.members.iter().map(|member| member.rebalance_timeout_ms).fold(0, i32::max))
    }
}
