//! Reading, moving and dropping a share group's offsets.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::{NO_SUCH_PARTITION, SLICE_PARTITIONS};
use crate::batch::Offset;
use crate::broker::{Broker, Pending, queues_changed_at};
use crate::catalog::Topic;
use crate::shares::{Ledger, Refusal, Restart};
use crate::store::Position;

/// For the records of one request, each of which repeats the group's id.
const MAX_RESTARTS_BYTES: usize = 256 << 20;
/// About what such a record takes besides.
const RESTART_BYTES: usize = 32;

/// Where a group stands in a partition that it has taken on.
pub struct Progress {
    pub ledger: Ledger,
    /// The partition's high watermark.
    pub end: Offset,
}

pub type TopicProgress = Vec<Option<Progress>>;

impl Broker {
    pub fn find_shared_topic(&self, name: &str) -> Pending<Option<Arc<Topic>>> {
        let log = self.store.lock();
        Pending { value: log.machine().catalog.topic(name).cloned(), after: queues_changed_at(&log) }
    }

    /// The topics of which the group has taken on any partition.
    pub fn shared_topics(&self, group: &str) -> Pending<Vec<Arc<Topic>>> {
        self.change_share_group(group, |change| {
            let ids = change.log.machine().shares.topics_of(group);
            ids.filter_map(|id| change.catalog().topic_by_id(id).cloned()).collect()
        })
    }

    /// What the log holds for each of the partitions. The lock is held for a slice of them at a time.
    pub fn share_progress(&self, group: &str, topic: &Topic, partitions: &[i32]) -> Pending<TopicProgress> {
        let mut all = Pending { value: Vec::new(), after: Position(0) };
        for slice in partitions.chunks(SLICE_PARTITIONS) {
            let done = self.change_share_group(group, |change| {
                all.value.extend(slice.iter().map(|&partition| {
                    let queue = topic.queue(partition)?;
                    let ledger = change.log.machine().shares.ledger(group, topic.id, partition, queue)?;
                    Some(Progress { ledger, end: change.log.queue(queue).end() })
                }));
            });
            all.after = done.after;
        }
        all
    }

    /// Gives partitions of an empty group new starts, and makes the group if there is none. Each topic is named
    /// once, and comes back as it was found: a partition that it lacks was left out.
    pub fn restart_shares(
        &self,
        group: &str,
        topics: &[(&str, Vec<(i32, Offset)>)],
    ) -> Pending<Result<Vec<Option<Arc<Topic>>>, Refusal>> {
        let partitions: usize = topics.iter().map(|(_, starts)| starts.len()).sum();
        if partitions * (group.len() + RESTART_BYTES) > MAX_RESTARTS_BYTES {
            let reason = "The records for these offsets would take over 256 MiB. Move fewer at a time.";
            return Pending::now(Err(Refusal(ResponseError::InvalidRequest, reason)));
        }
        self.refusing_after_all(self.change_share_group(group, |change| {
            change.check_kind(group)?;
            change.log.machine().shares.check_restart(group)?;
            self.check_share_space(ResponseError::CoordinatorNotAvailable)?;
            let restart = |(name, starts): &(&str, Vec<(i32, Offset)>)| {
                let topic = change.catalog().topic(name)?.clone();
                let restart =
                    |&(partition, start)| Some(Restart { partition, queue: topic.queue(partition)?, start });
                let mut restarts: Vec<_> = starts.iter().filter_map(restart).collect();
                restarts.sort_by_key(|restart| restart.partition);
                let (shares, _, effects) = change.shares();
                effects.records.extend(shares.restart(group, topic.id, &restarts));
                Some(topic)
            };
            Ok(topics.iter().map(restart).collect())
        }))
    }

    /// Drops what an empty group keeps of some topics, each named once, and gives their ids.
    pub fn forget_shared_topics(
        &self,
        group: &str,
        names: &[&str],
    ) -> Pending<Result<Vec<Result<Uuid, Refusal>>, Refusal>> {
        self.change_share_group(group, |change| {
            let state = change.log.machine();
            state.shares.check_idle(group)?;
            let forget = |name: &&str| {
                let topic = state.catalog.topic(name).ok_or(NO_SUCH_PARTITION)?;
                let tombstones = state.shares.forget_topic(group, topic.id, topic.queue_ranges());
                let nothing = Refusal(NO_SUCH_PARTITION.0, "The group has no offsets for this topic.");
                change.effects.records.extend(tombstones.ok_or(nothing)?);
                Ok(topic.id)
            };
            Ok(names.iter().map(forget).collect())
        })
    }
}
