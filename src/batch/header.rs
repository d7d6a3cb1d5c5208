//! The fixed header of a batch: reading its fields, and patching the few that a broker owns.

use std::fmt;

use super::{BatchError, Codec, Epoch, Levels, Offset, Records};

pub const HEADER_BYTES: usize = 61;
/// The prefix that Kafka's CRC leaves out: base offset, length, epoch, magic and the CRC itself.
pub const UNCHECKED_BYTES: usize = 21;
/// The prefix that the length field does not count.
pub(super) const UNCOUNTED_BYTES: usize = 12;
pub(super) const MAGIC: i8 = 2;
pub(super) const NO_TIMESTAMP: i64 = -1;

/// Where each big-endian field starts.
pub(super) mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

/// The bits of the attributes field.
pub(super) mod attribute {
    pub const CODEC: u16 = 0x07;
    pub const LOG_APPEND_TIME: u16 = 0x08;
    pub const TRANSACTIONAL: u16 = 0x10;
    pub const CONTROL: u16 = 0x20;
    pub const DELETE_HORIZON: u16 = 0x40;
}

/// Exactly one batch, whose header is known to be whole. Its checksum and records are checked on request.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    bytes: &'a [u8],
    codec: Codec,
}

impl<'a> Batch<'a> {
    /// Checks the length, the magic and the codec's number.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Batch<'a>, BatchError> {
        if bytes.len() < HEADER_BYTES {
            return Err(BatchError::TooShort(bytes.len()));
        }
        let declared_bytes = i64::from(i32::from_be_bytes(get(bytes, at::LENGTH))) + UNCOUNTED_BYTES as i64;
        if declared_bytes != bytes.len() as i64 {
            return Err(BatchError::WrongLength { declared_bytes, actual_bytes: bytes.len() });
        }
        match bytes[at::MAGIC].cast_signed() {
            MAGIC => Ok(Batch { bytes, codec: Codec::from_id(attributes(bytes) & attribute::CODEC)? }),
            magic => Err(BatchError::WrongMagic(magic)),
        }
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn crc_is_valid(&self) -> bool {
        crc_is_valid(self.bytes)
    }

    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(get(self.bytes, at::BASE_OFFSET)))
    }

    /// The end of the batch's range, whether or not compaction has left a record there.
    pub fn last_offset(&self) -> Offset {
        self.base_offset().plus(self.last_offset_delta().into())
    }

    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(get(self.bytes, at::LAST_OFFSET_DELTA))
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(i32::from_be_bytes(get(self.bytes, at::EPOCH)))
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    pub fn is_log_append_time(&self) -> bool {
        self.has(attribute::LOG_APPEND_TIME)
    }

    pub fn is_transactional(&self) -> bool {
        self.has(attribute::TRANSACTIONAL)
    }

    pub fn is_control(&self) -> bool {
        self.has(attribute::CONTROL)
    }

    /// What the records' timestamps are relative to: the first one's, or else the delete horizon.
    pub(super) fn base_timestamp_ms(&self) -> i64 {
        i64::from_be_bytes(get(self.bytes, at::BASE_TIMESTAMP))
    }

    pub fn max_timestamp_ms(&self) -> i64 {
        i64::from_be_bytes(get(self.bytes, at::MAX_TIMESTAMP))
    }

    /// When the batch's tombstones or marker may go, once compaction has decided that.
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        self.has(attribute::DELETE_HORIZON).then(|| self.base_timestamp_ms())
    }

    /// Negative if the producer is not idempotent.
    pub fn producer_id(&self) -> i64 {
        i64::from_be_bytes(get(self.bytes, at::PRODUCER_ID))
    }

    pub fn producer_epoch(&self) -> i16 {
        i16::from_be_bytes(get(self.bytes, at::PRODUCER_EPOCH))
    }

    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(get(self.bytes, at::BASE_SEQUENCE))
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(get(self.bytes, at::RECORD_COUNT))
    }

    /// Borrows uncompressed records, and decompresses others, up to [`super::MAX_DECOMPRESSED_BYTES`].
    pub fn records(&self) -> Result<Records<'a>, BatchError> {
        Records::of(*self)
    }

    fn has(&self, bit: u16) -> bool {
        attributes(self.bytes) & bit != 0
    }
}

