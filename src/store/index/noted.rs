//! Hashes of keys on their way from validation to the key index.
//!
//! Validation has every record open anyway, and hashing its key there costs a fraction of reading and decompressing
//! the batch again. This is only a short cut: the index reads whatever entries it gets no hashes for.

use crate::store::Position;

/// Beyond this many, hashes are dropped.
const MAX_ITEMS: usize = 1 << 22;
/// This many are worth waking the index for.
const WAKING_ITEMS: usize = 1 << 19;

#[derive(Default)]
pub struct NotedKeys {
    /// As the index holds them, in the order of their appends.
    items: Vec<u64>,
    /// Each segment that they are of, with the number of its first.
    segments: Vec<(Position, usize)>,
}

impl NotedKeys {
    /// Takes all the hashes of one entry, or none. Returns whether the index should be woken.
    pub fn note(&mut self, segment: Position, place: u64, hashes: &[u32]) -> bool {
        let before = self.items.len();
        if hashes.is_empty() || before + hashes.len() > MAX_ITEMS {
            return false;
        }
        if self.segments.last().is_none_or(|(last, _)| *last != segment) {
            self.segments.push((segment, before));
        }
        self.items.extend(hashes.iter().map(|hash| u64::from(*hash) << 32 | place));
        before < WAKING_ITEMS && self.items.len() >= WAKING_ITEMS
    }

    /// Those of one segment.
    pub(super) fn of(&self, segment: Position) -> &[u64] {
        let Some(number) = self.segments.iter().position(|(base, _)| *base == segment) else { return &[] };
        &self.items
            [self.segments[number].1..self.segments.get(number + 1).map_or(self.items.len(), |next| next.1)]
    }

    /// Keeps as much memory as it has just needed, so that appends seldom allocate.
    pub(super) fn clear(&mut self) {
        let needed = self.items.len();
        self.items.clear();
        self.items.shrink_to(4 * needed);
        self.segments.clear();
    }
}
