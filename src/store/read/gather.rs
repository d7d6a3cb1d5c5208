//! Turning a plan into verified batches, ready for the socket.
//!
//! Batches go out as they lie. Only the smallest are copied together, which the socket takes faster than
//! so many slices.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::spans::{self, Piece, Source, Span};
use super::{Batches, NeedsDisk, Reach};
use crate::store::error::StoreError;

const MAX_COPIED_BYTES: usize = 512;

/// What became of a piece.
enum Outcome {
    /// It belongs at this range of the shared buffer.
    Copied(Range<usize>),
    Alone(Bytes),
    Failed(Arc<StoreError>),
}

struct Gathering<'a> {
    pieces: &'a [Piece<'a>],
    outcomes: Vec<Outcome>,
    buffer: Vec<u8>,
}

/// Each of `results` gets as many of the pieces, in order, as `counts` says.
pub(super) fn gather(
    pieces: &[Piece<'_>],
    counts: &[usize],
    results: &mut [Batches],
    reach: Reach,
) -> Result<(), NeedsDisk> {
    let mut copied_bytes = 0;
    let outcomes = pieces.iter().map(|piece| match piece.entry.batch_bytes() {
        bytes if bytes > MAX_COPIED_BYTES => Outcome::Alone(Bytes::new()),
        bytes => {
            copied_bytes += bytes;
            Outcome::Copied(copied_bytes - bytes..copied_bytes)
        }
    });
    let mut gathering = Gathering { pieces, outcomes: outcomes.collect(), buffer: vec![0; copied_bytes] };
    let mut was_direct = false;
    spans::read(pieces, reach, |members, span| match span {
        Ok(span) => {
            was_direct |= span.source == Source::Direct;
            if span.source != Source::Mapping {
                let metrics = pieces[members[0]].data.metrics();
                metrics.cold_reads.inc();
                metrics.cold_read_bytes.inc_by(span.bytes.len() as u64);
            }
            members.iter().for_each(|&number| gathering.take(number, &span));
        }
        Err(error) => gathering.fail(members, error),
    })?;

    let (buffer, mut outcomes) = (Bytes::from(gathering.buffer), &mut gathering.outcomes[..]);
    for (result, &count) in results.iter_mut().zip(counts) {
        deliver(outcomes.split_off_mut(..count).expect("the counts add up"), &buffer, result);
        result.was_direct = was_direct;
    }
    Ok(())
}

impl Gathering<'_> {
    fn take(&mut self, number: usize, span: &Span) {
        let piece = &self.pieces[number];
        match (piece.verify(span.entry(piece)).map(|entry| entry.batch.bytes()), &mut self.outcomes[number]) {
            (Ok(batch), Outcome::Copied(range)) => {
                range.end = range.start + batch.len();
                self.buffer[range.clone()].copy_from_slice(batch);
            }
            (Ok(batch), outcome) => *outcome = Outcome::Alone(span.keep(batch)),
            (Err(error), _) => self.fail(&[number], error),
        }
    }

    fn fail(&mut self, members: &[usize], error: StoreError) {
        let first = &self.pieces[members[0]];
        first.data.report(first.entry.place.into(), &error);
        let error = Arc::new(error);
        members.iter().for_each(|&number| self.outcomes[number] = Outcome::Failed(error.clone()));
    }
}

fn deliver(outcomes: &mut [Outcome], buffer: &Bytes, result: &mut Batches) {
    let are_joined = |one: &Outcome, next: &Outcome| matches!((one, next), (Outcome::Copied(one), Outcome::Copied(next)) if one.end == next.start);
    result.parts.reserve_exact(outcomes.chunk_by(are_joined).count());
    for joined in outcomes.chunk_by_mut(are_joined) {
        let part = match joined {
            [Outcome::Alone(bytes)] => std::mem::take(bytes),
            [Outcome::Copied(only)] => buffer.slice(only.clone()),
            [Outcome::Copied(first), .., Outcome::Copied(last)] => buffer.slice(first.start..last.end),
            [Outcome::Failed(error)] => {
                result.is_partial = true;
                result.error = result.parts.is_empty().then(|| error.clone());
                return;
            }
            _ => unreachable!("only copies are joined"),
        };
        result.bytes += part.len();
        result.parts.push(part);
    }
}
