//! The integration tests: one binary, whose modules drive the real broker through one harness.

pub mod harness;

mod cli;
