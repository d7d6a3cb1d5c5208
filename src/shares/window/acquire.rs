//! Which records a fetch gets, by Kafka's rules.
//!
//! Limits are soft: a batch, or a lot that comes again, is not cut unless the member asks for that. Records that
//! have used up half their deliveries come apart from others and ever fewer at a time, and the last delivery is
//! of one record. So a record that crashes its consumer does not take its neighbours with it.

use std::ops::Range;
use std::sync::Arc;

use super::{Lock, Span, State, Window, count, overlap};
use crate::batch::Offset;
use crate::shares::Rules;

#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub max_records: i64,
    /// New records are told in lots of about this many.
    pub lot_records: i64,
    /// Whether `max_records` holds even within a batch.
    pub is_strict: bool,
}

/// What is worth reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prospect {
    pub offsets: Range<Offset>,
    /// How many of them are available.
    pub records: i64,
}

/// What the log held from some offset on.
#[derive(Clone, Debug, Default)]
pub struct Read {
    /// The offsets that it was found to lack, up to the first batch or as far as was looked.
    pub gap: Range<Offset>,
    /// The offsets of each batch, in order. The first may start before the gap.
    pub batches: Vec<Range<Offset>>,
    /// Those of the batches that are not for this group to see.
    pub aborted: Vec<Range<Offset>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acquired {
    pub offsets: Range<Offset>,
    pub deliveries: u8,
}

/// One acquisition under way.
struct Taking<'a> {
    batches: &'a [Range<Offset>],
    ask: Ask,
    rules: &'a Rules,
    /// How many more may be taken.
    quota: i64,
    /// Each with its lot.
    taken: Vec<(Acquired, Range<Offset>)>,
    /// The rest of a new lot, which a strict limit leaves.
    left: Option<(Range<Offset>, Range<Offset>)>,
}

impl Window {
    /// Room limits even what is delivered again, until there is none: then all that is in flight may be.
    fn quota(&self, wanted: i64, rules: &Rules) -> i64 {
        if self.room(rules) > 0 { wanted.min(self.room(rules)) } else { wanted }
    }

    pub fn prospect(&self, log_end: Offset, wanted: i64, rules: &Rules) -> Option<Prospect> {
        let quota = self.quota(wanted, rules);
        let (mut offsets, mut records) = (self.next()..self.next(), 0);
        for span in self.spans.iter().filter(|span| span.is_available()) {
            if records >= quota && span.offsets.start >= offsets.end {
                break;
            }
            let reach = span.offsets.start.plus(quota - records).min(span.offsets.end);
            offsets.end = span.lot.as_ref().map_or(reach, |lot| lot.end);
            records += count(&overlap(&span.offsets, &offsets));
        }
        if records < quota && self.room(rules) > 0 && log_end > self.end() {
            offsets.end = log_end.min(self.end().plus(quota - records));
            records += count(&(self.end()..offsets.end));
        }
        offsets.end = offsets.end.min(log_end);
        (!offsets.is_empty()).then_some(Prospect { offsets, records })
    }

