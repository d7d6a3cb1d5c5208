//! Reading a checkpoint back.

use std::sync::Arc;

use super::frames::{self, Frame, Kind};
use super::records::Records;
use super::{Checkpointer, Commit, Current};
use crate::batch::{MAX_TIME_MS, Marks};
use crate::store::commit_log::data_file::DataFiles;
use crate::store::commit_log::header::Header;
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::head::Head;
use crate::store::consume_queue::open::OpenIndex;
use crate::store::derived::Derived;
use crate::store::error::{Result, StoreError};
use crate::store::files::NamedFile;
use crate::store::ids::is_possible_count;
use crate::store::machine::{Machine, QueueState};
use crate::store::segments::UnsealedSegment;
use crate::store::{LogId, Position, QueueId};

/// A checkpoint file whose checksums hold.
pub struct Verified {
    file: NamedFile,
    frames: Vec<Frame>,
    commit: Commit,
}

fn malformed(file: &NamedFile) -> impl Fn(postcard::Error) -> StoreError {
    |error| StoreError::damaged(file.path(), None, format!("it is malformed ({error}), and may be deleted"))
}

/// For numbers that no broker writes. A checksum shows only that bytes are as they were written.
fn require(is_possible: bool) -> postcard::Result<()> {
    if is_possible { Ok(()) } else { Err(postcard::Error::DeserializeBadEncoding) }
}

impl Verified {
    pub fn open(file: NamedFile, disk_id: u128) -> Result<Self> {
        let frames = frames::list(&file, disk_id)?;
        let last = frames.last().expect("a checkpoint ends in a commit");
        let commit: Commit =
            postcard::from_bytes(&file.read(last.payload.clone())?).map_err(malformed(&file))?;
        require(is_possible_count(commit.position.0) && (0..=MAX_TIME_MS).contains(&commit.time_ms))
            .map_err(malformed(&file))?;
        Ok(Self { file, frames, commit })
    }

    pub fn position(&self) -> Position {
        self.commit.position
    }

    /// Whether nothing follows its last whole group.
    pub fn is_whole(&self) -> Result<bool> {
        Ok(self.frames.last().map(|last| last.payload.end) == Some(self.file.size()?))
    }

    /// Fills an empty state, for those who read no queue.
    pub fn load_state<M: Machine>(
        self,
        derived: &mut Derived<M>,
        data_files: &Arc<DataFiles>,
        log: &LogId,
    ) -> Result<()> {
        // No segment starts here, so the checkpoint's index entries are passed over.
        let data = data_files.name(Header { log: log.clone(), base: Position(u64::MAX), generation: 0 });
        self.load(derived, &UnsealedSegment::new(data, OpenIndex::new(1, 0))).map(drop)
    }

    /// Fills an empty state, and the index of the log's last segment if the checkpoint lies in that.
    pub fn load<M: Machine>(self, derived: &mut Derived<M>, open: &UnsealedSegment) -> Result<Checkpointer> {
        for frame in &self.frames {
            let payload = self.file.read(frame.payload.clone())?;
            match frame.kind {
                Kind::Records => {
                    for (queue, key, value) in Records::from_bytes(payload).iter() {
                        let newer = |what| StoreError::Newer { path: self.file.path().to_owned(), what };
                        derived.apply_record(queue, key, value).map_err(newer)?;
                    }
                }
                Kind::Queues => {
                    load_queues(&payload, derived, self.position()).map_err(malformed(&self.file))?
                }
                Kind::Entries => {
                    load_entries(&payload, derived, open, self.position()).map_err(malformed(&self.file))?
                }
                Kind::Commit => {}
            }
        }
        derived.time_ms = self.commit.time_ms;
        // What was just loaded is not a change that the next increment must hold.
        drop(derived.queues.snapshot(false));

        let mut ends =
            self.frames.iter().filter(|frame| frame.kind == Kind::Commit).map(|frame| frame.payload.end);
        let full_bytes = ends.next().expect("a checkpoint has a commit");
        let current =
            Current { full_bytes, whole_bytes: ends.next_back().unwrap_or(full_bytes), file: self.file };
        let unsaved_slot = open.index.numbers().end;
        Ok(Checkpointer {
            needs_full: current.file.size()? > current.whole_bytes,
            current: Some(current),
            saved: self.commit,
            unsaved_slot,
            ..Checkpointer::default()
        })
    }
}

fn load_queues<M: Machine>(
    mut bytes: &[u8],
    derived: &mut Derived<M>,
    end: Position,
) -> postcard::Result<()> {
    while !bytes.is_empty() {
        let ((id, head), rest): ((QueueId, Head), _) = postcard::take_from_bytes(bytes)?;
        require(id.is_storable() && head.is_possible(end))?;
        bytes = derived.queues.change(id, |queue| {
            queue.head = Head { chain: queue.head.chain, ..head };
            queue.state.load(rest)
        })?;
    }
    Ok(())
}

fn load_entries<M: Machine>(
    bytes: &[u8],
    derived: &mut Derived<M>,
    open: &UnsealedSegment,
    end: Position,
) -> postcard::Result<()> {
    let (base, mut bytes): (Position, _) = postcard::take_from_bytes(bytes)?;
    while base == open.data.header.base && !bytes.is_empty() {
        let (id, entry): (QueueId, IndexEntry);
        ((id, entry), bytes) = postcard::take_from_bytes(bytes)?;
        // They follow the order of the file, which also keeps their count within the index's room.
        let previous = open.index.get(open.index.numbers().end - 1);
        let follows = previous.is_none_or(|previous| previous.entry.places().end <= entry.places().start);
        require(id.is_storable() && follows && entry.fits(open.data.header.place_of(end)))?;
        let marks =
            bytes.split_off(..entry.marks_bytes()).ok_or(postcard::Error::DeserializeUnexpectedEnd)?;
        let marks = Marks::decode(marks, entry.is_keyed());
        // A dropped queue has no head, yet its entries stay in the index, as a rebuilt one would have them.
        match derived.queues.head_mut(id) {
            Some(head) => open.index.push(id, entry, &marks, &mut head.chain),
            None => open.index.push(id, entry, &marks, &mut Default::default()),
        }
    }
    Ok(())
}

/// All the internal records that a file holds.
pub(super) fn records(current: &Current, disk_id: u128) -> Result<Records> {
    let mut frames = frames::list(&current.file, disk_id)?;
    frames.retain(|frame| frame.payload.end <= current.whole_bytes);
    if frames.last().is_none_or(|last| last.payload.end != current.whole_bytes) {
        return Err(StoreError::damaged(current.file.path(), None, "it fails its checksum"));
    }
    let mut records = Records::default();
    for frame in frames.into_iter().filter(|frame| frame.kind == Kind::Records) {
        records.extend(&current.file.read(frame.payload)?);
    }
    Ok(records)
}
