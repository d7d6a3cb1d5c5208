//! The part of validation that looks at each record of a batch.

use kafka_protocol::ResponseError;

use super::header::NO_TIMESTAMP;
use super::marks::Survey;
use super::timing::BadHeader;
use super::validate::invalid;
use super::{Batch, Codec, Marks, Offset, Record, Records, Rejection, Rules, key_hash, varint};

/// How many faulty records a rejection names. It counts the rest.
const MAX_RECORD_ERRORS: usize = 100;
/// A batch that would take a list of hashes to this length adds none.
const MAX_KEY_HASHES: usize = 1 << 18;

/// What the records say, of the fields that their producer may have got wrong too.
pub struct Findings {
    pub max_timestamp_ms: i64,
    pub offsets_are_dense: bool,
    pub marks: Marks,
}

pub fn check_records(
    batch: Batch<'_>,
    records: &Records<'_>,
    rules: &Rules<'_>,
    key_hashes: &mut Vec<u32>,
) -> Result<Findings, Rejection> {
    let (mut max_timestamp_ms, mut offsets_are_dense) = (NO_TIMESTAMP, true);
    let (mut survey, earlier_hashes) = (Survey::new(rules.marking, rules.now_ms), key_hashes.len());
    let mut faults = Faults::default();
    let claims_append_time = batch.is_log_append_time();
    let may_be_too_large =
        batch.codec() != Codec::None && records.plain_bytes() > rules.max_decompressed_record_bytes;
    for (index, record) in (0..).zip(records.iter_as_created()) {
        let record = record?;
        if may_be_too_large {
            check_record_size(&record, batch, rules)?;
        }
        let timestamp_ms = if rules.log_append_time { rules.now_ms } else { record.timestamp_ms };
        let bad_header = survey.add(&record, timestamp_ms).err();
        let bad_header = bad_header.filter(|bad| *bad != BadHeader::Ttl || rules.checks_ttl);
        if let Some(fault) = Fault::of(&record, claims_append_time, rules).or(bad_header.map(Fault::Header)) {
            faults.add(index, fault, rules);
        }
        if let (Some(seed), Some(key)) = (rules.key_seed, record.key)
            && key_hashes.len() < MAX_KEY_HASHES
        {
            key_hashes.push(key_hash(seed, key));
        }
        max_timestamp_ms = max_timestamp_ms.max(record.timestamp_ms);
        offsets_are_dense &= record.offset == Offset(index.into());
    }
    if key_hashes.len() == MAX_KEY_HASHES {
        key_hashes.truncate(earlier_hashes);
    }
    if faults.count > 0 {
        return Err(faults.into_rejection());
    }
    Ok(Findings { max_timestamp_ms, offsets_are_dense, marks: survey.marks() })
}

/// Kafka measures what follows the record's length: its attributes, two deltas and its content.
fn check_record_size(record: &Record<'_>, batch: Batch<'_>, rules: &Rules<'_>) -> Result<(), Rejection> {
    let deltas = [record.timestamp_ms.wrapping_sub(batch.base_timestamp_ms()), record.offset.0];
    let size_bytes = 1 + deltas.map(varint::size_bytes).iter().sum::<usize>() + record.content.len();
    let limit_bytes = rules.max_decompressed_record_bytes;
    if size_bytes <= limit_bytes {
        return Ok(());
    }
    invalid(format!("A record has {size_bytes} bytes, and max.decompressed.message.bytes is {limit_bytes}."))
}

/// What a well-formed record can do wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    NoKey,
    OutsideWindow { timestamp_ms: i64 },
    ClaimsAppendTime,
    TooLargeForTarget,
    Header(BadHeader),
}

impl Fault {
    #[inline]
    fn of(record: &Record<'_>, claims_append_time: bool, rules: &Rules<'_>) -> Option<Fault> {
        let timestamp_ms = record.timestamp_ms;
        if rules.require_keys && record.key.is_none() {
            Some(Fault::NoKey)
        } else if record.content.len() > rules.max_content_bytes {
            Some(Fault::TooLargeForTarget)
        } else if rules.log_append_time || timestamp_ms == NO_TIMESTAMP {
            claims_append_time.then_some(Fault::ClaimsAppendTime)
        } else {
            let too_old = rules.now_ms.saturating_sub(timestamp_ms) > rules.timestamp_before_max_ms;
            let too_new = timestamp_ms.saturating_sub(rules.now_ms) > rules.timestamp_after_max_ms;
            (too_old || too_new).then_some(Fault::OutsideWindow { timestamp_ms })
        }
    }

    fn describe(self, rules: &Rules<'_>) -> String {
        match self {
            Fault::NoKey => "A compacted topic cannot accept a record without a key.".to_owned(),
            Fault::OutsideWindow { timestamp_ms } => format!(
                "Timestamp {timestamp_ms} is out of range: the topic accepts {} to {}.",
                rules.now_ms.saturating_sub(rules.timestamp_before_max_ms),
                rules.now_ms.saturating_add(rules.timestamp_after_max_ms),
            ),
            Fault::TooLargeForTarget => format!(
                "The max.message.bytes of the delay target leaves room for records of {} bytes, uncompressed.",
                rules.max_content_bytes
            ),
            Fault::Header(bad) => bad.to_string(),
            Fault::ClaimsAppendTime => {
                "A producer may not set the timestamp type to LogAppendTime.".to_owned()
            }
        }
    }
}

#[derive(Default)]
struct Faults {
    count: usize,
    any_timestamp: bool,
    first: Vec<(i32, String)>,
}

impl Faults {
    #[cold]
    fn add(&mut self, index: i32, fault: Fault, rules: &Rules<'_>) {
        self.count += 1;
        self.any_timestamp |= matches!(fault, Fault::OutsideWindow { .. } | Fault::ClaimsAppendTime);
        if self.first.len() < MAX_RECORD_ERRORS {
            self.first.push((index, fault.describe(rules)));
        }
    }

    fn into_rejection(self) -> Rejection {
        let code =
            if self.any_timestamp { ResponseError::InvalidTimestamp } else { ResponseError::InvalidRecord };
        let (index, reason) = &self.first[0];
        let message =
            format!("{} of the batch's records were rejected, first record {index}: {reason}", self.count);
        Rejection { code, message, record_errors: self.first }
    }
}
