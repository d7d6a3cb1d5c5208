//! Committing and reading offsets, in transactions and outside them.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::record::{self, Generation};
use super::{
    Caller, Committed, Group, GroupRecord, Groups, MAX_STRING_BYTES, OFFSET_OVERHEAD_BYTES, Offsets, Visit,
};

/// The most that the records of a transaction's pending offsets may take, and those of a group's.
const MAX_PENDING_BYTES: usize = 128 << 20;

/// What one open transaction has sent.
#[derive(Default)]
pub(super) struct Sent {
    groups: BTreeSet<Arc<str>>,
    size_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    /// From a client that knows only the classic protocol's generations.
    ByGeneration,
    ByEpoch,
    Transactional,
}

/// Offsets for partitions that exist.
pub struct Commit<'a> {
    pub kind: CommitKind,
    /// By topic id.
    pub partitions: &'a [(Uuid, i32)],
}

impl Visit<'_> {
    /// Writes the records as one unit, if the caller may commit now. They come from [`Committed::record`] or
    /// [`Committed::pending_record`], which need no access to the groups.
    pub fn commit(
        &mut self,
        caller: Caller<'_>,
        commit: &Commit<'_>,
        mut records: Vec<GroupRecord>,
    ) -> Result<(), ResponseError> {
        let (is_transactional, is_taken) =
            (commit.kind == CommitKind::Transactional, self.ledger.is_taken(self.id));
        let has_room = self.ledger.state().0.has_room_for(self.id);
        let Groups { groups, timers, .. } = self.ledger.state().0;
        match groups.get_mut(self.id) {
            Some(group) => match &group.consumer {
                Some(consumer) => consumer.admit_commit(caller, commit)?,
                None if is_transactional => group.classic.admit_transactional_commit(caller)?,
                None => group.classic.admit_commit(caller, self.now.steady_ms, timers)?,
            },
            None if is_taken => return Err(ResponseError::GroupIdNotFound),
            None if caller.generation >= 0 && commit.kind == CommitKind::ByEpoch => {
                return Err(ResponseError::GroupIdNotFound);
            }
            None if caller.generation >= 0 => return Err(ResponseError::IllegalGeneration),
            None if self.id.len() > MAX_STRING_BYTES => return Err(ResponseError::InvalidGroupId),
            None if !has_room => return Err(ResponseError::PolicyViolation),
            None => records.insert(0, self.founding_record()),
        }
        self.write(records);
        Ok(())
    }

    /// With a record of its own the group outlasts its offsets, until it is deleted or expires.
    fn founding_record(&self) -> GroupRecord {
        record::generation(
            &self.id.into(),
            &Generation { settled_time_ms: self.now.wall_ms, ..Generation::default() },
        )
    }
}

impl Groups {
    /// Only a consumer group cares who asks.
    pub fn admit_fetch(&self, group: &str, member_id: Option<&str>, epoch: i32) -> Result<(), ResponseError> {
        let consumer = self.groups.get(group).and_then(|group| group.consumer.as_ref());
        consumer.map_or(Ok(()), |consumer| consumer.admit_fetch(member_id, epoch))
    }

    /// The records that make a producer's pending offsets count, or forget them, in the chosen groups. Those of
    /// one partition come together, and belong in one unit.
    pub fn end_transaction(
        &self,
        producer_id: i64,
        commits: bool,
        is_chosen: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Vec<GroupRecord>> {
        let ids = self.in_transaction.get(&producer_id).into_iter().flat_map(|sent| &sent.groups);
        ids.filter(move |id| is_chosen(id))
            .flat_map(move |id| self.groups[id].pending.end(id, producer_id, commits))
    }

    /// Whether so many open transactions have sent an offset for the partition that the next must wait.
    pub fn is_crowded(&self, group: &str, topic: &str, partition: i32) -> bool {
        self.groups.get(group).is_some_and(|group| group.pending.is_crowded(topic, partition))
    }

    pub fn offsets(&self, group: &str) -> Option<&Offsets> {
        self.groups.get(group).map(|group| &group.offsets)
    }

    /// Tells of a topic's partition whether an open transaction has sent an offset for it.
    pub fn pending_in<'a>(&'a self, group: &str) -> impl Fn(&str, i32) -> bool + use<'a> {
        let group = self.groups.get(group);
        move |topic, partition| group.is_some_and(|group| group.pending.contains(topic, partition))
    }

    /// Whether the producer's transaction may send more offsets to the group.
    pub fn admit_pending(&self, group: &str, producer_id: i64) -> Result<(), ResponseError> {
        let in_group = self.groups.get(group).map_or(0, |group| group.pending_bytes);
        let in_transaction = self.in_transaction.get(&producer_id).map_or(0, |sent| sent.size_bytes);
        let has_room = in_group.max(in_transaction) < MAX_PENDING_BYTES;
        has_room.then_some(()).ok_or(ResponseError::InvalidCommitOffsetSize)
    }

    pub(super) fn set_offset(&mut self, id: &str, topic: &str, partition: i32, committed: Option<Committed>) {
        let group = match self.groups.get_mut(id) {
            Some(group) => group,
            None => self.create(id),
        };
        match committed {
            Some(committed) => {
                group.offsets.insert(topic, partition, committed);
                group.pending.overtake(topic, partition);
            }
            None => group.offsets.remove(topic, partition),
        }
    }

    pub(super) fn set_pending_offset(
        &mut self,
        id: &str,
        producer_id: i64,
        topic: &str,
        partition: i32,
        committed: Option<Committed>,
    ) {
        let Group { pending, pending_bytes, .. } = match self.groups.get_mut(id) {
            Some(group) => group,
            None => self.create(id),
        };
        let size_bytes = |committed: &Committed| {
            OFFSET_OVERHEAD_BYTES + id.len() + topic.len() + committed.metadata().len()
        };
        let old_bytes = pending.get(producer_id, topic, partition).map_or(0, size_bytes);
        let new_bytes = committed.as_ref().map_or(0, size_bytes);
        let had_producer = pending.has_producer(producer_id);
        match committed {
            Some(committed) => pending.insert(producer_id, topic, partition, committed),
            None => pending.remove(producer_id, topic, partition),
        }
        *pending_bytes = *pending_bytes + new_bytes - old_bytes;
        let has_producer = pending.has_producer(producer_id);
        let sent = self.in_transaction.entry(producer_id).or_default();
        sent.size_bytes = sent.size_bytes + new_bytes - old_bytes;
        if has_producer && !had_producer {
            sent.groups.insert(id.into());
        } else if !has_producer {
            sent.groups.remove(id);
        }
        if sent.groups.is_empty() {
            self.in_transaction.remove(&producer_id);
        }
    }
}
