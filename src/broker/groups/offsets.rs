//! Commits of offsets, and the ends of the transactions that hold some back.

use kafka_protocol::ResponseError;

use crate::batch::{Marker, Outcome};
use crate::broker::catalog::{group_queue, to_group_record};
use crate::broker::transactions::{Clearance, Transactor};
use crate::broker::{Broker, Pending, Sequencer, State};
use crate::groups::{Caller, Commit, CommitKind, GroupRecord};
use crate::store::QueueId;

/// How much of a transaction's offsets is ended in one hold of the store's lock.
const STEP_BYTES: usize = 1 << 20;

/// One partition of a commit.
pub struct OffsetCommit<'a> {
    pub topic: &'a str,
    pub partition: i32,
    /// Encoded ahead, to keep that work from under the lock.
    pub record: Result<GroupRecord, ResponseError>,
}

type Outcomes = Vec<Result<(), ResponseError>>;

/// Ends what a producer's transaction has committed to the groups of these group queues: its offsets come to
/// count, or are forgotten. Returns false if some are left for another step.
pub(in crate::broker) fn end_transaction(
    log: &mut Sequencer<'_>,
    queues: &[QueueId],
    marker: Marker,
    now_ms: i64,
) -> bool {
    let State { catalog, groups, .. } = log.machine();
    let is_chosen = |group: &str| queues.contains(&group_queue(catalog, group));
    let (mut records, mut bytes, mut is_complete) = (Vec::new(), 0, true);
    for ending in groups.end_transaction(marker.producer_id, marker.outcome == Outcome::Commit, is_chosen) {
        if bytes >= STEP_BYTES {
            is_complete = false;
            break;
        }
        for record in ending {
            bytes += record.key.len() + record.value.as_ref().map_or(0, Vec::len);
            records.push(to_group_record(catalog, record));
        }
    }
    log.append_records(records, now_ms);
    is_complete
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
    /// group is added to the transaction first. A coordinator on another set must have given a clearance.
    pub fn commit_transactional_offsets(
        &self,
        transactor: Transactor<'_>,
        (enrols, clearance): (bool, Option<&Clearance>),
        caller: Caller<'_>,
        commits: Vec<OffsetCommit<'_>>,
    ) -> Pending<Outcomes> {
        self.commit_if(caller, CommitKind::Transactional, commits, |log| {
            if caller.group.is_empty() {
                return Pending::now(Err(ResponseError::InvalidGroupId));
            }
            let value = self
                .admit_transactional_offsets(log, transactor, caller.group, (enrols, clearance))
                .and_then(|()| log.machine().groups.admit_pending(caller.group, transactor.producer_id));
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
            if kind == CommitKind::Transactional
                && log.machine().groups.is_crowded(caller.group, commit.topic, commit.partition)
            {
                return Some(Err(ResponseError::CoordinatorLoadInProgress));
            }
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
