//! Group commit: write what has formed, sync it, then publish it and wake those who wait.
//!
//! Four positions trail the end of the log: written, synced, flushed and committed. Under `SYNC_FLUSH` the
//! flushed one follows the synced one, and under `ASYNC_FLUSH` the written one. The committed one follows that,
//! and in a replica set only up to the limit that the set has granted. The steps here may be called from any
//! thread at any time; [`super::threads`] calls them in production, and tests in whatever order a seed says.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::commit_log::data_file::OpenFile;
use super::commit_log::writer::{Chunk, SMALL_WRITE_BYTES, SyncGate, Writer};
use super::error::Result;
use super::machine::Machine;
use super::purpose::Purpose;
use super::sequencer::State;
use super::watermark::{Awaited, Watermark};
use super::{Position, Store};
use crate::settings::FlushMode;

/// Senders are slowed when this much is appended and not committed.
const MAX_UNCOMMITTED_BYTES: u64 = 64 << 20;
/// And when this many segments have their index in memory.
const MAX_UNSEALED_SEGMENTS: usize = 4;
/// While a sync runs, this much of the next group is worth writing ahead of it.
const WRITE_AHEAD_BYTES: u64 = 256 << 10;

/// What one sync made durable.
#[derive(Clone, Copy)]
pub(super) struct CommitGroup {
    pub bytes: u64,
    pub waiters: usize,
}

