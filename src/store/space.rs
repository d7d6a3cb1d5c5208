//! Keeping the disk from filling up.
//!
//! Producers are refused while there is still a reserve: enough to rewrite one segment, and to go on
//! taking offset commits and deletions. Free space is measured off the write path and turned into a log
//! position, so the sequencer's check is one comparison and cannot be outrun between two measurements.
//! Should even the reserve run low, only what frees space is still written.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::consume_queue::INDEX_ENTRY_BYTES;
use super::error::Result;
use super::files::{Files, parent_of};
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
    /// Offset commits, assignments and new topics may, below this one.
    records_limit: AtomicU64,
    /// The largest batch refused since there was last room for it.
    refused_bytes: AtomicU64,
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

    /// What is left for the indexes and the checkpoint, which may lie on file systems of their own.
    fn derived_space(&self) -> Result<u64> {
        let unsealed_entries: usize =
            self.lock().log().unsealed.iter().map(|it| it.index.entry_count()).sum();
        // At worst, each entry is a run of its own and has marks.
        let owed_bytes = 3 * INDEX_ENTRY_BYTES * unsealed_entries as u64;
        let spare_bytes = self.spare_bytes(&self.settings.consume_queue_dir)?;
        Ok(spare_bytes
            .min(self.spare_bytes(parent_of(&self.settings.checkpoint_path))?)
            .saturating_sub(owed_bytes))
    }

    /// What derived files may take in a directory.
    pub(super) fn spare_bytes(&self, dir: &Path) -> Result<u64> {
        let Space { total_bytes, free_bytes } = self.files.space(dir)?;
        Ok(free_bytes.saturating_sub(self.margin_bytes().min(total_bytes / 8)))
    }

    /// Whether a client may add to the internal queues. Deletions and start records do not ask.
    pub fn has_space_for_records(&self) -> bool {
        self.commits.written().0 < self.allowance.records_limit.load(Relaxed)
    }

    pub(super) fn measure_space(&self) -> Result<()> {
        let written = self.commits.written();
        let (free_bytes, reserve_bytes) =
            (self.free_bytes()?, self.settings.segment_bytes + self.margin_bytes());
        // Half, because the index and the checkpoint of tiny batches take about as much again.
        let allowed_bytes = free_bytes.saturating_sub(reserve_bytes).min(self.derived_space()?) / 2;
        self.allowance.limit.store(written.0.saturating_add(allowed_bytes), Relaxed);
        let records_bytes = free_bytes.saturating_sub(self.margin_bytes() / 2) / 2;
        self.allowance.records_limit.store(written.0.saturating_add(records_bytes), Relaxed);

        let refused_bytes = &self.allowance.refused_bytes;
        let is_low =
            allowed_bytes < refused_bytes.load(Relaxed).max(self.settings.segment_bytes / MIN_SEGMENTS);
        if !is_low {
            refused_bytes.store(0, Relaxed);
        }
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

    pub fn is_disk_low(&self) -> bool {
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
        let fits = self.end().0 + bytes as u64 <= self.store.allowance.limit.load(Relaxed);
        if !fits {
            self.store.allowance.refused_bytes.fetch_max(bytes as u64, Relaxed);
        }
        fits
    }
}
