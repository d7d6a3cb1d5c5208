//! The store.

pub mod fs;
mod ids;

pub use ids::{Position, QueueId};
