//! The offsets of one partition that a group has begun on and not finished, as runs of equal state.
//!
//! The spans tile the window from its start, and the first is never a finished one. Apart from its locks and
//! lots, a window can be rebuilt from its [`Ledger`].

mod acknowledge;
mod acquire;

use std::ops::Range;
use std::sync::Arc;

pub use self::acknowledge::{Acknowledgement, Verdict};
pub use self::acquire::{Acquired, Ask, Prospect, Read};
use super::Rules;
use super::ledger::{Fate, Ledger, Run};
use crate::batch::{Epoch, Offset};

#[derive(Clone, Debug)]
pub(super) struct Window {
    start: Offset,
    /// The start that the next ledger shows.
    shown_start: Offset,
    spans: Vec<Span>,
}

#[derive(Clone, Debug)]
struct Span {
    offsets: Range<Offset>,
    state: State,
    /// The one under way counts too.
    deliveries: u8,
    /// The offsets that were first acquired together with these. Kafka delivers them again together, and
    /// measures by them how few to deliver once they keep failing. `None` for records that no one has had.
    lot: Option<Range<Offset>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum State {
    Available,
    Locked(Lock),
    Finished,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Lock {
    pub member: Arc<str>,
    pub until_ms: i64,
}

fn count(offsets: &Range<Offset>) -> i64 {
    offsets.end.0.saturating_sub(offsets.start.0)
}

fn overlap(one: &Range<Offset>, other: &Range<Offset>) -> Range<Offset> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl Span {
    fn finish(&mut self) {
        (self.state, self.deliveries, self.lot) = (State::Finished, 0, None);
    }

    fn release(&mut self, rules: &Rules) {
        if self.deliveries >= rules.delivery_limit { self.finish() } else { self.state = State::Available }
    }

    fn is_available(&self) -> bool {
        self.state == State::Available
    }

    fn lock(&self) -> Option<&Lock> {
        if let State::Locked(lock) = &self.state { Some(lock) } else { None }
    }

    fn fate(&self) -> Fate {
        match self.state {
            State::Available => Fate::Pending(self.deliveries),
            State::Locked(_) => Fate::Pending(self.deliveries - 1),
            State::Finished => Fate::Finished,
        }
    }
}

impl Window {
    pub fn new(ledger: &Ledger) -> Window {
        let mut window = Window { start: ledger.start, shown_start: ledger.start, spans: Vec::new() };
        for run in ledger.runs.iter().filter(|run| run.count > 0) {
            let offsets = window.end()..Offset(window.end().0.saturating_add_unsigned(run.count));
            let (state, deliveries) = match run.fate {
                Fate::Finished => (State::Finished, 0),
                Fate::Pending(deliveries) => (State::Available, deliveries),
            };
            let lot = (deliveries > 0).then(|| offsets.clone());
            window.spans.push(Span { offsets, state, deliveries, lot });
        }
        window.tidy();
        window
    }

    /// The ledger to write after a change.
    pub fn close_ledger(&mut self, epoch: Epoch) -> Ledger {
        let run = |spans: &[Span]| Run {
            count: spans.iter().map(|span| span.offsets.end.0.abs_diff(span.offsets.start.0)).sum(),
            fate: spans[0].fate(),
        };
        let mut runs: Vec<_> = self.spans.chunk_by(|one, next| one.fate() == next.fate()).map(run).collect();
        runs.pop_if(|run| run.fate == Fate::Pending(0));
        Ledger {
            start: self.start,
            shown_start: std::mem::replace(&mut self.shown_start, self.start),
            epoch,
            runs,
        }
    }

    fn end(&self) -> Offset {
        self.spans.last().map_or(self.start, |last| last.offsets.end)
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn has_available(&self) -> bool {
        self.spans.iter().any(Span::is_available)
    }

    /// How many more offsets may be in flight.
    fn room(&self, rules: &Rules) -> i64 {
        rules.max_in_flight.saturating_sub(count(&(self.start..self.end())))
    }

    pub fn is_full(&self, rules: &Rules) -> bool {
        self.room(rules) <= 0 && !self.has_available()
    }

    /// The first offset that could be acquired.
    fn next(&self) -> Offset {
        self.spans.iter().find(|span| span.is_available()).map_or(self.end(), |span| span.offsets.start)
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.spans.iter().filter_map(Span::lock).map(|lock| lock.until_ms).min()
    }

    /// Moves up to the log's start if the next record is gone, and says whether it did. Locks below it are
    /// dropped, and their acknowledgements will succeed and do nothing.
    pub fn follow(&mut self, log_start: Offset) -> bool {
        let is_behind = self.next() < log_start;
        if is_behind {
            let kept = self.split_at(log_start);
            self.spans.drain(..kept);
            (self.start, self.shown_start) = (log_start, log_start);
            self.tidy();
        }
        is_behind
    }

    /// Ends the locks that `ends` picks, and says whether there were any.
    pub fn release(&mut self, rules: &Rules, ends: impl Fn(&Lock) -> bool) -> bool {
        let ended = self.spans.iter_mut().filter(|span| span.lock().is_some_and(&ends));
        let has_changed = ended.map(|span| span.release(rules)).count() > 0;
        self.tidy();
        has_changed
    }

    /// Lets the window reach `end`, with records that no one has had.
    fn extend_to(&mut self, end: Offset) {
        if end > self.end() {
            self.spans.push(Span {
                offsets: self.end()..end,
                state: State::Available,
                deliveries: 0,
                lot: None,
            });
        }
    }

    /// Makes `offset` a border between spans, and returns the number of spans before it.
    fn split_at(&mut self, offset: Offset) -> usize {
        let before = self.spans.partition_point(|span| span.offsets.end <= offset);
        let Some(span) = self.spans.get_mut(before).filter(|span| span.offsets.start < offset) else {
            return before;
        };
        let rest = Span { offsets: offset..span.offsets.end, ..span.clone() };
        span.offsets.end = offset;
        self.spans.insert(before + 1, rest);
        before + 1
    }

    /// The spans that make up exactly the part of `offsets` that lies in the window.
    fn spans_of(&mut self, offsets: Range<Offset>) -> &mut [Span] {
        if offsets.is_empty() {
            return &mut [];
        }
        let numbers = self.split_at(offsets.start)..self.split_at(offsets.end);
        &mut self.spans[numbers]
    }

    /// Joins equal neighbours, and moves the start past what is finished.
    fn tidy(&mut self) {
        self.spans.dedup_by(|next, span| {
            let is_same =
                (&span.state, span.deliveries, &span.lot) == (&next.state, next.deliveries, &next.lot);
            if is_same {
                span.offsets.end = next.offsets.end;
            }
            is_same
        });
        self.spans.pop_if(|last| last.is_available() && last.lot.is_none());
        if self.spans.first().is_some_and(|first| first.state == State::Finished) {
            self.start = self.spans.remove(0).offsets.end;
        }
        self.spans.shrink_to(2 * self.spans.len());
    }
}
