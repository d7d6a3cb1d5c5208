//! Giving the log's cached pages back to the kernel while new ones are dear.
//!
//! Some hypervisors take back whatever memory their guest leaves idle. Each page by which the cache then grows is a
//! fault in the host, and a write costs five times the copy. A page that was freed a moment ago costs nothing more.
//!
//! So while large writes are slow, the pages that drop out of the log's newest stretch are freed, and the next writes
//! take them. The cache stops growing, and never shrinks by it. Where writes are cheap, nothing happens.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::store::Position;

/// The processor time of a slow write. One into pages at hand takes 100 to 1,000.
const SLOW_NANOSECONDS_A_KILOBYTE: u64 = 1500;
/// Each slow byte has this many recycled, so it takes a sixteenth of the writes to keep that going.
const RECYCLED_FOR_A_SLOW_BYTE: u64 = 16;
/// The furthest that it goes on after the last slow write.
const MAX_AHEAD_BYTES: u64 = 2 << 30;
/// Writes that stay slow while this much is recycled are slow for another reason.
const TRIAL_BYTES: u64 = 1 << 30;
/// The next trial comes this much later.
const REST_BYTES: u64 = 64 << 30;

/// The atomics are hints, so a race does no harm.
#[derive(Default)]
pub struct Recycling {
    wanted_until: AtomicU64,
    /// Since the last turn.
    slow_bytes: AtomicU64,
    /// Where the newest stretch began at the last turn, or zero before the first.
    edge: AtomicU64,
    was_read_behind: AtomicBool,
    restraint: Mutex<Restraint>,
}

#[derive(Default)]
struct Restraint {
    spared_until: u64,
    /// Recycled since a turn last found most writes fast.
    futile_bytes: u64,
}

impl Recycling {
    pub fn note_write(&self, position: Position, bytes: u64, took: Duration) {
        if took > Duration::from_nanos(bytes / 1000 * SLOW_NANOSECONDS_A_KILOBYTE) {
            let until = self.wanted_until.load(Relaxed).max(position.0) + RECYCLED_FOR_A_SLOW_BYTE * bytes;
            self.wanted_until.store(until.min(position.0 + MAX_AHEAD_BYTES), Relaxed);
            self.slow_bytes.fetch_add(bytes, Relaxed);
        }
    }

    /// Whoever is behind the newest stretch may have yet to read the pages that would go.
    pub fn note_read(&self, position: Position) {
        if position.0 < self.edge.load(Relaxed) {
            self.was_read_behind.store(true, Relaxed);
        }
    }

    /// What to give back now, if the log is written so far and its newest `kept_bytes` stay.
    pub fn turn(&self, written: Position, kept_bytes: u64) -> Option<Range<Position>> {
        let Restraint { spared_until, futile_bytes } = &mut *self.restraint.lock();
        if self.was_read_behind.swap(false, Relaxed) {
            *spared_until = written.0.saturating_add(kept_bytes).max(*spared_until);
        }
        let (edge, slow_bytes) = (written.0.saturating_sub(kept_bytes), self.slow_bytes.swap(0, Relaxed));
        let last_edge = self.edge.swap(edge, Relaxed);
        let is_wanted = (*spared_until..self.wanted_until.load(Relaxed)).contains(&written.0);
        if !is_wanted || !(1..edge).contains(&last_edge) {
            return None;
        }
        let bytes = edge - last_edge;
        *futile_bytes = if slow_bytes > bytes / 2 { *futile_bytes + bytes } else { 0 };
        if *futile_bytes >= TRIAL_BYTES {
            (*spared_until, *futile_bytes) = (written.0 + REST_BYTES, 0);
        }
        Some(Position(last_edge)..Position(edge))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const KEPT: u64 = 100;

    /// Writes a MiB and takes a turn, for each of `steps`. Returns the MiBs that were given back.
    fn run(recycling: &Recycling, steps: Range<u64>, is_slow: impl Fn(u64) -> bool) -> Vec<u64> {
        let step = |number| {
            let took = Duration::from_micros(if is_slow(number) { 3000 } else { 900 });
            recycling.note_write(Position(number * MIB), MIB, took);
            let range = recycling.turn(Position((number + 1) * MIB), KEPT * MIB)?;
            Some(range.start.0 / MIB..range.end.0 / MIB)
        };
        steps.filter_map(step).flatten().collect()
    }

    #[test]
    fn a_cache_grows_freely_unless_many_writes_are_slow() {
        assert_eq!(run(&Recycling::default(), 0..1000, |_| false), [0; 0]);
        let given = run(&Recycling::default(), 0..1100, |number| number % 100 == 0);
        assert_eq!(given.len(), 10 * 15 - 1);
    }

    #[test]
    fn slow_writes_free_all_but_the_newest_stretch_and_not_for_ever() {
        let recycling = Recycling::default();
        assert_eq!(run(&recycling, 0..1000, |_| true), Vec::from_iter(1..1000 - KEPT));
        assert!(run(&recycling, 1000..9000, |_| false).len() as u64 <= MAX_AHEAD_BYTES / MIB);
    }

    #[test]
    fn a_start_frees_nothing_that_was_written_before() {
        assert_eq!(run(&Recycling::default(), 5000..5002, |_| true), [5001 - KEPT]);
    }

    #[test]
    fn it_rests_where_it_does_not_help() {
        let steps = 0..REST_BYTES / MIB;
        assert_eq!(run(&Recycling::default(), steps.clone(), |_| true).len() as u64, TRIAL_BYTES / MIB);
        let helped = run(&Recycling::default(), steps.clone(), |number| number % 10 == 0);
        assert_eq!(helped, Vec::from_iter(1..steps.end - KEPT));
    }

    #[test]
    fn a_reader_that_is_far_behind_keeps_what_lies_ahead_of_it() {
        let recycling = Recycling::default();
        run(&recycling, 0..500, |_| true);
        recycling.note_read(Position(400 * MIB));
        assert_eq!(run(&recycling, 500..501, |_| true), [400]);
        recycling.note_read(Position(399 * MIB));
        assert_eq!(run(&recycling, 501..602, |_| true), [501]);
    }
}
