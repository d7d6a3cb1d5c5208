//! What a queue keeps in memory. Its size is bounded however long the queue's backlog grows.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::open::Chain;
use crate::batch::{MAX_TIME_MS, Offset};
use crate::store::Position;
use crate::store::ids::is_possible_count;

const MAX_SPANS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    /// The log start offset.
    pub start: Offset,
    /// The offset that the next batch gets.
    pub end: Offset,
    /// How far this node has compacted it: no record below is aborted, or has an earlier one with its key.
    /// The log does not say this, so a rebuild forgets it, which is safe.
    pub clean: Offset,
    /// When a tombstone next needs the compactor. Zero is never.
    pub revisit_ms: i64,
    /// When the last of its delayed records is due. Zero if it has none.
    pub last_due_ms: i64,
    /// Readers see the batches below this.
    #[serde(skip)]
    pub committed_end: Offset,
    /// The last stable offset as of `committed_end`, unless the start has passed it.
    #[serde(skip)]
    pub committed_stable: Offset,
    pub spans: Spans,
    #[serde(skip)]
    pub chain: Chain,
}

impl Head {
    /// Whether a queue can have had this head when the log ended at this position.
    pub fn is_possible(&self, log_end: Position) -> bool {
        let positions = self.spans.0.iter().flat_map(|&(first, last)| [first, last]);
        [self.start, self.clean].iter().all(|offset| (Offset(0)..=self.end).contains(offset))
            && is_possible_count(self.end.0 as u64)
            && (0..=MAX_TIME_MS).contains(&self.last_due_ms)
            && positions.chain([log_end]).is_sorted()
    }

    /// No committed batch below this is part of an open transaction.
    pub fn stable(&self) -> Offset {
        self.committed_stable.max(self.start)
    }

    /// When the last of its delayed records is due, if any may be pending.
    pub fn pending_until_ms(&self, delivered_before_ms: i64) -> Option<i64> {
        Some(self.last_due_ms).filter(|&due_ms| due_ms > 0 && due_ms >= delivered_before_ms)
    }

    pub fn forget_deleted_delays(&mut self) {
        if self.start == self.end {
            self.last_due_ms = 0;
        }
    }
}

/// The stretches of the log in which a queue has entries: the positions of the first and last of each.
///
/// They are kept as positions, which stay true when the cleaner merges segments. Beyond a few, the two
/// closest are joined; a lookup then also asks some segments that turn out not to hold the queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spans(SmallVec<[(Position, Position); 1]>);

impl Spans {
    /// Notes an entry. It extends the last span if that reaches `neighbour`, the start of the segment
    /// before the entry's own.
    pub fn note(&mut self, position: Position, neighbour: Position) {
        match self.0.last_mut() {
            Some((_, last)) if *last >= neighbour => *last = position.max(*last),
            _ => {
                if self.0.len() == MAX_SPANS {
                    self.join_closest();
                }
                self.0.push((position, position));
            }
        }
    }

    fn join_closest(&mut self) {
        if let Some(later) = (1..self.0.len()).min_by_key(|&later| self.0[later].0.since(self.0[later - 1].1))
        {
            self.0[later - 1].1 = self.0.remove(later).1;
        }
    }

    /// The positions of the queue's first and last entries.
    pub fn bounds(&self) -> Option<(Position, Position)> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    pub fn overlap(&self, range: &Range<Position>) -> bool {
        self.0.iter().any(|&(first, last)| first < range.end && last >= range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(number: u64) -> Range<Position> {
        Position(number * 100)..Position(number * 100 + 100)
    }

    fn spans_over(segments: &[u64]) -> Spans {
        let mut spans = Spans::default();
        for &number in segments {
            spans.note(segment(number).start.plus(5), segment(number.saturating_sub(1)).start);
        }
        spans
    }

    #[test]
    fn a_queue_in_every_segment_takes_one_span() {
        assert_eq!(spans_over(&Vec::from_iter(0..1000)).0.len(), 1);
    }

    #[test]
    fn segments_without_the_queue_are_left_out() {
        let spans = spans_over(&[1, 2, 7]);
        let found: Vec<_> = (0..10).filter(|&number| spans.overlap(&segment(number))).collect();
        assert_eq!(found, [1, 2, 7]);
    }

    #[test]
    fn a_sparse_queue_stays_bounded_and_misses_no_segment() {
        let segments: Vec<_> = (0..500).map(|step| step * step).collect();
        let spans = spans_over(&segments);
        assert_eq!(spans.0.len(), MAX_SPANS);
        assert!(segments.iter().all(|&number| spans.overlap(&segment(number))));
    }
}
