//! How much of the first set's catalog another set has copied.

use serde::{Deserialize, Serialize};

use crate::batch::{Epoch, Offset};

/// A committed moment in the first set's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The end of its catalog queue.
    pub offset: Offset,
    /// These tell whether a log is the one that was copied, and not another or an earlier state of it.
    pub epoch: Epoch,
    pub epoch_id: u128,
}
