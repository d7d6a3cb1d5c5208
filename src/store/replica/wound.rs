//! Mending a damaged segment in place, from the same stretch of another member's log.
//!
//! A peer's bytes are taken only up to an entry that both logs have, byte for byte. One master wrote that entry, and
//! sent it to nobody whose log differed from its own before it. So they are the very bytes that were lost.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Checked;
use crate::store::commit_log::header::Header;
use crate::store::error::{Result, StoreError};
use crate::store::files::Files;
use crate::store::fs::{Access, Fs};
use crate::store::purpose::Purpose;
use crate::store::segments::Segment;
use crate::store::{Machine, Position, Store};

/// Where a segment's first bad entry starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wound {
    pub path: PathBuf,
    pub position: Position,
}

impl Wound {
    /// That which made a start fail, if a peer may help with it.
    pub fn of(error: &StoreError) -> Option<Self> {
        let StoreError::Damaged { path, position: Some(position), .. } = error else { return None };
        Some(Self { path: path.clone(), position: *position })
    }

    /// `peers` is another member's log from this position on. Returns how many bytes were replaced; `None` if the
    /// segment was rewritten, or if those bytes do not reach a sound entry of it.
    pub fn dress(&self, fs: Arc<dyn Fs>, peers: &[u8]) -> Result<Option<usize>> {
        let file = Files::new(fs).open(&self.path, Access::Write)?;
        let header = Header::read(&file)?;
        if !header.is_original() || self.position < header.base {
            return Ok(None);
        }
        let (start, file_bytes, mut taken) = (header.place_of(self.position), file.size()?, 0);
        while let Some(entry) = first_entry(&peers[taken..], self.position.plus(taken as u64)) {
            let places = start + taken as u64..start + (taken + entry.len()) as u64;
            if places.end > file_bytes {
                break;
            }
            if file.read(places).is_ok_and(|own| own == entry) {
                file.write_at(&peers[..taken], start)?;
                file.sync(Purpose::Mended)?;
                return Ok(Some(taken));
            }
            taken += entry.len();
        }
        Ok(None)
    }
}

fn first_entry(bytes: &[u8], position: Position) -> Option<&[u8]> {
    let checked = Checked::read(bytes).ok().filter(|it| it.envelope.position == position)?;
    checked.batch(bytes).ok()?;
    bytes.get(..checked.entry_bytes)
}

impl<M: Machine> Store<M> {
    /// Damage that was met since this was last asked.
    pub fn take_wounds(&self) -> Vec<Wound> {
        let log = self.lock().log();
        let files = Segment::all(&log).map(Segment::data);
        let wounds =
            files.filter_map(|data| Some(Wound { position: data.take_damage()?, path: data.path.clone() }));
        wounds.collect()
    }

    /// Notes what came of asking the peers about a wound.
    pub fn note_mending(&self, wound: &Wound, has_helped: bool) {
        if let Some(data) = self.file_with(wound) {
            data.note_mending(has_helped);
        }
    }

    /// Whether a read that failed in this way may succeed shortly, since peers are about to be asked.
    pub fn awaits_mending(&self, error: &StoreError) -> bool {
        Wound::of(error).and_then(|wound| self.file_with(&wound)).is_some_and(|data| self.may_mend(&data))
    }

    /// Only a member that has joined its set has peers to ask.
    pub(in crate::store) fn may_mend(&self, data: &DataFile) -> bool {
        self.sharing.sparing.get().is_some() && data.is_mendable()
    }

    fn file_with(&self, wound: &Wound) -> Option<Arc<DataFile>> {
        let log = self.lock().log();
        Segment::all(&log).map(Segment::data).find(|data| data.path == wound.path).cloned()
    }

    /// Notes that a replica found bad bytes in what it was sent from here.
    pub fn suspect(&self, position: Position) {
        let log = self.lock().log();
        let files = Segment::all(&log).map(Segment::data);
        if let Some(data) = files.take_while(|data| data.header.base <= position).last() {
            data.damage(data.header.place_near(position), "a replica refused it");
        }
    }

    /// Says that the log has damage which only a copy of the master's can undo, or that this has been seen to.
    pub fn set_needs_copy(&self, needs_copy: bool) {
        self.sharing.needs_copy.store(needs_copy, Relaxed);
    }

    pub fn needs_copy(&self) -> bool {
        self.sharing.needs_copy.load(Relaxed)
    }
}
