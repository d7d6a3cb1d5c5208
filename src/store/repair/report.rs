//! What a repair has found, and what it would do about it.

use std::ops::Range;
use std::path::PathBuf;

use crate::batch::{Offset, Outcome};
use crate::store::{Identity, Position, QueueId};

#[derive(Debug, Default)]
pub struct Report {
    pub segments: usize,
    /// The intact ones.
    pub entries: u64,
    pub damage: Vec<Damage>,
    /// Those that can be told: they lie between intact batches, or an index or the checkpoint knew of them.
    pub lost_offsets: Vec<LostOffsets>,
    /// Some lost entries are in no index and no checkpoint, so a queue may have lost its last ones unnoticed.
    pub has_untold_losses: bool,
    /// The bytes past the synced mark that follow the last whole unit. A start would cut them too.
    pub torn_bytes: u64,
    pub transactions: Vec<MendedTransaction>,
    /// Internal records that are lost from the log, and are written again from the checkpoint.
    pub restored_records: usize,
    /// What `meta` is to say, if it has to be made again.
    pub new_meta: Option<Identity>,
}

impl Report {
    /// Whether there is nothing to repair.
    pub fn is_healthy(&self) -> bool {
        self.damage.is_empty() && self.new_meta.is_none()
    }
}

/// A stretch of a data file that has to be given up.
#[derive(Debug)]
pub struct Damage {
    pub path: PathBuf,
    pub places: Range<u64>,
    /// The positions among which its entries were. Empty if it held none.
    pub positions: Range<Position>,
    pub reason: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LostOffsets {
    pub queue: QueueId,
    pub offsets: Range<Offset>,
}

/// A transaction that has lost its marker or the note of its abort, or may have.
#[derive(Debug, PartialEq, Eq)]
pub struct MendedTransaction {
    pub queue: QueueId,
    /// Its batches begin among these.
    pub offsets: Range<Offset>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Known(Outcome),
    /// Nothing tells how it ended, so it is aborted.
    Unknown,
    /// Nothing tells whether it ended, so it ends with its producer's next marker, or times out.
    InDoubt,
}

impl Ending {
    pub(super) fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Known(outcome) => Some(outcome),
            Self::Unknown => Some(Outcome::Abort),
            Self::InDoubt => None,
        }
    }
}
