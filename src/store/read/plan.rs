//! Choosing, from the indexes alone, which batches a read returns.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::sift::Sifting;
use super::spans::Piece;
use super::{Batches, EmptyBatches, MAX_READ_BYTES, NeedsDisk, Reach, Want};
use crate::batch::{HEADER_BYTES, Verdict};
use crate::store::consume_queue::lookup::walk_from;
use crate::store::segments::LogView;

/// A read above this is worth a thread of its own, because verifying it takes a while.
const MAX_INLINE_BYTES: usize = 1 << 20;
/// How many batches the filters of one read may pass over, on a runtime thread and off it.
const MAX_INLINE_SKIPS: usize = 1 << 12;
const MAX_SKIPS: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Allowance {
    /// The bytes for all queues together.
    pub budget: usize,
    /// The bytes for each.
    pub share: usize,
    /// How many such budgets the reader asked for. While its batches lie one after the other, a queue may pass
    /// its share, up to its own limit divided by this. So as many queues are served as Kafka would serve.
    pub scale: usize,
    pub empty_batches: EmptyBatches,
}

#[derive(Default)]
pub struct Plan<'a> {
    /// By want, then by offset.
    pub pieces: Vec<Piece<'a>>,
    /// For each want: how many of the pieces are its own, and what it gets.
    pub counts: Vec<usize>,
    pub results: Vec<Batches>,
    /// For each want whose queue is filtered, with its number.
    pub siftings: Vec<(usize, Sifting)>,
    pub bytes: usize,
    skips: usize,
    pub is_held_by_share: bool,
    /// With thousands of queues behind, it is not worth looking into each for a batch that still fits.
    is_spent: bool,
}

impl<'a> Plan<'a> {
    pub fn new(
        log: &'a LogView,
        wants: &'a [Want],
        allowance: Allowance,
        reach: Reach,
    ) -> Result<Self, NeedsDisk> {
        let mut plan = Self::default();
        for want in wants {
            let earlier_pieces = plan.pieces.len();
            let mut result = Batches { is_partial: want.from < want.queue.end(), ..Batches::default() };
            if result.is_partial && !plan.is_spent {
                result = plan.add(log, want, allowance, reach)?;
            }
            plan.counts.push(plan.pieces.len() - earlier_pieces);
            plan.results.push(result);
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        log: &'a LogView,
        want: &'a Want,
        Allowance { budget, share, scale, empty_batches }: Allowance,
        reach: Reach,
    ) -> Result<Batches, NeedsDisk> {
        let walk = walk_from(log, &want.queue, want.from);
        if reach == Reach::Memory && walk.needs_disk() {
            return Err(NeedsDisk);
        }
        let max_plan_bytes = if reach == Reach::Memory { MAX_INLINE_BYTES } else { usize::MAX };
        let (mut taken, mut next, mut follows_empty) = (0, want.from, false);
        let max_skips = if reach == Reach::Memory { MAX_INLINE_SKIPS } else { MAX_SKIPS };
        let (filter, mut sifting) = (want.queue.filter.as_deref(), Sifting::default());
        let stopped = walk.visit_marked(
            filter.is_some(),
            |_, _| true,
            |data, entry, marks| {
                let bytes = entry.batch_bytes();
                let is_empty = bytes == HEADER_BYTES;
                if entry.last_offset() < want.from || is_empty && empty_batches == EmptyBatches::None {
                    return ControlFlow::Continue(());
                }
                let verdict = filter.zip(marks).map(|(filter, marks)| match entry.is_control() {
                    _ if is_empty => Verdict::Skip,
                    true => Verdict::Whole,
                    false => filter.judge(&marks, entry.max_timestamp_ms),
                });
                if verdict == Some(Verdict::Skip) {
                    (next, sifting.skipped_last) = (entry.last_offset().next(), Some(entry));
                    self.skips += 1;
                    self.is_spent = self.skips >= max_skips;
                    return if self.is_spent { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
                }
                let replaces_last = is_empty && follows_empty && empty_batches == EmptyBatches::LastOfEachRow;
                if replaces_last {
                    self.pieces.pop();
                    (taken, self.bytes) = (taken - bytes, self.bytes - bytes);
                }
                let fits = taken + bytes <= want.max_bytes && self.bytes + bytes <= budget;
                let is_adjacent = |last: &Piece<'_>| {
                    Arc::ptr_eq(last.data, data) && last.entry.places().end == entry.places().start
                };
                let may_run_on =
                    taken + bytes <= want.max_bytes / scale && self.pieces.last().is_some_and(is_adjacent);
                let is_over_share = taken > 0 && taken + bytes > share && !may_run_on && !replaces_last;
                if !self.pieces.is_empty() && (!fits || is_over_share) {
                    self.is_held_by_share |= fits;
                    self.is_spent = self.bytes + bytes > budget && self.bytes >= MAX_READ_BYTES / 2;
                    return ControlFlow::Break(());
                }
                self.pieces.push(Piece { queue: want.queue.stored, data, entry });
                sifting.verdicts.extend(verdict);
                sifting.skipped_last = None;
                (taken, self.bytes) = (taken + bytes, self.bytes + bytes);
                (next, follows_empty) = (entry.last_offset().next(), is_empty);
                if self.bytes > max_plan_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
        // Sifting decompresses, and there is no telling how long that takes.
        let is_laborious = self.skips >= max_skips || sifting.verdicts.iter().any(|it| *it != Verdict::Whole);
        if self.bytes > max_plan_bytes || reach == Reach::Memory && is_laborious {
            return Err(NeedsDisk);
        }
        self.siftings.extend(filter.map(|_| (self.results.len(), sifting)));
        let is_partial = !matches!(stopped, Ok(None));
        let error = stopped.err().filter(|_| taken == 0).map(Arc::new);
        Ok(Batches { next, is_partial, error, ..Batches::default() })
    }
}
