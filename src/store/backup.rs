//! A consistent copy of a running store: its log up to one position, and nothing else.
//!
//! A [`Snapshot`] holds the segments of one moment. Appends and rolls do not touch what it covers, and a segment that
//! the cleaner replaces stays readable for it. It lets go of each segment once that is read. The broker comes first:
//! the cleaner waits only to bound the files that are kept open, and a disk that runs low ends the snapshot.
//!
//! A [`Copy`] is marked as unfinished before its first byte is written, and until all of it is verified and durable.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::block::Format;
use super::commit_log::data_file::DataFile;
use super::commit_log::header::{FIRST_PLACE, Seal};
use super::error::{Result, StoreError};
use super::files::{Appender, Files, NamedFile, segment_path};
use super::fs::{Access, Advice, Fs};
use super::meta::Meta;
use super::purpose::Purpose;
use super::segments::SealedSegment;
use super::{Identity, Machine, Position, Store, directory};
use crate::settings::StoreSettings;

/// The most replaced segments that snapshots keep open before the cleaner waits for them.
pub(super) const MAX_KEPT_FILES: usize = 32;
/// A commit may have to wait for one such read.
const PIECE_BYTES: u64 = 256 << 10;

const UNFINISHED: Format = Format { magic: *b"TRNKpart", version: 1, name: "mark" };

/// One data file of a snapshot.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Listed {
    pub base: Position,
    pub bytes: u64,
}

struct Held {
    data: Arc<DataFile>,
    /// `None` for the last, which the copy has open.
    seal: Option<Seal>,
    end_place: u64,
    is_replaced: bool,
}

/// The segments that a snapshot has yet to read, in order; `None` once it was ended.
type Unread = Mutex<Option<VecDeque<Held>>>;

#[derive(Default)]
pub(super) struct Snapshots(Mutex<Vec<Weak<Unread>>>);

pub struct Snapshot {
    /// It must not be read before the log is committed up to here.
    pub end: Position,
    pub files: Vec<Listed>,
    unread: Arc<Unread>,
    /// In the first unread segment.
    place: u64,
}

impl<M: Machine> Store<M> {
    pub fn snapshot(&self) -> Snapshot {
        // Held throughout, so that no rewrite is admitted without knowing of this snapshot.
        let mut snapshots = self.snapshots.0.lock();
        let (log, end) = self.lock_then(|log| (log.log(), log.end()));
        let sealed = log.sealed.iter().map(|segment| (&segment.data, Some(segment.seal)));
        let unsealed = log.unsealed.iter().enumerate().map(|(number, segment)| {
            let end = log.unsealed.get(number + 1).map(|successor| successor.data.header.base);
            (&segment.data, end.map(|end| Seal { end, end_place: segment.data.header.place_of(end) }))
        });
        let held = sealed.chain(unsealed).map(|(data, seal)| {
            let end_place = seal.map_or_else(|| data.header.place_of(end), |seal| seal.end_place);
            Held { data: data.clone(), seal, end_place, is_replaced: false }
        });
        let held: VecDeque<_> = held.collect();
        let files = held.iter().map(|it| Listed { base: it.data.header.base, bytes: it.end_place }).collect();
        let unread = Arc::new(Mutex::new(Some(held)));
        snapshots.retain(|other| other.strong_count() > 0);
        snapshots.push(Arc::downgrade(&unread));
        Snapshot { end, files, unread, place: 0 }
    }

    /// Fails with [`StoreError::Interrupted`] if a rewrite of these segments has to wait for a snapshot.
    pub(super) fn admit_rewrite(&self, sources: &[Arc<SealedSegment>]) -> Result<()> {
        let snapshots: Vec<_> = self.snapshots.0.lock().iter().filter_map(Weak::upgrade).collect();
        let is_source = |held: &Held| sources.iter().any(|source| Arc::ptr_eq(&source.data, &held.data));
        let count = |is_counted: &dyn Fn(&Held) -> bool| -> usize {
            snapshots
                .iter()
                .map(|it| it.lock().iter().flatten().filter(|held| is_counted(held)).count())
                .sum()
        };
        if self.is_disk_low() {
            for unread in &snapshots {
                unread.lock().take_if(|held| held.iter().any(|it| it.is_replaced || is_source(it)));
            }
        } else if count(&is_source) > 0 && count(&|held| held.is_replaced) >= MAX_KEPT_FILES {
            return Err(StoreError::Interrupted);
        }
        for unread in &snapshots {
            unread.lock().iter_mut().flatten().for_each(|held| held.is_replaced |= is_source(held));
        }
        Ok(())
    }
}

