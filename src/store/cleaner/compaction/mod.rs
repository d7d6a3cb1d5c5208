//! Compaction: when a pass runs, and what it leaves on record.
//!
//! Dropping a few records from a shared segment means copying everyone else's. So a segment is rewritten
//! only if that frees enough, if it is small, if a deadline demands it, or if the key map filled up. Garbage
//! that stays holds its queue's clean offset back: later passes map those keys again, and no tombstone from
//! there on can go.

mod due;
mod key_map;
mod outcomes;
mod pass;
mod sieve;
mod stretches;

use std::sync::Arc;

use foldhash::HashMap;

use self::pass::Pass;
use super::census::Censuses;
use super::{Cleaned, Pace};
use crate::batch::Offset;
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::SealedSegment;
use crate::store::{Position, QueueId, Store};

/// After a pass that got nowhere, for want of space or because of damage.
const STUCK_PAUSE_MS: i64 = 600_000;

#[derive(Default)]
pub struct Compactor {
    examined: HashMap<QueueId, Offset>,
    /// Nothing is due before this, unless a census changes.
    pub due_ms: i64,
}

impl Compactor {
    /// Runs one pass if any queue is due, and says what it rewrote. The censuses cover the first `count`
    /// sealed segments, and were taken under `policy_revision`.
    pub fn run<M: Machine>(
        &mut self,
        store: &Store<M>,
        censuses: &mut Censuses,
        (count, policy_revision): (usize, u64),
        now_ms: i64,
        pace: &mut dyn Pace,
    ) -> Result<Option<Cleaned>> {
        // Fetched one at a time, so that each file that is replaced gives its space back at once.
        let segment = |number: usize| -> Arc<SealedSegment> { store.lock().log().sealed[number].clone() };
        let current_revision = || store.lock().machine().policy_revision();
        let bases: Vec<Position> = (0..count).map(|number| segment(number).data.header.base).collect();

        let log = store.lock().log();
        let (backlogs, due_ms) =
            due::find(store, &log.sealed[..count], censuses, &mut self.examined, now_ms, pace)?;
        drop(log);
        // A queue that became compacted meanwhile is in some censuses only. A pass would miss its oldest
        // records, and then take the queue for clean.
        if current_revision() != policy_revision {
            return Ok(None);
        }
        self.due_ms = due_ms;
        if backlogs.is_empty() {
            return Ok(None);
        }

        let mut pass = Pass::new(store, &backlogs, now_ms);
        for (number, &base) in bases.iter().enumerate() {
            if censuses.of(base).is_damaged {
                pass.hold_back_for(&segment(number));
            } else {
                pass.map_keys(&segment(number), censuses.of(base), pace)?;
            }
        }
        let mut cleaned = Cleaned::compaction();
        for (number, &base) in bases.iter().enumerate() {
            if current_revision() != policy_revision {
                pass.drop_changed_subjects();
            }
            let census = censuses.of(base);
            if !census.is_damaged
                && let Some(written_bytes) = pass.sift(&segment(number), census, pace)?
            {
                cleaned.add(census.bytes, written_bytes);
                censuses.forget(base..base.plus(1));
                store.measure_space()?;
            }
            // The next rewrite may need the space of this one's source.
            store.erase(pace)?;
        }

        // Only now, when every rewrite is durable.
        let mut has_progressed = cleaned.segments > 0;
        for (queue, subject) in pass.subjects {
            let examined = self.examined.insert(queue, subject.mapped_end);
            has_progressed |= examined < Some(subject.mapped_end) || subject.next_clean() > subject.clean;
            has_progressed |= backlogs[&queue].revisit_ms != subject.revisit_ms();
            store.state.lock().derived.note_compaction(queue, subject.next_clean(), subject.revisit_ms());
        }
        if !has_progressed {
            self.due_ms = now_ms.saturating_add(STUCK_PAUSE_MS);
        }
        Ok(has_progressed.then_some(cleaned))
    }
}
