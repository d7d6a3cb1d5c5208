//! The envelope around each record batch in the log. Its layout is in `docs/file-format.md`.
//!
//! The envelope's CRC-32 covers the envelope and the start of the batch, which Kafka's CRC-32C leaves
//! out. That start holds Kafka's checksum, so the two together cover every byte and bind one to the other.

use bytes::{Buf, BufMut};

use crate::batch::{self, Batch, Epoch, Marks, Offset, Stamp};
use crate::store::ids::is_possible_count;
use crate::store::{Position, QueueId};

/// Without marks.
pub const ENVELOPE_BYTES: usize = 35;
/// Enough of an entry to check any envelope, however long its header.
pub const MAX_CHECKED_BYTES: usize = u8::MAX as usize + batch::UNCHECKED_BYTES;

/// A record takes 7 bytes or more, so a batch's last offset delta needs no more bits than this.
pub const OFFSET_DELTA_BITS: u32 = 29;

const CHECKSUM_BYTES: usize = 4;
const HEADER_LENGTH_PLACE: usize = 8;
const POSITION_PLACE: usize = 11;
const TYPE_BATCH: u8 = 1;
const FLAG_UNIT_CONTINUES: u8 = 1;
const FLAG_IGNORABLE: u8 = 2;
const FLAG_KEYED: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub position: Position,
    pub queue: QueueId,
    pub epoch: Epoch,
    /// When it was appended. It never decreases along the log.
    pub time_ms: i64,
    /// The next entry belongs to the same unit.
    pub unit_continues: bool,
    pub marks: Marks,
}

impl Envelope {
    /// Appends a whole entry to `out`: this envelope, then the batch with its stamp.
    pub fn encode(&self, batch: &[u8], stamp: Stamp, out: &mut Vec<u8>) {
        let mut header = [0; ENVELOPE_BYTES];
        let mut fields = &mut header[CHECKSUM_BYTES..];
        let marks_bytes = self.marks.size_bytes();
        let header_bytes = ENVELOPE_BYTES + marks_bytes;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        fields.put_u32_le((header_bytes + batch.len()) as u32);
        fields.put_u8(header_bytes as u8);
        fields.put_u8(TYPE_BATCH);
        fields.put_u8(flag(self.unit_continues, FLAG_UNIT_CONTINUES) | flag(self.marks.is_keyed, FLAG_KEYED));
        fields.put_u64_le(self.position.0);
        fields.put_uint_le(self.queue.0, 6);
        fields.put_i32_le(self.epoch.0);
        fields.put_uint_le(self.time_ms as u64, 6);

        let start = out.len();
        out.extend_from_slice(&header);
        if marks_bytes > 0 {
            out.extend_from_slice(&self.marks.encode()[..marks_bytes]);
        }
        out.extend_from_slice(batch);
        let entry = &mut out[start..];
        stamp.apply(&mut entry[header_bytes..]);
        let checksum = crc32fast::hash(&entry[CHECKSUM_BYTES..header_bytes + batch::UNCHECKED_BYTES]);
        entry[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
    }
}

pub fn are_possible_offsets(first: Offset, last_delta: u32) -> bool {
    is_possible_count(first.0 as u64) && last_delta >> OFFSET_DELTA_BITS == 0
}

/// Why some bytes are not an entry that this version can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("an entry is cut short")]
    Short,
    #[error("an envelope fails its checksum")]
    Envelope,
    #[error("a record batch fails its checksum")]
    Batch,
    #[error("an entry belongs somewhere else")]
    Misplaced,
    #[error("an entry holds numbers that no broker writes")]
    Impossible,
    #[error("entry type {0}")]
    UnknownType(u8),
}

/// An envelope whose checksum holds, so its length can be trusted.
#[derive(Clone, Copy)]
pub struct Checked {
    pub envelope: Envelope,
    pub entry_bytes: usize,
    header_bytes: usize,
    entry_type: u8,
    ignorable: bool,
}

impl Checked {
    /// Reads the envelope that `bytes` start with.
    pub fn read(bytes: &[u8]) -> Result<Self, Fault> {
        let mut fields = bytes.get(..ENVELOPE_BYTES).ok_or(Fault::Short)?;
        let checksum = fields.get_u32_le();
        let entry_bytes = fields.get_u32_le() as usize;
        let header_bytes = fields.get_u8() as usize;
        if header_bytes < ENVELOPE_BYTES || entry_bytes < header_bytes {
            return Err(Fault::Envelope);
        }
        let checked_bytes = entry_bytes.min(header_bytes + batch::UNCHECKED_BYTES);
        if crc32fast::hash(bytes.get(CHECKSUM_BYTES..checked_bytes).ok_or(Fault::Short)?) != checksum {
            return Err(Fault::Envelope);
        }
        let (entry_type, flags) = (fields.get_u8(), fields.get_u8());
        let envelope = Envelope {
            position: Position(fields.get_u64_le()),
            queue: QueueId(fields.get_uint_le(6)),
            epoch: Epoch(fields.get_i32_le()),
            time_ms: fields.get_uint_le(6) as i64,
            unit_continues: flags & FLAG_UNIT_CONTINUES != 0,
            marks: Marks::decode(&bytes[ENVELOPE_BYTES..header_bytes], flags & FLAG_KEYED != 0),
        };
        Ok(Self { envelope, entry_bytes, header_bytes, entry_type, ignorable: flags & FLAG_IGNORABLE != 0 })
    }

