//! Kafka record batches, read in place.

mod numbers;

pub use numbers::{Epoch, Offset};
