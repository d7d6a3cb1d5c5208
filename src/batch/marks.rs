//! Marks: what the broker notes of a batch's records while it has them open, so that it need not open the batch
//! to know whether a reader, an index or the cleaner has any use for it.
//!
//! They are stored in the batch's envelope. Most batches have none. The layout is in `docs/file-format.md`.

use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::tags::TAG_HEADER;
use super::timing::{self, BadHeader, Expiry, MAX_TIME_MS, Schedule, Timing};
use super::{Batch, BatchError, Record, TagSummary};

/// Unless a batch is marked as spread, none of its timestamps is further than this below its largest.
pub const MAX_SPREAD_MS: i64 = 10_000;
/// What marks take if they hold only tags, and otherwise.
pub const TAGS_BYTES: usize = 8;
pub const MARKS_BYTES: usize = 32;

const EXPIRES: u8 = 1;
const DUE: u8 = 2;
const SPREAD: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks {
    pub tags: TagSummary,
    pub timing: Timing,
    pub is_spread: bool,
    /// Some record has a key. This alone takes no bytes: it is a flag beside them.
    pub is_keyed: bool,
}

impl Marks {
    pub const NONE: Marks =
        Marks { tags: TagSummary(0), timing: Timing::None, is_spread: false, is_keyed: false };

    /// The marks of a batch that has no need of validation. Malformed headers count as absent.
    pub fn of(batch: Batch<'_>, marking: Marking<'_>, received_ms: i64) -> Result<Marks, BatchError> {
        let mut survey = Survey::new(marking, received_ms);
        for record in batch.records()?.iter() {
            let record = record?;
            let _ = survey.add(&record, record.timestamp_ms);
        }
        Ok(survey.marks())
    }

    /// For a batch that has lost its expired records. The other marks hold for any part of it.
    pub fn after_expiry(self, rest: Batch<'_>) -> Result<Marks, BatchError> {
        let Timing::Expires(Expiry { received_ms, .. }) = self.timing else { return Ok(self) };
        Ok(Marks { timing: Marks::of(rest, Marking::default(), received_ms)?.timing, ..self })
    }

    /// No record is due before the append time of its batch.
    #[must_use]
    pub fn appended_at(mut self, time_ms: i64) -> Marks {
        if let Timing::Due(Schedule { first_ms, last_ms, .. }) = &mut self.timing {
            (*first_ms, *last_ms) = (time_ms.max(*first_ms), time_ms.max(*last_ms));
        }
        self
    }

    /// How many of the bytes of [`Marks::encode`] matter. The rest are zero.
    pub fn size_bytes(&self) -> usize {
        if self.timing != Timing::None || self.is_spread {
            MARKS_BYTES
        } else if self.tags != TagSummary::default() {
            TAGS_BYTES
        } else {
            0
        }
    }

    pub fn encode(&self) -> [u8; MARKS_BYTES] {
        let (kind, times_ms, last_field) = match self.timing {
            Timing::None => (0, [0; 3], 0),
            Timing::Expires(it) => (EXPIRES, [it.first_ms, it.last_ms, it.received_ms], it.share.into()),
            Timing::Due(it) => (DUE, [it.first_ms, it.last_ms, it.received_ms], it.default_ms),
        };
        let mut bytes = [0; MARKS_BYTES];
        let mut fields = &mut bytes[..];
        fields.put_u64_le(self.tags.0);
        fields.put_u8(kind | if self.is_spread { SPREAD } else { 0 });
        times_ms.into_iter().for_each(|ms| fields.put_uint_le(ms.clamp(0, MAX_TIME_MS) as u64, 6));
        fields.put_uint_le(last_field as u64, 5);
        bytes
    }

    /// Bytes that are missing count as zero, and further ones are passed over.
    #[inline]
    pub fn decode(stored: &[u8], is_keyed: bool) -> Marks {
        if stored.is_empty() {
            return Marks { is_keyed, ..Marks::NONE };
        }
        let mut bytes = [0; MARKS_BYTES];
        bytes.iter_mut().zip(stored).for_each(|(byte, stored)| *byte = *stored);
        let mut fields = &bytes[..];
        let (tags, kind) = (TagSummary(fields.get_u64_le()), fields.get_u8());
        let [first_ms, last_ms, received_ms, last_field] =
            [6, 6, 6, 5].map(|it| fields.get_uint_le(it) as i64);
        let timing = match kind & (EXPIRES | DUE) {
            EXPIRES => Timing::Expires(Expiry { first_ms, last_ms, received_ms, share: last_field as u8 }),
            DUE => Timing::Due(Schedule { first_ms, last_ms, received_ms, default_ms: last_field }),
            _ => Timing::None,
        };
        Marks { tags, timing, is_spread: kind & SPREAD != 0, is_keyed }
    }
}

