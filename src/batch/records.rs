//! The records inside a batch, walked without copying.

use std::borrow::Cow;
use std::iter;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use super::{Batch, BatchError, HEADER_BYTES, MAX_DECOMPRESSED_BYTES, Offset, varint};

/// Of the batches that decompress to more, one is open at a time. So however many threads meet such a batch, in a
/// request or in the log, the memory that they take is bounded.
const ORDINARY_PLAIN_BYTES: usize = 8 << 20;
static LARGE_BATCH: ReentrantMutex<()> = ReentrantMutex::new(());

/// A batch's records in their plain encoding.
pub struct Records<'a> {
    batch: Batch<'a>,
    plain: Cow<'a, [u8]>,
    _turn: Option<ReentrantMutexGuard<'static, ()>>,
}

impl<'a> Records<'a> {
    pub(super) fn of(batch: Batch<'a>) -> Result<Records<'a>, BatchError> {
        let mut allowance_bytes = MAX_DECOMPRESSED_BYTES;
        Self::within(batch, &mut allowance_bytes)
    }

    /// Takes what it decompresses from the allowance. A failure costs the most that it could have.
    pub(super) fn within(batch: Batch<'a>, allowance_bytes: &mut usize) -> Result<Records<'a>, BatchError> {
        let limit_bytes = MAX_DECOMPRESSED_BYTES.min(*allowance_bytes);
        let decompress = |limit_bytes| batch.codec().decompress(&batch.bytes()[HEADER_BYTES..], limit_bytes);
        let (mut plain, mut turn) = (decompress(limit_bytes.min(ORDINARY_PLAIN_BYTES)), None);
        if limit_bytes > ORDINARY_PLAIN_BYTES && matches!(plain, Err(BatchError::TooLarge { .. })) {
            turn = Some(LARGE_BATCH.lock());
            plain = decompress(limit_bytes);
        }
        *allowance_bytes -= match &plain {
            Ok(Cow::Borrowed(_)) => 0,
            Ok(Cow::Owned(plain)) => plain.len(),
            Err(_) => limit_bytes,
        };
        Ok(Records { batch, plain: plain?, _turn: turn })
    }

    pub fn plain_bytes(&self) -> usize {
        self.plain.len()
    }

    /// Ends after the first error. Fewer or more records than the header declares are an error too.
    pub fn iter(&self) -> impl Iterator<Item = Result<Record<'_>, BatchError>> {
        self.iter_with(self.batch.is_log_append_time().then(|| self.batch.max_timestamp_ms()))
    }

    /// Like [`Records::iter`], with each record's own timestamp whatever the batch's timestamp type.
    pub(super) fn iter_as_created(&self) -> impl Iterator<Item = Result<Record<'_>, BatchError>> {
        self.iter_with(None)
    }

    fn iter_with(&self, append_time_ms: Option<i64>) -> impl Iterator<Item = Result<Record<'_>, BatchError>> {
        let (base_offset, base_timestamp_ms) = (self.batch.base_offset(), self.batch.base_timestamp_ms());
        let declared = self.batch.record_count();
        let mut rest = &*self.plain;
        let mut index = 0;
        iter::from_fn(
            #[inline(always)]
            move || {
                let error = match (index == declared, rest.is_empty()) {
                    (true, true) => return None,
                    (false, false) => match Record::take(&mut rest, base_offset, base_timestamp_ms) {
                        Some(mut record) => {
                            index += 1;
                            record.timestamp_ms = append_time_ms.unwrap_or(record.timestamp_ms);
                            return Some(Ok(record));
                        }
                        None => BatchError::MalformedRecord { index },
                    },
                    _ => BatchError::WrongCount { declared },
                };
                (index, rest) = (declared, &[]);
                Some(Err(error))
            },
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    /// The batch's append time if it has one, or else the producer's time, which is -1 for none.
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The encoded headers after their count, already checked.
    pub(super) headers: &'a [u8],
    /// The encoded key, value and headers: the part that does not depend on the batch around it.
    pub content: &'a [u8],
}

impl<'a> Record<'a> {
    /// The headers in the producer's order, repeated keys included.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut rest = self.headers;
        iter::from_fn(move || Header::take(&mut rest))
    }

    pub(super) fn has_headers(&self) -> bool {
        !self.headers.is_empty()
    }

    #[inline(always)]
    fn take(input: &mut &'a [u8], base_offset: Offset, base_timestamp_ms: i64) -> Option<Record<'a>> {
        let mut rest = varint::take_bytes(input)?;
        let _unused_attributes = rest.split_off_first()?;
        // Wrapping, as in Java: the sum then undoes any subtraction that made the delta.
        let timestamp_ms = base_timestamp_ms.wrapping_add(varint::take_i64(&mut rest)?);
        let offset = base_offset.plus(varint::take_i32(&mut rest)?.into());
        let content = rest;
        let key = varint::take_nullable(&mut rest)?;
        let value = varint::take_nullable(&mut rest)?;
        let header_count = u32::try_from(varint::take_i32(&mut rest)?).ok()?;
        let headers = rest;
        for _ in 0..header_count {
            Header::take(&mut rest)?;
        }
        rest.is_empty().then_some(Record { offset, timestamp_ms, key, value, headers, content })
    }
}

/// Appends a record's fields up to its content, which the caller appends next.
pub(super) fn put_record_prefix(
    output: &mut Vec<u8>,
    timestamp_delta_ms: i64,
    offset_delta: i64,
    content_bytes: usize,
) {
    let size_bytes =
        1 + varint::size_bytes(timestamp_delta_ms) + varint::size_bytes(offset_delta) + content_bytes;
    varint::put(output, size_bytes as i64);
    output.push(0);
    varint::put(output, timestamp_delta_ms);
    varint::put(output, offset_delta);
}

/// One header of a record. The key is meant to be UTF-8, but Kafka stores whatever it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    fn take(input: &mut &'a [u8]) -> Option<Header<'a>> {
        Some(Header { key: varint::take_bytes(input)?, value: varint::take_nullable(input)? })
    }
}
