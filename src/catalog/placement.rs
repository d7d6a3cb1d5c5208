//! Which replica set holds each queue.
//!
//! A topic's record names the set of each of its ranges. A view lies where its source does. The record of the offsets
//! topic places the queues of all coordinators, which until it exists are on the first set, and unused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Catalog, Topic};
use crate::store::QueueId;

/// The replica set whose log holds the catalog. A lone broker is that set.
pub const FIRST_SET: u32 = 0;

/// How many partitions each set holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Load {
    of_users: BTreeMap<u32, u64>,
    /// How many ranges, of topics of any kind, are not on the first set.
    ranges_elsewhere: usize,
}

impl Load {
    pub fn of(&self, set: u32) -> u64 {
        self.of_users.get(&set).copied().unwrap_or(0)
    }

    pub fn count(&mut self, topic: &Topic, is_present: bool) {
        for (set, partitions) in topic.ranges.runs() {
            let elsewhere = usize::from(set != FIRST_SET);
            let held = if topic.is_internal() || topic.config.role.is_view() { 0 } else { partitions.into() };
            let total = self.of_users.entry(set).or_default();
            if is_present {
                (*total, self.ranges_elsewhere) = (*total + held, self.ranges_elsewhere + elsewhere);
            } else {
                (*total, self.ranges_elsewhere) = (*total - held, self.ranges_elsewhere - elsewhere);
            }
        }
    }
}

impl Catalog {
    /// Whether any queue is on another set than the first.
    pub fn is_spread(&self) -> bool {
        self.load.ranges_elsewhere > 0
    }

    /// The set that holds a queue of any kind. It is the first for a queue that does not exist.
    ///
    /// The queues of coordinators are placed when the offsets topic is created. So that must exist before any
    /// client is told of a coordinator, of whatever kind.
    #[inline]
    pub fn set_of(&self, queue: QueueId) -> u32 {
        if self.is_spread() { self.find_set(queue).unwrap_or(FIRST_SET) } else { FIRST_SET }
    }

    fn find_set(&self, queue: QueueId) -> Option<u32> {
        let queue = if queue.is_share() {
            QueueId::FIRST_GROUP.plus(queue.0 - QueueId::FIRST_SHARE.0)
        } else if queue.is_transaction() {
            let scaled = (queue.0 - QueueId::FIRST_TRANSACTION.0) * u64::from(self.group_queues());
            QueueId::FIRST_GROUP.plus(scaled.checked_div(self.transaction_queues().into())?)
        } else {
            queue
        };
        let topic = self.topic_of(queue)?;
        self.holder(topic)?.ranges.set_of(topic.partition_of(queue)?)
    }

    /// The sets that hold a topic's partitions.
    pub fn sets_of(&self, topic: &Arc<Topic>) -> BTreeSet<u32> {
        self.holder(topic).unwrap_or(topic).ranges.runs().map(|(set, _)| set).collect()
    }
}
