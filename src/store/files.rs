//! Files that know their names, and the one way to put a new file in place.
//!
//! A new file is written as a [`Draft`] under a temporary name, synced, renamed and its directory synced.
//! So a file that has its final name is whole, and a draft found at start is always safe to remove.

use std::io::{self, ErrorKind};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::Position;
use super::error::{Result, StoreError};
use super::fs::{Access, Advice, Buffers, File, Fs, Mapping, Space};
use super::purpose::Purpose;

const DRAFT_SUFFIX: &str = ".draft";
const SCRATCH_NAME: &str = "scratch.draft";
const COPY_BYTES: u64 = 1 << 20;
/// A commit may have to wait for one such write.
const APPEND_BYTES: usize = 256 << 10;

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io { action, path: path.to_owned(), source }
}

fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_io(ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file in `dir` that belongs to the segment that starts at `base`.
pub fn segment_path(dir: &Path, base: Position) -> PathBuf {
    dir.join(format!("{:020}", base.0))
}

pub fn segment_base(name: &str) -> Option<Position> {
    let is_ours = name.len() == 20 && name.bytes().all(|byte| byte.is_ascii_digit());
    name.parse().ok().filter(|_| is_ours).map(Position)
}

#[derive(Clone)]
pub struct Files(Arc<dyn Fs>);

impl Files {
    pub fn new(fs: Arc<dyn Fs>) -> Self {
        Self(fs)
    }

    pub fn open(&self, path: &Path, access: Access) -> Result<NamedFile> {
        let file = self.0.open(path, access).map_err(failed("open", path))?;
        Ok(NamedFile { file, path: path.to_owned(), files: self.clone() })
    }

    pub fn open_if_exists(&self, path: &Path, access: Access) -> Result<Option<NamedFile>> {
        if_found(self.open(path, access))
    }

    /// The names in a directory; none if it does not exist.
    pub fn list(&self, dir: &Path) -> Result<Vec<String>> {
        Ok(if_found(self.0.list(dir).map_err(failed("list", dir)))?.unwrap_or_default())
    }

    pub fn is_same_dir(&self, one: &Path, other: &Path) -> bool {
        self.0.is_same_dir(one, other)
    }

    /// The first positions of the segments that have a file in `dir`, in order.
    pub fn list_segments(&self, dir: &Path) -> Result<Vec<Position>> {
        let mut bases: Vec<_> = self.list(dir)?.iter().filter_map(|name| segment_base(name)).collect();
        bases.sort_unstable();
        Ok(bases)
    }

    /// Returns whether there was such a file.
    pub fn remove(&self, path: &Path) -> Result<bool> {
        Ok(if_found(self.0.remove(path).map_err(failed("remove", path)))?.is_some())
    }

    /// Removes the files in `dir` of the segments whose first positions are chosen, in order.
    pub fn remove_segments(&self, dir: &Path, is_chosen: impl Fn(Position) -> bool) -> Result<()> {
        let mut bases = self.list_segments(dir)?.into_iter().filter(|base| is_chosen(*base));
        bases.try_for_each(|base| self.remove(&segment_path(dir, base)).map(drop))
    }

    /// Within one directory.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.rename(from, to).map_err(failed("rename", from))
    }

    pub fn has_dir(&self, dir: &Path) -> Result<bool> {
        Ok(if_found(self.0.list(dir).map_err(failed("list", dir)))?.is_some())
    }

    pub fn remove_draft_of(&self, path: &Path) -> Result<bool> {
        self.remove(&draft_path(path))
    }

    pub fn remove_segment_drafts(&self, dir: &Path) -> Result<()> {
        for name in self.list(dir)? {
            if name.strip_suffix(DRAFT_SUFFIX).and_then(segment_base).is_some() || name == SCRATCH_NAME {
                self.remove(&dir.join(name))?;
            }
        }
        Ok(())
    }

    /// Only in a test is any sync left out.
    pub fn omits(&self, _purpose: Purpose) -> bool {
        #[cfg(feature = "unstable")]
        return self.0.omits(_purpose);
        #[cfg(not(feature = "unstable"))]
        false
    }

    pub fn sync_dir(&self, dir: &Path, purpose: Purpose) -> Result<()> {
        if self.omits(purpose) { Ok(()) } else { self.0.sync_dir(dir).map_err(failed("sync", dir)) }
    }

    /// Returns whether it is new. Its name is durable once its parent has been synced.
    pub fn create_dir(&self, dir: &Path) -> Result<bool> {
        match self.0.create_dir(dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|()| true).map_err(failed("create", dir)),
        }
    }

    /// Creates a directory and its missing parents, durably.
    ///
    /// A run that was killed may have made one and not synced it. That can only be the deepest that exists.
    pub fn ensure_dir(&self, dir: &Path, purpose: Purpose) -> Result<()> {
        let parent = parent_of(dir);
        if parent != dir && if_found(self.space(dir)).is_ok_and(|found| found.is_none()) {
            self.ensure_dir(parent, purpose)?;
        }
        let is_new = self.create_dir(dir)?;
        // The parent of a directory that an operator made need not be readable, or on a file system that syncs.
        let excuses = [ErrorKind::PermissionDenied, ErrorKind::InvalidInput, ErrorKind::ReadOnlyFilesystem];
        match self.sync_dir(parent, purpose) {
            Err(error) if !is_new && excuses.into_iter().any(|kind| error.is_io(kind)) => Ok(()),
            other => other,
        }
    }

    pub fn lock(&self, path: &Path) -> Result<Box<dyn std::any::Any + Send + Sync>> {
        self.0.lock(path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => StoreError::Locked { path: parent_of(path).to_owned() },
            _ => failed("lock", path)(error),
        })
    }

    pub fn space(&self, dir: &Path) -> Result<Space> {
        self.0.space(dir).map_err(failed("measure", dir))
    }

    /// A file without a name, which goes when it is dropped. Only one may be made in a directory at a time.
    pub fn scratch(&self, dir: &Path) -> Result<NamedFile> {
        let file = self.open(&dir.join(SCRATCH_NAME), Access::Create)?;
        self.remove(file.path()).map(|_| file)
    }

    /// Starts a file that will replace whatever is at `path`.
    pub fn draft(&self, path: &Path) -> Result<Draft> {
        let file = self.open(&draft_path(path), Access::Create)?;
        let name = DraftName { files: self.clone(), path: Some(file.path.clone()) };
        Ok(Draft { file, name, target: path.to_owned() })
    }
}

