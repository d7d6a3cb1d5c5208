//! The CommitLog: the entries of all queues, in segments that tile the positions from zero.
//!
//! A segment gets a successor only once all its entries are durable, and is sealed only once that
//! successor is durable. So only the last segment can have a torn tail.

pub mod data_file;
pub mod envelope;
pub mod header;
mod recycling;
pub mod scan;
pub mod writer;
