//! Committing and reading offsets, in transactions and outside them.

use foldhash::HashSet;
use kafka_protocol::ResponseError;

use super::record::Key;
use super::{Caller, Committed, GroupRecord, Groups, Now, Offsets, check_id};

impl Groups {
    /// Decides whether the caller may commit offsets now. Their records come from [`Committed::record`],
    /// which needs no access to the groups.
    pub fn admit_commit(&mut self, caller: Caller<'_>, now: Now) -> Result<(), ResponseError> {
        match self.groups.get_mut(caller.group) {
            Some(group) => group.classic.admit_commit(caller, now.steady_ms, &mut self.timers),
            None if caller.generation < 0 => Ok(()),
            None => Err(ResponseError::GroupIdNotFound),
        }
    }

    /// The same for a transaction, whose records come from [`Committed::pending_record`].
    pub fn admit_transactional_commit(&self, caller: Caller<'_>) -> Result<(), ResponseError> {
        check_id(caller.group)?;
        match self.groups.get(caller.group) {
            Some(group) => group.classic.admit_transactional_commit(caller),
            None if caller.generation < 0 => Ok(()),
            None => Err(ResponseError::IllegalGeneration),
        }
    }

    /// The records that make a producer's pending offsets count, or forget them, in the chosen groups.
    pub fn end_transaction(
        &self,
        producer_id: i64,
        commits: bool,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Vec<GroupRecord> {
        let mut records = Vec::new();
        for id in self.in_transaction.get(&producer_id).into_iter().flatten().filter(|id| is_chosen(id)) {
            self.groups[id].pending.end(id, producer_id, commits, &mut records);
        }
        records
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
