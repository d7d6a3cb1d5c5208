//! All that the log keeps of one partition for one group.
//!
//! Each change writes the whole of it, since only a key's latest record lasts. It is a few runs long unless
//! neighbouring records fare differently, and never longer than the records in flight.

use serde::{Deserialize, Serialize};

use crate::batch::{Epoch, Offset};

/// As a start: the group's `share.auto.offset.reset` has yet to choose one.
pub(super) const UNCHOSEN: Offset = Offset(-1);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// Every record before it is finished.
    pub start: Offset,
    /// What tools are told. As in Kafka, it is the start from before the latest change.
    pub shown_start: Offset,
    /// The broker's, at that change.
    pub epoch: Epoch,
    /// The offsets from the start on. No record after them has a delivery to its name.
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub count: u64,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// Accepted, rejected, out of deliveries, aborted or no longer in the log.
    Finished,
    /// Still to be delivered, after this many deliveries that ended in a release or a timeout.
    Pending(u8),
}

/// What tools are told of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub start: Offset,
    pub epoch: Epoch,
    /// How many offsets below the partition's end are unfinished, if a start has been shown.
    pub lag: Option<i64>,
}

impl Ledger {
    pub(super) fn at(start: Offset) -> Ledger {
        Ledger { start, shown_start: start, ..Ledger::default() }
    }

    /// Of the runs. `None` if that is no offset.
    pub(super) fn end(&self) -> Option<Offset> {
        self.runs.iter().try_fold(self.start.0, |end, run| end.checked_add_unsigned(run.count)).map(Offset)
    }

    #[cfg(any(test, feature = "unstable"))]
    pub fn fate_of(&self, offset: Offset) -> Fate {
        let mut end = self.start;
        let run = self.runs.iter().find(|run| {
            end = end.plus(run.count as i64);
            offset < end
        });
        if offset < self.start { Fate::Finished } else { run.map_or(Fate::Pending(0), |run| run.fate) }
    }

    pub(super) fn finished_count(&self) -> u64 {
        self.runs.iter().filter(|run| run.fate == Fate::Finished).map(|run| run.count).sum()
    }

    /// It takes [`Ledger::finished_count`], so that it costs the same however many runs there are.
    pub(super) fn progress(&self, finished_count: u64, end: Offset) -> Progress {
        let lag = end.0.saturating_sub(self.start.0).saturating_sub_unsigned(finished_count);
        Progress {
            start: self.shown_start,
            epoch: self.epoch,
            lag: (self.shown_start != UNCHOSEN).then_some(lag),
        }
    }
}
