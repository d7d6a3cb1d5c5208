//! Commits of offsets, and the ends of the transactions that hold some back.

use kafka_protocol::ResponseError;

use crate::broker::catalog::{group_queue, to_group_record};
use crate::broker::transactions::Transactor;
use crate::broker::{Broker, Pending, Sequencer, State};
use crate::groups::{Caller, Commit, CommitKind, GroupRecord};
use crate::store::{QueueId, Record};

/// One partition of a commit.
pub struct OffsetCommit<'a> {
    pub topic: &'a str,
    pub partition: i32,
    /// Encoded ahead, to keep that work from under the lock.
    pub record: Result<GroupRecord, ResponseError>,
}

type Outcomes = Vec<Result<(), ResponseError>>;

/// The records that end what a producer's transaction has committed to the groups of one group queue: they
/// make its offsets count, or forget them. They must be appended before anything else touches the groups.
pub(in crate::broker) fn end_transaction(
    state: &State,
    queue: QueueId,
    producer_id: i64,
    commits: bool,
) -> Vec<Record> {
    let is_in_queue = |group: &str| group_queue(&state.catalog, group) == queue;
    let records = state.groups.end_transaction(producer_id, commits, is_in_queue);
    records.into_iter().map(|record| to_group_record(&state.catalog, record)).collect()
}

impl Broker {
    /// Appends the acceptable commits as one unit, and says how it went for each.
    pub fn commit_offsets(
        &self,
        caller: Caller<'_>,
        kind: CommitKind,
        commits: Vec<OffsetCommit<'_>>,
    ) -> Pending<Outcomes> {
        self.commit_if(caller, kind, commits, |_| Pending::now(Ok(())))
    }

    /// The same within a transaction, for records made by `Committed::pending_record`. With `enrols`, the
    /// group is added to the transaction first.
    pub fn commit_transactional_offsets(
        &self,
        transactor: Transactor<'_>,
        enrols: bool,
        caller: Caller<'_>,
        commits: Vec<OffsetCommit<'_>>,
    ) -> Pending<Outcomes> {
        self.commit_if(caller, CommitKind::Transactional, commits, |log| {
            if caller.group.is_empty() {
                return Pending::now(Err(ResponseError::InvalidGroupId));
            }
            let value = self.admit_transactional_offsets(log, transactor, caller.group, enrols);
            Pending { value, after: log.end() }
        })
    }

    /// Topics are looked up under the same lock as the append, so no offset can slip in behind its topic's
    /// deletion. `admit` and the group are asked only if some partition exists.
    fn commit_if(
        &self,
        caller: Caller<'_>,
        kind: CommitKind,
        commits: Vec<OffsetCommit<'_>>,
        admit: impl FnOnce(&mut Sequencer<'_>) -> Pending<Result<(), ResponseError>>,
    ) -> Pending<Outcomes> {
        let mut log = self.store.lock();
        let (mut partitions, mut records) = (Vec::new(), Vec::new());
        let judge = |commit: OffsetCommit<'_>| {
            let topic = log.machine().catalog.topic(commit.topic);
            let topic = topic.filter(|topic| topic.queue(commit.partition).is_some())?;
            Some(commit.record.map(|record| {
                partitions.push((topic.id, commit.partition));
                records.push(record);
            }))
        };
        let judged: Vec<_> = commits.into_iter().map(judge).collect();
        let unknown = Err(ResponseError::UnknownTopicOrPartition);
        let admitted = match judged.iter().any(Option::is_some) {
            true => admit(&mut log),
            false => Pending::now(unknown),
        };
        let done = self.visit_group_in(log, caller.group, |visit| {
            admitted.value.and(self.check_space())?;
            visit.commit(caller, &Commit { kind, partitions: &partitions }, records)
        });
        let outcomes = judged.into_iter().map(|own| own.map_or(unknown, |own| done.value.and(own)));
        Pending { value: outcomes.collect(), after: done.after.max(admitted.after) }
    }
}
