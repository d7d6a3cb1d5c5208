//! Copies of bytes that are about to leave the log, under `set-aside/`. Only an operator removes them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};

use super::Position;
use super::block::{BLOCK_BYTES, Format};
use super::error::{Result, StoreError};
use super::files::{Files, NamedFile};
use super::purpose::Purpose;

const FORMAT: Format = Format { magic: *b"TRNKcopy", version: 1, name: "header" };

pub fn dir(root: &Path) -> PathBuf {
    root.join("set-aside")
}

/// Keeps a copy of some places of a file, and returns its path.
pub fn keep(
    files: &Files,
    root: &Path,
    file: &NamedFile,
    places: Range<u64>,
    position: Position,
) -> Result<PathBuf> {
    let dir = dir(root);
    files.ensure_dir(&dir, Purpose::SetAsideDirectory)?;
    let taken = files.list(&dir)?;
    let mut names = (0..).map(|attempt| format!("{:020}.{attempt}", position.0));
    let name = names.find(|name| !taken.contains(name)).expect("the names never run out");
    let draft = files.draft(&dir.join(name))?;
    let mut checksum = crc32fast::Hasher::new();
    file.read_pieces(places.clone(), |bytes, at| {
        checksum.update(bytes);
        draft.write_at(bytes, BLOCK_BYTES + at - places.start)
    })?;
    let block = FORMAT.encode(|body| {
        body.put_u64_le(position.0);
        body.put_u64_le(places.end - places.start);
        body.put_u32_le(checksum.finalize());
    });
    draft.write_at(&block, 0)?;
    Ok(draft.finish(Purpose::SetAsideBytes)?.install(Purpose::SetAsideName)?.path().to_owned())
}

pub fn verify(file: &NamedFile) -> Result<()> {
    let (_, bytes, expected) = FORMAT
        .read(file, 0, |body| Ok((body.try_get_u64_le()?, body.try_get_u64_le()?, body.try_get_u32_le()?)))?;
    let (mut checksum, size) = (crc32fast::Hasher::new(), file.size()?);
    file.read_pieces(BLOCK_BYTES..size, |bytes, _| {
        checksum.update(bytes);
        Ok(())
    })?;
    match (size - BLOCK_BYTES, checksum.finalize()) == (bytes, expected) {
        true => Ok(()),
        false => Err(StoreError::damaged(file.path(), None, "it fails its checksum")),
    }
}
