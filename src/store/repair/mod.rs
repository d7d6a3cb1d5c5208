//! Offline repair: the operator's order to give up damaged bytes, so that the rest can be served.
//!
//! Everything is read and decided before anything is written. Then, in this order:
//!
//! 1. Damaged bytes are copied aside.
//! 2. A new last segment takes the records that make up for what was lost.
//! 3. The checkpoint goes, since it speaks of entries that are about to.
//! 4. Damaged segments are rewritten, oldest first, and `meta` is made again if it was lost.
//!
//! So the damage stays in plain sight until all that makes its removal safe is durable, and a repair that
//! was interrupted can be run again.

mod aborts;
mod layout;
mod remains;
mod report;
mod rewrite;
mod verify;

use std::sync::Arc;

use self::layout::{Layout, Tile};
pub use self::remains::Remains;
use self::remains::Tally;
pub use self::report::{Damage, LostOffsets, Report};
use super::checkpoint::load::Verified;
use super::commit_log::data_file::DataFiles;
use super::commit_log::header::Header;
use super::error::{Result, StoreError};
use super::files::{Files, parent_of, segment_path};
use super::fs::{Access, Fs};
use super::machine::{QueueState, Record};
use super::meta::{Identity, LogId, Meta};
use super::recovery::last_segment;
use super::{Position, directory};
use crate::batch::Epoch;
use crate::settings::StoreSettings;

/// What a repair asks of those who know what the log's records mean.
pub trait Mender {
    type QueueState: QueueState;

    /// The identity of a new directory. The log's own id, where a segment still has it, overrides this one's.
    fn new_identity(&self) -> Result<Identity>;

    /// Decides how to make the catalog whole. An error says why it cannot be, and nothing is changed.
    fn mend(&mut self, remains: &Remains) -> Result<Mending, String>;
}

pub struct Mending {
    /// The epoch that the repair writes in. The first record must start it.
    pub epoch: Epoch,
    pub records: Vec<Record>,
    /// Catalog keys whose records must leave the log, because replay would stumble over them.
    pub retracted_keys: Vec<Vec<u8>>,
}

/// Verifies every entry of a store that is not running, and takes out of its log whatever is damaged.
pub fn repair<M: Mender>(settings: &StoreSettings, fs: Arc<dyn Fs>, mender: &mut M) -> Result<Report> {
    let files = Files::new(fs);
    let _claim = directory::claim_existing(&files, settings)?;
    let meta = intact(Meta::open(&files, &settings.root))?.flatten();
    let identity = match &meta {
        Some(meta) => meta.identity().clone(),
        None => {
            let new = mender.new_identity()?;
            Identity { log: log_id(&files, settings)?.unwrap_or(new.log), ..new }
        }
    };
    let checkpoint = match files.open_if_exists(&settings.checkpoint_path, Access::Read)? {
        Some(file) => intact(Verified::open(file, identity.disk_id))?,
        None => None,
    };
    let saved_at = checkpoint.as_ref().map_or(Position(0), Verified::position);
    let mark = meta.as_ref().map(|meta| meta.synced_mark().max(saved_at));

    let data_files = DataFiles::new(files.clone(), &settings.commit_log_dir);
    let mut layout = Layout::new(&files, settings, &data_files, &identity.log, mark)?;
    let mut tally = Tally::new(saved_at);
    let mut tiles = Vec::new();
    while let Some(tile) = layout.next_tile(&mut tally)? {
        tiles.push(tile);
    }
    let mut report = Report { segments: tiles.len(), entries: tally.entries, ..Report::default() };
    if meta.is_some() && layout.strays.is_empty() && !tiles.iter().any(Tile::is_damaged) {
        // A repair that was killed may have left its last renames in the page cache alone.
        files.sync_dir(&settings.root)?;
        if !tiles.is_empty() {
            files.sync_dir(&settings.commit_log_dir)?;
        }
        return Ok(report);
    }
    // More likely a wrong setting or a disk that is not mounted than the loss of the whole log.
    files.space(&settings.commit_log_dir)?;

    // As at a start, the checkpoint is of use only if all the log after it is as it was first written.
    let is_current = tiles.iter().all(|tile| tile.data.header.is_original() || tile.end <= saved_at);
    match checkpoint.filter(|_| is_current) {
        Some(checkpoint) => tally.consult::<M::QueueState>(checkpoint, &data_files, &identity.log)?,
        None => tally.forgo_checkpoint(),
    }
    let restored = tally.restored_records();
    let end = tiles.last().map_or(Position(0), |last| last.end);
    let Mending { epoch, mut records, retracted_keys } = mender
        .mend(&tally.remains(&restored, end))
        .map_err(|reason| StoreError::BeyondRepair { path: settings.root.clone(), reason })?;
    report.restored_records = restored.len();
    report.lost_offsets = tally.lost_offsets();
    report.lost_aborts = tally.lost_aborts();
    records.splice(1..1, restored.into_iter().filter(|record| !remains::is_among(record, &retracted_keys)));
    for (base, edit) in tally.retractions(&retracted_keys) {
        let number = tiles.partition_point(|tile| tile.end <= base);
        tiles[number].edits.push(edit);
    }

    directory::prepare(&files, settings)?;
    for tile in tiles.iter().chain(&layout.strays) {
        report.damage.extend(tile.set_aside(&files, settings)?);
    }
    if let Some(Tile { data, end, .. }) = tiles.last().filter(|last| last.is_open) {
        let file = files.open(&data.path, Access::Write)?;
        let mark = mark.unwrap_or_default().max(data.header.base);
        last_segment::settle(&files, &settings.root, data, &file, mark, *end)?;
    }
    let successor = Header { log: identity.log.clone(), base: end, generation: 0 };
    let new_end = rewrite::write_successor(&files, settings, &successor, &mut tally, epoch, records)?;

    files.remove(&settings.checkpoint_path)?;
    files.sync_dir(parent_of(&settings.checkpoint_path))?;
    for tile in &mut tiles {
        // A last segment that held nothing has just been replaced by the successor.
        if tile.data.header.base < tile.end && (tile.is_damaged() || !tile.edits.is_empty()) {
            rewrite::rewrite(&files, tile, layout.top_generation + 1)?;
            files.remove(&segment_path(&settings.consume_queue_dir, tile.data.header.base))?;
        }
    }
    for stray in &layout.strays {
        files.remove(&stray.data.path)?;
    }
    files.sync_dir(&settings.commit_log_dir)?;
    match meta {
        Some(mut meta) => {
            meta.settle()?;
            meta.advance_mark(new_end)?;
        }
        None => {
            report.new_meta =
                Some(Meta::create(&files, &settings.root, identity, new_end)?.identity().clone())
        }
    }
    Ok(report)
}

/// Turns damage into `None`. Any other error, a newer format above all, ends the repair.
fn intact<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => Ok(None),
        other => other.map(Some),
    }
}

/// The log that the first intact header names.
fn log_id(files: &Files, settings: &StoreSettings) -> Result<Option<LogId>> {
    for base in files.list_segments(&settings.commit_log_dir)? {
        let file = files.open(&segment_path(&settings.commit_log_dir, base), Access::Read)?;
        if let Some(header) = intact(Header::read(&file))? {
            return Ok(Some(header.log));
        }
    }
    Ok(None)
}
