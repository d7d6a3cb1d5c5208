//! Runs the share groups under the store's lock, appends their records, and keeps their sessions and one timer.
//!
//! All of a group's records are in one queue, so whatever is said about a group waits for that queue. Locks are
//! taken in this order: a session's subscription, the store's, the table of sessions.

mod delivery;
mod members;
mod offsets;
mod opening;
mod poll;
mod sessions;
mod spread;
mod subscription;
mod survey;

use std::sync::Arc;

use kafka_protocol::ResponseError;
use tokio::sync::Notify;
use uuid::Uuid;

pub use self::delivery::Delivery;
pub use self::poll::{Poll, Served};
pub use self::sessions::{CLOSING_EPOCH, OPENING_EPOCH, ShareSession, Turn};
pub use self::spread::{ProgressElsewhere, ShareOrder, SharedTopics};
use super::clock::await_deadline;
use super::{Broker, Pending, Sequencer, State, queues_changed_at};
use crate::batch::Epoch;
use crate::catalog::{Catalog, Topic};
use crate::groups::{Changes, partition_of};
use crate::settings::ShareSettings;
use crate::shares::{Effects, Refusal, Rules, ShareRecord, Shares, TopicShape, Topics};
use crate::store::{QueueId, Record};

/// The most partitions that are dealt with in one hold of the store's lock.
const SLICE_PARTITIONS: usize = 1000;
/// Beyond this, a group's tombstones go into further units.
const MAX_UNIT_RECORDS: usize = 1 << 17;

const NO_SUCH_TOPIC_ID: Refusal = Refusal(ResponseError::UnknownTopicId, "No topic has this id.");
pub const NO_SUCH_PARTITION: Refusal =
    Refusal(ResponseError::UnknownTopicOrPartition, "There is no such topic or partition.");
const DISK_FULL: &str = "The broker's disk is nearly full.";

/// A topic's id and a partition's number.
pub type PartitionKey = (Uuid, i32);

#[derive(Default)]
pub(super) struct ShareCoordinator {
    sessions: sessions::Sessions,
    deadline_moved_up: Notify,
    spread: spread::SpreadShares,
}

/// One group under the store's lock, and what has been decided about it so far.
struct Change<'a> {
    log: Sequencer<'a>,
    rules: Rules,
    now_ms: i64,
    effects: Effects,
}

struct CatalogTopics<'a> {
    catalog: &'a Catalog,
    changes: &'a Changes,
}

impl Topics for CatalogTopics<'_> {
    fn find(&self, name: &str) -> Option<TopicShape> {
        self.catalog.topic(name).map(|topic| TopicShape { id: topic.id, partitions: topic.partition_count() })
    }

    fn stamp(&self) -> u64 {
        self.changes.count()
    }

    fn changed_since(&self, stamp: u64) -> Option<impl Iterator<Item = &str>> {
        Some(self.changes.since(stamp)?.map(|name| &**name))
    }
}

impl Change<'_> {
    fn catalog(&self) -> &Catalog {
        &self.log.machine().catalog
    }

    fn queue_of(&self, (topic, partition): PartitionKey) -> Result<QueueId, Refusal> {
        self.catalog().topic_by_id(topic).ok_or(NO_SUCH_TOPIC_ID)?.queue(partition).ok_or(NO_SUCH_PARTITION)
    }

    fn shares(&mut self) -> (&mut Shares, &Rules, &mut Effects) {
        (&mut self.log.machine_mut().shares, &self.rules, &mut self.effects)
    }

    fn shares_and_topics(&mut self) -> (&mut Shares, &Rules, CatalogTopics<'_>) {
        let State { shares, catalog, groups, .. } = self.log.machine_mut();
        (shares, &self.rules, CatalogTopics { catalog, changes: groups.topic_changes() })
    }
}

fn share_queue(catalog: &Catalog, group: &str) -> QueueId {
    QueueId::FIRST_SHARE.plus(partition_of(group, catalog.group_queues()).into())
}

fn to_record(queue: QueueId) -> impl Fn(ShareRecord) -> Record {
    move |ShareRecord { key, value }| Record { queue, key, value }
}

pub(super) fn resume(state: &mut State, settings: &ShareSettings, now_ms: i64) {
    let State { shares, catalog, .. } = state;
    shares.resume(now_ms, |group| Rules::new(settings, &catalog.group_config(group), Epoch::default()));
}

