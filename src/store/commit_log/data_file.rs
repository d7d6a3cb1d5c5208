//! A segment's data file, opened on demand.
//!
//! Only a bounded number of sealed files are open and mapped at once, so neither descriptors nor page
//! tables follow the backlog. A file that is being written, or whose name is about to be taken by a
//! rewrite, is pinned open instead.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::header::{Header, MAX_FILE_BYTES, Seal};
use super::recycling::Recycling;
use crate::metrics::StoreMetrics;
use crate::store::Position;
use crate::store::error::{Result, StoreError};
use crate::store::files::{Files, NamedFile, segment_path};
use crate::store::fs::{Access, Advice, Buffers, Mapping};
use crate::store::purpose::Purpose;

pub const MAX_CACHED_FILES: usize = 64;
const BUSY_SYNCS: u64 = 10;
/// Damage that comes back however often it is mended must not be waited for without end.
const MAX_MENDINGS: u64 = 16;

pub struct OpenFile {
    pub file: NamedFile,
    pub mapping: Arc<dyn Mapping>,
    /// How much of the file may be read through the mapping.
    mapped_bytes: u64,
}

impl OpenFile {
    /// Whether the places can be read through the mapping, without waiting for the disk.
    pub fn is_resident(&self, places: Range<u64>) -> bool {
        places.end <= self.mapped_bytes && self.mapping.is_resident(places)
    }

    /// Frees the cached pages of these places. The kernel would keep those that are mapped.
    pub fn give_back(&self, places: Range<u64>) {
        self.mapping.let_go(places.start.min(self.mapped_bytes)..places.end.min(self.mapped_bytes));
        self.file.advise(places, Advice::Done);
    }
}

/// The directory of data files, and which of them are open.
pub struct DataFiles {
    files: Files,
    dir: PathBuf,
    cached: Mutex<VecDeque<Weak<DataFile>>>,
    buffers: Buffers,
    recent_syncs: AtomicU64,
    is_busy: AtomicBool,
    pub recycling: Recycling,
    pub metrics: StoreMetrics,
}

impl DataFiles {
    pub fn new(files: Files, dir: &Path) -> Arc<Self> {
        let (cached, buffers, recent_syncs, is_busy, recycling, metrics) = Default::default();
        Arc::new(Self {
            files,
            dir: dir.to_owned(),
            cached,
            buffers,
            recent_syncs,
            is_busy,
            recycling,
            metrics,
        })
    }

    pub fn note_sync(&self) {
        self.recent_syncs.fetch_add(1, Ordering::Relaxed);
    }

    /// Judges by the syncs since the last call, which comes five times a second. Slow syncs are few, but
    /// then one is nearly always awaited.
    pub fn review_traffic(&self, is_sync_awaited: bool) {
        let syncs = self.recent_syncs.swap(0, Ordering::Relaxed);
        self.is_busy.store(syncs >= BUSY_SYNCS || is_sync_awaited, Ordering::Relaxed);
        self.buffers.release_if_idle();
    }

    /// Names a data file, which need not exist yet.
    pub fn name(self: &Arc<Self>, header: Header) -> Arc<DataFile> {
        let path = segment_path(&self.dir, header.base);
        let (state, reported_place, damaged_place, mendings) = Default::default();
        Arc::new(DataFile {
            header,
            path,
            home: self.clone(),
            state,
            reported_place,
            damaged_place,
            mendings,
        })
    }

    fn admit(&self, file: &Arc<DataFile>) {
        let mut cached = self.cached.lock();
        cached.push_back(Arc::downgrade(file));
        let oldest = if cached.len() > MAX_CACHED_FILES { cached.pop_front() } else { None };
        drop(cached);
        if let Some(oldest) = oldest.and_then(|oldest| oldest.upgrade()) {
            let mut state = oldest.state.lock();
            let closed = if state.pinned { None } else { state.open.take() };
            // Unmapping can be slow, and readers of this file wait for the lock.
            drop(state);
            drop(closed);
        }
    }
}

#[derive(Default)]
struct State {
    open: Option<Arc<OpenFile>>,
    pinned: bool,
    /// A reply can hold a mapping long after the file was closed and opened again.
    mappings: Vec<Weak<dyn Mapping>>,
}

