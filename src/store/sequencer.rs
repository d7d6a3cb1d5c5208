//! The sequencer: whoever holds it reads the state, decides, and appends.
//!
//! It is a lock rather than a task, so a request costs no hand-over. An append assigns offsets, copies
//! the batch into the forming commit group and applies it; no I/O happens under the lock. State read here
//! may be uncommitted, so a reply that depends on it must wait for [`Store::committed`].

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::MutexGuard;

use super::commit_log::envelope::{ENVELOPE_BYTES, Entry, Envelope};
use super::commit_log::header::{FIRST_PLACE, Header, MAX_FILE_BYTES};
use super::consume_queue::INDEX_ENTRY_BYTES;
use super::consume_queue::lookup::QueueView;
use super::consume_queue::open::OpenIndex;
use super::derived::{Derived, Site};
use super::index::NotedKeys;
use super::machine::{Lens, Machine, Record};
use super::segments::{LogView, UnsealedSegment};
use super::tail::{Publication, Tail};
use super::watch::Watchers;
use super::{Notes, Outgoing, Position, QueueId, Store, starts};
use crate::batch::{Batch, Builder, Epoch, Filter, MAX_TIME_MS, Marks, Offset, Stamp};
use crate::settings::StoreSettings;

/// How many queues a walk over a segment looks up for each taking of the store's lock.
pub(super) const LOOKUPS: usize = 256;
/// A unit has a batch for each internal queue that it touches, and one more for each of these.
const INTERNAL_BATCH_BYTES: usize = 512 << 10;
pub(super) const MAX_UNIT_ENTRIES: usize = 1 << 17;

/// All that the store's lock guards.
pub(super) struct State<M: Machine> {
    pub derived: Derived<M>,
    pub log: Arc<LogView>,
    pub tail: Tail,
    pub watchers: Watchers,
    pub noted_keys: NotedKeys,
    pub epoch: Epoch,
    /// Whether it makes entries of its own, as a lone broker or a master.
    pub is_leading: bool,
    /// The first position of the segment before the open one.
    pub neighbour: Position,
}

pub(super) fn max_segment_entries(settings: &StoreSettings) -> usize {
    (settings.segment_index_bytes / INDEX_ENTRY_BYTES) as usize
}

pub struct Sequencer<'a, M: Machine> {
    pub(super) store: &'a Store<M>,
    pub(super) state: MutexGuard<'a, State<M>>,
    appended: bool,
}

impl<M: Machine> Store<M> {
    pub fn lock(&self) -> Sequencer<'_, M> {
        Sequencer { store: self, state: self.state.lock(), appended: false }
    }

    /// Holds the lock for `read` alone.
    pub fn lock_then<T>(&self, read: impl FnOnce(&mut Sequencer<'_, M>) -> T) -> T {
        read(&mut self.lock())
    }

    /// Lets `shed` drop what has expired from each queue's state. The lock is held for a page at a time.
    pub fn sweep_queue_states(&self, shed: impl Fn(&mut M::QueueState)) {
        let pages = self.state.lock().derived.queues.page_numbers();
        for page in pages {
            self.state.lock().derived.queues.retain_in_page(page, |_, queue| {
                shed(&mut queue.state);
                true
            });
        }
    }
}

