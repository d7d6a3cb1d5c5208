//! A small file beside the store, in a directory of its own, that is only ever replaced whole. The controller has one.
//!
//! It is a block with the length and the checksum of the contents, and then those. The store need not be open, or exist.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::block::{BLOCK_BYTES, Format};
use super::directory::{self, Claim};
use super::error::{Result, StoreError};
use super::files::{Files, parent_of};
use super::fs::{Access, Fs};
use super::purpose::Purpose;
use crate::settings::StoreSettings;

/// It has its directory to itself until it is dropped.
pub struct SideFile {
    files: Files,
    path: PathBuf,
    format: Format,
    _claim: Claim,
}

impl SideFile {
    /// `name` is `DIRECTORY/FILE`, within the data directory.
    pub fn claim(
        fs: Arc<dyn Fs>,
        settings: &StoreSettings,
        name: &str,
        (magic, version): ([u8; 8], u32),
    ) -> Result<Self> {
        let (files, path) = (Files::new(fs), settings.root.join(name));
        directory::refuse_bad_restore(&files, settings)?;
        directory::refuse_foreign(&files, settings)?;
        files.ensure_dir(parent_of(&path), Purpose::SideDirectory)?;
        let _claim = directory::lock(&files, parent_of(&path))?;
        Ok(Self { files, path, format: Format { magic, version, name: "header" }, _claim })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it returns may be in the page cache alone.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.files.open_if_exists(&self.path, Access::Read)? else { return Ok(None) };
        let expected =
            self.format.read(&file, 0, |body| Ok((body.try_get_u64_le()?, body.try_get_u32_le()?)))?;
        let bytes = file.read(BLOCK_BYTES..file.size()?)?;
        match (bytes.len() as u64, crc32fast::hash(&bytes)) == expected {
            true => Ok(Some(bytes)),
            false => Err(StoreError::damaged(&self.path, None, "it fails its checksum")),
        }
    }

    pub fn replace(&self, bytes: &[u8]) -> Result<()> {
        let block = self.format.encode(|body| {
            body.put_u64_le(bytes.len() as u64);
            body.put_u32_le(crc32fast::hash(bytes));
        });
        let draft = self.files.draft(&self.path)?;
        draft.write_at(&[&block, bytes].concat(), 0)?;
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
