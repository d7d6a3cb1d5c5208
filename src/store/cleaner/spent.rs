//! Batches that die before their queue's start reaches them: their records have expired, or were delivered.
//!
//! Marks say which, so a census reads no data. Like compaction, a rewrite keeps the headers that consumers and
//! producers still need.

use super::Policy;
use super::rewrite::Fate;
use super::runs::{Standing, age_from_ms, standing};
use crate::batch::{self, Batch, BatchError, HEADER_BYTES, Marks, Offset, Timing};
use crate::store::commit_log::envelope::Entry;
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::sealed::Times;
use crate::store::{Machine, QueueId, Sequencer};

/// When some of a batch is dead, and when all of it that ever will be.
pub struct Decay {
    pub first_ms: i64,
    pub last_ms: i64,
    /// About how much that is.
    pub bytes: u64,
}

impl Decay {
    /// `None` for a batch that goes only with its queue's start.
    pub fn of(
        standing: &Standing,
        entry: &IndexEntry,
        marks: &Marks,
        times: Times,
        now_ms: i64,
    ) -> Option<Decay> {
        let bytes = u64::from(entry.size);
        match marks.timing {
            Timing::Expires(it) if standing.policy.expires_records => {
                Some(Decay { first_ms: it.first_ms, last_ms: it.last_ms, bytes: it.part_of(bytes) })
            }
            // One record with a long delay holds the start back, and must not keep all that follow it.
            Timing::Due(it) if standing.policy.delays_records => {
                let old_ms = standing.policy.expiry_ms(age_from_ms(entry.max_timestamp_ms, times));
                let is_pending = it.last_ms >= standing.delivered_before_ms;
                let dead_ms = if is_pending { old_ms.max(it.last_ms).max(now_ms + 1) } else { old_ms };
                Some(Decay { first_ms: dead_ms, last_ms: dead_ms, bytes })
            }
            _ => None,
        }
    }

    pub fn dead_bytes(&self, now_ms: i64) -> u64 {
        // One byte is enough to start the erase deadline.
        if self.last_ms <= now_ms { self.bytes } else { (self.first_ms <= now_ms).into() }
    }

    /// When that next changes.
    pub fn next_ms(&self, now_ms: i64) -> Option<i64> {
        [self.first_ms, self.last_ms].into_iter().find(|ms| *ms > now_ms)
    }
}

impl Policy {
    pub(super) fn has_spent_batches(&self) -> bool {
        self.expires_records || self.delays_records
    }
}

/// One queue in one rewrite.
pub struct Reaping {
    standing: Standing,
    /// Sorted base offsets of batches whose headers stay for their producers' sake.
    remembered: Vec<Offset>,
    now_ms: i64,
}

impl Reaping {
    /// `None` for a queue whose batches do not die on their own.
    pub fn of<M: Machine>(log: &Sequencer<'_, M>, queue: QueueId, now_ms: i64) -> Option<Self> {
        let standing = standing(log, queue).filter(|it| it.policy.has_spent_batches())?;
        let mut remembered = log.machine().remembered_offsets(log.queue_state(queue), now_ms);
        remembered.sort_unstable();
        Some(Self { standing, remembered, now_ms })
    }

    /// Whether a batch goes whole, which takes no reading.
    pub fn drops(&self, entry: &IndexEntry, marks: &Marks, times: Times) -> bool {
        let keeps_header = entry.last_offset().next() >= self.standing.stable
            || self.remembered.binary_search(&entry.first_offset).is_ok();
        let decay = Decay::of(&self.standing, entry, marks, times, self.now_ms);
        let is_spent = decay.is_some_and(|decay| decay.dead_bytes(self.now_ms) == u64::from(entry.size));
        !keeps_header && (is_spent || entry.batch_bytes() == HEADER_BYTES)
    }

    /// For a batch that is not dropped. Also gives the marks of what is left.
    pub fn fate(&self, entry: &Entry<'_>, times: Times) -> Result<(Fate, Marks), BatchError> {
        let (batch, marks) = (entry.batch, entry.envelope.marks);
        let decay = Decay::of(&self.standing, &IndexEntry::of(entry), &marks, times, self.now_ms);
        let rest = match marks.timing {
            _ if decay.is_none_or(|decay| decay.first_ms > self.now_ms) => return Ok((Fate::Keep, marks)),
            Timing::Expires(it) => batch::retain(batch, None, |record| !it.has_taken(record, self.now_ms))?,
            _ => batch::retain(batch, None, |_| false)?,
        };
        let left = Batch::parse(&rest)?;
        let marks = if left.record_count() == 0 { Marks::NONE } else { marks.after_expiry(left)? };
        Ok((Fate::Replace(rest), marks))
    }
}
