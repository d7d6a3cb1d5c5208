//! The log as readers see it: a list of segments, each a data file with its index.
//!
//! A [`LogView`] never changes. Rolling, sealing and cleaning each put a new one in place, and a reader
//! that holds an old one can still read all of it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::Position;
use super::commit_log::data_file::DataFile;
use super::commit_log::envelope::Entry;
use super::commit_log::header::{FIRST_PLACE, Seal};
use super::commit_log::scan::scan_durable;
use super::consume_queue::open::{OpenIndex, Slot, SlotNumber};
use super::consume_queue::sealed::{IndexWriter, SealedIndex, Summary, Times};
use super::consume_queue::{Contents, Listing};
use super::error::{Result, StoreError};
use super::files::Files;
use super::fs::Mapping;

#[derive(Clone)]
pub struct LogView {
    pub(super) sealed: Vec<Arc<SealedSegment>>,
    /// The segment being appended to, after any that still wait to be sealed. Never empty.
    pub(super) unsealed: Vec<Arc<UnsealedSegment>>,
}

impl LogView {
    pub(super) fn open_segment(&self) -> &Arc<UnsealedSegment> {
        self.unsealed.last().expect("a log has an open segment")
    }

    /// `None` if the slot's segment is sealed.
    pub(super) fn slot(&self, number: SlotNumber) -> Option<(&UnsealedSegment, Slot)> {
        self.unsealed.iter().rev().find_map(|segment| Some((&**segment, segment.index.get(number)?)))
    }
}

/// Either kind of segment.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Sealed(&'a Arc<SealedSegment>),
    Unsealed(&'a UnsealedSegment),
}

impl<'a> Segment<'a> {
    pub fn all(log: &'a LogView) -> impl DoubleEndedIterator<Item = Self> {
        log.sealed.iter().map(Self::Sealed).chain(log.unsealed.iter().map(|segment| Self::Unsealed(segment)))
    }

    pub fn data(self) -> &'a Arc<DataFile> {
        match self {
            Self::Sealed(segment) => &segment.data,
            Self::Unsealed(segment) => &segment.data,
        }
    }

    pub fn base(self) -> Position {
        self.data().header.base
    }

    pub fn times(self) -> Times {
        match self {
            Self::Sealed(segment) => segment.summary().times,
            Self::Unsealed(segment) => segment.times(),
        }
    }

    pub fn contents(self) -> Contents {
        match self {
            Self::Sealed(segment) => segment.summary().contents,
            Self::Unsealed(segment) => segment.index.contents(),
        }
    }
}

pub struct UnsealedSegment {
    pub data: Arc<DataFile>,
    pub index: OpenIndex,
    times: Mutex<Option<Times>>,
}

impl UnsealedSegment {
    pub fn new(data: Arc<DataFile>, index: OpenIndex) -> Self {
        Self { data, index, times: Mutex::new(None) }
    }

    pub fn note_time(&self, time_ms: i64) {
        let mut times = self.times.lock();
        *times = Some(Times::including(*times, time_ms));
    }

    pub fn times(&self) -> Times {
        self.times.lock().unwrap_or_default()
    }
}

/// The directory of index files.
pub struct Indexes {
    pub files: Files,
    pub dir: PathBuf,
    /// Held while an index is written, since two for one segment would share a draft.
    pub writing: Mutex<()>,
}

impl Indexes {
    pub fn new(files: Files, dir: &Path) -> Arc<Self> {
        Arc::new(Self { files, dir: dir.to_owned(), writing: Mutex::new(()) })
    }

    pub fn write(
        &self,
        data: &DataFile,
        seal: Seal,
        times: Times,
        sorted: impl Iterator<Item = Listing>,
    ) -> Result<SealedIndex> {
        let mut writer = IndexWriter::new(&self.files, &self.dir, data.header.base)?;
        for listing in sorted {
            writer.push(listing)?;
        }
        writer.install(&data.header, seal, times)
    }

    /// Builds an index from the data alone, and shows each entry to `each` on the way.
    pub fn rebuild(
        &self,
        data: &Arc<DataFile>,
        seal: Seal,
        mut each: impl FnMut(&Entry<'_>) -> Result<()>,
    ) -> Result<SealedIndex> {
        let (mut entries, mut times) = (Vec::new(), None);
        scan_durable(data, &data.open()?.file, FIRST_PLACE..seal.end_place, |entry| {
            entries.push(Listing::of(&entry));
            times = Some(Times::including(times, entry.envelope.time_ms));
            each(&entry)
        })?;
        entries.sort_unstable_by_key(|it| (it.queue, it.entry.place));
        self.write(data, seal, times.unwrap_or_default(), entries.into_iter())
    }
}

pub struct SealedSegment {
    pub data: Arc<DataFile>,
    pub seal: Seal,
    indexes: Arc<Indexes>,
    index: RwLock<Arc<SealedIndex>>,
    /// Cleared when the data has proved damaged too, or the segment has been replaced.
    may_rebuild: AtomicBool,
}

impl SealedSegment {
    pub fn new(data: Arc<DataFile>, seal: Seal, indexes: &Arc<Indexes>, index: SealedIndex) -> Arc<Self> {
        let (indexes, index) = (indexes.clone(), RwLock::new(Arc::new(index)));
        Arc::new(Self { data, seal, indexes, index, may_rebuild: AtomicBool::new(true) })
    }

    pub fn positions(&self) -> Range<Position> {
        self.data.header.base..self.seal.end
    }

    pub fn summary(&self) -> Summary {
        self.index.read().summary
    }

    pub fn index_mapping(&self) -> Weak<dyn Mapping> {
        self.index.read().mapping()
    }

    /// Notes that a rewrite has taken its place, and the name of its index with it.
    pub fn retire(&self) {
        self.may_rebuild.store(false, Relaxed);
    }

    /// Asks the index a question, and rebuilds it first if it turns out to be damaged. A rebuilt index
    /// numbers its entries and runs as before. May wait for the disk.
    pub fn with_index<T>(&self, mut ask: impl FnMut(&SealedIndex) -> Result<T>) -> Result<T> {
        let index = self.index.read().clone();
        ask(&index).or_else(|error| ask(&*self.replace_index(&index, error)?))
    }

    #[cold]
    fn replace_index(&self, bad: &Arc<SealedIndex>, error: StoreError) -> Result<Arc<SealedIndex>> {
        let _writing = self.indexes.writing.lock();
        let current = self.index.read().clone();
        if !Arc::ptr_eq(&current, bad) {
            return Ok(current);
        }
        let StoreError::Damaged { path, reason, .. } = &error else { return Err(error) };
        if !self.may_rebuild.load(Relaxed) {
            return Err(error);
        }
        tracing::warn!(path = path.to_str(), "rebuilding an index from the log: {reason}");
        let rebuilt = self.indexes.rebuild(&self.data, self.seal, |_| Ok(())).inspect_err(|error| {
            tracing::error!("{error}");
            self.may_rebuild.store(!error.is_damage(), Relaxed);
        });
        let rebuilt = Arc::new(rebuilt?);
        *self.index.write() = rebuilt.clone();
        Ok(rebuilt)
    }
}
