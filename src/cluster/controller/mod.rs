//! The controller. It keeps the [`View`](super::View) under consensus, and no record passes through it.
//!
//! Its leader runs a [`Conductor`], which turns the brokers' reports and an operator's orders into [`Change`]s.

mod change;
mod conductor;
mod election;
mod orders;

pub use self::change::Change;
pub use self::conductor::Conductor;
pub use self::orders::{Obeyed, Order};
