//! Rebuilds a batch around some or all of its records.
//!
//! The header keeps its offset range, epoch, producer fields and flags, so that consumers move past the
//! records that went and the producer's sequence can still be read from it.

use super::header::{self, NO_TIMESTAMP, at, attribute, put};
use super::records::put_record_prefix;
use super::{Batch, BatchError, Builder, Codec, HEADER_BYTES, Levels, Record, Records, Stamp};

/// The batch with only the records that `keep` accepts, each at its own offset and timestamp.
///
/// A batch left with none is uncompressed and keeps its largest timestamp. `Some` sets the delete
/// horizon; `None` leaves the one that the batch has, if any.
pub fn retain(
    batch: Batch<'_>,
    delete_horizon_ms: Option<i64>,
    keep: impl FnMut(&Record<'_>) -> bool,
) -> Result<Vec<u8>, BatchError> {
    Ok(Rewrite::of(batch, &batch.records()?, delete_horizon_ms, keep)?.finish(batch.codec(), Levels::DEFAULT))
}

/// What is left of a batch for a reader that wants only some of its records.
pub enum Sifted {
    All,
    Part(Vec<u8>),
    Nothing,
}

/// Like [`retain`], but it compresses only if it must. Adds what it decompressed to `work_bytes`.
pub fn sift(
    batch: Batch<'_>,
    work_bytes: &mut usize,
    keep: impl FnMut(&Record<'_>) -> bool,
) -> Result<Sifted, BatchError> {
    let records = batch.records()?;
    *work_bytes += records.plain_bytes();
    let rewrite = Rewrite::of(batch, &records, None, keep)?;
    Ok(match rewrite.record_count {
        0 => Sifted::Nothing,
        count if count == batch.record_count() => Sifted::All,
        _ => Sifted::Part(rewrite.finish(batch.codec(), Levels::DEFAULT)),
    })
}

/// A batch of no producer and no records, which moves a consumer past its range of offsets.
pub fn emptied(stamp: Stamp, last_offset_delta: i32, max_timestamp_ms: i64) -> Vec<u8> {
    let mut bytes = Builder::new(NO_TIMESTAMP).finish();
    put(&mut bytes, at::LAST_OFFSET_DELTA, last_offset_delta.to_be_bytes());
    stamp.apply(&mut bytes);
    header::set_max_timestamp(&mut bytes, max_timestamp_ms, false);
    bytes
}

/// The batch in this codec, with its records numbered densely from its base offset.
pub(super) fn recode(
    batch: Batch<'_>,
    records: &Records<'_>,
    codec: Codec,
    levels: Levels,
) -> Result<Vec<u8>, BatchError> {
    let mut rewrite = Rewrite::new(batch, None);
    for (offset_delta, record) in (0..).zip(records.iter_as_created()) {
        rewrite.push(&record?, offset_delta);
    }
    Ok(rewrite.finish(codec, levels))
}

struct Rewrite {
    /// The old header, then the new records in their plain encoding.
    bytes: Vec<u8>,
    /// The delete horizon, or else the first record's timestamp.
    base_timestamp_ms: Option<i64>,
    max_timestamp_ms: i64,
    record_count: i32,
}

impl Rewrite {
    fn new(batch: Batch<'_>, delete_horizon_ms: Option<i64>) -> Rewrite {
        let mut bytes = batch.bytes()[..HEADER_BYTES].to_vec();
        if delete_horizon_ms.is_some() {
            header::set_attributes(&mut bytes, attribute::DELETE_HORIZON, attribute::DELETE_HORIZON);
        }
        Rewrite {
            bytes,
            base_timestamp_ms: delete_horizon_ms.or(batch.delete_horizon_ms()),
            max_timestamp_ms: NO_TIMESTAMP,
            record_count: 0,
        }
    }

    fn of(
        batch: Batch<'_>,
        records: &Records<'_>,
        delete_horizon_ms: Option<i64>,
        mut keep: impl FnMut(&Record<'_>) -> bool,
    ) -> Result<Rewrite, BatchError> {
        let mut rewrite = Rewrite::new(batch, delete_horizon_ms);
        for record in records.iter() {
            let record = record?;
            if keep(&record) {
                rewrite.push(&record, record.offset.0.wrapping_sub(batch.base_offset().0));
            }
        }
        Ok(rewrite)
    }

    fn push(&mut self, record: &Record<'_>, offset_delta: i64) {
        let base_timestamp_ms = *self.base_timestamp_ms.get_or_insert(record.timestamp_ms);
        let timestamp_delta_ms = record.timestamp_ms.wrapping_sub(base_timestamp_ms);
        put_record_prefix(&mut self.bytes, timestamp_delta_ms, offset_delta, record.content.len());
        self.bytes.extend_from_slice(record.content);
        self.max_timestamp_ms = self.max_timestamp_ms.max(record.timestamp_ms);
        self.record_count += 1;
    }

    fn finish(mut self, codec: Codec, levels: Levels) -> Vec<u8> {
        let base_timestamp_ms = self.base_timestamp_ms.unwrap_or(NO_TIMESTAMP);
        put(&mut self.bytes, at::BASE_TIMESTAMP, base_timestamp_ms.to_be_bytes());
        put(&mut self.bytes, at::RECORD_COUNT, self.record_count.to_be_bytes());
        if self.record_count == 0 {
            return header::seal(self.bytes, Codec::None, levels);
        }
        put(&mut self.bytes, at::MAX_TIMESTAMP, self.max_timestamp_ms.to_be_bytes());
        header::seal(self.bytes, codec, levels)
    }
}
