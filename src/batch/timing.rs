//! The headers that give a record a time: when it expires, or when it is due.

use super::Record;

const TTL_HEADER: &str = "ttl-ms";
/// A year, and a leap day.
pub const MAX_DELAY_MS: i64 = 366 * 86_400_000;
/// Times are stored in 48 bits, append times too. A record that would expire later never does.
pub const MAX_TIME_MS: i64 = (1 << 48) - 1;
/// RocketMQ's levels, from 1.
const LEVEL_SECONDS: [i64; 18] =
    [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];

/// A header whose value cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadHeader {
    #[error("The ttl-ms header must be a number of milliseconds, as decimal text.")]
    Ttl,
    #[error("The deliver-at header must be milliseconds since 1970, as decimal text, at most a year ahead.")]
    DeliverAt,
    #[error("The delay-ms header must be a number from 0 to {MAX_DELAY_MS}, as decimal text.")]
    DelayMs,
    #[error("The delay-level header must be a number from 1 to 18, as decimal text.")]
    DelayLevel,
}

fn decimal(value: Option<&[u8]>) -> Option<i64> {
    str::from_utf8(value?).ok()?.parse().ok().filter(|number| *number >= 0)
}

/// What the records of one batch ask for, as of when the broker received it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    None,
    Expires(Expiry),
    Due(Schedule),
}

/// Of a batch in which some records have a time to live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// When the first and the last of those expire.
    pub first_ms: i64,
    pub last_ms: i64,
    /// Stands in for a record's timestamp where it has none.
    pub(super) received_ms: i64,
    /// Their share of the batch, in 255ths. Only if it has no other records is it 255.
    pub(super) share: u8,
}

impl Expiry {
    pub(super) fn takes_all(&self) -> bool {
        self.share == u8::MAX
    }

    /// About how many of a batch's bytes go in the end. Never none.
    pub fn part_of(&self, bytes: u64) -> u64 {
        (bytes * u64::from(self.share) / u64::from(u8::MAX)).max(1)
    }

    pub fn has_taken(&self, record: &Record<'_>, now_ms: i64) -> bool {
        expires_ms(record, self.received_ms).is_ok_and(|it| it.is_some_and(|at_ms| at_ms <= now_ms))
    }
}

/// A time to live counts from the record's timestamp. Of repeated headers the last counts.
pub(super) fn expires_ms(record: &Record<'_>, received_ms: i64) -> Result<Option<i64>, BadHeader> {
    let mut ttl_ms = None;
    for header in record.headers().filter(|header| header.key == TTL_HEADER.as_bytes()) {
        ttl_ms = Some(decimal(header.value).ok_or(BadHeader::Ttl)?);
    }
    let from_ms = if record.timestamp_ms < 0 { received_ms } else { record.timestamp_ms };
    Ok(ttl_ms.map(|ttl_ms| from_ms.saturating_add(ttl_ms)).filter(|at_ms| *at_ms <= MAX_TIME_MS))
}

/// Of a batch in a delay topic. It holds all that the due times follow from, so no later config moves them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// When its first and its last record are due.
    pub first_ms: i64,
    pub last_ms: i64,
    /// What delays count from.
    pub(super) received_ms: i64,
    /// The delay of a record that names none.
    pub(super) default_ms: i64,
}

impl Schedule {
    /// No record is due before its append, and `first_ms` allows for that.
    pub fn due_ms(&self, record: &Record<'_>) -> i64 {
        let requested_ms = requested_ms(record, self.received_ms, self.default_ms);
        requested_ms.unwrap_or(self.received_ms + self.default_ms).max(self.first_ms)
    }
}

/// `deliver-at` goes before `delay-ms`, and that before `delay-level`. Of repeated headers the last counts.
pub(super) fn requested_ms(record: &Record<'_>, received_ms: i64, default_ms: i64) -> Result<i64, BadHeader> {
    let (mut at_ms, mut delay_ms, mut level_ms) = (None, None, None);
    for header in record.headers() {
        let up_to = |max, bad| decimal(header.value).filter(|number| *number <= max).ok_or(bad);
        match header.key {
            b"deliver-at" => at_ms = Some(up_to(received_ms + MAX_DELAY_MS, BadHeader::DeliverAt)?),
            b"delay-ms" => delay_ms = Some(up_to(MAX_DELAY_MS, BadHeader::DelayMs)?),
            b"delay-level" => {
                let index = decimal(header.value).and_then(|level| usize::try_from(level - 1).ok());
                let seconds = index.and_then(|index| LEVEL_SECONDS.get(index));
                level_ms = Some(seconds.ok_or(BadHeader::DelayLevel)? * 1000);
            }
            _ => {}
        }
    }
    Ok(at_ms.unwrap_or(received_ms + delay_ms.or(level_ms).unwrap_or(default_ms)))
}
