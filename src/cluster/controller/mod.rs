//! The controller. It keeps the [`View`](super::View) under consensus, and no record passes through it.
//!
//! Its leader runs a [`Conductor`], which turns the brokers' reports and an operator's orders into [`Change`]s.
//! Consensus is openraft's, and `raft` gives it a disk and a network.

mod attend;
mod attendance;
mod change;
mod conductor;
mod election;
mod inquiry;
mod lead;
mod muster;
mod orders;
pub mod raft;
mod service;
#[cfg(test)]
mod tests;

pub use self::attend::attend;
pub use self::change::Change;
pub use self::conductor::Conductor;
pub use self::inquiry::{Overview, Voter, inspect, send_order};
pub use self::orders::{Obeyed, Order};
pub use self::service::{Controller, ControllerError};
