//! Decides whether one partition's part of a Produce request may be appended.
//!
//! The checks come in Kafka's order, so that a batch with several faults gets the error that Kafka gives.
//! An accepted batch has dense offsets and a true largest timestamp.

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::check_records::check_records;
use super::header::{self, MAGIC, UNCOUNTED_BYTES, at, attribute, get};
use super::{
    Batch, BatchError, Codec, HEADER_BYTES, Levels, Marking, Marks, Records, rewrite, set_max_timestamp,
};

/// The least that the length field says in any of Kafka's formats, the two retired ones included.
const MIN_LENGTH_BYTES: usize = 14;

/// What the topic and the request's version demand of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Rules<'a> {
    /// The limit on a batch as it is stored, so after compression.
    pub max_bytes: usize,
    /// The limit on each record of a compressed batch.
    pub max_decompressed_record_bytes: usize,
    pub allow_zstd: bool,
    /// The codec to store the batch in. `None` keeps the producer's.
    pub codec: Option<Codec>,
    pub levels: Levels,
    /// Whether the work of compressing is taken from the allowance too.
    pub charges_compression: bool,
    pub require_keys: bool,
    /// Whether the batch gets `now_ms` in place of the producer's timestamps.
    pub log_append_time: bool,
    pub now_ms: i64,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub marking: Marking<'a>,
    /// If keys are to be hashed, the seed for that.
    pub key_seed: Option<u64>,
    /// Whether a malformed time to live is refused. Elsewhere that header is the producer's own business.
    pub checks_ttl: bool,
    /// The limit on each record's content, where records are passed on one by one.
    pub max_content_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub code: ResponseError,
    pub message: String,
    /// The first records at fault: each one's index in the batch, and what is wrong with it.
    pub record_errors: Vec<(i32, String)>,
}

