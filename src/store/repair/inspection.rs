//! Reading all of a stopped store's log, past any damage. Nothing is changed.

use std::ops::Range;
use std::sync::Arc;

use super::intact;
use super::layout::{Layout, Tile};
use super::remains::Tally;
use crate::settings::StoreSettings;
use crate::store::Position;
use crate::store::checkpoint::load::Verified;
use crate::store::commit_log::data_file::{DataFile, DataFiles};
use crate::store::commit_log::envelope::Entry;
use crate::store::commit_log::header::{FIRST_PLACE, Header};
use crate::store::consume_queue::sealed::SealedIndex;
use crate::store::error::Result;
use crate::store::files::{Files, segment_path};
use crate::store::fs::Access;
use crate::store::meta::{Identity, LogId, Meta};
use crate::store::offline::Progress;

/// Is shown the log as it is read.
pub trait Visitor {
    /// Whether to read a sealed segment. One that is not read is taken to be whole.
    fn wants(&mut self, _positions: Range<Position>, _index: Option<&SealedIndex>) -> bool {
        true
    }

    fn visit(&mut self, _data: &DataFile, _entry: &Entry<'_>) -> Result<()> {
        Ok(())
    }

    /// Follows the entries of each segment.
    fn leave(&mut self, _tile: &Tile) -> Result<()> {
        Ok(())
    }
}

impl Visitor for () {}

pub struct Inspection {
    /// `None` if it is missing or damaged.
    pub meta: Option<Meta>,
    pub identity: Identity,
    pub checkpoint: Option<Verified>,
    /// `None` if it was lost with `meta`.
    pub mark: Option<Position>,
    pub data_files: Arc<DataFiles>,
    pub tiles: Vec<Tile>,
    /// Files that lie within another's range, and that a start would not know to be superseded.
    pub strays: Vec<Tile>,
    pub top_generation: u64,
    pub tally: Tally,
}

impl Inspection {
    /// `new_identity` stands in for a lost one. The log's own id, where a segment still has it, overrides its.
    pub fn of(
        files: &Files,
        settings: &StoreSettings,
        new_identity: Identity,
        visitor: &mut dyn Visitor,
        progress: &mut dyn Progress,
    ) -> Result<Self> {
        let meta = intact(Meta::open(files, &settings.root))?.flatten();
        let identity = match &meta {
            Some(meta) => meta.identity().clone(),
            None => Identity { log: log_id(files, settings)?.unwrap_or(new_identity.log), ..new_identity },
        };
        let checkpoint = match files.open_if_exists(&settings.checkpoint_path, Access::Read)? {
            Some(file) => intact(Verified::open(file, identity.disk_id))?,
            None => None,
        };
        let saved_at = checkpoint.as_ref().map_or(Position(0), Verified::position);
        let mark = meta.as_ref().map(|meta| meta.synced_mark().max(saved_at));

        let mut total_bytes = 0;
        for base in files.list_segments(&settings.commit_log_dir)? {
            let file = files.open(&segment_path(&settings.commit_log_dir, base), Access::Read)?;
            total_bytes += file.size()?.saturating_sub(FIRST_PLACE);
        }
        progress.begin("Reading the log", total_bytes);
        let data_files = DataFiles::new(files.clone(), &settings.commit_log_dir);
        let mut layout = Layout::new(files, settings, &data_files, &identity.log, mark)?;
        let (mut tally, mut tiles) = (Tally::new(saved_at), Vec::new());
        while let Some(tile) = layout.next_tile(&mut tally, visitor, progress)? {
            visitor.leave(&tile)?;
            tiles.push(tile);
        }
        let Layout { strays, top_generation, .. } = layout;
        Ok(Self { meta, identity, checkpoint, mark, data_files, tiles, strays, top_generation, tally })
    }

    pub fn is_healthy(&self) -> bool {
        self.meta.is_some() && self.strays.is_empty() && !self.tiles.iter().any(Tile::is_damaged)
    }

    pub fn tile(&self, base: Position) -> Option<&Tile> {
        self.tiles
            .binary_search_by_key(&base, |tile| tile.data.header.base)
            .ok()
            .map(|number| &self.tiles[number])
    }

    pub fn end(&self) -> Position {
        self.tiles.last().map_or(Position(0), |last| last.end)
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
