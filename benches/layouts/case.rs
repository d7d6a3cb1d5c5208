//! What one measurement is of, and its bounds.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Write rate, commit latency, tailing reads, and what they cost
    Writes,
    /// Recovery and cold reads
    Reads,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// One file with no index and no partitions: the limit for the others
    RawBuffered,
    /// The same, with O_DIRECT
    RawDirect,
    /// The same, written through a mapping
    RawMapped,
    /// Trunkline's store
    Trunkline,
    /// The files that a case of Trunkline's leaves, once the cleaner has clustered them.
    #[value(skip)]
    Clustered,
    /// A log and a sparse index for each partition, synced by parallel fdatasync calls
    PartitionFdatasync,
    /// The same, synced by one syncfs call
    PartitionSyncfs,
    /// The same, read with O_DIRECT
    PartitionDirect,
    /// One shared log, and a mapped index file for each partition
    MappedQueues,
    /// A B+ tree keyed by partition and offset
    Btree,
}

impl Kind {
    pub fn is_raw(self) -> bool {
        matches!(self, Kind::RawBuffered | Kind::RawDirect | Kind::RawMapped)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Acknowledge from the disk
    Sync,
    /// Acknowledge from the page cache
    Async,
}

/// What all cases of a run share.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scale {
    /// Writing at full speed ends at whichever of these comes first.
    pub write_bytes: u64,
    pub write_time: Duration,
    /// The most that is sent and not acknowledged.
    pub window_bytes: u64,
    pub checkpoint_bytes: u64,
    /// How long lone commits are timed.
    pub lone_time: Duration,
    /// What every layout holds when it is recovered and read.
    pub stored_bytes: u64,
    /// The longest that one cold read goes on.
    pub read_time: Duration,
    /// `None` is all that the system allows.
    pub max_open_files: Option<u64>,
}

pub const FULL: Scale = Scale {
    // Past a segment, so that sealing one is paid for, and far from a checkpoint. It reaches a million partitions.
    write_bytes: 1216 * MIB,
    write_time: Duration::from_secs(4),
    window_bytes: 8 * MIB,
    checkpoint_bytes: 256 * MIB,
    lone_time: Duration::from_millis(500),
    // Nearly a full segment, so that no stub of a second one adds a seek to every partition.
    stored_bytes: 896 * MIB,
    read_time: Duration::from_secs(2),
    max_open_files: None,
};

pub const QUICK: Scale = Scale {
    write_bytes: 4 * MIB,
    write_time: Duration::from_millis(200),
    window_bytes: MIB,
    checkpoint_bytes: 2 * MIB,
    lone_time: Duration::from_millis(50),
    stored_bytes: 10 * MIB,
    read_time: Duration::from_millis(500),
    // So that a limit is met and reported too.
    max_open_files: Some(500),
};

/// The load, which is the same for each layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shape {
    pub mode: Mode,
    pub batch_bytes: usize,
    pub partitions: u32,
}

impl Shape {
    pub fn batches_in(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.batch_bytes as u64)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Case {
    pub part: Part,
    pub layout: Kind,
    pub shape: Shape,
}

/// A value as the command line and the JSON spell it.
pub fn spelling(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| Some(name.as_str()?.to_owned())).expect("it is a name")
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { mode, batch_bytes, partitions } = self.shape;
        let (part, layout, mode) = (spelling(self.part), spelling(self.layout), spelling(mode));
        write!(out, "{part}, {mode}, {partitions} x {batch_bytes} B, {layout}")
    }
}
