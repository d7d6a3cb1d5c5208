//! What the masters of several replica sets do together, so that they are one cluster to a client.

mod mark;

pub use self::mark::CatalogMark;
use super::{Broker, Sequencer};
use crate::cluster::link::Link;
use crate::cluster::{FIRST_SET, View};
use crate::settings::Ack;

/// A catalog that could lose records cannot be copied.
fn allows_several_sets(view: &View) -> bool {
    view.sets.get(&FIRST_SET).is_some_and(|first| first.roster.rules.ack != Ack::Async)
}

impl Broker {
    /// The sets that new partitions may be placed on: those that have ever had a master.
    pub(super) fn open_sets(&self) -> Vec<u32> {
        let view = self.peers.as_ref().map(|peers| peers.routes.borrow().view.clone());
        let sets = view.iter().filter(|view| allows_several_sets(view)).flat_map(|view| &view.sets);
        let others = sets.filter(|(id, set)| **id != FIRST_SET && set.master.or(set.former).is_some());
        [FIRST_SET].into_iter().chain(others.map(|(id, _)| *id)).collect()
    }

    /// Whether a queue is in another set's log.
    pub(super) fn is_elsewhere(&self, log: &Sequencer<'_>, queue: crate::store::QueueId) -> bool {
        log.machine().catalog.set_of(queue) != self.store.identity().log.set
    }

    /// Answers another set's master, until the link ends.
    pub async fn serve_set_link(self: std::sync::Arc<Self>, link: Link) {
        drop(link);
    }
}
