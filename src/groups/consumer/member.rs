//! One member of a consumer group. Its terms, its target and its holding each have a record.

use std::sync::Arc;

use crate::groups::timers::{TimerSlot, Timers};
use crate::groups::{Partitions, Protocol};

/// The epoch of a static member that has left, and whose partitions wait for its return.
pub const AWAY_EPOCH: i32 = -2;

/// Topic names, sorted and each once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Names(Arc<[Arc<str>]>);

impl FromIterator<Arc<str>> for Names {
    fn from_iter<I: IntoIterator<Item = Arc<str>>>(names: I) -> Names {
        let mut names = Vec::from_iter(names);
        names.sort();
        names.dedup();
        Names(names.into())
    }
}

impl Names {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.0.iter()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.binary_search_by(|own| (**own).cmp(name)).is_ok()
    }

    /// Within a group, equal lists are one allocation, which this identifies.
    pub(super) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.iter().map(|name| 2 * size_of::<Arc<str>>() + name.len()).sum()
    }
}

/// What a member has said about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub instance_id: Option<Arc<str>>,
    pub rack_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub topics: Names,
    /// Empty for none.
    pub pattern: Arc<str>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Arc<str>>,
    pub classic: Option<ClassicTerms>,
}

/// The further terms of a member that speaks the classic protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicTerms {
    pub session_timeout_ms: i32,
    /// At least one. The member is answered under the first.
    pub protocols: Vec<Protocol>,
}

impl Terms {
    /// About what a member with these terms takes, without its topics.
    pub(super) fn size_bytes(&self) -> usize {
        let texts = [&self.client_id, &self.client_host, &self.pattern].into_iter();
        size_of::<Member>()
            + texts.chain(&self.instance_id).chain(&self.rack_id).map(|text| text.len()).sum::<usize>()
            + Protocol::size_bytes(self.protocols())
    }

    pub(super) fn protocols(&self) -> &[Protocol] {
        self.classic.as_ref().map_or(&[], |classic| &classic.protocols)
    }
}

/// How far a member is on its way to its target. The numbers are those of the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    /// It stays in its epoch until it has given up some partitions.
    Revoking = 1,
    /// Others still hold some of its target.
    Awaiting = 2,
}

/// The partitions that a member may be working on. No other member holds any of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub epoch: i32,
    /// The epoch that the member knows if our last reply was lost.
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Partitions,
    pub revoking: Partitions,
}

impl Holding {
    pub(super) fn has_reached(&self, assignment_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == assignment_epoch
    }
}

#[derive(Default)]
pub(super) struct Member {
    pub id: Arc<str>,
    pub terms: Terms,
    pub target: Partitions,
    pub holding: Holding,
    /// Which of those three have a record. Compaction may leave them in any order.
    pub recorded: [bool; 3],
    pub watch: Watch,
}

/// A member's deadlines, which no record holds.
#[derive(Default)]
pub(super) struct Watch {
    /// A heartbeat only moves this. The timer is set again when it fires early.
    pub heard_ms: i64,
    pub session: TimerSlot,
    /// The time to give up partitions or, for a classic member, to join again.
    pub rebalance: TimerSlot,
    /// A classic member's time to ask for its assignment.
    pub sync: TimerSlot,
}

impl Watch {
    pub fn cancel(&mut self, timers: &mut Timers) {
        [&mut self.session, &mut self.rebalance, &mut self.sync]
            .into_iter()
            .for_each(|slot| timers.cancel(slot));
    }
}
