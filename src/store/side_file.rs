//! A small file beside the store, in a directory of its own, that is only ever replaced whole. The controller has one.
//!
//! The store need not be open, or exist at all.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory::{self, Claim};
use super::error::{Result, StoreError};
use super::files::Files;
use super::fs::{Access, Fs};
use super::purpose::Purpose;
use crate::settings::StoreSettings;

/// It has its directory to itself until it is dropped.
pub struct SideFile {
    files: Files,
    path: PathBuf,
    _claim: Claim,
}

impl SideFile {
    /// `dir` is a name within the data directory.
    pub fn claim(fs: Arc<dyn Fs>, settings: &StoreSettings, dir: &str, name: &str) -> Result<Self> {
        let (files, dir) = (Files::new(fs), settings.root.join(dir));
        directory::refuse_bad_restore(&files, settings)?;
        directory::refuse_foreign(&files, settings)?;
        files.ensure_dir(&dir, Purpose::SideDirectory)?;
        let _claim = directory::lock(&files, &dir)?;
        Ok(Self { files, path: dir.join(name), _claim })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it returns may be in the page cache alone.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let file = self.files.open_if_exists(&self.path, Access::Read)?;
        file.map(|file| file.read(0..file.size()?)).transpose()
    }

    pub fn replace(&self, bytes: &[u8]) -> Result<()> {
        let draft = self.files.draft(&self.path)?;
        draft.write_at(bytes, 0)?;
        draft.finish(Purpose::SideBytes)?.install(Purpose::SideName).map(drop)
    }

    /// Whether a replacement failed for want of space or descriptors, and may be tried again.
    pub fn lacks_room(error: &StoreError) -> bool {
        let StoreError::Io { source, .. } = error else { return false };
        let is_shortage = matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            || matches!(source.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
        is_shortage && !error.is_fatal()
    }
}
