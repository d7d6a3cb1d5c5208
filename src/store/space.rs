//! Keeping the disk from filling up.
//!
//! Producers are refused while there is still a reserve: enough to rewrite one segment, and to go on
//! taking offset commits and deletions. Free space is measured off the write path and turned into a log
//! position, so the sequencer's check is one comparison and cannot be outrun between two measurements.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::error::Result;
use super::files::Files;
use super::fs::Space;
use super::machine::Machine;
use super::{Sequencer, Store};
use crate::settings::StoreSettings;

/// A segment is at most this fraction of its file system, so that a small one can be cleaned too.
const MIN_SEGMENTS: u64 = 16;
/// Room for the log's own traffic, the space that its writer reserves ahead, and a checkpoint.
const MAX_MARGIN_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct Allowance {
    /// Producers may append below this position.
    limit: AtomicU64,
    is_low: AtomicBool,
}

/// The settings, with segments that suit the file system.
pub(super) fn fitted(files: &Files, settings: &StoreSettings) -> Result<StoreSettings> {
    let total_bytes = files.space(&settings.commit_log_dir)?.total_bytes;
    Ok(StoreSettings {
        segment_bytes: settings.segment_bytes.min(total_bytes / MIN_SEGMENTS),
        ..settings.clone()
    })
}

impl<M: Machine> Store<M> {
    pub(super) fn margin_bytes(&self) -> u64 {
        MAX_MARGIN_BYTES.min(2 * self.settings.segment_bytes)
    }

    /// Of the file system that holds the CommitLog.
    pub fn disk_space(&self) -> Result<Space> {
        self.files.space(&self.settings.commit_log_dir)
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.disk_space()?.free_bytes)
    }

    pub(super) fn measure_space(&self) -> Result<()> {
        let written = self.commits.written();
        let (free_bytes, reserve_bytes) =
            (self.free_bytes()?, self.settings.segment_bytes + self.margin_bytes());
        // Half, because the index and the checkpoint of tiny batches take about as much again.
        let allowed_bytes = free_bytes.saturating_sub(reserve_bytes) / 2;
        self.allowance.limit.store(written.0.saturating_add(allowed_bytes), Relaxed);

        let is_low = allowed_bytes < self.settings.segment_bytes / MIN_SEGMENTS;
        if self.allowance.is_low.swap(is_low, Relaxed) != is_low {
            if is_low {
                tracing::warn!(
                    free_bytes,
                    reserve_bytes,
                    "the disk is nearly full; producers are refused at the reserve"
                );
                self.bells.clean.ring();
            } else {
                tracing::info!(free_bytes, "the disk has room again");
            }
        }
        Ok(())
    }

    pub(super) fn is_disk_low(&self) -> bool {
        self.allowance.is_low.load(Relaxed)
    }

    /// The most that a rewrite may write without taking the log's own margin.
    pub(super) fn rewrite_space(&self) -> Result<u64> {
        Ok(self.free_bytes()?.saturating_sub(self.margin_bytes() / 4))
    }
}

impl<M: Machine> Sequencer<'_, M> {
    /// Whether a producer may append this much.
    pub fn has_space_for(&self, bytes: usize) -> bool {
        self.end().0 + bytes as u64 <= self.store.allowance.limit.load(Relaxed)
    }
}