impl Snapshot {
    /// The next bytes of its files, which follow one another; `None` at the end. May wait for the disk.
    pub fn read<M: Machine>(&mut self, store: &Store<M>) -> Result<Option<Vec<u8>>> {
        let mut guard = self.unread.lock();
        guard.take_if(|held| store.is_disk_low() && held.iter().any(|it| it.is_replaced));
        let unread = guard.as_mut().ok_or(StoreError::SnapshotEnded)?;
        if unread.pop_front_if(|first| self.place >= first.end_place).is_some() {
            self.place = 0;
        }
        let Some(Held { data, seal, end_place, .. }) = unread.front() else { return Ok(None) };
        if self.place == 0 {
            // The file's own seal may be newer than the snapshot, or half written.
            self.place = FIRST_PLACE;
            return Ok(Some([data.header.encode(), Seal::encode(*seal)].concat()));
        }
        let (data, places) = (data.clone(), self.place..(self.place + PIECE_BYTES).min(*end_place));
        drop(guard);
        let open = data.open()?;
        let was_cached = open.is_resident(places.clone());
        let bytes = open.file.read(places.clone())?;
        self.place = places.end;
        if !was_cached {
            // Old data must not push out what consumers are about to read.
            open.file.advise(places, Advice::Done);
        }
        Ok(Some(bytes))
    }
}

/// A store that is being made from a snapshot. Dropping it unfinished removes all but its mark.
pub struct Copy {
    files: Files,
    settings: StoreSettings,
    unwritten: VecDeque<Listed>,
    current: Option<(NamedFile, Appender)>,
    is_finished: bool,
    _lock: Box<dyn std::any::Any + Send + Sync>,
}

impl Copy {
    /// The directory must be new, or empty, or hold an unfinished copy, which is replaced.
    pub fn begin(settings: &StoreSettings, fs: Arc<dyn Fs>, listed: Vec<Listed>) -> Result<Self> {
        Self::check_destination(fs.clone(), &settings.root)?;
        let (files, root) = (Files::new(fs), &settings.root);
        files.ensure_dir(root, Purpose::BackupDirectory)?;
        let mark = directory::unfinished_path(root);
        let _lock = files.lock(&mark)?;
        files.open(&mark, Access::Write)?.write_at(&UNFINISHED.encode(|_| ()), 0)?;
        // Its name is the mark, and must be on the disk before any other.
        files.sync_dir(root, Purpose::BackupBegun)?;
        let (settings, unwritten) = (settings.clone(), listed.into());
        let copy = Self { files, settings, unwritten, current: None, is_finished: false, _lock };
        copy.clear()?;
        copy.files.create_dir(&copy.settings.commit_log_dir)?;
        Ok(copy)
    }

    pub fn check_destination(fs: Arc<dyn Fs>, root: &Path) -> Result<()> {
        let files = Files::new(fs);
        let is_empty = files.list(root)?.iter().all(|name| name == "lost+found");
        match is_empty || files.open_if_exists(&directory::unfinished_path(root), Access::Read)?.is_some() {
            true => Ok(()),
            false => Err(StoreError::Occupied { path: root.to_owned() }),
        }
    }

    fn clear(&self) -> Result<()> {
        let Self { files, settings, .. } = self;
        for path in [&Meta::path(&settings.root), &settings.checkpoint_path, &settings.abort_path] {
            files.remove(path)?;
        }
        let dirs = directory::index_dirs(settings);
        dirs.iter().chain([&settings.commit_log_dir]).try_for_each(|dir| files.remove_segments(dir, |_| true))
    }

    /// Takes the next bytes of the snapshot, and returns those that lie beyond its end.
    pub fn write<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8]> {
        while let Some(listed) = self.unwritten.front().copied().filter(|_| !bytes.is_empty()) {
            let path = segment_path(&self.settings.commit_log_dir, listed.base);
            let (file, appender) = match &mut self.current {
                Some(current) => current,
                none => none.insert((self.files.open(&path, Access::Create)?, Appender::at(0))),
            };
            let piece;
            (piece, bytes) =
                bytes.split_at((listed.bytes - appender.place()).min(bytes.len() as u64) as usize);
            appender.append(file, piece)?;
            if appender.place() == listed.bytes {
                appender.flush(file)?;
                file.sync(Purpose::BackupBytes)?;
                // So that what is verified comes from the disk.
                file.advise(0..listed.bytes, Advice::Done);
                self.current = None;
                self.unwritten.pop_front();
            }
        }
        Ok(bytes)
    }

    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Once it is written. `complete` must open the store, which verifies every entry up to `end`, and close it.
    pub fn finish(
        mut self,
        identity: Identity,
        end: Position,
        complete: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        Meta::create(&self.files, &self.settings.root, identity, end)?;
        complete()?;
        self.is_finished = true;
        self.files.remove(&directory::unfinished_path(&self.settings.root))?;
        self.files.sync_dir(&self.settings.root, Purpose::BackupFinished)
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if !self.is_finished {
            // If this fails, the mark still says what the files are.
            let _ = self.clear();
        }
    }
}
