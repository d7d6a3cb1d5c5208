//! Transactions, through the real binary. Expected replies are Apache Kafka 4.4's.

mod compaction;
mod fencing;
mod isolation;
mod limits;
pub mod producer;
pub mod reader;
mod restart;

use crate::harness::Launch;

/// A broker with segments of 4 MiB, whose cleaner hardly rests.
fn eager() -> Launch {
    Launch::new().set("mappedFileSizeCommitLog=4194304").set("log.cleaner.backoff.ms=20")
}
