//! What a repair found and did.

use std::ops::Range;
use std::path::PathBuf;

use crate::batch::Offset;
use crate::store::{Identity, Position, QueueId};

#[derive(Debug, Default)]
pub struct Report {
    pub segments: usize,
    /// The intact ones.
    pub entries: u64,
    pub damage: Vec<Damage>,
    /// Those that can be told: they lie between intact batches, or an index or the checkpoint knew of them.
    pub lost_offsets: Vec<LostOffsets>,
    /// Aborted records lie among these, and readers are no longer told so.
    pub lost_aborts: Vec<LostOffsets>,
    /// Internal records that were lost from the log and written again from the checkpoint.
    pub restored_records: usize,
    /// What `meta` now says, if it had to be made again.
    pub new_meta: Option<Identity>,
}

impl Report {
    /// Whether the store was left as it was.
    pub fn is_healthy(&self) -> bool {
        self.damage.is_empty() && self.new_meta.is_none()
    }
}

/// A stretch of a data file that was given up.
#[derive(Debug)]
pub struct Damage {
    pub path: PathBuf,
    pub places: Range<u64>,
    /// The positions among which its entries were. Empty if it held none.
    pub positions: Range<Position>,
    pub reason: String,
    /// `None` if the file had none of those bytes.
    pub copy: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LostOffsets {
    pub queue: QueueId,
    pub offsets: Range<Offset>,
}
