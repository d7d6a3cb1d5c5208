//! What the masters of several replica sets do together, so that they are one cluster to a client.
//!
//! Each master writes only its own log. What it needs of another set it asks of that set's master, and nothing is
//! ordered or answered before the state that it rests on is committed.
//!
//! `docs/scale-out.md` describes each exchange.

mod asking;
mod catalog_copy;
mod catalog_feed;
mod fence;
mod letter;
mod mark;
mod outbox;
mod serving;

use std::sync::Arc;

pub(super) use self::asking::Answers;
pub use self::asking::Unreachable;
pub use self::fence::Fences;
pub(super) use self::fence::Rounds;
pub(super) use self::letter::{Question, Sender};
pub use self::mark::CatalogMark;
pub(super) use self::outbox::{Errand, Outbox};
use super::Broker;
use crate::catalog::Catalog;
use crate::cluster::{FIRST_SET, View};
use crate::settings::Ack;
use crate::store::QueueId;

/// A catalog that could lose records cannot say where another log's data belongs.
fn allows_several_sets(view: &View) -> bool {
    view.sets.get(&FIRST_SET).is_some_and(|first| first.roster.rules.ack != Ack::Async)
}

impl Broker {
    pub(super) fn own_set(&self) -> u32 {
        self.store.identity().log.set
    }

    /// Whether its log holds the catalog itself, and not a copy.
    pub(super) fn owns_catalog(&self) -> bool {
        self.peers.is_none() || self.own_set() == FIRST_SET
    }

    /// Whether any queue is on another set than the first.
    pub fn is_spread(&self) -> bool {
        self.peers.is_some() && self.store.lock().machine().catalog.is_spread()
    }

    /// The sets that new partitions may be placed on: those with a master that takes clients.
    pub(super) fn open_sets(&self) -> Vec<u32> {
        let view = self.peers.as_ref().map(|peers| peers.routes.borrow().view.clone());
        let others = view.iter().filter(|view| allows_several_sets(view)).flat_map(|view| {
            let is_open = |set: &u32| view.master_of(*set).is_some_and(|(_, node)| node.is_serving);
            view.sets.keys().copied().filter(|set| *set != FIRST_SET).filter(is_open)
        });
        [FIRST_SET].into_iter().chain(others).collect()
    }

    /// The set that holds a queue, if the queue exists and that is not this one. A lone broker holds every queue, also
    /// if its directory was once that of one set among several.
    pub(super) fn other_set_of(&self, catalog: &Catalog, queue: QueueId) -> Option<u32> {
        let set = self.peers.as_ref().map(|_| catalog.set_of(queue))?;
        (set != self.own_set() && (queue.is_internal() || catalog.topic_of(queue).is_some())).then_some(set)
    }

    /// The set whose master reads a queue for this node, unless it may itself. A replica may not: it trails, and its
    /// queues may show what it recovered and will cut.
    pub(super) fn set_to_ask(&self, catalog: &Catalog, queue: QueueId) -> Option<u32> {
        self.other_set_of(catalog, queue).or_else(|| (!self.routing().is_master()).then(|| self.own_set()))
    }

    /// Starts what a master does for the other sets unasked.
    pub(super) fn spawn_set_tasks(self: &Arc<Self>) {
        if self.peers.is_some() {
            self.spawn_as_master(Self::end_spread_transactions);
            self.spawn_as_master(Self::void_late_share_orders);
            if self.own_set() != FIRST_SET {
                self.spawn_as_master(Self::copy_catalog);
            }
        }
    }
}
