//! Group commit: write what has formed, sync it, then publish it and wake those who wait.
//!
//! Three positions trail the end of the log: written, synced and committed. Under `SYNC_FLUSH` the
//! committed one follows the synced one, and under `ASYNC_FLUSH` the written one. The steps here may be
//! called from any thread at any time; [`super::threads`] calls them in production, and tests in whatever
//! order a seed says.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::commit_log::data_file::OpenFile;
use super::commit_log::writer::{Chunk, SMALL_WRITE_BYTES, SyncGate, Writer};
use super::error::Result;
use super::machine::Machine;
use super::purpose::Purpose;
use super::sequencer::State;
use super::{Position, Store};
use crate::settings::FlushMode;

/// Senders are slowed when this much is appended and not committed.
const MAX_UNCOMMITTED_BYTES: u64 = 64 << 20;
/// And when this many segments have their index in memory.
const MAX_UNSEALED_SEGMENTS: usize = 4;
/// While a sync runs, this much of the next group is worth writing ahead of it.
const WRITE_AHEAD_BYTES: u64 = 256 << 10;

struct Watermark(AtomicU64);

impl Watermark {
    fn get(&self) -> Position {
        Position(self.0.load(SeqCst))
    }

    fn advance(&self, position: Position) {
        self.0.fetch_max(position.0, SeqCst);
    }
}

pub(super) struct Commits {
    /// The writer, and the chunks that it wrote last, whose buffers are reused.
    writer: Mutex<(Writer, Vec<Chunk>)>,
    gate: SyncGate,
    /// The first position of the newest segment that exists on disk.
    rolled: Watermark,
    written: Watermark,
    synced: Watermark,
    committed: Watermark,
    waiters: Mutex<Vec<(Position, Waker)>>,
    has_room: watch::Sender<bool>,
}

impl Commits {
    /// All that `writer` has written must be durable.
    pub fn new(writer: Writer) -> Self {
        let at = |position: Position| Watermark(AtomicU64::new(position.0));
        Self {
            rolled: at(writer.base()),
            written: at(writer.written()),
            synced: at(writer.written()),
            committed: at(writer.written()),
            writer: Mutex::new((writer, Vec::new())),
            gate: SyncGate::default(),
            waiters: Mutex::default(),
            has_room: watch::Sender::new(true),
        }
    }

    pub fn rolled(&self) -> Position {
        self.rolled.get()
    }

    pub fn written(&self) -> Position {
        self.written.get()
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.written.get().since(self.synced.get())
    }

    pub fn release_space(&self) -> Result<()> {
        self.writer.lock().0.release_space()
    }

    fn wake_waiters(&self) {
        let committed = self.committed.get();
        let due: Vec<_> =
            self.waiters.lock().extract_if(.., |(position, _)| *position <= committed).collect();
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }
}

impl<M: Machine> Store<M> {
    pub fn synced_position(&self) -> Position {
        self.commits.synced.get()
    }

    pub(super) fn committed_position(&self) -> Position {
        self.commits.committed.get()
    }

    pub fn is_committed(&self, position: Position) -> bool {
        position <= self.commits.committed.get()
    }

    /// Waits until the log is committed up to `position`.
    pub async fn committed(&self, position: Position) {
        std::future::poll_fn(|context| {
            if !self.is_committed(position) {
                let mut waiters = self.commits.waiters.lock();
                // Checked again under the lock, which a commit takes after it has moved the position.
                if !self.is_committed(position) {
                    let is_known =
                        |(at, waker): &(Position, Waker)| *at == position && waker.will_wake(context.waker());
                    if !waiters.last().is_some_and(is_known) {
                        waiters.push((position, context.waker().clone()));
                    }
                    return Poll::Pending;
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Whether the buffers behind the sequencer can take more. An append never blocks, so those who
    /// append for a client ask first.
    pub fn has_room(&self) -> bool {
        *self.commits.has_room.borrow()
    }

    pub async fn room(&self) {
        let _ = self.commits.has_room.subscribe().wait_for(|has_room| *has_room).await;
    }

    pub(super) fn update_room(&self, state: &State<M>) {
        let has_room = state.tail.end.since(self.commits.committed.get()) < MAX_UNCOMMITTED_BYTES
            && state.log.unsealed.len() < MAX_UNSEALED_SEGMENTS;
        if has_room != self.has_room() {
            self.commits.has_room.send_replace(has_room);
        }
    }

    pub(super) fn after_append(&self, state: &State<M>) {
        self.update_room(state);
        let is_async = self.settings.flush == FlushMode::Async;
        if is_async || state.tail.unwritten_bytes() >= WRITE_AHEAD_BYTES {
            self.bells.write.ring();
        }
        if !is_async || !state.tail.need_sync.is_empty() {
            self.bells.sync.ring();
        }
    }

    /// Writes all that is appended, without syncing it.
    pub fn write(&self) -> Result<()> {
        self.write_then(|writer| {
            writer.start_writeback();
            Ok(())
        })?;
        if self.settings.flush == FlushMode::Async {
            self.commit();
        }
        Ok(())
    }

    /// Writes, syncs and commits all that is appended.
    pub fn sync(&self) -> Result<()> {
        let (file, written) = self.write_then(|writer| {
            let group_bytes = writer.written().since(self.synced_position());
            let is_small = (1..SMALL_WRITE_BYTES as u64).contains(&group_bytes);
            if is_small && self.settings.flush == FlushMode::Sync { writer.fill_ahead() } else { Ok(()) }
        })?;
        if written > self.synced_position() {
            self.commits.gate.sync(&file, Purpose::Commit)?;
            self.commits.synced.advance(written);
            self.data_files.note_sync();
        }
        self.commit();
        Ok(())
    }

    /// The same for a step that depends on it, and cannot leave it to the log's own thread.
    pub fn sync_for(&self, purpose: Purpose) -> Result<()> {
        if self.files.omits(purpose) { Ok(()) } else { self.sync() }
    }

    fn write_then(&self, then: impl FnOnce(&mut Writer) -> Result<()>) -> Result<(Arc<OpenFile>, Position)> {
        let (writer, chunks) = &mut *self.commits.writer.lock();
        self.state.lock().tail.exchange(chunks);
        writer.write(chunks, &self.commits.gate)?;
        self.commits.written.advance(writer.written());
        if writer.base() > self.commits.rolled() {
            self.commits.rolled.advance(writer.base());
            self.bells.upkeep.ring();
        }
        then(writer)?;
        Ok((writer.open_file(), writer.written()))
    }

    fn commit(&self) {
        let mut guard = self.state.lock();
        let State { derived, tail, watchers, .. } = &mut *guard;
        let (written, synced) = (self.commits.written.get(), self.synced_position());
        while tail.need_sync.pop_front_if(|unit| unit.end <= synced).is_some() {}
        let committed = match self.settings.flush {
            FlushMode::Sync => synced,
            FlushMode::Async => tail.need_sync.front().map_or(written, |unit| unit.start.min(written)),
        };
        while let Some(publication) = tail.publications.pop_front_if(|next| next.after <= committed) {
            if let Some(head) = derived.queues.head_mut(publication.queue) {
                (head.committed_end, head.committed_stable) = (publication.end, publication.stable);
                watchers.notify(publication.queue);
            }
        }
        let newly_committed = self.commits.committed.get().plus(1)..=committed;
        self.commits.committed.advance(committed);
        if guard.log.unsealed[1..]
            .iter()
            .any(|successor| newly_committed.contains(&successor.data.header.base))
        {
            self.bells.upkeep.ring();
        }
        self.update_room(&guard);
        drop(guard);
        self.commits.wake_waiters();
    }
}
