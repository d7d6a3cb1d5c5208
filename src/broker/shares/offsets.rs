//! Reading, moving and dropping a share group's offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::{Change, NO_SUCH_PARTITION, ProgressElsewhere, SLICE_PARTITIONS};
use crate::batch::Offset;
use crate::broker::{Broker, Pending, queues_changed_at};
use crate::catalog::Topic;
use crate::shares::{Progress, Refusal, Restart};
use crate::store::Position;

/// For the records of one request, each of which repeats the group's id.
const MAX_RESTARTS_BYTES: usize = 256 << 20;
/// About what such a record takes besides.
const RESTART_BYTES: usize = 32;

pub type TopicProgress = Vec<Option<Progress>>;

impl Change<'_> {
    /// `starts` is sorted by partition. It gives the topic, if there is one.
    fn restart(&mut self, group: &str, name: &str, starts: &[(i32, Offset)]) -> Option<Arc<Topic>> {
        let topic = self.catalog().topic(name)?.clone();
        let restart =
            |&(partition, start)| Some(Restart { partition, queue: topic.queue(partition)?, start });
        let restarts: Vec<_> = starts.iter().filter_map(restart).collect();
        let (shares, _, effects) = self.shares();
        effects.records.extend(shares.restart(group, topic.id, &restarts));
        Some(topic)
    }
}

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
    pub fn share_progress(
        &self,
        group: &str,
        topic: &Topic,
        partitions: &[i32],
        elsewhere: &ProgressElsewhere,
    ) -> Pending<TopicProgress> {
        let mut all = Pending { value: Vec::new(), after: Position(0) };
        for slice in partitions.chunks(SLICE_PARTITIONS) {
            let done = self.change_share_group(group, |change| {
                all.value.extend(slice.iter().map(|&partition| {
                    let queue = topic.queue(partition)?;
                    let here = || (None, change.log.served_queue(queue, self.clock.wall_ms()).end());
                    let (told, end) = elsewhere.0.get(&queue).copied().unwrap_or_else(here);
                    told.or_else(|| {
                        change.log.machine().shares.progress(group, topic.id, partition, queue, end)
                    })
                }));
            });
            all.after = done.after;
        }
        all
    }

    /// Gives partitions of an empty group new starts, and makes the group if there is none. Each topic is named
    /// once, and comes back as it was found: a partition that it lacks was left out. Of a partition that is
    /// named twice, the last start counts. The lock is held for a slice of them at a time, so a member that joins
    /// meanwhile keeps the rest from moving.
    pub fn restart_shares(
        &self,
        group: &str,
        topics: &[(&str, Vec<(i32, Offset)>)],
    ) -> Pending<Result<Vec<Option<Arc<Topic>>>, Refusal>> {
        let sorted = |starts: &[_]| Vec::from_iter(starts.iter().copied().collect::<BTreeMap<_, _>>());
        let topics: Vec<_> = topics.iter().map(|(name, starts)| (*name, sorted(starts))).collect();
        let partitions: usize = topics.iter().map(|(_, starts)| starts.len()).sum();
        if partitions * (group.len() + RESTART_BYTES) > MAX_RESTARTS_BYTES {
            let reason = "The records for these offsets would take over 256 MiB. Move fewer at a time.";
            return Pending::now(Err(Refusal(ResponseError::InvalidRequest, reason)));
        }
        let (mut found, mut moved) = (Vec::new(), 0);
        loop {
            let done = self.change_share_group(group, |change| {
                change.log.machine().shares.check_restart(group)?;
                change.check_kind(group)?;
                change.log.machine().shares.check_room_for(group)?;
                self.check_share_space(ResponseError::CoordinatorNotAvailable)?;
                let mut room = SLICE_PARTITIONS;
                while let Some((name, starts)) = topics.get(found.len()).filter(|_| room > 0) {
                    let slice = &starts[moved..starts.len().min(moved + room)];
                    let topic = change.restart(group, name, slice);
                    (moved, room) = (moved + slice.len(), room - slice.len().max(1));
                    if moved == starts.len() {
                        found.push(topic);
                        moved = 0;
                    }
                }
                Ok(())
            });
            if done.value.is_err() || found.len() == topics.len() {
                return self.refusing_after_all(done).map(|outcome| outcome.map(|()| found));
            }
        }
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
