//! The two blocks at the start of a segment's data file: its header, written once, and its seal.
//!
//! The seal is the only part of the log that is rewritten in place. It has a block of its own, so a
//! torn seal leaves the header whole.

use bytes::{Buf, BufMut};

use crate::store::Position;
use crate::store::block::{BLOCK_BYTES, Format, MALFORMED, get_count};
use crate::store::error::Result;
use crate::store::files::NamedFile;
use crate::store::meta::LogId;
use crate::store::purpose::Purpose;

const HEADER: Format = Format { magic: *b"TRNKsegm", version: 1, name: "header" };
const SEAL: Format = Format { magic: *b"TRNKseal", version: 1, name: "seal" };

/// Where a data file's first entry starts.
pub const FIRST_PLACE: u64 = 2 * BLOCK_BYTES;
/// The ConsumeQueue keeps a place in 32 bits.
pub const MAX_FILE_BYTES: u64 = u32::MAX as u64;

pub fn is_segment(file: &NamedFile) -> Result<bool> {
    HEADER.starts(file)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub log: LogId,
    pub base: Position,
    /// Zero as first written. A rewrite has a higher one than every file that it covers.
    pub generation: u64,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        HEADER.encode(|body| {
            self.log.put(body);
            body.put_u64_le(self.base.0);
            body.put_u64_le(self.generation);
        })
    }

    pub fn write(&self, file: &NamedFile) -> Result<()> {
        file.write_at(&self.encode(), 0)
    }

    pub fn read(file: &NamedFile) -> Result<Self> {
        HEADER.read(file, 0, |body| {
            let log = LogId::get(body)?;
            Ok(Self { log, base: Position(get_count(body)?), generation: get_count(body)? })
        })
    }

    /// Whether entries lie in the order of their positions with none missing, so that each gives the
    /// other: see [`Header::place_of`].
    pub fn is_original(&self) -> bool {
        self.generation == 0
    }

    pub fn place_of(&self, position: Position) -> u64 {
        debug_assert!(self.is_original());
        FIRST_PLACE + position.since(self.base)
    }

    /// Where to scan from so as to miss nothing at or after `position`.
    pub fn place_near(&self, position: Position) -> u64 {
        if self.is_original() { self.place_of(position) } else { FIRST_PLACE }
    }

    /// The position of the entry at `place`. In a rewritten file, only the segment's own is known.
    pub fn position_near(&self, place: u64) -> Position {
        if self.is_original() { self.base.plus(place.saturating_sub(FIRST_PLACE)) } else { self.base }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    /// The first position of the next segment.
    pub end: Position,
    /// Where in the file the entries end.
    pub end_place: u64,
}

impl Seal {
    /// `None` marks a segment that is still open.
    pub fn encode(seal: Option<Self>) -> Vec<u8> {
        SEAL.encode(|body| {
            body.put_u8(seal.is_some().into());
            body.put_u64_le(seal.map_or(0, |seal| seal.end.0));
            body.put_u64_le(seal.map_or(0, |seal| seal.end_place));
        })
    }

    pub fn write(seal: Option<Self>, file: &NamedFile) -> Result<()> {
        file.write_at(&Self::encode(seal), BLOCK_BYTES)
    }

    pub fn read(file: &NamedFile) -> Result<Option<Self>> {
        SEAL.read(file, 1, |body| {
            let is_sealed = body.try_get_u8()? != 0;
            let seal = Self { end: Position(get_count(body)?), end_place: body.try_get_u64_le()? };
            if seal.end_place > MAX_FILE_BYTES { Err(MALFORMED) } else { Ok(is_sealed.then_some(seal)) }
        })
    }

    /// Seals an original segment whose successor is durable, and gives back the space reserved in it.
    pub fn close(header: &Header, end: Position, file: &NamedFile) -> Result<Self> {
        let seal = Self { end, end_place: header.place_of(end) };
        file.set_size(seal.end_place)?;
        Self::write(Some(seal), file)?;
        file.sync(Purpose::Seal)?;
        Ok(seal)
    }
}

/// The sealed data file that an index was made from.
#[derive(Clone, PartialEq, Eq)]
pub struct Origin {
    pub header: Header,
    pub seal: Seal,
}

impl Origin {
    pub fn put(&self, body: &mut Vec<u8>) {
        let Self { header, seal } = self;
        header.log.put(body);
        for number in [header.base.0, header.generation, seal.end.0, seal.end_place] {
            body.put_u64_le(number);
        }
    }

    pub fn get(body: &mut &[u8]) -> Result<Self, bytes::TryGetError> {
        let log = LogId::get(body)?;
        let header =
            Header { log, base: Position(body.try_get_u64_le()?), generation: body.try_get_u64_le()? };
        let seal = Seal { end: Position(body.try_get_u64_le()?), end_place: body.try_get_u64_le()? };
        Ok(Self { header, seal })
    }
}
