//! What a member needs of the process around it. A node has sockets and threads behind this, and a simulation a seed.

use bytes::Bytes;

use super::Letter;
use crate::batch::Epoch;
use crate::cluster::{Report, Routes};
use crate::store::{EpochStart, Machine, Store, StoreError};

pub trait Host {
    type Machine: Machine;

    fn store(&self) -> &Store<Self::Machine>;

    /// Where each master of the log began, oldest first.
    fn epochs(&self) -> Vec<EpochStart>;

    /// Returns once the record that starts the epoch is on this node's disk.
    fn begin_epoch(&mut self, epoch: Epoch) -> Result<(), StoreError>;

    /// With the first routes that have a mastery, the broker takes over. With the first that lack it again, it begins
    /// to drain. It takes clients once it `is_current`, which is when it has all that its set has committed.
    fn publish(&mut self, report: Report, routes: Routes, is_current: bool);

    /// Whether it takes clients.
    fn is_serving(&self) -> bool;

    /// Whether every request that came while it was the master has been answered.
    fn is_drained(&self) -> bool;

    /// Fails all that waits. Once this returns, nothing more is appended.
    fn stop_serving(&mut self);

    /// Closes the broker and opens it again, as a replica.
    fn reopen(&mut self) -> Result<(), StoreError>;

    /// It must not wait. A letter may be lost, or overtaken by a later one.
    fn send(&mut self, address: &str, letter: Letter, payload: Bytes);

    /// Lets a simulation prove that it can fail.
    fn omits(&self, _: Safeguard) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// A member takes nothing from the master of an epoch before its fence.
    Fence,
    /// A replica gives up what its master's log does not have.
    Truncation,
}
