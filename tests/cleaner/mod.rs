//! Retention, compaction and the requests that steer them, against the real binary. Expected replies are
//! Apache Kafka 4.4's, except where a test says otherwise.

mod alter_configs;
mod compaction;
mod delete_records;
mod files;
mod full_disk;
mod log_dirs;
mod quiet;
mod replaced_files;
pub mod requests;
mod retention;

use trunkline::unstable::batch::{Builder, Codec};

use crate::harness::Launch;

const OFFSETS_TOPIC: &str = "__consumer_offsets";
const MIB: u64 = 1 << 20;
const HOUR_MS: i64 = 3_600_000;
const FOR_EVER: (&str, &str) = ("retention.ms", "-1");

/// A broker with segments of 4 MiB, whose cleaner hardly rests.
pub fn eager() -> Launch {
    Launch::new()
        .set("mappedFileSizeCommitLog=4194304")
        .set("log.retention.check.interval.ms=50")
        .set("log.cleaner.backoff.ms=20")
}

pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A batch of `key=value` records. A key alone is a tombstone.
fn keyed(builder: Builder, records: &[impl AsRef<str>]) -> Vec<u8> {
    let mut builder = builder;
    for record in records.iter().map(AsRef::as_ref) {
        let (key, value) = record.split_once('=').map_or((record, None), |(key, value)| (key, Some(value)));
        builder.push(Some(key.as_bytes()), value.map(str::as_bytes));
    }
    builder.finish()
}

pub fn fresh(codec: Codec) -> Builder {
    Builder::new(now_ms()).codec(codec)
}

/// A value of `bytes` that is right for one offset only.
fn numbered(offset: i64, bytes: usize) -> String {
    format!("{offset:<8}").repeat(bytes / 8)
}
