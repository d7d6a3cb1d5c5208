//! What one master sends to another.
//!
//! An answer is an `Option`, and `None` means that the question had no effect and may be asked again.

use serde::{Deserialize, Serialize};

use super::CatalogMark;
use crate::batch::{Epoch, Offset};
use crate::broker::Measurement;
use crate::broker::find::Quest;
use crate::broker::shares::{ShareOrder, SharedTopics};
use crate::broker::transactions::{Check, Markers};
use crate::catalog::Cursor;
use crate::store::QueueId;

#[derive(Serialize, Deserialize)]
pub(super) struct Letter<Q> {
    /// A set, and the epoch of its master. No other master acts on the letter.
    pub to: (u32, Epoch),
    pub from: Sender,
    pub question: Q,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::broker) struct Sender {
    pub set: u32,
    pub epoch: Epoch,
    /// How many orders to the receiver's set it has given up on: see [`super::fence`].
    pub round: u64,
    pub catalog: CatalogMark,
}

/// New kinds go last.
#[derive(Serialize, Deserialize)]
pub(in crate::broker) enum Question {
    /// Its answers never end.
    Catalog(Option<Cursor>),
    Checks(Vec<Check>),
    Markers(Vec<Markers>),
    Enrolments(SharedTopics),
    ShareProgress(SharedTopics),
    ShareOrder(ShareOrder),
    CaughtUp(Vec<(QueueId, Offset)>),
    /// It has an answer for each step of the search.
    Find(Quest),
    Measure(Measurement),
}

impl Question {
    /// Whether it would do harm if it took effect late.
    pub(super) fn is_order(&self) -> bool {
        matches!(self, Self::Markers(_) | Self::ShareOrder(_))
    }
}
