//! The integration tests: one binary, whose modules drive the real broker through one harness.

pub mod harness;

mod acls;
mod admin;
mod bench;
mod cleaner;
mod cli;
mod cluster;
mod cold_reads;
mod commands;
mod container;
mod features;
mod fetch;
mod fetch_sessions;
mod fixture;
mod framing;
mod fuzz;
mod groups;
mod idempotence;
mod imports;
mod kill;
mod limits;
mod model;
mod monitoring;
mod offsets;
mod produce;
mod recovery;
mod scale;
mod security;
mod shares;
mod tools;
mod topics;
mod transactions;
