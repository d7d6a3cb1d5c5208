//! What is measured. These names are the keys in the JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What the system cannot tell, such as the bytes written to a file system with no device, is left out.
pub type Figures = BTreeMap<Figure, f64>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Figure {
    CreateSeconds,
    WrittenMegabytes,
    /// Rates are in MB/s. This one counts up to the last acknowledgement.
    WriteRate,
    /// Up to when the file system had nothing left to write.
    DrainedRate,
    CommitP50Ms,
    CommitP99Ms,
    /// Bytes written to the device, for each byte of a batch.
    WriteAmplification,
    OpenFiles,
    MappedFiles,
    HeapMegabytes,
    /// With the mapped pages of files.
    PeakMemoryMegabytes,
    LoneCommits,
    LoneCommitP50Ms,
    LoneCommitP99Ms,
    LoneAmplification,
    TailReadP50Ms,
    TailReadP99Ms,

    RecoverySeconds,
    ClusterSeconds,
    ClusteredMegabytes,
    OnePartitionRate,
    /// Bytes read from the device, for each byte of a batch. Below one, the cache was not cold.
    OnePartitionAmplification,
    AllPartitionsRate,
    AllPartitionsAmplification,
}

impl Figure {
    pub fn better(self, one: f64, other: f64) -> f64 {
        let is_rate = matches!(
            self,
            Self::WriteRate | Self::DrainedRate | Self::OnePartitionRate | Self::AllPartitionsRate
        );
        if is_rate { one.max(other) } else { one.min(other) }
    }
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

/// The smallest value that `share` of all values do not exceed.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (share * values.len() as f64).ceil() as usize - 1;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
