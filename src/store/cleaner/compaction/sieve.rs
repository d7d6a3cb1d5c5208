//! What compaction keeps of one batch.
//!
//! A record goes when the key map has a later one with its key. A tombstone first gets a delete horizon,
//! and only once every earlier record of its key is gone; it goes itself in a later pass, when it lies
//! below the clean offset and the horizon has passed. So a deleted key can never return.
//!
//! Aborted records go at once. A marker goes as a tombstone does, once no batch of its transaction is left.

use super::key_map::KeyMap;
use super::outcomes::Outcomes;
use crate::batch::{self, Batch, BatchError, HEADER_BYTES, Offset, Record};
use crate::store::QueueId;
use crate::store::cleaner::Compaction;
use crate::store::cleaner::rewrite::Fate;

/// One queue in one pass.
pub struct Subject {
    pub rules: Compaction,
    /// As the pass began: no record below this is aborted, or has an earlier one with its key.
    pub clean: Offset,
    /// How far this pass may go.
    pub limit: Offset,
    /// The key map holds the records from `clean` up to here.
    pub mapped_end: Offset,
    /// The first record that is aborted, or has earlier versions, which this pass has left in place.
    pub held_at: Offset,
    /// The last stable offset. The batch before it stays, even if empty, so that consumers reach it.
    pub end: Offset,
    /// Sorted base offsets of batches whose headers stay for their producers' sake.
    pub remembered: Vec<Offset>,
    pub outcomes: Outcomes,
    /// The first delete horizon that is still to come.
    pub horizon_ms: i64,
    /// The first erase deadline to come among the mapped tombstones.
    pub erase_ms: i64,
}

impl Subject {
    /// When the queue needs another pass even if it gets no more records.
    pub fn revisit_ms(&self) -> Option<i64> {
        let erase_ms = if self.held_at < self.mapped_end { self.erase_ms } else { i64::MAX };
        Some(self.horizon_ms.min(erase_ms)).filter(|ms| *ms < i64::MAX)
    }

    /// The clean offset once the pass is over, as far as it has got.
    pub fn next_clean(&self) -> Offset {
        self.mapped_end.min(self.held_at)
    }
}

pub struct Sieve<'a> {
    pub map: &'a KeyMap,
    /// Whether a key no longer means anything, so that all its records can go.
    pub is_void: &'a dyn Fn(QueueId, &[u8]) -> bool,
    pub now_ms: i64,
}

/// What a rewrite would do to a batch.
pub struct Finding {
    kept: Vec<bool>,
    new_horizon_ms: Option<i64>,
    drops_header: bool,
    /// How far the queue can be clean while the batch stays as it is.
    pub holds_at: Option<Offset>,
    /// It holds a deleted value that is due for erasure.
    pub is_overdue: bool,
    /// When a tombstone that stays may go.
    pub horizon_ms: Option<i64>,
}

impl Sieve<'_> {
    pub fn examine(
        &self,
        queue: QueueId,
        subject: &Subject,
        batch: Batch<'_>,
    ) -> Result<Finding, BatchError> {
        let horizon_ms = batch.delete_horizon_ms();
        let drops_tombstones =
            batch.last_offset() < subject.clean && horizon_ms.is_some_and(|it| it <= self.now_ms);
        let keeps_header = batch.last_offset().next() >= subject.end
            || subject.remembered.binary_search(&batch.base_offset()).is_ok();
        let is_aborted = subject.outcomes.is_aborted(batch);
        let (mut holds_at, mut keeps_tombstone, mut is_overdue) = (None::<Offset>, false, false);
        let mut keep = |record: Record<'_>| {
            if is_aborted {
                holds_at = Some(batch.base_offset());
                return false;
            }
            if batch.is_control() {
                let is_spent = subject.outcomes.is_spent(batch) && !keeps_header;
                keeps_tombstone = is_spent && !drops_tombstones;
                return !(is_spent && drops_tombstones);
            }
            // It was written before its topic was compacted, and nothing can supersede it.
            let Some(key) = record.key else { return true };
            if let Some(later) = self.map.latest(queue, key).filter(|latest| latest.offset > record.offset) {
                holds_at = Some(holds_at.map_or(later.offset, |first| first.min(later.offset)));
                is_overdue |= later.is_overdue;
                return false;
            }
            let is_tombstone = record.value.is_none();
            keeps_tombstone |= is_tombstone && !drops_tombstones;
            !(is_tombstone && drops_tombstones || (self.is_void)(queue, key))
        };
        let kept: Vec<bool> =
            batch.records()?.iter().map(|record| record.map(&mut keep)).collect::<Result<_, _>>()?;

        let is_last_of_its_keys = keeps_tombstone && batch.last_offset() < subject.next_clean();
        let gets_horizon = is_last_of_its_keys && horizon_ms.is_none();
        let new_horizon_ms =
            gets_horizon.then(|| self.now_ms.saturating_add(subject.rules.delete_retention_ms));
        Ok(Finding {
            drops_header: !keeps_header && !kept.contains(&true),
            kept,
            new_horizon_ms,
            holds_at,
            is_overdue,
            horizon_ms: new_horizon_ms.or(horizon_ms).filter(|_| is_last_of_its_keys),
        })
    }
}

impl Finding {
    pub fn is_change(&self) -> bool {
        self.drops_header || self.new_horizon_ms.is_some() || self.kept.contains(&false)
    }

    /// An estimate, which takes the batch's records to be of one size.
    pub fn garbage_bytes(&self, batch: Batch<'_>, entry_bytes: usize) -> u64 {
        let dropped = self.kept.iter().filter(|kept| !**kept).count() as u64;
        let record_bytes = (batch.bytes().len() - HEADER_BYTES) as u64;
        if self.drops_header {
            entry_bytes as u64
        } else {
            record_bytes * dropped / self.kept.len().max(1) as u64
        }
    }

    pub fn fate(&self, batch: Batch<'_>) -> Result<Fate, BatchError> {
        if self.drops_header {
            return Ok(Fate::Drop);
        }
        if !self.is_change() {
            return Ok(Fate::Keep);
        }
        let mut kept = self.kept.iter();
        batch::retain(batch, self.new_horizon_ms, |_| kept.next() == Some(&true)).map(Fate::Replace)
    }
}
