//! Commits of offsets, and the ends of the transactions that hold some back.

use kafka_protocol::ResponseError;

use super::groups;
use crate::broker::catalog::{group_queue, to_group_record};
use crate::broker::transactions::Transactor;
use crate::broker::{Broker, Pending, Sequencer, State};
use crate::groups::{Caller, Effects, GroupRecord, Now};
use crate::store::{Position, QueueId, Record};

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
    pub fn commit_offsets(&self, caller: Caller<'_>, commits: Vec<OffsetCommit<'_>>) -> Pending<Outcomes> {
        self.commit_if(caller.group, commits, |log, now| {
            let admitted = match log.machine().shares.contains(caller.group) {
                true => Err(ResponseError::GroupIdNotFound),
                false => groups(log).admit_commit(caller, now),
            };
            (admitted, Position(0))
        })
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
        self.commit_if(caller.group, commits, |log, _| {
            let admitted = if caller.group.is_empty() {
                Err(ResponseError::InvalidGroupId)
            } else {
                self.admit_transactional_offsets(log, transactor, caller.group, enrols)
            };
            let admitted = admitted.and_then(|()| match log.machine().shares.contains(caller.group) {
                true => Err(ResponseError::GroupIdNotFound),
                false => log.machine().groups.admit_transactional_commit(caller),
            });
            (admitted, log.end())
        })
    }

    /// Topics are looked up under the same lock as the append, so no offset can slip in behind its topic's
    /// deletion. `admit` is asked only if some partition exists, and says what its answer rests on.
    fn commit_if(
        &self,
        group: &str,
        commits: Vec<OffsetCommit<'_>>,
        admit: impl FnOnce(&mut Sequencer<'_>, Now) -> (Result<(), ResponseError>, Position),
    ) -> Pending<Outcomes> {
        let mut read_at = Position(0);
        let done = self.change_group(group, |log, now| {
            read_at = log.changed_at(QueueId::CATALOG);
            let find = |commit: &OffsetCommit<'_>| {
                let topic = log.machine().catalog.topic(commit.topic);
                let queue = topic.and_then(|topic| topic.queue(commit.partition));
                queue.map(drop).ok_or(ResponseError::UnknownTopicOrPartition)
            };
            let mut outcomes: Outcomes = commits.iter().map(find).collect();
            let mut effects = Effects::default();
            if outcomes.iter().any(Result::is_ok) {
                let (admitted, after) = admit(log, now);
                let admitted = admitted.and(self.check_space());
                read_at = read_at.max(after);
                for (outcome, commit) in outcomes.iter_mut().zip(commits) {
                    *outcome =
                        outcome.and(admitted).and(commit.record).map(|record| effects.records.push(record));
                }
            }
            (outcomes, effects)
        });
        Pending { after: done.after.max(read_at), ..done }
    }
}
