//! The block that every file starts with: a magic, a format version, a body and a checksum.
//!
//! This framing never changes, so any version can tell a newer file from a damaged one. A block fills a
//! whole page, so rewriting one in place cannot harm its neighbours.

use bytes::{Buf, BufMut, TryGetError};

use super::error::{Result, StoreError};
use super::files::NamedFile;
use super::ids::is_possible_count;

pub const BLOCK_BYTES: u64 = 4096;
const CHECKED_BYTES: usize = BLOCK_BYTES as usize - 4;

/// What the reader of a body returns for fields that cannot be true.
pub const MALFORMED: TryGetError = TryGetError { requested: 0, available: 0 };

/// One kind of block.
pub struct Format {
    pub magic: [u8; 8],
    /// An older one is read as damage, so a derived file is rebuilt. Before that of any other file is raised, its
    /// reader must learn the older one.
    pub version: u32,
    /// What error messages call it.
    pub name: &'static str,
}

impl Format {
    pub fn encode(&self, write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut block = Vec::with_capacity(BLOCK_BYTES as usize);
        block.put_slice(&self.magic);
        block.put_u32_le(self.version);
        write_body(&mut block);
        assert!(block.len() <= CHECKED_BYTES, "the {} outgrew its block", self.name);
        block.resize(CHECKED_BYTES, 0);
        block.put_u32_le(crc32fast::hash(&block));
        block
    }

    /// Reads the file's `number`th block.
    pub fn read<T>(
        &self,
        file: &NamedFile,
        number: u64,
        read_body: impl FnOnce(&mut &[u8]) -> Result<T, TryGetError>,
    ) -> Result<T> {
        let damaged = |fault| StoreError::damaged(file.path(), None, format!("its {} {fault}", self.name));
        let range = number * BLOCK_BYTES..(number + 1) * BLOCK_BYTES;
        if file.size()? < range.end {
            return Err(damaged("is cut short"));
        }
        let block = file.read(range)?;
        let (checked, mut checksum) = block.split_at(CHECKED_BYTES);
        let Some(mut body) = checked.strip_prefix(&self.magic) else {
            return Err(damaged("has the wrong magic"));
        };
        if crc32fast::hash(checked) != checksum.get_u32_le() {
            return Err(damaged("fails its checksum"));
        }
        match body.get_u32_le() {
            version if version > self.version => Err(StoreError::Newer {
                path: file.path().to_owned(),
                what: format!("format version {version}; this one reads up to {}", self.version),
            }),
            version if version < self.version => Err(damaged("has a version that is no longer read")),
            _ => read_body(&mut body).map_err(|_| damaged("is malformed")),
        }
    }

    pub fn starts(&self, file: &NamedFile) -> Result<bool> {
        let length = self.magic.len() as u64;
        Ok(file.size()? >= length && file.read(0..length)? == self.magic)
    }
}

pub fn put_text(body: &mut Vec<u8>, text: &str) {
    body.put_u16_le(text.len() as u16);
    body.put_slice(text.as_bytes());
}

pub fn get_text(body: &mut &[u8]) -> Result<String, TryGetError> {
    let mut bytes = vec![0; body.try_get_u16_le()?.into()];
    body.try_copy_to_slice(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A position or a generation. One that cannot be makes its block malformed.
pub fn get_count(body: &mut &[u8]) -> Result<u64, TryGetError> {
    Some(body.try_get_u64_le()?).filter(|count| is_possible_count(*count)).ok_or(MALFORMED)
}

/// Turns damage or a bad sector into `None`, for files that can be rebuilt. Other errors stay errors.
pub fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(StoreError::Damaged { path, reason, .. }) => {
            tracing::warn!(path = path.to_str(), "not used: {reason}");
            Ok(None)
        }
        Err(StoreError::Io { action: "read", path, source }) => {
            tracing::warn!(path = path.to_str(), "not used: {source}");
            Ok(None)
        }
        other => other.map(Some),
    }
}