    /// Of the batch in the entry that `bytes` start with. The envelope's checksum covers it.
    pub fn base_offset(&self, bytes: &[u8]) -> Option<Offset> {
        bytes.get(self.header_bytes..self.entry_bytes.min(bytes.len()))?.try_get_i64().ok().map(Offset)
    }

    /// Verifies the rest of the entry that `bytes` start with. `None` is an entry of a later version
    /// that may be skipped.
    pub fn batch<'a>(&self, bytes: &'a [u8]) -> Result<Option<Batch<'a>>, Fault> {
        let body = bytes.get(self.header_bytes..self.entry_bytes).ok_or(Fault::Short)?;
        match self.entry_type {
            TYPE_BATCH => {
                let batch = Batch::parse(body).ok().filter(Batch::crc_is_valid).ok_or(Fault::Batch)?;
                let is_possible = is_possible_count(self.envelope.position.0)
                    && are_possible_offsets(batch.base_offset(), batch.last_offset_delta() as u32);
                if is_possible { Ok(Some(batch)) } else { Err(Fault::Impossible) }
            }
            _ if self.ignorable => Ok(None),
            unknown => Err(Fault::UnknownType(unknown)),
        }
    }
}

/// What the start of an entry says, unchecked. It is a hint for finding entries among damaged bytes.
pub struct Claims {
    pub position: Position,
    /// By the envelope's length, and by the batch's.
    pub entry_bytes: [u64; 2],
}

impl Claims {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        // A batch opens with its base offset and its length, which counts neither.
        let start = bytes.first_chunk::<ENVELOPE_BYTES>()?;
        let counted_from = usize::from(start[HEADER_LENGTH_PLACE]) + 12;
        let by_envelope = u32::from_le_bytes(*start[CHECKSUM_BYTES..].first_chunk()?);
        let length = bytes.get(..counted_from).and_then(<[u8]>::last_chunk);
        let by_batch =
            length.map_or(0, |length| counted_from as u64 + u64::from(u32::from_be_bytes(*length)));
        let position = Position(u64::from_le_bytes(*start[POSITION_PLACE..].first_chunk()?));
        Some(Self { position, entry_bytes: [by_envelope.into(), by_batch] })
    }
}

/// A verified entry.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub envelope: Envelope,
    pub batch: Batch<'a>,
    /// Where in its data file the envelope starts.
    pub place: u64,
    /// The bytes of the envelope and the batch.
    pub size: usize,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Builder;

    const ENVELOPE: Envelope = Envelope {
        position: Position(0x0807_0605_0403_0201),
        queue: QueueId(0x1615_1413_1211),
        epoch: Epoch(0x2423_2221),
        time_ms: 0x3635_3433_3231,
        unit_continues: true,
        marks: Marks::NONE,
    };

    fn entry() -> Vec<u8> {
        let mut builder = Builder::new(7);
        builder.push(Some(b"key"), Some(b"value"));
        let mut entry = Vec::new();
        ENVELOPE.encode(
            &builder.finish(),
            Stamp { base_offset: Offset(9), epoch: ENVELOPE.epoch },
            &mut entry,
        );
        entry
    }

    #[test]
    fn the_layout_is_the_documented_one() {
        let entry = entry();
        let fields = [
            &[111, 0, 0, 0, 35, 1, 1][..],
            &[1, 2, 3, 4, 5, 6, 7, 8],
            &[0x11, 0x12, 0x13, 0x14, 0x15, 0x16],
            &[0x21, 0x22, 0x23, 0x24],
            &[0x31, 0x32, 0x33, 0x34, 0x35, 0x36],
        ];
        assert_eq!(entry[4..35], fields.concat());
        assert_eq!(entry[..4], crc32fast::hash(&entry[4..56]).to_le_bytes());
        let checked = Checked::read(&entry).unwrap();
        assert_eq!(checked.envelope, ENVELOPE);
        assert_eq!(checked.batch(&entry).unwrap().unwrap().base_offset(), Offset(9));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let entry = entry();
        let is_refused =
            |bytes: &[u8]| Checked::read(bytes).and_then(|checked| checked.batch(bytes)).is_err();
        for bit in 0..entry.len() * 8 {
            let mut flipped = entry.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(is_refused(&flipped), "bit {bit}");
        }
        assert!((0..entry.len()).all(|length| is_refused(&entry[..length])));
    }

    #[test]
    fn an_unknown_type_is_skipped_only_if_flagged_ignorable() {
        let read_with_flags = |flags| {
            let mut entry = entry();
            (entry[9], entry[10]) = (77, flags);
            let checksum = crc32fast::hash(&entry[4..56]);
            entry[..4].copy_from_slice(&checksum.to_le_bytes());
            Checked::read(&entry).unwrap().batch(&entry).map(|batch| batch.is_some())
        };
        assert_eq!(read_with_flags(0), Err(Fault::UnknownType(77)));
        assert_eq!(read_with_flags(FLAG_IGNORABLE), Ok(false));
    }
}
