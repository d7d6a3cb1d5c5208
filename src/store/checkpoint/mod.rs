//! The checkpoint: the derived state as of one log position, so that recovery replays only what follows.
//!
//! The file is a full state followed by increments, each holding the queues that changed, the new entries
//! of the open segment's index and the new internal records. When the increments outweigh the full state,
//! the file is written anew. Taking one holds the store's lock only to freeze the changed pages.

mod frames;
pub mod load;
pub mod records;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::frames::{FRAME_BYTES, Kind};
use self::records::Records;
use super::block;
use super::consume_queue::open::SlotNumber;
use super::consume_queue::table::Snapshot;
use super::error::Result;
use super::files::{Appender, NamedFile};
use super::machine::{Machine, QueueState};
use super::segments::UnsealedSegment;
use super::{Position, Store};
use crate::store::purpose::Purpose;

/// Replaying an entry costs about as much as replaying this many bytes.
const BYTES_PER_ENTRY: u64 = 256;
/// Internal records wait in memory, so they may amount to only this fraction of the interval. The same
/// fraction is the least that increments grow to before the file is written anew.
const SMALL_FRACTION: u64 = 16;

/// Ends a group of frames.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Commit {
    position: Position,
    time_ms: i64,
}

fn put(out: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, out).expect("plain values encode into memory");
}

/// The file that increments go to.
struct Current {
    file: NamedFile,
    /// Where its first and its last whole group end.
    full_bytes: u64,
    whole_bytes: u64,
}

#[derive(Default)]
pub struct Checkpointer {
    current: Option<Current>,
    saved: Commit,
    /// The first slot that the file does not hold.
    unsaved_slot: SlotNumber,
    /// An attempt failed after it had consumed the record of which queues changed. Or a crash cut one short, and the
    /// frames that it left must not come to line up with those of the next.
    needs_full: bool,
    /// The file went bad under us, and took the only copy of the internal records with it.
    abandoned: bool,
}

struct Frozen<S> {
    commit: Commit,
    queues: Snapshot<S>,
    segment: Arc<UnsealedSegment>,
    slots: std::ops::Range<SlotNumber>,
    since_ms: i64,
}

impl Checkpointer {
    /// The log before this position is not needed to recover.
    pub fn position(&self) -> Position {
        self.saved.position
    }

    pub fn is_due<M: Machine>(&self, store: &Store<M>) -> bool {
        let (state, interval_bytes) = (store.state.lock(), store.settings.checkpoint_bytes);
        state.tail.end.since(self.saved.position) >= interval_bytes
            || state.tail.unsaved_entries * BYTES_PER_ENTRY >= interval_bytes
            || state.derived.records.bytes().len() as u64 >= interval_bytes / SMALL_FRACTION
    }

    pub fn take<M: Machine>(&mut self, store: &Store<M>) -> Result<()> {
        // On a full disk, the increments come out of the margin, and the log needs most of that.
        let slack = store.settings.checkpoint_bytes.min(store.margin_bytes()) / SMALL_FRACTION;
        let is_full = self.needs_full
            || self
                .current
                .as_ref()
                .is_none_or(|current| current.whole_bytes > 2 * current.full_bytes + slack);

        // To give up later would cost a whole checkpoint.
        store.require_commit(store.lock_then(|log| log.end()))?;

        let mut state = store.state.lock();
        let commit = Commit { position: state.tail.end, time_ms: state.derived.time_ms };
        if commit.position == self.saved.position && !state.derived.queues.has_changes() {
            return Ok(());
        }
        let segment = state.log.open_segment().clone();
        let mut slots = segment.index.numbers();
        let mut since_ms = i64::MIN;
        if !is_full {
            (slots.start, since_ms) = (slots.start.max(self.unsaved_slot), self.saved.time_ms);
        }
        let next_slot = slots.end;
        let frozen =
            Frozen { commit, queues: state.derived.queues.snapshot(is_full), segment, slots, since_ms };
        let mut records = std::mem::take(&mut state.derived.records);
        state.tail.unsaved_entries = 0;
        drop(state);

        let result = match &mut self.current {
            _ if self.abandoned => Ok(()),
            Some(current) if !is_full => current.append(store, &records, frozen),
            _ => self.replace(store, &records, frozen),
        };
        self.needs_full = result.is_err();
        if result.is_ok() {
            (self.saved, self.unsaved_slot) = (commit, next_slot);
        } else {
            let unsaved = &mut store.state.lock().derived.records;
            records.extend(unsaved.bytes());
            *unsaved = records;
        }
        result
    }

