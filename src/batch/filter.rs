//! Which of a queue's records a reader gets: those that its views accept, and that have not expired.

use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::SmallVec;

use super::marks::MAX_SPREAD_MS;
use super::{Marks, Record, TagFilter, Timing};

#[derive(Clone, Debug)]
pub struct Filter {
    /// A record must pass all of them.
    pub tags: SmallVec<[Arc<TagFilter>; 1]>,
    /// The time by which records expire, in a topic where they do.
    pub now_ms: Option<i64>,
    /// The reader has no use for other timestamps, but may still get some.
    pub timestamps_ms: RangeInclusive<i64>,
}

impl Default for Filter {
    fn default() -> Self {
        Self { tags: SmallVec::new(), now_ms: None, timestamps_ms: i64::MIN..=i64::MAX }
    }
}

/// What a filter makes of a batch without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Skip,
    Whole,
    /// Each record must be asked.
    Sift(Timing),
}

impl Filter {
    pub fn judge(&self, marks: &Marks, max_timestamp_ms: i64) -> Verdict {
        let min_timestamp_ms =
            if marks.is_spread { i64::MIN } else { max_timestamp_ms.saturating_sub(MAX_SPREAD_MS) };
        let (since_ms, until_ms) = (*self.timestamps_ms.start(), *self.timestamps_ms.end());
        if since_ms.max(min_timestamp_ms) > until_ms.min(max_timestamp_ms)
            || !self.tags.iter().all(|tags| tags.may_accept(marks.tags))
        {
            return Verdict::Skip;
        }
        match (marks.timing, self.now_ms) {
            (Timing::Expires(it), Some(now_ms)) if it.takes_all() && it.last_ms <= now_ms => Verdict::Skip,
            (Timing::Expires(it), Some(now_ms)) if it.first_ms <= now_ms => Verdict::Sift(marks.timing),
            _ if self.tags.is_empty() => Verdict::Whole,
            _ => Verdict::Sift(Timing::None),
        }
    }

    /// `timing` is what the verdict on the record's batch holds.
    pub fn accepts(&self, record: &Record<'_>, timing: Timing) -> bool {
        let has_expired = matches!((timing, self.now_ms), (Timing::Expires(it), Some(now_ms)) if it.has_taken(record, now_ms));
        !has_expired && self.tags.iter().all(|tags| tags.accepts(record))
    }
}