impl<M: Machine> Sequencer<'_, M> {
    pub fn machine(&self) -> &M {
        &self.state.derived.machine
    }

    /// For state that is not durable, such as who is waiting to join a group.
    pub fn machine_mut(&mut self) -> &mut M {
        &mut self.state.derived.machine
    }

    /// The position that the next entry gets.
    pub fn end(&self) -> Position {
        self.state.tail.end
    }

    /// The append time that an entry would get now. It never goes back, even if the clock does.
    pub fn time_ms(&self, now_ms: i64) -> i64 {
        now_ms.clamp(self.state.derived.time_ms, MAX_TIME_MS)
    }

    pub fn epoch(&self) -> Epoch {
        self.state.epoch
    }

    /// Stamps all later entries. The first of them must be the record that starts the epoch.
    pub fn begin_epoch(&mut self, epoch: Epoch) {
        (self.state.epoch, self.state.is_leading) = (epoch, true);
    }

    pub fn log(&self) -> Arc<LogView> {
        self.state.log.clone()
    }

    pub fn queue(&self, id: QueueId) -> QueueView {
        let queues = &self.state.derived.queues;
        QueueView::new(id, &queues.get(id).head, &queues.get(id.aborts()).head)
    }

    /// The queue as its consumers have it: a view shows its source, and expired records are left out.
    pub fn served_queue(&self, id: QueueId, now_ms: i64) -> QueueView {
        let Some(Lens { source, tags, expires_records }) = self.machine().lens(id) else {
            return self.queue(id);
        };
        let filter = Filter { tags, now_ms: expires_records.then_some(now_ms), ..Filter::default() };
        let mut queue = self.queue(source);
        (queue.id, queue.filter) = (id, Some(Box::new(filter)));
        queue
    }

    /// Whether a queue may hold delayed records that are yet to be delivered.
    pub fn has_pending(&self, id: QueueId) -> bool {
        self.state
            .derived
            .queues
            .get(id)
            .head
            .pending_until_ms(self.machine().delivered_before_ms())
            .is_some()
    }

    /// A number that grows whenever a queue is trimmed or deleted, or its policy changes.
    pub fn revision(&self) -> u64 {
        self.state.derived.revision()
    }

    pub fn queue_start(&self, id: QueueId) -> Offset {
        self.state.derived.queues.get(id).head.start
    }

    /// The offset that the next batch gets.
    pub fn queue_end(&self, id: QueueId) -> Offset {
        self.state.derived.queues.get(id).head.end
    }

    pub fn queue_state(&self, id: QueueId) -> &M::QueueState {
        &self.state.derived.queues.get(id).state
    }

    /// The heap bytes of all queues' states.
    pub fn queue_state_bytes(&self) -> usize {
        self.state.derived.queues.state_bytes()
    }

    /// How far the log must be committed for all of a queue's entries to be.
    pub fn changed_at(&self, id: QueueId) -> Position {
        self.state.derived.queues.get(id).head.spans.bounds().map_or(Position(0), |(_, last)| last.plus(1))
    }

    /// Appends a batch that has been validated, and returns its base offset.
    pub fn append(&mut self, queue: QueueId, batch: &[u8], notes: Notes<'_>, now_ms: i64) -> Offset {
        self.make_room(ENVELOPE_BYTES + notes.marks.size_bytes() + batch.len(), 1);
        let State { log, tail, noted_keys, .. } = &mut *self.state;
        let header = &log.open_segment().data.header;
        if noted_keys.note(header.base, header.place_of(tail.end), notes.key_hashes) {
            self.store.bells.index.ring();
        }
        self.append_entry(queue, batch, notes.marks, now_ms, false)
    }

    /// Appends batches as one unit: after a crash, all of them are there or none.
    pub fn append_unit(&mut self, batches: &[Outgoing], now_ms: i64) {
        if batches.is_empty() {
            return;
        }
        self.make_room(
            batches.iter().map(|it| ENVELOPE_BYTES + it.marks.size_bytes() + it.batch.len()).sum(),
            batches.len(),
        );
        let start = self.end();
        for (number, Outgoing { queue, batch, marks }) in batches.iter().enumerate() {
            self.append_entry(*queue, batch, *marks, now_ms, number + 1 < batches.len());
        }
        self.note_unit(start, batches.iter().map(|it| it.queue));
    }

    /// Of the unit that has just ended.
    pub(super) fn note_unit(&mut self, start: Position, mut queues: impl Iterator<Item = QueueId>) {
        if queues.any(|queue| matches!(queue, QueueId::CATALOG | QueueId::STARTS)) {
            let end = self.end();
            self.state.tail.need_sync.push_back(start..end);
        }
    }

    /// Appends records to internal queues as one unit.
    pub fn append_records(&mut self, records: impl IntoIterator<Item = Record>, now_ms: i64) {
        self.append_unit(&self.pack(records, now_ms), now_ms);
    }

    /// Puts records into batches for their internal queues.
    pub fn pack(&self, records: impl IntoIterator<Item = Record>, now_ms: i64) -> Vec<Outgoing> {
        let time_ms = self.time_ms(now_ms);
        let (mut batches, mut builders) = (Vec::new(), IndexMap::new());
        for Record { queue, key, value } in records {
            let builder = builders.entry(queue).or_insert_with(|| Builder::new(time_ms));
            if builder.size_bytes() >= INTERNAL_BATCH_BYTES {
                batches
                    .push(Outgoing::plain(queue, std::mem::replace(builder, Builder::new(time_ms)).finish()));
            }
            builder.push(Some(&key), value.as_deref());
        }
        batches.extend(builders.into_iter().map(|(queue, builder)| Outgoing::plain(queue, builder.finish())));
        batches
    }

    /// Moves queues' starts forward, at most to their committed ends.
    pub fn trim(&mut self, starts: impl IntoIterator<Item = (QueueId, Offset)>, now_ms: i64) {
        let moves = starts.into_iter().filter_map(|(queue, start)| {
            let head = &self.state.derived.queues.get(queue).head;
            let start = start.min(head.committed_end);
            (start > head.start).then(|| starts::encode(queue, start))
        });
        self.append_records(moves.collect::<Vec<_>>(), now_ms);
    }

    /// Rolls if a unit does not fit. One that is larger than a segment gets a segment to itself.
    pub(super) fn make_room(&mut self, bytes: usize, entries: usize) {
        assert!(
            FIRST_PLACE + bytes as u64 <= MAX_FILE_BYTES && entries <= MAX_UNIT_ENTRIES,
            "a unit is too large"
        );
        let (settings, open) = (&self.store.settings, self.state.log.open_segment());
        if self.end().since(open.data.header.base) + bytes as u64 > settings.segment_bytes
            || open.index.entry_count() + entries > max_segment_entries(settings)
        {
            self.roll();
        }
    }

    /// Starts a new segment, unless the open one is empty.
    pub fn roll(&mut self) {
        let state = &mut *self.state;
        let old = state.log.open_segment().clone();
        if old.data.header.base == state.tail.end {
            return;
        }
        let data = self.store.data_files.name(Header { base: state.tail.end, ..old.data.header.clone() });
        let capacity = max_segment_entries(&self.store.settings) + MAX_UNIT_ENTRIES;
        let index = OpenIndex::new(old.index.numbers().end, capacity);
        state.tail.buffer(&data, 0);
        state.neighbour = old.data.header.base;
        let segment = UnsealedSegment::new(data, index);
        Arc::make_mut(&mut state.log).unsealed.push(Arc::new(segment));
        self.appended = true;
    }

    fn append_entry(
        &mut self,
        queue: QueueId,
        batch: &[u8],
        marks: Marks,
        now_ms: i64,
        unit_continues: bool,
    ) -> Offset {
        assert!(self.state.is_leading, "a replica makes no entries of its own");
        let _whole = AbortOnPanic;
        let time_ms = self.time_ms(now_ms);
        let State { derived, log, tail, epoch, .. } = &mut *self.state;
        let (position, size) = (tail.end, ENVELOPE_BYTES + marks.size_bytes() + batch.len());
        let marks = marks.appended_at(time_ms);
        let envelope = Envelope { position, queue, epoch: *epoch, time_ms, unit_continues, marks };
        // The note of an abort takes the offset of the marker that follows it.
        let base_offset = derived.queues.get(queue.owner()).head.end;
        let buffer = tail.buffer(&log.open_segment().data, size);
        envelope.encode(batch, Stamp { base_offset, epoch: *epoch }, buffer);
        self.apply_last(envelope, size, Some(batch.len()))
            .expect("the state accepts the records that it made");
        base_offset
    }

    /// Appends an entry that a master made. After an error, the process must end.
    pub(super) fn append_copy(
        &mut self,
        envelope: Envelope,
        entry: &[u8],
        batch_bytes: Option<usize>,
    ) -> Result<(), String> {
        let _whole = AbortOnPanic;
        let State { log, tail, epoch, .. } = &mut *self.state;
        tail.buffer(&log.open_segment().data, entry.len()).extend_from_slice(entry);
        *epoch = envelope.epoch;
        self.apply_last(envelope, entry.len(), batch_bytes)
    }

    /// Applies the entry that the tail's bytes end with. One without a batch only takes up its positions.
    fn apply_last(
        &mut self,
        envelope: Envelope,
        size: usize,
        batch_bytes: Option<usize>,
    ) -> Result<(), String> {
        let State { derived, log, tail, watchers, neighbour, .. } = &mut *self.state;
        let (segment, queue) = (log.open_segment(), envelope.queue);
        let after = envelope.position.plus(size as u64);
        if let Some(batch_bytes) = batch_bytes {
            let batch =
                Batch::parse(tail.last_bytes(batch_bytes)).expect("a batch is validated before its append");
            let end = batch.last_offset().next();
            let entry =
                Entry { envelope, batch, place: segment.data.header.place_of(envelope.position), size };
            for queues in
                derived.apply(&entry, Site { neighbour: *neighbour, index: Some(&segment.index) })?
            {
                watchers.notify_range(queues);
            }
            segment.note_time(envelope.time_ms);
            let stable = derived.queues.get(queue).stable();
            tail.publications.push_back(Publication { after, queue, end, stable });
        }
        tail.end = after;
        tail.unsaved_entries += 1;
        self.appended = true;
        Ok(())
    }
}

/// Half an append must not be built upon, even in a program that survives panics.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

impl<M: Machine> Drop for Sequencer<'_, M> {
    fn drop(&mut self) {
        if self.appended {
            self.store.after_append(&self.state);
        }
    }
}
