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

    /// Whether any queue is on another set than the first.
    pub fn is_spread(&self) -> bool {
        self.peers.is_some() && self.store.lock().machine().catalog.is_spread()
    }

    /// The sets that new partitions may be placed on: those that have ever had a master.
    pub(super) fn open_sets(&self) -> Vec<u32> {
        let view = self.peers.as_ref().map(|peers| peers.routes.borrow().view.clone());
        let sets = view.iter().filter(|view| allows_several_sets(view)).flat_map(|view| &view.sets);
        let others = sets.filter(|(id, set)| **id != FIRST_SET && set.master.or(set.former).is_some());
        [FIRST_SET].into_iter().chain(others.map(|(id, _)| *id)).collect()
    }

    /// The set that holds a queue, if the queue exists and that is not this one.
    pub(super) fn other_set_of(&self, catalog: &Catalog, queue: QueueId) -> Option<u32> {
        let set = catalog.set_of(queue);
        (set != self.own_set() && (queue.is_internal() || catalog.topic_of(queue).is_some())).then_some(set)
    }

    /// Starts what a master does for the other sets unasked.
    pub(super) fn spawn_set_tasks(self: &Arc<Self>) {
        if self.peers.is_some() {
            self.spawn_as_master(Self::end_spread_transactions);
            if self.own_set() != FIRST_SET {
                self.spawn_as_master(Self::copy_catalog);
            }
        }
    }
}