/// The tombstones for what a group keeps of some topics, each named once. Where it is a guest of another set than its
/// coordinator's, it goes with its last topic.
fn tombstones(state: &State, group: &str, topics: &[&Topic], is_guest: bool) -> Vec<ShareRecord> {
    let forget = |topic: &&Topic| state.shares.forget_topic(group, topic.id, topic.queue_ranges());
    let each: Vec<_> = topics.iter().filter_map(forget).collect();
    let is_left_empty = is_guest && each.len() == state.shares.topics_of(group).count();
    let whole = is_left_empty.then(|| state.shares.delete(group).ok()).flatten();
    whole.unwrap_or_else(|| each.into_iter().flatten().collect())
}

impl Broker {
    /// The tombstones for all that share groups keep of topics that are being deleted.
    pub(super) fn forget_deleted_shares(&self, state: &State, deleted: &[&Topic]) -> Vec<Record> {
        let mut records = Vec::new();
        for group in state.shares.groups_with_topics() {
            let is_guest = self.other_share_coordinator(&state.catalog, group).is_some();
            let tombstones = tombstones(state, group, deleted, is_guest);
            records.extend(tombstones.into_iter().map(to_record(share_queue(&state.catalog, group))));
        }
        records
    }

    /// Ends sessions and locks as their deadlines pass, one for each hold of the lock.
    pub(super) async fn expire_shares(self: Arc<Self>) {
        loop {
            let deadline_ms = self.expire_next_share();
            let wait_ms = deadline_ms.map(|deadline_ms| deadline_ms - self.clock.steady_ms());
            await_deadline(wait_ms, &self.shares.deadline_moved_up).await;
        }
    }

    /// Acts on the earliest deadline if it has passed, and returns it either way.
    fn expire_next_share(&self) -> Option<i64> {
        let log = self.store.lock();
        let (deadline_ms, group) = log.machine().shares.next_deadline()?;
        let _ = self.change_under(&group.clone(), log, |change| {
            let now_ms = change.now_ms;
            let (shares, rules, topics) = change.shares_and_topics();
            change.effects = shares.expire(now_ms, rules, &topics);
        });
        Some(deadline_ms)
    }

    pub fn share_rules(&self, group: &str) -> Rules {
        self.rules_under(&self.store.lock(), group)
    }

    fn rules_under(&self, log: &Sequencer<'_>, group: &str) -> Rules {
        Rules::new(&self.settings.shares, &log.machine().catalog.group_config(group), log.epoch())
    }

    fn change_share_group<T>(&self, group: &str, decide: impl FnOnce(&mut Change<'_>) -> T) -> Pending<T> {
        self.change_under(group, self.store.lock(), decide)
    }

    fn change_under<T>(
        &self,
        group: &str,
        log: Sequencer<'_>,
        decide: impl FnOnce(&mut Change<'_>) -> T,
    ) -> Pending<T> {
        let next_deadline_ms = |log: &Sequencer<'_>| {
            log.machine().shares.next_deadline().map_or(i64::MAX, |(deadline_ms, _)| deadline_ms)
        };
        let awaited_ms = next_deadline_ms(&log);
        let (rules, now_ms) = (self.rules_under(&log, group), self.clock.steady_ms());
        let mut change = Change { log, rules, now_ms, effects: Effects::default() };
        let value = decide(&mut change);

        let Change { mut log, effects, .. } = change;
        let queue = share_queue(&log.machine().catalog, group);
        let mut records = effects.records.into_iter().map(to_record(queue));
        while records.len() > 0 {
            log.append_records(records.by_ref().take(MAX_UNIT_RECORDS), self.clock.wall_ms());
        }
        if next_deadline_ms(&log) < awaited_ms {
            self.shares.deadline_moved_up.notify_one();
        }
        let after = log.changed_at(queue).max(queues_changed_at(&log));
        drop(log);
        self.shares.sessions.wake(group, effects.wakes);
        Pending { value, after }
    }

    /// Clients retry both errors that this is called with.
    fn check_share_space(&self, error: ResponseError) -> Result<(), Refusal> {
        self.store.has_space_for_records().then_some(()).ok_or(Refusal(error, DISK_FULL))
    }
}
