//! The checkpoint file's framing: a header, then checksummed frames in groups that each end in a commit.
//!
//! A group counts only if its commit and every frame before it are whole. So appending one is atomic, and
//! damage anywhere falls back to an earlier checkpoint, never to a wrong one.

use std::ops::Range;

use bytes::{Buf, BufMut};

use crate::store::block::{BLOCK_BYTES, Format};
use crate::store::error::{Result, StoreError};
use crate::store::files::{Appender, NamedFile};

const FORMAT: Format = Format { magic: *b"TRNKckpt", version: 2, name: "header" };
const FRAME_HEADER_BYTES: u64 = 13;
/// A frame ends at the first item boundary past this.
pub const FRAME_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Records = 1,
    Queues = 2,
    Entries = 3,
    Commit = 4,
}

pub struct Frame {
    pub kind: Kind,
    pub payload: Range<u64>,
}

pub fn write_header(file: &NamedFile, disk_id: u128) -> Result<Appender> {
    file.write_at(&FORMAT.encode(|body| body.put_u128_le(disk_id)), 0)?;
    Ok(Appender::at(BLOCK_BYTES))
}

fn checksum(length_and_kind: &[u8], payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(length_and_kind);
    hasher.update(payload);
    hasher.finalize()
}

pub fn write(file: &NamedFile, appender: &mut Appender, kind: Kind, payload: &[u8]) -> Result<()> {
    let mut header = Vec::new();
    header.put_u64_le(payload.len() as u64);
    header.put_u8(kind as u8);
    header.put_u32_le(checksum(&header, payload));
    appender.append(file, &header)?;
    payload.chunks(FRAME_BYTES).try_for_each(|piece| appender.append(file, piece))
}

/// Verifies the file, and lists the frames of its whole groups. There is at least one.
pub fn list(file: &NamedFile, disk_id: u128) -> Result<Vec<Frame>> {
    if FORMAT.read(file, 0, |body| body.try_get_u128_le())? != disk_id {
        return Err(StoreError::damaged(file.path(), None, "it was made for another data directory"));
    }
    let (mut frames, mut place, size) = (Vec::new(), BLOCK_BYTES, file.size()?);
    while let Some(frame) = read(file, place, size)? {
        place = frame.payload.end;
        frames.push(frame);
    }
    let last_commit = frames.iter().rposition(|frame| frame.kind == Kind::Commit);
    frames.truncate(
        1 + last_commit.ok_or_else(|| StoreError::damaged(file.path(), None, "it fails its checksum"))?,
    );
    Ok(frames)
}

fn read(file: &NamedFile, place: u64, size: u64) -> Result<Option<Frame>> {
    let start = place + FRAME_HEADER_BYTES;
    if start > size {
        return Ok(None);
    }
    let header = file.read(place..start)?;
    let mut fields = &header[..];
    let (length, kind, expected) = (fields.get_u64_le(), fields.get_u8(), fields.get_u32_le());
    let kinds = [Kind::Records, Kind::Queues, Kind::Entries, Kind::Commit];
    let Some(kind) = kinds.into_iter().find(|known| *known as u8 == kind && length <= size - start) else {
        return Ok(None);
    };
    let payload = start..start + length;
    Ok((checksum(&header[..9], &file.read(payload.clone())?) == expected).then_some(Frame { kind, payload }))
}
