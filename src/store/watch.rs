//! Telling readers which of their queues changed, so that a poll costs what changed and a commit wakes
//! only those it concerns.

use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::QueueId;
use super::machine::Machine;
use super::sequencer::Sequencer;

/// One reader's inbox of queues that got new batches, were trimmed or were dropped.
#[derive(Default)]
pub struct Watch {
    changed: Mutex<IndexSet<QueueId, RandomState>>,
    notify: Notify,
}

impl Watch {
    pub fn take_changed(&self) -> Vec<QueueId> {
        self.changed.lock().drain(..).collect()
    }

    /// Waits until the inbox holds something.
    pub async fn changed(&self) {
        while self.changed.lock().is_empty() {
            self.notify.notified().await;
        }
    }

    pub fn post(&self, queue: QueueId) {
        let mut changed = self.changed.lock();
        if changed.insert(queue) && changed.len() == 1 {
            self.notify.notify_one();
        }
    }
}

#[derive(Default)]
pub(super) struct Watchers {
    watches: HashMap<QueueId, SmallVec<[Arc<Watch>; 2]>>,
    /// The watched queues of views: the source of each, and those of each source.
    sources: HashMap<QueueId, QueueId>,
    views: HashMap<QueueId, HashSet<QueueId>>,
}

impl Watchers {
    pub fn notify(&self, queue: QueueId) {
        let post =
            |&queue: &QueueId| self.watches.get(&queue).into_iter().flatten().for_each(|it| it.post(queue));
        post(&queue);
        self.views.get(&queue).into_iter().flatten().for_each(post);
    }

    pub fn notify_range(&self, queues: Range<QueueId>) {
        if !self.watches.is_empty() {
            (queues.start.0..queues.end.0).for_each(|id| self.notify(QueueId(id)));
        }
    }

    fn forget_view(&mut self, queue: QueueId) {
        let Some(source) = self.sources.remove(&queue) else { return };
        if self.views.get_mut(&source).is_some_and(|views| views.remove(&queue) && views.is_empty()) {
            self.views.remove(&source);
        }
    }
}

impl<M: Machine> Sequencer<'_, M> {
    /// Each call must be undone by one of [`Sequencer::unwatch`].
    pub fn watch(&mut self, queue: QueueId, watch: &Arc<Watch>) {
        self.state.watchers.watches.entry(queue).or_default().push(watch.clone());
        self.follow_source(queue);
    }

    /// Tells those who watch these queues to look again, and from now on of changes in the queues' sources.
    pub fn rewatch(&mut self, queues: Range<QueueId>) {
        for queue in (queues.start.0..queues.end.0).map(QueueId) {
            if self.state.watchers.watches.contains_key(&queue) {
                self.follow_source(queue);
                self.state.watchers.notify(queue);
            }
        }
    }

    fn follow_source(&mut self, queue: QueueId) {
        if let Some(source) =
            self.machine().lens(queue).map(|lens| lens.source).filter(|source| *source != queue)
        {
            self.state.watchers.sources.insert(queue, source);
            self.state.watchers.views.entry(source).or_default().insert(queue);
        }
    }

    pub fn unwatch(&mut self, queue: QueueId, watch: &Arc<Watch>) {
        let watchers = &mut self.state.watchers;
        let Some(watches) = watchers.watches.get_mut(&queue) else { return };
        if let Some(index) = watches.iter().position(|other| Arc::ptr_eq(other, watch)) {
            watches.swap_remove(index);
        }
        if watches.is_empty() {
            watchers.watches.remove(&queue);
            watchers.forget_view(queue);
        }
    }
}