impl Rejection {
    #[cold]
    fn new(code: ResponseError, message: impl Into<String>) -> Rejection {
        Rejection { code, message: message.into(), record_errors: Vec::new() }
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Rejection {
        let code = match error {
            // The Java producer splits a batch and tries again on this code.
            BatchError::TooLarge { .. } => ResponseError::MessageTooLarge,
            // Kafka has no error of its own for these. The message gives the reason.
            BatchError::Undecodable { .. } | BatchError::UnknownCodec(_) => ResponseError::UnknownServerError,
            _ => ResponseError::InvalidRecord,
        };
        Rejection::new(code, format!("Invalid record batch: {error}."))
    }
}

pub(super) fn invalid<T>(message: impl Into<String>) -> Result<T, Rejection> {
    Err(Rejection::new(ResponseError::InvalidRecord, message))
}

fn corrupt<T>(message: impl Into<String>) -> Result<T, Rejection> {
    Err(Rejection::new(ResponseError::CorruptMessage, message))
}

/// Returns the batch to append, with its marks: the same bytes, or a copy if its codec, timestamps or offsets had
/// to change. What is decompressed is taken from the allowance, and a batch that exceeds it is too large.
/// The hashes of all its keys, or of none, are added to `key_hashes`.
pub fn validate(
    mut bytes: Bytes,
    rules: &Rules<'_>,
    allowance_bytes: &mut usize,
    key_hashes: &mut Vec<u32>,
) -> Result<(Bytes, Marks), Rejection> {
    bytes.truncate(only_batch_bytes(&bytes, rules)?);
    let batch = check_header(&bytes, rules)?;
    let records = Records::within(batch, allowance_bytes)?;
    let found = check_records(batch, &records, rules, key_hashes)?;

    let max_timestamp_ms = if rules.log_append_time { rules.now_ms } else { found.max_timestamp_ms };
    let codec = rules.codec.unwrap_or(batch.codec());
    let mut corrected = if !found.offsets_are_dense || codec != batch.codec() {
        if rules.charges_compression {
            charge(records.plain_bytes().saturating_mul(codec.cost(rules.levels)), allowance_bytes)?;
        }
        let recoded = rewrite::recode(batch, &records, codec, rules.levels)?;
        check_size(recoded.len(), rules)?;
        recoded
    } else if (batch.max_timestamp_ms(), batch.is_log_append_time())
        != (max_timestamp_ms, rules.log_append_time)
    {
        bytes.to_vec()
    } else {
        drop(records);
        return Ok((bytes, found.marks));
    };
    set_max_timestamp(&mut corrected, max_timestamp_ms, rules.log_append_time);
    Ok((corrected.into(), found.marks))
}

fn charge(cost_bytes: usize, allowance_bytes: &mut usize) -> Result<(), BatchError> {
    let limit_bytes = *allowance_bytes;
    *allowance_bytes = limit_bytes.saturating_sub(cost_bytes);
    if cost_bytes > limit_bytes { Err(BatchError::TooLarge { limit_bytes }) } else { Ok(()) }
}

/// Refuses a length or a magic that no batch can have. In Kafka that fails every partition of the request, and so
/// does an unknown codec that it meets when it looks for zstd.
pub fn check_start(bytes: &[u8], looks_for_zstd: bool) -> Result<(), Rejection> {
    if first_batch_bytes(bytes)?.is_some() && looks_for_zstd && bytes[at::MAGIC].cast_signed() == MAGIC {
        let codec = header::attributes(bytes) & attribute::CODEC;
        if codec > Codec::Zstd as u16 {
            return Err(BatchError::UnknownCodec(codec).into());
        }
    }
    Ok(())
}

/// Whether the bytes pass the checks that Kafka makes before it looks at a partition or a transaction.
pub fn is_framed(bytes: &[u8], rules: &Rules<'_>) -> bool {
    only_batch_bytes(bytes, rules).is_ok()
}

/// The size of the one whole batch that the bytes must hold. Like Kafka, ignores part of a batch after it.
fn only_batch_bytes(bytes: &[u8], rules: &Rules<'_>) -> Result<usize, Rejection> {
    let Some(size_bytes) = first_batch_bytes(bytes)? else {
        return invalid("A Produce request must have one whole record batch for each partition.");
    };
    let magic = bytes[at::MAGIC].cast_signed();
    if magic != MAGIC {
        return Err(BatchError::WrongMagic(magic).into());
    }
    if !rules.allow_zstd && header::attributes(bytes) & attribute::CODEC == Codec::Zstd as u16 {
        let message = "Compression with zstd needs version 7 or later of the Produce request.";
        return Err(Rejection::new(ResponseError::UnsupportedCompressionType, message));
    }
    if first_batch_bytes(&bytes[size_bytes..])?.is_some() {
        return invalid("A Produce request must have only one record batch for each partition.");
    }
    Ok(size_bytes)
}

/// The size of the batch, in any format, that the bytes start with, if all of it is there.
fn first_batch_bytes(bytes: &[u8]) -> Result<Option<usize>, Rejection> {
    if bytes.len() < UNCOUNTED_BYTES {
        return Ok(None);
    }
    let length = i32::from_be_bytes(get(bytes, at::LENGTH));
    let Ok(length_bytes @ MIN_LENGTH_BYTES..) = usize::try_from(length) else {
        return corrupt(format!("A record batch cannot be {length} bytes long."));
    };
    match bytes.get(at::MAGIC).map(|magic| magic.cast_signed()) {
        None | Some(0..=MAGIC) => {
            Ok(Some(UNCOUNTED_BYTES + length_bytes).filter(|&size| size <= bytes.len()))
        }
        Some(magic) => corrupt(format!("No format of record batch has magic {magic}.")),
    }
}

fn check_size(size_bytes: usize, rules: &Rules<'_>) -> Result<(), Rejection> {
    if size_bytes <= rules.max_bytes {
        return Ok(());
    }
    let message =
        format!("The record batch has {size_bytes} bytes, and max.message.bytes is {}.", rules.max_bytes);
    Err(Rejection::new(ResponseError::MessageTooLarge, message))
}

fn check_header<'a>(bytes: &'a [u8], rules: &Rules<'_>) -> Result<Batch<'a>, Rejection> {
    let base_offset = i64::from_be_bytes(get(bytes, at::BASE_OFFSET));
    if base_offset != 0 {
        return invalid(format!("The record batch's base offset must be 0, not {base_offset}."));
    }
    check_size(bytes.len(), rules)?;
    if bytes.len() < HEADER_BYTES {
        return corrupt("The record batch is shorter than its header.");
    }
    if !header::crc_is_valid(bytes) {
        return corrupt("The record batch does not match its CRC.");
    }

    let batch = Batch::parse(bytes)?;
    let (count, span) = (batch.record_count(), i64::from(batch.last_offset_delta()) + 1);
    if count <= 0 {
        return invalid(format!("The record batch's count of records must be positive, not {count}."));
    }
    if span != i64::from(count) {
        return invalid(format!("The record batch declares {count} records but spans {span} offsets."));
    }
    if batch.is_control() {
        return invalid("Clients may not write control records.");
    }
    if batch.producer_id() >= 0 && batch.base_sequence() < 0 {
        let sequence = batch.base_sequence();
        return invalid(format!("The record batch has a producer id, and the negative sequence {sequence}."));
    }
    Ok(batch)
}