impl State {
    fn note_open(&mut self, open: &Arc<OpenFile>) {
        self.mappings.retain(|mapping| mapping.strong_count() > 0);
        self.mappings.push(Arc::downgrade(&open.mapping));
        self.open = Some(open.clone());
    }
}

pub struct DataFile {
    pub header: Header,
    pub path: PathBuf,
    home: Arc<DataFiles>,
    state: Mutex<State>,
    reported_place: AtomicU64,
    /// Of the latest damage that nobody has seen to. No entry is at zero.
    damaged_place: AtomicU64,
    /// How often peers were asked to mend it. A failure counts as the most.
    mendings: AtomicU64,
}

impl DataFile {
    /// Creates the file, durably, as the log's open segment.
    pub fn create(&self) -> Result<Arc<OpenFile>> {
        let draft = self.home.files.draft(&self.path)?;
        self.header.write(&draft)?;
        Seal::write(None, &draft)?;
        self.pin_for_writing(draft.finish(Purpose::SegmentBytes)?.install(Purpose::SegmentName)?)
    }

    pub fn pin_for_writing(&self, file: NamedFile) -> Result<Arc<OpenFile>> {
        let open =
            Arc::new(OpenFile { mapping: file.map(MAX_FILE_BYTES)?, mapped_bytes: MAX_FILE_BYTES, file });
        let mut state = self.state.lock();
        state.note_open(&open);
        state.pinned = true;
        Ok(open)
    }

    /// Keeps the file readable for those who hold it, whatever happens to its name.
    pub fn pin(self: &Arc<Self>) -> Result<()> {
        let open = self.open()?;
        let mut state = self.state.lock();
        (state.open, state.pinned) = (Some(open), true);
        Ok(())
    }

    /// Every mapping that is in use. Once the file is pinned, no more are made.
    pub fn mappings(&self) -> Vec<Weak<dyn Mapping>> {
        self.state.lock().mappings.clone()
    }

    /// Whether commits are competing for the disk.
    pub fn is_disk_busy(&self) -> bool {
        self.home.is_busy.load(Ordering::Relaxed)
    }

    pub fn buffers(&self) -> &Buffers {
        &self.home.buffers
    }

    pub fn recycling(&self) -> &Recycling {
        &self.home.recycling
    }

    pub fn metrics(&self) -> &StoreMetrics {
        &self.home.metrics
    }

    pub fn unpin(self: &Arc<Self>) {
        self.state.lock().pinned = false;
        self.home.admit(self);
    }

    pub fn if_open(&self) -> Option<Arc<OpenFile>> {
        self.state.try_lock()?.open.clone()
    }

    /// May wait for the disk.
    pub fn open(self: &Arc<Self>) -> Result<Arc<OpenFile>> {
        let mut state = self.state.lock();
        if let Some(open) = &state.open {
            return Ok(open.clone());
        }
        let file = self.home.files.open(&self.path, Access::Read)?;
        let mapped_bytes = file.size()?;
        let open = Arc::new(OpenFile { mapping: file.map(mapped_bytes)?, mapped_bytes, file });
        state.note_open(&open);
        drop(state);
        self.home.admit(self);
        Ok(open)
    }

    pub fn take_damage(&self) -> Option<Position> {
        let place = self.damaged_place.swap(0, Ordering::Relaxed);
        (place > 0).then(|| self.header.position_near(place))
    }

    pub fn note_mending(&self, has_helped: bool) {
        self.mendings.fetch_add(if has_helped { 1 } else { MAX_MENDINGS }, Ordering::Relaxed);
    }

    /// Whether there is still hope that a peer has what it has lost.
    pub fn is_mendable(&self) -> bool {
        self.header.is_original() && self.mendings.load(Ordering::Relaxed) < MAX_MENDINGS
    }

    pub fn damage(&self, place: u64, reason: impl ToString) -> StoreError {
        self.damaged_place.store(place, Ordering::Relaxed);
        let reason = format!("{} at byte {place} of the file", reason.to_string());
        StoreError::damaged(&self.path, Some(self.header.position_near(place)), reason)
    }

    /// Logs a failed read, once however often a consumer retries it.
    pub fn report(&self, place: u64, error: &StoreError) {
        self.metrics().damaged_reads.inc();
        if self.reported_place.swap(place, Ordering::Relaxed) != place {
            tracing::error!("{error}");
        }
    }
}