    fn replace<M: Machine>(
        &mut self,
        store: &Store<M>,
        later: &Records,
        frozen: Frozen<M::QueueState>,
    ) -> Result<()> {
        let path = &store.settings.checkpoint_path;
        let earlier = self.current.as_ref().map(|current| load::records(current, store.identity.disk_id));
        let Some(mut records) = block::unless_damaged(earlier.unwrap_or_else(|| Ok(Records::default())))?
        else {
            tracing::error!(
                path = path.to_str(),
                "the checkpoint was damaged on disk; restart soon, which rebuilds it from the log"
            );
            store.files.remove(path)?;
            (self.current, self.abandoned) = (None, true);
            return Ok(());
        };
        records.extend(later.bytes());
        let draft = store.files.draft(path)?;
        let appender = frames::write_header(&draft, store.identity.disk_id)?;
        let end = frozen.write(store, &records.compacted(false), &draft, appender)?;
        let file = draft.finish(Purpose::CheckpointBytes)?.install(Purpose::CheckpointName)?;
        self.current = Some(Current { file, full_bytes: end, whole_bytes: end });
        Ok(())
    }
}

impl Current {
    fn append<M: Machine>(
        &mut self,
        store: &Store<M>,
        records: &Records,
        frozen: Frozen<M::QueueState>,
    ) -> Result<()> {
        let end =
            frozen.write(store, &records.compacted(true), &self.file, Appender::at(self.whole_bytes))?;
        self.file.sync(Purpose::CheckpointIncrement)?;
        self.whole_bytes = end;
        Ok(())
    }
}

impl<S: QueueState> Frozen<S> {
    /// Writes one group of frames, and returns where it ends.
    fn write<M: Machine>(
        self,
        store: &Store<M>,
        records: &Records,
        file: &NamedFile,
        mut appender: Appender,
    ) -> Result<u64> {
        let mut write = |kind, payload: &[u8]| frames::write(file, &mut appender, kind, payload);
        // Records go first, because they may drop queues.
        write(Kind::Records, records.bytes())?;

        let mut payload = Vec::new();
        self.queues.drain(|id, queue| {
            put(&mut payload, &(id, &queue.head));
            queue.state.save(self.since_ms, &mut payload).expect("plain values encode into memory");
            if payload.len() >= FRAME_BYTES {
                write(Kind::Queues, &payload)?;
                payload.clear();
            }
            Result::<()>::Ok(())
        })?;
        write(Kind::Queues, &payload)?;

        let mut slots = self.segment.index.slots(self.slots).peekable();
        while slots.peek().is_some() {
            payload.clear();
            put(&mut payload, &self.segment.data.header.base);
            while let Some(slot) = slots.next_if(|_| payload.len() < FRAME_BYTES) {
                put(&mut payload, &(slot.queue, slot.entry));
                if slot.entry.marks_bytes() > 0 {
                    payload.extend(&self.segment.index.marks(&slot).encode()[..slot.entry.marks_bytes()]);
                }
            }
            write(Kind::Entries, &payload)?;
        }

        // The commit must not reach the disk before the log that it speaks of. That includes the open
        // segment's file, even an empty one: without it, recovery would look here for the index of the
        // segment before.
        let base = self.segment.data.header.base;
        if store.synced_position() < self.commit.position || store.commits.rolled() < base {
            store.sync_for(Purpose::LogBeforeCheckpoint)?;
        }
        store.rely_on_synced(self.commit.position)?;
        payload.clear();
        put(&mut payload, &self.commit);
        write(Kind::Commit, &payload)?;
        appender.flush(file)?;
        Ok(appender.place())
    }
}