    pub fn acquire(
        &mut self,
        member: &Arc<str>,
        read: &Read,
        ask: Ask,
        rules: &Rules,
        until_ms: i64,
    ) -> Vec<Acquired> {
        if read.gap.start > self.end() {
            // The partition was moved back while it was being read.
            return Vec::new();
        }
        let (quota, is_full, old_end) =
            (self.quota(ask.max_records, rules), self.room(rules) <= 0, self.end());
        self.extend_to(read.gap.end);
        self.spans_of(read.gap.clone()).iter_mut().filter(|span| span.is_available()).for_each(Span::finish);

        let mut taking = Taking { batches: &read.batches, ask, rules, quota, taken: Vec::new(), left: None };
        if let (Some(first), Some(last)) = (read.batches.first(), read.batches.last()) {
            let end = if is_full { last.end.min(old_end) } else { last.end };
            self.extend_to(end);
            let available: Vec<_> =
                self.spans_of(first.start..end).iter().filter(|span| span.is_available()).collect();
            for spans in available.chunk_by(|one, next| one.lot.is_some() && one.lot == next.lot) {
                match &spans[0].lot {
                    _ if taking.quota <= 0 => break,
                    Some(lot) => taking.take_again(spans, lot),
                    None => taking.take_new(spans[0].offsets.clone()),
                }
            }
        }

        if let Some((offsets, lot)) = taking.left {
            self.spans_of(offsets).iter_mut().for_each(|span| span.lot = Some(lot.clone()));
        }
        let mut acquired = Vec::new();
        for (Acquired { mut offsets, deliveries }, lot) in taking.taken {
            for span in self.spans_of(offsets.clone()) {
                span.state = State::Locked(Lock { member: member.clone(), until_ms });
                (span.deliveries, span.lot) = (deliveries, Some(lot.clone()));
            }
            let (whole, passed) =
                (offsets.clone(), read.aborted.partition_point(|it| it.end <= offsets.start));
            for aborted in read.aborted[passed..].iter().take_while(|it| it.start < whole.end) {
                self.spans_of(overlap(aborted, &whole)).iter_mut().for_each(Span::finish);
                acquired.push(Acquired { offsets: offsets.start..aborted.start, deliveries });
                offsets.start = aborted.end;
            }
            acquired.push(Acquired { offsets, deliveries });
        }
        acquired.retain(|it| !it.offsets.is_empty());
        self.tidy();
        acquired
    }
}

impl Taking<'_> {
    fn take_new(&mut self, offsets: Range<Offset>) {
        let limit = offsets.start.plus(self.quota).min(offsets.end);
        let last_batch = self.batches[..self.batches.partition_point(|batch| batch.start < limit)].last();
        let end = last_batch.map_or(limit, |batch| batch.end.clamp(limit, offsets.end));
        let mut first = offsets.start;
        if self.ask.is_strict {
            self.left = (limit < end).then_some((limit..end, first..end));
            return self.take(first..limit, 1, first..end);
        }
        for batch in self.batches.iter().take_while(|batch| batch.start < end) {
            if count(&(first..batch.start)) >= self.ask.lot_records.max(1) {
                self.take(first..batch.start, 1, first..batch.start);
                first = batch.start;
            }
        }
        self.take(first..end, 1, first..end);
    }

    /// `spans` are those of one lot that are available and were read.
    fn take_again(&mut self, spans: &[&Span], lot: &Range<Offset>) {
        let limit = self.rules.delivery_limit;
        let suspect_from = limit.div_ceil(2).max(2);
        let is_suspect = spans.iter().any(|span| span.deliveries >= suspect_from);
        if is_suspect && !self.taken.is_empty() {
            self.quota = 0;
            return;
        }
        let (mut most, mut taken, mut is_rationed) =
            (if self.ask.is_strict { self.quota } else { i64::MAX }, 0, false);
        for span in spans {
            if limit > 2 && span.deliveries == limit - 1 {
                most = most.min(1);
            } else if span.deliveries >= suspect_from && !std::mem::replace(&mut is_rationed, true) {
                let halvings = u32::from(span.deliveries - suspect_from) + 1;
                most = most.min(count(lot).unbounded_shr(halvings).max(taken + 1));
            }
            if taken >= most {
                break;
            }
            let offsets = span.offsets.start..span.offsets.start.plus(most - taken).min(span.offsets.end);
            taken += count(&offsets);
            self.take(offsets, span.deliveries.saturating_add(1), lot.clone());
        }
        if is_suspect {
            self.quota = 0;
        }
    }

    fn take(&mut self, offsets: Range<Offset>, deliveries: u8, lot: Range<Offset>) {
        self.quota -= count(&offsets);
        self.taken.push((Acquired { offsets, deliveries }, lot));
    }
}