pub(super) struct Commits {
    /// The writer, and the chunks that it wrote last, whose buffers are reused.
    writer: Mutex<(Writer, Vec<Chunk>)>,
    gate: SyncGate,
    /// The first position of the newest segment that exists on disk.
    rolled: Watermark,
    written: Watermark,
    synced: Watermark,
    flushed: Awaited,
    committed: Awaited,
    limit: AtomicU64,
    has_room: watch::Sender<bool>,
    /// Is told when more is written, flushed or sealed.
    observer: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Commits {
    /// All that `writer` has written must be durable.
    pub fn new(writer: Writer, limit: Position) -> Self {
        Self {
            rolled: Watermark::at(writer.base()),
            written: Watermark::at(writer.written()),
            synced: Watermark::at(writer.written()),
            flushed: Awaited::at(writer.written()),
            committed: Awaited::at(writer.written().min(limit)),
            limit: AtomicU64::new(limit.0),
            writer: Mutex::new((writer, Vec::new())),
            gate: SyncGate::default(),
            has_room: watch::Sender::new(true),
            observer: OnceLock::new(),
        }
    }

    pub fn limit(&self) -> Position {
        Position(self.limit.load(SeqCst))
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

    pub fn tell_observer(&self) {
        self.observer.get().inspect(|observer| observer());
    }
}

impl<M: Machine> Store<M> {
    pub fn written_position(&self) -> Position {
        self.commits.written()
    }

    pub fn synced_position(&self) -> Position {
        self.commits.synced.get()
    }

    pub fn flushed_position(&self) -> Position {
        self.commits.flushed.mark.get()
    }

    pub fn committed_position(&self) -> Position {
        self.commits.committed.mark.get()
    }

    pub fn is_committed(&self, position: Position) -> bool {
        position <= self.committed_position()
    }

    /// Waits until the log is committed up to `position`.
    pub async fn committed(&self, position: Position) {
        self.commits.committed.reached(position).await;
    }

    /// Waits until this node has the log up to `position` as safely as its flush mode asks.
    pub async fn flushed(&self, position: Position) {
        self.commits.flushed.reached(position).await;
    }

    /// Says how far the set allows the log to be committed. Once this returns, no commit goes further, but none is
    /// taken back.
    pub fn limit_commits(&self, limit: Position) {
        if self.commits.limit.swap(limit.0, SeqCst) != limit.0 {
            self.commit();
        }
    }

    /// `observer` is called on the store's threads, and must not wait. There can be only one.
    pub fn observe(&self, observer: impl Fn() + Send + Sync + 'static) {
        self.commits.observer.get_or_init(|| Box::new(observer));
    }

    /// Whether a replica can take more of its master's log. What is not committed does not count: a commit may be
    /// waiting for just that.
    pub fn has_room_to_follow(&self) -> bool {
        let state = self.state.lock();
        let sealable = state.log.unsealed.iter().filter(|it| self.is_committed(it.data.header.base));
        state.tail.end.since(self.flushed_position()) < MAX_UNCOMMITTED_BYTES
            && sealable.count() < MAX_UNSEALED_SEGMENTS
            && self.has_space_for_records()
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
        let has_room = state.tail.end.since(self.committed_position()) < MAX_UNCOMMITTED_BYTES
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
        self.sync_group().map(drop)
    }

    pub(super) fn sync_group(&self) -> Result<CommitGroup> {
        let (file, written) = self.write_then(|writer| {
            let group_bytes = writer.written().since(self.synced_position());
            let is_small = (1..SMALL_WRITE_BYTES as u64).contains(&group_bytes);
            if is_small && self.settings.flush == FlushMode::Sync { writer.fill_ahead() } else { Ok(()) }
        })?;
        let bytes = written.0.saturating_sub(self.synced_position().0);
        if bytes > 0 {
            self.metrics().time_sync(bytes, || self.commits.gate.sync(&file, Purpose::Commit))?;
            self.commits.synced.advance(written);
            self.data_files.note_sync();
        }
        Ok(CommitGroup { bytes, waiters: self.commit() })
    }

    /// The same for a step that depends on it, and cannot leave it to the log's own thread.
    pub fn sync_for(&self, purpose: Purpose) -> Result<()> {
        if self.files.omits(purpose) { Ok(()) } else { self.sync() }
    }

    fn write_then(&self, then: impl FnOnce(&mut Writer) -> Result<()>) -> Result<(Arc<OpenFile>, Position)> {
        let (writer, chunks) = &mut *self.commits.writer.lock();
        self.state.lock().tail.exchange(chunks);
        writer.write(chunks, &self.commits.gate)?;
        if writer.written() > self.commits.written() {
            self.commits.written.advance(writer.written());
            self.commits.tell_observer();
        }
        if writer.base() > self.commits.rolled() {
            self.commits.rolled.advance(writer.base());
            self.bells.upkeep.ring();
        }
        then(writer)?;
        Ok((writer.open_file(), writer.written()))
    }

    /// Returns how many tasks waited for it.
    fn commit(&self) -> usize {
        let mut guard = self.state.lock();
        let State { derived, tail, watchers, .. } = &mut *guard;
        let (written, synced) = (self.commits.written.get(), self.synced_position());
        while tail.need_sync.pop_front_if(|unit| unit.end <= synced).is_some() {}
        let flushed = match self.settings.flush {
            FlushMode::Sync => synced,
            FlushMode::Async => tail.need_sync.front().map_or(written, |unit| unit.start.min(written)),
        };
        let has_flushed_more = flushed > self.flushed_position();
        self.commits.flushed.mark.advance(flushed);
        let committed = flushed.min(self.commits.limit());
        while let Some(publication) = tail.publications.pop_front_if(|next| next.after <= committed) {
            if let Some(head) = derived.queues.head_mut(publication.queue) {
                (head.committed_end, head.committed_stable) = (publication.end, publication.stable);
                watchers.notify(publication.queue);
            }
        }
        let newly_committed = self.committed_position().plus(1)..=committed;
        self.commits.committed.mark.advance(committed);
        if guard.log.unsealed[1..]
            .iter()
            .any(|successor| newly_committed.contains(&successor.data.header.base))
        {
            self.bells.upkeep.ring();
        }
        self.update_room(&guard);
        drop(guard);
        let waiters = self.commits.committed.wake();
        if has_flushed_more {
            self.commits.flushed.wake();
            self.commits.tell_observer();
        }
        waiters
    }
}