fn draft_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(DRAFT_SUFFIX);
    name.into()
}

pub struct NamedFile {
    file: Box<dyn File>,
    path: PathBuf,
    files: Files,
}

impl NamedFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(failed("measure", &self.path))
    }

    pub fn has_name(&self) -> Result<bool> {
        self.file.has_name().map_err(failed("measure", &self.path))
    }

    pub fn read_at(&self, buffer: &mut [u8], at: u64) -> Result<()> {
        self.file.read_at(buffer, at).map_err(failed("read", &self.path))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.file.read(range).map_err(failed("read", &self.path))
    }

    pub fn read_direct(
        &self,
        ranges: &[Range<u64>],
        max_running_bytes: usize,
        buffers: &Buffers,
        each: &mut dyn FnMut(usize, Bytes),
    ) {
        self.file.read_direct(ranges, max_running_bytes, buffers, each);
    }

    /// Reads a range of any size piece by piece, and gives each piece's place with it.
    pub fn read_pieces(
        &self,
        range: Range<u64>,
        mut each: impl FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        for at in range.clone().step_by(COPY_BYTES as usize) {
            each(&self.read(at..range.end.min(at + COPY_BYTES))?, at)?;
        }
        Ok(())
    }

    pub fn write_at(&self, bytes: &[u8], at: u64) -> Result<()> {
        self.file.write_at(bytes, at).map_err(failed("write", &self.path))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.file.set_size(size).map_err(failed("resize", &self.path))
    }

    pub fn allocate(&self, range: Range<u64>) -> Result<()> {
        self.file.allocate(range).map_err(failed("reserve space for", &self.path))
    }

    pub fn sync(&self, purpose: Purpose) -> Result<()> {
        if self.files.omits(purpose) { Ok(()) } else { self.file.sync().map_err(failed("sync", &self.path)) }
    }

    pub fn advise(&self, range: Range<u64>, advice: Advice) {
        self.file.advise(range, advice);
    }

    pub fn map(&self, size: u64) -> Result<Arc<dyn Mapping>> {
        self.file.map(size).map_err(failed("map", &self.path))
    }
}

/// A file that is being written. Dropping it removes it.
pub struct Draft {
    file: NamedFile,
    name: DraftName,
    target: PathBuf,
}

struct DraftName {
    files: Files,
    path: Option<PathBuf>,
}

impl Drop for DraftName {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // If this fails, the next start removes it.
            let _ = self.files.remove(path);
        }
    }
}

impl Deref for Draft {
    type Target = NamedFile;

    fn deref(&self) -> &NamedFile {
        &self.file
    }
}

impl Draft {
    pub fn finish(self, purpose: Purpose) -> Result<Finished> {
        self.file.sync(purpose).map(|()| Finished(self))
    }
}

/// A draft whose bytes are durable.
pub struct Finished(Draft);

impl Finished {
    /// Gives the file its final name, durably.
    pub fn install(self, purpose: Purpose) -> Result<NamedFile> {
        let Draft { file, mut name, target } = self.0;
        file.files.rename(&file.path, &target)?;
        name.path = None;
        file.files.sync_dir(parent_of(&target), purpose)?;
        Ok(NamedFile { path: target, ..file })
    }
}

/// Writes a file from front to back in large pieces.
pub struct Appender {
    buffer: Vec<u8>,
    buffer_at: u64,
}

impl Appender {
    pub fn at(place: u64) -> Self {
        Self { buffer: Vec::new(), buffer_at: place }
    }

    /// Where the next byte goes.
    pub fn place(&self) -> u64 {
        self.buffer_at + self.buffer.len() as u64
    }

    pub fn append(&mut self, file: &NamedFile, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= APPEND_BYTES { self.flush(file) } else { Ok(()) }
    }

    pub fn flush(&mut self, file: &NamedFile) -> Result<()> {
        if !self.buffer.is_empty() {
            file.write_at(&self.buffer, self.buffer_at)?;
            // A steady trickle disturbs the log's syncs less than one burst at the end.
            file.advise(self.buffer_at..self.place(), Advice::WillSync);
            self.buffer_at = self.place();
            self.buffer.clear();
        }
        Ok(())
    }
}
