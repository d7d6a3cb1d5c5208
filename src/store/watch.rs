//! Telling readers which of their queues changed, so that a poll costs what changed and a commit wakes
//! only those it concerns.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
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
pub(super) struct Watchers(HashMap<QueueId, SmallVec<[Arc<Watch>; 2]>>);

impl Watchers {
    pub fn notify(&self, queue: QueueId) {
        self.0.get(&queue).into_iter().flatten().for_each(|watch| watch.post(queue));
    }

    pub fn notify_range(&self, queues: Range<QueueId>) {
        if !self.0.is_empty() {
            (queues.start.0..queues.end.0).for_each(|id| self.notify(QueueId(id)));
        }
    }
}

impl<M: Machine> Sequencer<'_, M> {
    /// Each call must be undone by one of [`Sequencer::unwatch`].
    pub fn watch(&mut self, queue: QueueId, watch: &Arc<Watch>) {
        self.state.watchers.0.entry(queue).or_default().push(watch.clone());
    }

    pub fn unwatch(&mut self, queue: QueueId, watch: &Arc<Watch>) {
        let watchers = &mut self.state.watchers.0;
        let Some(watches) = watchers.get_mut(&queue) else { return };
        if let Some(index) = watches.iter().position(|other| Arc::ptr_eq(other, watch)) {
            watches.swap_remove(index);
        }
        if watches.is_empty() {
            watchers.remove(&queue);
        }
    }
}
