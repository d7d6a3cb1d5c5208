//! Retention, compaction and the requests that steer them, against the real binary. Expected replies are
//! Apache Kafka 4.4's, except where a test says otherwise.

mod alter_configs;
mod delete_records;
mod log_dirs;
mod requests;

use crate::harness::Launch;

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A broker with the smallest segments, whose cleaner hardly rests.
fn eager() -> Launch {
    Launch::new()
        .set("mappedFileSizeCommitLog=4194304")
        .set("log.retention.check.interval.ms=50")
        .set("log.cleaner.backoff.ms=20")
}
