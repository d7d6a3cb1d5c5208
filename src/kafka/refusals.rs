//! Keeps a producer's batches in order after one was refused for a reason that will pass.
//!
//! A queue takes a producer that it does not know at any sequence. So if its first batch is refused, one
//! that was already in flight behind it must be refused too, or it would land first.

use foldhash::HashMap;

use super::Violation;
use crate::batch::Batch;
use crate::broker::Sequencer;
use crate::producers::Verdict;
use crate::store::QueueId;

const MAX_REFUSALS: usize = 10_000;
/// Sequences wrap at 2^31, so half of the others count as later.
const MAX_SEQUENCES_AHEAD: i32 = 1 << 30;

/// One connection's first refused sequence for each queue, producer id and epoch.
#[derive(Default)]
pub(super) struct Refusals(HashMap<(QueueId, i64, i16), i32>);

fn key(queue: QueueId, batch: Batch<'_>) -> (QueueId, i64, i16) {
    (queue, batch.producer_id(), batch.producer_epoch())
}

impl Refusals {
    /// The refused sequence that this batch would overtake. If there is none, the refusal is forgotten.
    pub fn overtaken(&mut self, log: &Sequencer<'_>, queue: QueueId, batch: Batch<'_>) -> Option<i32> {
        if self.0.is_empty() {
            return None;
        }
        let refused = *self.0.get(&key(queue, batch))?;
        let ahead = batch.base_sequence().wrapping_sub(refused) & i32::MAX;
        // The refused batch may have come again on another connection, and then the queue can tell.
        let verdict = log.queue_state(queue).check(batch, i64::MIN);
        match verdict {
            Verdict::Duplicate { .. } | Verdict::Fenced { .. } => None,
            Verdict::AppendFirst | Verdict::OutOfOrder { .. }
                if (1..MAX_SEQUENCES_AHEAD).contains(&ahead) =>
            {
                Some(refused)
            }
            _ => {
                self.0.remove(&key(queue, batch));
                None
            }
        }
    }

    pub fn note(&mut self, queue: QueueId, batch: Batch<'_>) {
        if batch.producer_id() >= 0 {
            self.0.insert(key(queue, batch), batch.base_sequence());
        }
    }

    /// Forgetting a refusal would lose the order. Closing keeps it, since it drops all that is in flight.
    pub fn check_bound(&self) -> Result<(), Violation> {
        if self.0.len() > MAX_REFUSALS { Err(Violation::TooManyRefusals(MAX_REFUSALS)) } else { Ok(()) }
    }
}
