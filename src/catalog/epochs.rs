//! The epoch table: where in this set's log each master began.

use std::collections::BTreeMap;

use crate::batch::Epoch;
use crate::store::{EpochStart, Position};

#[derive(Default)]
pub struct Epochs(BTreeMap<Epoch, (u128, Position)>);

impl Epochs {
    pub(super) fn insert(&mut self, epoch: Epoch, id: u128, position: Position) {
        self.0.insert(epoch, (id, position));
    }

    pub fn latest(&self) -> Option<Epoch> {
        self.0.last_key_value().map(|(epoch, _)| *epoch)
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<EpochStart> {
        self.0.iter().map(|(&epoch, &(id, position))| EpochStart { epoch, id, position }).collect()
    }
}
