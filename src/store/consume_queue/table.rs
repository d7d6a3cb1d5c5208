//! The heads of all queues, in small copy-on-write pages.
//!
//! A queue that was never written has no page, so creating partitions costs nothing here. A checkpoint
//! takes references to pages rather than copies: the first later write to such a page copies it, which
//! spreads the cost of a snapshot over the appends instead of stalling them.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::head::Head;
use crate::batch::Offset;
use crate::store::QueueId;
use crate::store::machine::QueueState;

const PAGE_QUEUES: u64 = u64::BITS as u64;

#[derive(Clone, Default)]
pub struct Queue<S> {
    pub head: Head,
    pub state: S,
}

type Queues<S> = [Queue<S>; PAGE_QUEUES as usize];

struct Page<S> {
    queues: Arc<Queues<S>>,
    /// A bit for each queue that changed since the last snapshot.
    changed: u64,
}

pub struct QueueTable<S> {
    pages: HashMap<u64, Page<S>>,
    changed_pages: Vec<u64>,
    state_bytes: usize,
    unwritten: Queue<S>,
}

impl<S: QueueState> Default for QueueTable<S> {
    fn default() -> Self {
        Self {
            pages: HashMap::default(),
            changed_pages: Vec::new(),
            state_bytes: 0,
            unwritten: Queue::default(),
        }
    }
}

fn locate(id: QueueId) -> (u64, usize) {
    (id.0 / PAGE_QUEUES, (id.0 % PAGE_QUEUES) as usize)
}

fn id_at(page: u64, slot: usize) -> QueueId {
    QueueId(page * PAGE_QUEUES + slot as u64)
}

impl<S: QueueState> QueueTable<S> {
    pub fn get(&self, id: QueueId) -> &Queue<S> {
        let (page, slot) = locate(id);
        self.pages.get(&page).map_or(&self.unwritten, |page| &page.queues[slot])
    }

    pub fn change<T>(&mut self, id: QueueId, change: impl FnOnce(&mut Queue<S>) -> T) -> T {
        let (number, slot) = locate(id);
        let new_page = || Page { queues: Arc::new(std::array::from_fn(|_| Queue::default())), changed: 0 };
        let page = self.pages.entry(number).or_insert_with(new_page);
        if page.changed == 0 {
            self.changed_pages.push(number);
        }
        page.changed |= 1 << slot;
        let queue = &mut Arc::make_mut(&mut page.queues)[slot];
        self.state_bytes -= queue.state.heap_bytes();
        let result = change(queue);
        self.state_bytes += queue.state.heap_bytes();
        result
    }

    /// For changes that a checkpoint need not record. `None` if the queue is unwritten or dropped.
    pub fn head_mut(&mut self, id: QueueId) -> Option<&mut Head> {
        let (page, slot) = locate(id);
        let page = self.pages.get_mut(&page).filter(|page| page.queues[slot].is_written())?;
        Some(&mut Arc::make_mut(&mut page.queues)[slot].head)
    }

    /// The heap bytes of all queues' states.
    pub fn state_bytes(&self) -> usize {
        self.state_bytes
    }

    pub fn has_changes(&self) -> bool {
        !self.changed_pages.is_empty()
    }

    pub fn page_numbers(&self) -> Vec<u64> {
        self.pages.keys().copied().collect()
    }

    /// Visits the written queues of one page, and forgets those for which `keep` says no.
    pub fn retain_in_page(&mut self, number: u64, mut keep: impl FnMut(QueueId, &mut Queue<S>) -> bool) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        let queues = Arc::make_mut(&mut page.queues);
        for (slot, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| queue.is_written()) {
            self.state_bytes -= queue.state.heap_bytes();
            if !keep(id_at(number, slot), queue) {
                *queue = Queue::default();
            }
            self.state_bytes += queue.state.heap_bytes();
        }
        if !queues.iter().any(Queue::is_written) {
            self.pages.remove(&number);
        }
    }

    pub fn drop_range(&mut self, ids: &Range<QueueId>) {
        for number in ids.start.0 / PAGE_QUEUES..ids.end.0.div_ceil(PAGE_QUEUES) {
            self.retain_in_page(number, |id, _| !ids.contains(&id));
        }
    }

    /// Freezes the queues that changed since the last snapshot, or all of them.
    pub fn snapshot(&mut self, all: bool) -> Snapshot<S> {
        let changed = std::mem::take(&mut self.changed_pages);
        let numbers = if all { self.page_numbers() } else { changed };
        let frozen = numbers.into_iter().filter_map(|number| {
            let page = self.pages.get_mut(&number)?;
            let changed = std::mem::take(&mut page.changed);
            Some((number, if all { u64::MAX } else { changed }, page.queues.clone()))
        });
        Snapshot(frozen.collect())
    }
}

impl<S: QueueState> Queue<S> {
    /// The last stable offset, counting all that is appended.
    pub fn stable(&self) -> Offset {
        self.state.first_unstable().unwrap_or(self.head.end)
    }
}

impl<S> Queue<S> {
    fn is_written(&self) -> bool {
        self.head.end.0 > 0
    }
}

pub struct Snapshot<S>(Vec<(u64, u64, Arc<Queues<S>>)>);

impl<S> Snapshot<S> {
    /// Visits each queue, and lets go of each page as soon as it is done.
    pub fn drain<E>(self, mut each: impl FnMut(QueueId, &Queue<S>) -> Result<(), E>) -> Result<(), E> {
        for (number, wanted, queues) in self.0 {
            for (slot, queue) in queues.iter().enumerate() {
                if wanted & 1 << slot != 0 && queue.is_written() {
                    each(id_at(number, slot), queue)?;
                }
            }
        }
        Ok(())
    }
}
