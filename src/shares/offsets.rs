//! What administrators do to a share group: read and move its offsets, drop a topic's, or delete it all.

use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::group::{Enrolment, Group};
use super::heartbeat::check_new_group_id;
use super::ledger::{Ledger, Progress, UNCHOSEN};
use super::record::Key;
use super::timers::Event;
use super::{NO_SUCH_GROUP, Refusal, ShareRecord, Shares};
use crate::batch::Offset;
use crate::store::QueueId;

const NOT_EMPTY: Refusal = Refusal(ResponseError::NonEmptyGroup, "The group has members.");

/// A partition that is to start afresh.
#[derive(Clone, Copy)]
pub struct Restart {
    pub partition: i32,
    pub queue: QueueId,
    /// -1 leaves it to `share.auto.offset.reset`.
    pub start: Offset,
}

impl Group {
    /// A partition that was enrolled and never fetched from has no record, and this stands in for it.
    pub(super) fn ledger(&self, topic: Uuid, partition: i32, queue: QueueId) -> Option<Ledger> {
        if let Some(known) = self.partitions.get(&queue) {
            return Some(known.ledger.clone());
        }
        let enrolment = self.topics.get(&topic).filter(|enrolment| partition < enrolment.partitions)?;
        Some(Ledger::at(if partition < enrolment.original { UNCHOSEN } else { Offset(0) }))
    }

    /// The topic's own tombstone comes last, in case a crash parts them.
    fn forget(&self, topic: Uuid, queues: impl Iterator<Item = Range<QueueId>>) -> Option<Vec<ShareRecord>> {
        self.topics.contains_key(&topic).then(|| {
            let known = queues.flat_map(|queues| self.partitions.range(queues));
            let keys = known.map(|(&queue, _)| Key::Partition(queue)).chain([Key::Topic(topic)]);
            keys.map(|key| key.tombstone(&self.id)).collect()
        })
    }
}

impl Shares {
    /// What the log holds of a partition. `None` if the group has not taken it on.
    pub fn ledger(&self, group: &str, topic: Uuid, partition: i32, queue: QueueId) -> Option<Ledger> {
        self.groups.get(group)?.ledger(topic, partition, queue)
    }

    /// Where the group stands in a partition that ends at `end`. `None` if it has not taken it on.
    pub fn progress(
        &self,
        group: &str,
        topic: Uuid,
        partition: i32,
        queue: QueueId,
        end: Offset,
    ) -> Option<Progress> {
        let group = self.groups.get(group)?;
        Some(match group.partitions.get(&queue) {
            Some(known) => known.ledger.progress(known.finished_count, end),
            None => group.ledger(topic, partition, queue)?.progress(0, end),
        })
    }

    /// The topics of which the group has taken on any partition.
    pub fn topics_of(&self, group: &str) -> impl Iterator<Item = Uuid> {
        self.groups.get(group).into_iter().flat_map(|group| group.topics.keys().copied())
    }

    pub fn enrolment(&self, group: &str, topic: Uuid) -> Option<Enrolment> {
        self.groups.get(group)?.topics.get(&topic).copied()
    }

    /// The record by which a group that is coordinated elsewhere takes on a topic here, unless that is no news.
    pub fn enrol(&self, group: &str, topic: Uuid, enrolment: Enrolment) -> Option<ShareRecord> {
        let is_news =
            self.enrolment(group, topic).is_none_or(|known| known.partitions < enrolment.partitions);
        is_news.then(|| Key::Topic(topic).record(group, &enrolment))
    }

    /// Whether the group exists, and has no members.
    pub fn check_idle(&self, group: &str) -> Result<(), Refusal> {
        self.groups.get(group).ok_or(NO_SUCH_GROUP)?.members.is_empty().then_some(()).ok_or(NOT_EMPTY)
    }

    /// Whether [`Shares::restart`] may be called.
    pub fn check_restart(&self, group: &str) -> Result<(), Refusal> {
        if self.contains(group) { self.check_idle(group) } else { check_new_group_id(group) }
    }

    /// Gives partitions of one topic new starts, and forgets their locks and deliveries. The group is made if
    /// there is none. `restarts` is sorted by partition.
    pub fn restart(&mut self, id: &str, topic: Uuid, restarts: &[Restart]) -> Vec<ShareRecord> {
        let mut records = Vec::new();
        if !self.contains(id) {
            records.push(Key::Group.record(id, &self.group_or_new(id).epochs));
        }
        let group = self.groups.get_mut(id).expect("it was just made");
        let known = group.topics.get(&topic).copied();
        let mut enrolment: Enrolment = known.unwrap_or_default();
        for restart in restarts {
            enrolment.partitions += i32::from(restart.partition == enrolment.partitions);
            if let Some(partition) = group.partitions.get_mut(&restart.queue) {
                partition.window = None;
                self.timers.set(&group.id, Event::LockEnd(restart.queue), None);
            }
            records.push(Key::Partition(restart.queue).record(id, &Ledger::at(restart.start)));
        }
        // As in Kafka, the topic's other partitions now start at 0, even if none was named.
        if known != Some(enrolment) {
            records.push(Key::Topic(topic).record(id, &enrolment));
        }
        self.resets += 1;
        records
    }

    /// The tombstones for what one group keeps of a topic. `None` if that is nothing.
    pub fn forget_topic(
        &self,
        group: &str,
        topic: Uuid,
        queues: impl Iterator<Item = Range<QueueId>>,
    ) -> Option<Vec<ShareRecord>> {
        self.groups.get(group)?.forget(topic, queues)
    }

    /// The groups that keep anything of any topic.
    pub fn groups_with_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.groups.values().filter(|group| !group.topics.is_empty()).map(|group| &group.id)
    }

    /// The group's own tombstone comes last, in case a crash parts them.
    pub fn delete(&self, id: &str) -> Result<Vec<ShareRecord>, Refusal> {
        self.check_idle(id)?;
        let group = &self.groups[id];
        let partitions = group.partitions.keys().map(|&queue| Key::Partition(queue));
        let keys = partitions.chain(group.topics.keys().map(|&topic| Key::Topic(topic))).chain([Key::Group]);
        Ok(keys.map(|key| key.tombstone(id)).collect())
    }
}