/// What a topic wants marked, beyond what every batch gets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marking<'a> {
    /// The headers other than `tag` that its views filter by.
    pub headers: &'a [Arc<str>],
    /// In a delay topic, the delay of a record that names none.
    pub delay_ms: Option<i64>,
}

/// What the key index knows a key by. Stored indexes depend on it.
#[inline]
pub fn key_hash(seed: u64, key: &[u8]) -> u32 {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, rest) = key.as_chunks();
    let hash = words
        .iter()
        .fold(mix(!seed, (key.len() as u64) << 32), |hash, word| mix(hash, u64::from_le_bytes(*word)));
    (mix(hash, rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte))) >> 32) as u32
}

/// The least and the greatest of some times.
#[derive(Clone, Copy)]
struct Bounds(i64, i64);

impl Bounds {
    const NONE: Bounds = Bounds(i64::MAX, i64::MIN);

    fn include(&mut self, time_ms: i64) {
        *self = Bounds(self.0.min(time_ms), self.1.max(time_ms));
    }
}

/// Marks in the making.
pub(super) struct Survey<'a> {
    marking: Marking<'a>,
    received_ms: i64,
    tags: TagSummary,
    is_keyed: bool,
    timestamps: Bounds,
    expiries: Bounds,
    dues: Bounds,
    bytes: usize,
    expiring_bytes: usize,
}

impl<'a> Survey<'a> {
    pub fn new(marking: Marking<'a>, received_ms: i64) -> Self {
        Self {
            marking,
            received_ms,
            tags: if marking.headers.is_empty() { TagSummary::default() } else { TagSummary::NO_HEADERS },
            is_keyed: false,
            timestamps: Bounds::NONE,
            expiries: Bounds::NONE,
            dues: Bounds::NONE,
            bytes: 0,
            expiring_bytes: 0,
        }
    }

    /// Notes the record, with the timestamp that it will have, whatever the result. A bad delay is reported before a bad time to live.
    #[inline(always)]
    pub fn add(&mut self, record: &Record<'_>, timestamp_ms: i64) -> Result<(), BadHeader> {
        self.is_keyed |= record.key.is_some();
        self.timestamps.include(timestamp_ms);
        self.bytes += record.content.len();
        if record.has_headers() || self.marking.delay_ms.is_some() {
            self.add_headers(&Record { timestamp_ms, ..*record })
        } else {
            Ok(())
        }
    }

    fn add_headers(&mut self, record: &Record<'_>) -> Result<(), BadHeader> {
        let wanted = self.marking.headers;
        for header in record.headers() {
            if header.key == TAG_HEADER.as_bytes() || wanted.iter().any(|it| it.as_bytes() == header.key) {
                self.tags.note_value(header.key, header.value);
            } else if !wanted.is_empty() {
                self.tags.note_unsummarised(header.key);
            }
        }
        if let Some(default_ms) = self.marking.delay_ms {
            let requested_ms = timing::requested_ms(record, self.received_ms, default_ms);
            self.dues.include(requested_ms.unwrap_or(self.received_ms + default_ms));
            requested_ms?;
        }
        if let Some(expires_ms) = timing::expires_ms(record, self.received_ms)? {
            self.expiries.include(expires_ms);
            self.expiring_bytes += record.content.len();
        }
        Ok(())
    }

    pub fn marks(&self) -> Marks {
        let received_ms = self.received_ms;
        let timing = match (self.marking.delay_ms, self.dues, self.expiries) {
            (Some(default_ms), Bounds(first_ms, last_ms), _) => {
                Timing::Due(Schedule { first_ms, last_ms, received_ms, default_ms })
            }
            (None, _, Bounds(first_ms, last_ms)) if self.expiring_bytes > 0 => {
                let share = (self.expiring_bytes * usize::from(u8::MAX) / self.bytes) as u8;
                Timing::Expires(Expiry { first_ms, last_ms, received_ms, share })
            }
            _ => Timing::None,
        };
        let is_spread = self.timestamps.1.saturating_sub(self.timestamps.0) > MAX_SPREAD_MS;
        Marks { tags: self.tags, timing, is_spread, is_keyed: self.is_keyed }
    }
}
