//! Offline repair: the operator's order to give up damaged bytes, so that the rest can be served.
//!
//! Everything is read and decided, and can be shown, before anything is written. Then, in this order:
//!
//! 1. All bytes that are to go are copied aside.
//! 2. A new last segment takes the records that make up for what was lost.
//! 3. The checkpoint goes, since it speaks of entries that are about to.
//! 4. Damaged segments are rewritten, oldest first, and `meta` is made again if it was lost.
//!
//! So the damage stays in plain sight until all that makes its removal safe is durable, and a repair that
//! was interrupted can be run again.

pub(super) mod inspection;
pub(super) mod layout;
mod plan;
mod remains;
mod report;
mod rewrite;
mod transactions;
mod verify;

use std::path::PathBuf;
use std::sync::Arc;

use self::inspection::Inspection;
pub use self::plan::{Mender, Mending};
pub use self::remains::Remains;
pub use self::report::{Damage, Ending, LostOffsets, MendedTransaction, Report};
pub use self::transactions::{Stage, TransactionStatus};
use super::commit_log::header::Header;
use super::error::{Result, StoreError};
use super::files::{Files, parent_of, segment_path};
use super::fs::{Access, Fs};
use super::meta::Meta;
use super::offline::{Progress, ReadOnly};
use super::recovery::last_segment;
use super::{Position, directory, set_aside};
use crate::settings::StoreSettings;
use crate::store::purpose::Purpose;

/// A repair that is decided and not yet begun. It holds the directory's lock.
pub struct Repair {
    pub report: Report,
    settings: StoreSettings,
    files: Files,
    /// These read past bad sectors, so nothing that stays in the log is copied through them.
    salvage: Files,
    inspection: Inspection,
    mending: Mending,
    _claim: directory::Claim,
}

impl Repair {
    /// Verifies every entry of a store that is not running, and decides what to do about any damage.
    pub fn plan(
        settings: &StoreSettings,
        fs: Arc<dyn Fs>,
        mender: &mut impl Mender,
        progress: &mut dyn Progress,
    ) -> Result<Self> {
        let (files, salvage) = (Files::new(fs.clone()), ReadOnly::files(fs));
        let _claim = directory::claim_existing(&files, settings)?;
        // What a repair writes would make this log differ from the other members'.
        if directory::membership(&files, settings).is_some() {
            return Err(StoreError::Member { path: settings.root.clone() });
        }
        let mut inspection = Inspection::of(&salvage, settings, mender.new_identity()?, &mut (), progress)?;
        let (report, mending) = inspection.plan(&salvage, settings, mender, progress)?;
        Ok(Self { report, settings: settings.clone(), files, salvage, inspection, mending, _claim })
    }

    /// Takes the damage out of the log, and returns the copies that it kept.
    pub fn carry_out(self, progress: &mut dyn Progress) -> Result<Vec<PathBuf>> {
        let (files, settings) = (&self.files, &self.settings);
        if self.inspection.is_healthy() {
            // A repair that was killed may have left its last renames in the page cache alone.
            files.sync_dir(&settings.root, Purpose::HealthyRootNames)?;
            if !self.inspection.tiles.is_empty() {
                files.sync_dir(&settings.commit_log_dir, Purpose::HealthyLogNames)?;
            }
            return Ok(Vec::new());
        }
        directory::prepare(files, settings)?;
        let copies = self.set_aside()?;
        let successor =
            Header { log: self.inspection.identity.log.clone(), base: self.inspection.end(), generation: 0 };
        let Inspection { meta, identity, mark, mut tiles, strays, top_generation, mut tally, .. } =
            self.inspection;
        if let Some(last) = tiles.last().filter(|last| last.is_open) {
            let file = files.open(&last.data.path, Access::Write)?;
            let mark = mark.unwrap_or_default().max(last.data.header.base);
            last_segment::settle(files, &settings.root, &last.data, &file, mark, last.end)?;
        }
        let Mending { epoch, records, .. } = self.mending;
        let new_end = rewrite::write_successor(files, settings, &successor, &mut tally, epoch, records)?;

        files.remove(&settings.checkpoint_path)?;
        files.sync_dir(parent_of(&settings.checkpoint_path), Purpose::CheckpointRemoved)?;
        // A last segment that held nothing has just been replaced by the successor.
        tiles
            .retain(|tile| tile.data.header.base < tile.end && (tile.is_damaged() || !tile.edits.is_empty()));
        progress.begin("Rewriting segments", tiles.iter().map(|tile| tile.end_place).sum());
        for tile in &mut tiles {
            rewrite::rewrite(files, tile, top_generation + 1, progress)?;
            files.remove(&segment_path(&settings.consume_queue_dir, tile.data.header.base))?;
        }
        for stray in &strays {
            files.remove(&stray.data.path)?;
            files.sync_dir(&settings.commit_log_dir, Purpose::StraysRemoved)?;
        }
        match meta.map(|_| Meta::open(files, &settings.root)).transpose()?.flatten() {
            Some(mut meta) => meta.settle().and_then(|()| meta.advance_mark(new_end))?,
            None => drop(Meta::create(files, &settings.root, identity, new_end)?),
        }
        Ok(copies)
    }

    fn set_aside(&self) -> Result<Vec<PathBuf>> {
        let (root, Inspection { meta, tiles, strays, .. }) = (&self.settings.root, &self.inspection);
        let mut copies = Vec::new();
        for tile in tiles.iter().chain(strays) {
            for places in tile.removed_places() {
                let file = self.salvage.open(&tile.data.path, Access::Read)?;
                let position = tile.data.header.position_near(places.start);
                copies.push(set_aside::keep(&self.files, root, &file, places, position)?);
            }
        }
        if meta.is_none()
            && let Some(file) = self.salvage.open_if_exists(&Meta::path(root), Access::Read)?
        {
            copies.push(set_aside::keep(&self.files, root, &file, 0..file.size()?, Position(0))?);
        }
        Ok(copies)
    }
}

/// Turns damage into `None`. Any other error, a newer format above all, ends the repair.
pub(super) fn intact<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => Ok(None),
        other => other.map(Some),
    }
}
