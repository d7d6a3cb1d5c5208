//! What a member says of the records that it holds.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError::{InvalidRecordState, InvalidRequest};

use super::{State, Window};
use crate::batch::Offset;
use crate::shares::{Refusal, Rules};

const NOT_HELD: Refusal =
    Refusal(InvalidRecordState, "The member does not hold all of these records. Their lock may have ended.");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No record has this offset.
    Gap,
    Accept,
    /// Deliver it again, unless that has been tried too often.
    Release,
    Reject,
    /// Start its lock anew.
    Renew,
}

#[derive(Clone, Debug)]
pub struct Acknowledgement {
    /// Not empty.
    pub offsets: RangeInclusive<Offset>,
    /// One for them all, or one for each.
    pub verdicts: Vec<Verdict>,
}

impl Window {
    /// Says whether the ledger has changed. Nothing changes if it fails.
    pub fn acknowledge(
        &mut self,
        member: &str,
        acknowledgements: &[Acknowledgement],
        rules: &Rules,
        until_ms: i64,
    ) -> Result<bool, Refusal> {
        let (mut draft, mut has_changed) = (self.clone(), false);
        // What lies below the start was finished or has left the log.
        for Acknowledgement { offsets, verdicts } in
            acknowledgements.iter().filter(|it| *it.offsets.end() >= self.start)
        {
            if self.is_empty() {
                return Err(NOT_HELD);
            }
            if *offsets.end() >= self.end() {
                return Err(Refusal(InvalidRequest, "An offset lies past all that has been acquired."));
            }
            let mut first = *offsets.start();
            for same in verdicts.chunk_by(|one, next| one == next) {
                let end =
                    if verdicts.len() == 1 { offsets.end().next() } else { first.plus(same.len() as i64) };
                for span in draft.spans_of(first..end) {
                    let State::Locked(lock) = &mut span.state else { return Err(NOT_HELD) };
                    match same[0] {
                        _ if *lock.member != *member => return Err(NOT_HELD),
                        Verdict::Renew if !rules.may_renew => {
                            return Err(Refusal(
                                InvalidRecordState,
                                "share.renew.acknowledge.enable is false.",
                            ));
                        }
                        Verdict::Renew => lock.until_ms = until_ms,
                        Verdict::Release => span.release(rules),
                        Verdict::Gap | Verdict::Accept | Verdict::Reject => span.finish(),
                    }
                    has_changed |= same[0] != Verdict::Renew;
                }
                first = end;
            }
        }
        draft.tidy();
        *self = draft;
        Ok(has_changed)
    }
}
