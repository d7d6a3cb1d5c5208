//! Committing and reading offsets, in transactions and outside them.

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::record::{self, Generation, Key};
use super::{Caller, Committed, GroupRecord, Groups, MAX_STRING_BYTES, Offsets, Visit};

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
        let ids = self.in_transaction.get(&producer_id).into_iter().flatten();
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

    /// Whether an open transaction has sent an offset for the partition.
    pub fn is_pending(&self, group: &str, topic: &str, partition: i32) -> bool {
        self.groups.get(group).is_some_and(|group| group.pending.contains(topic, partition))
    }

    /// The tombstones for every offset committed to a deleted topic, each group's together.
    pub fn forget_topics(&self, deleted: &HashSet<&str>) -> Vec<GroupRecord> {
        let mut records = Vec::new();
        for (id, group) in &self.groups {
            records.extend(group.pending.keys(Some(deleted)).map(|key| key.tombstone(id)));
            for (topic, partitions) in group.offsets.topics_among(deleted) {
                records
                    .extend(partitions.map(|(partition, _)| Key::Offset { topic, partition }.tombstone(id)));
            }
        }
        records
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
        let pending = match self.groups.get_mut(id) {
            Some(group) => &mut group.pending,
            None => &mut self.create(id).pending,
        };
        let had_producer = pending.has_producer(producer_id);
        match committed {
            Some(committed) => pending.insert(producer_id, topic, partition, committed),
            None => pending.remove(producer_id, topic, partition),
        }
        if pending.has_producer(producer_id) == had_producer {
            return;
        }
        let groups = self.in_transaction.entry(producer_id).or_default();
        if !had_producer {
            groups.insert(id.into());
        } else if groups.remove(id) && groups.is_empty() {
            self.in_transaction.remove(&producer_id);
        }
    }
}