/// Leaves the records out: they are users' data.
impl fmt::Debug for Batch<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Batch")
            .field("offsets", &(self.base_offset().0..=self.last_offset().0))
            .field("epoch", &self.epoch().0)
            .field("record_count", &self.record_count())
            .field("codec", &self.codec)
            .field("size_bytes", &self.bytes.len())
            .finish_non_exhaustive()
    }
}

/// What the broker writes into a batch when it gives the batch its place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub base_offset: Offset,
    pub epoch: Epoch,
}

impl Stamp {
    /// Patches a batch, or just its first [`UNCHECKED_BYTES`]. The CRC covers neither field.
    pub fn apply(&self, batch: &mut [u8]) {
        put(batch, at::BASE_OFFSET, self.base_offset.0.to_be_bytes());
        put(batch, at::EPOCH, self.epoch.0.to_be_bytes());
    }
}

/// Sets the largest timestamp and the timestamp type of a whole batch, and redoes its CRC.
pub fn set_max_timestamp(bytes: &mut [u8], timestamp_ms: i64, log_append_time: bool) {
    let bits = if log_append_time { attribute::LOG_APPEND_TIME } else { 0 };
    set_attributes(bytes, attribute::LOG_APPEND_TIME, bits);
    put(bytes, at::MAX_TIMESTAMP, timestamp_ms.to_be_bytes());
    put_crc(bytes);
}

/// Makes a batch whose records all have one timestamp ready to be sent again, as a new one.
pub fn reissue(bytes: &mut [u8], base_sequence: i32, timestamp_ms: i64) {
    put(bytes, at::BASE_SEQUENCE, base_sequence.to_be_bytes());
    put(bytes, at::BASE_TIMESTAMP, timestamp_ms.to_be_bytes());
    put(bytes, at::MAX_TIMESTAMP, timestamp_ms.to_be_bytes());
    put_crc(bytes);
}

/// Takes the first batch off a run of them, unless it is cut short, as the last in a Fetch reply may be.
pub fn take_batch<'a>(run: &mut &'a [u8]) -> Option<Result<Batch<'a>, BatchError>> {
    let length = i32::from_be_bytes(get(run.get(..UNCOUNTED_BYTES)?, at::LENGTH));
    run.split_off(..UNCOUNTED_BYTES + length.max(0) as usize).map(Batch::parse)
}

/// The whole batches that a run starts with.
pub fn batches_in(mut run: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    std::iter::from_fn(move || take_batch(&mut run)?.ok())
}

/// Turns a header followed by plain records into a batch: compresses, then sets the length and the CRC.
pub(super) fn seal(mut bytes: Vec<u8>, codec: Codec, levels: Levels) -> Vec<u8> {
    if codec != Codec::None {
        let (header, records) = bytes.split_at(HEADER_BYTES);
        bytes = codec.compress(records, levels, header.to_vec());
    }
    let length = i32::try_from(bytes.len() - UNCOUNTED_BYTES).expect("a batch is smaller than 2 GiB");
    put(&mut bytes, at::LENGTH, length.to_be_bytes());
    set_attributes(&mut bytes, attribute::CODEC, codec as u16);
    put_crc(&mut bytes);
    bytes
}

pub(super) fn crc_is_valid(bytes: &[u8]) -> bool {
    crc_fast::crc32_iscsi(&bytes[UNCHECKED_BYTES..]) == u32::from_be_bytes(get(bytes, at::CRC))
}

pub(super) fn put_crc(bytes: &mut [u8]) {
    let crc = crc_fast::crc32_iscsi(&bytes[UNCHECKED_BYTES..]);
    put(bytes, at::CRC, crc.to_be_bytes());
}

#[inline]
pub(super) fn attributes(bytes: &[u8]) -> u16 {
    u16::from_be_bytes(get(bytes, at::ATTRIBUTES))
}

pub(super) fn set_attributes(bytes: &mut [u8], mask: u16, bits: u16) {
    put(bytes, at::ATTRIBUTES, (attributes(bytes) & !mask | bits).to_be_bytes());
}

#[inline]
pub(super) fn get<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the caller has checked the length")
}

#[inline]
pub(super) fn put<const N: usize>(bytes: &mut [u8], at: usize, field: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&field);
}
