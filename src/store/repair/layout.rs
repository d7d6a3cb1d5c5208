//! Tiling the log's positions with whatever data files there are, however damaged. Nothing is changed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::inspection::Visitor;
use super::remains::Tally;
use super::report::Damage;
use super::rewrite::Edit;
use super::{intact, verify};
use crate::settings::StoreSettings;
use crate::store::Position;
use crate::store::commit_log::data_file::{DataFile, DataFiles};
use crate::store::commit_log::envelope::Entry;
use crate::store::commit_log::header::{FIRST_PLACE, Header, Seal};
use crate::store::commit_log::scan::scan_durable;
use crate::store::consume_queue::sealed::SealedIndex;
use crate::store::error::Result;
use crate::store::files::{Files, NamedFile, segment_path};
use crate::store::fs::Access;
use crate::store::meta::LogId;
use crate::store::offline::Progress;
use crate::store::recovery::last_segment;
use crate::store::recovery::survey::read_header;

/// A stretch of a data file that holds nothing usable. It may reach past the end of the file.
pub struct Hole {
    pub places: Range<u64>,
    pub reason: String,
}

/// One segment's range of positions, and the state of its file.
pub struct Tile {
    /// Its header is a guess if the file has lost its own.
    pub data: Arc<DataFile>,
    pub end: Position,
    pub end_place: u64,
    /// `None` if there is no file.
    pub file_bytes: Option<u64>,
    /// It is the log's last segment, and may have a torn tail past `end`.
    pub is_open: bool,
    pub holes: Vec<Hole>,
    /// It has lost entries that no index lists.
    pub has_unlisted_losses: bool,
    /// Changes to entries that are intact, and entries to put between them.
    pub edits: Vec<Edit>,
}

impl Tile {
    pub fn is_damaged(&self) -> bool {
        !self.holes.is_empty()
    }

    pub fn damage(&self) -> impl Iterator<Item = Damage> {
        let header = &self.data.header;
        self.holes.iter().map(|Hole { places, reason }| {
            let positions = match header.is_original() {
                true => header.position_near(places.start)..header.position_near(places.end),
                false => header.base..self.end,
            };
            Damage { path: self.data.path.clone(), places: places.clone(), positions, reason: reason.clone() }
        })
    }

    /// What the file has of each hole, and of each entry that is to be changed.
    pub fn removed_places(&self) -> impl Iterator<Item = Range<u64>> {
        let all =
            self.holes.iter().map(|hole| &hole.places).chain(self.edits.iter().map(|edit| &edit.places));
        all.map(|it| it.start..it.end.min(self.file_bytes.unwrap_or(0))).filter(|it| !it.is_empty())
    }

    /// Reads its intact entries again.
    pub fn revisit(&self, files: &Files, mut each: impl FnMut(Entry<'_>)) -> Result<()> {
        let Some(file) = files.open_if_exists(&self.data.path, Access::Read)? else { return Ok(()) };
        let mut place = FIRST_PLACE;
        let holes = self.holes.iter().map(|hole| hole.places.clone());
        for hole in holes.chain(std::iter::once(self.end_place..self.end_place)) {
            scan_durable(&self.data, &file, place..hole.start, |entry| {
                each(entry);
                Ok(())
            })?;
            place = place.max(hole.end);
        }
        Ok(())
    }
}

pub struct Layout<'a> {
    files: &'a Files,
    settings: &'a StoreSettings,
    data_files: &'a Arc<DataFiles>,
    log: &'a LogId,
    /// `None` if it was lost with `meta`.
    mark: Option<Position>,
    unvisited: VecDeque<Position>,
    /// Where the next tile starts; `None` after the last.
    next: Option<Position>,
    /// Files that lie within another's range, and that a start would not know to be superseded.
    pub strays: Vec<Tile>,
    pub top_generation: u64,
}

impl<'a> Layout<'a> {
    pub fn new(
        files: &'a Files,
        settings: &'a StoreSettings,
        data_files: &'a Arc<DataFiles>,
        log: &'a LogId,
        mark: Option<Position>,
    ) -> Result<Self> {
        let unvisited = VecDeque::from(files.list_segments(&settings.commit_log_dir)?);
        let is_new = unvisited.is_empty() && mark == Some(Position(0));
        let next = (!is_new).then_some(Position(0));
        Ok(Self {
            files,
            settings,
            data_files,
            log,
            mark,
            unvisited,
            next,
            strays: vec![],
            top_generation: 0,
        })
    }

    /// Verifies the next segment, and shows its intact entries and its holes to `tally`.
    pub fn next_tile(
        &mut self,
        tally: &mut Tally,
        visitor: &mut dyn Visitor,
        progress: &mut dyn Progress,
    ) -> Result<Option<Tile>> {
        let Some(base) = self.next else { return Ok(None) };
        if self.unvisited.pop_front_if(|first| *first == base).is_none() {
            self.next = self.unvisited.front().copied();
            tally.note_hole();
            return self.missing(base, self.next.or(self.mark).unwrap_or(base).max(base), tally).map(Some);
        }
        let tile = self.inspect(base, tally, visitor, progress)?;
        while let Some(covered) = self.unvisited.pop_front_if(|next| *next < tile.end) {
            self.check_covered(covered, &tile)?;
        }
        self.next = (!tile.is_open).then_some(tile.end);
        Ok(Some(tile))
    }

    fn blank(&self, base: Position, generation: u64) -> Tile {
        let data = self.data_files.name(Header { log: self.log.clone(), base, generation });
        let (holes, has_unlisted_losses, edits) = Default::default();
        Tile {
            data,
            end: base,
            end_place: FIRST_PLACE,
            file_bytes: None,
            is_open: false,
            holes,
            has_unlisted_losses,
            edits,
        }
    }

    fn missing(&self, base: Position, end: Position, tally: &mut Tally) -> Result<Tile> {
        let path = segment_path(&self.settings.consume_queue_dir, base);
        let file = self.files.open_if_exists(&path, Access::Read)?;
        let found = intact(file.as_ref().map(SealedIndex::of_file).transpose())?.flatten();
        let index = found
            .filter(|(it, _)| it.header.log == *self.log && (it.header.base, it.seal.end) == (base, end));
        let everything = [Hole { places: 0..u64::MAX, reason: String::new() }];
        let has_unlisted_losses = !list_losses(index.as_ref().map(|(_, index)| index), &everything, tally)?;
        let places = FIRST_PLACE..FIRST_PLACE + end.since(base);
        let holes = vec![Hole { places, reason: "the file is missing".into() }];
        Ok(Tile { end, holes, has_unlisted_losses, ..self.blank(base, 0) })
    }

    fn open(&mut self, base: Position) -> Result<(NamedFile, Option<Header>)> {
        let file = self.files.open(&segment_path(&self.settings.commit_log_dir, base), Access::Read)?;
        let header = intact(read_header(&file, self.log, base))?;
        self.top_generation = self.top_generation.max(header.as_ref().map_or(0, |header| header.generation));
        Ok((file, header))
    }

    fn check_covered(&mut self, base: Position, covering: &Tile) -> Result<()> {
        let (file, header) = self.open(base)?;
        if header.is_none_or(|header| header.generation >= covering.data.header.generation) {
            let size = file.size()?;
            let holes = vec![Hole { places: 0..size, reason: "it overlaps the segment before it".into() }];
            self.strays.push(Tile { file_bytes: Some(size), holes, ..self.blank(base, 0) });
        }
        Ok(())
    }

    fn inspect(
        &mut self,
        base: Position,
        tally: &mut Tally,
        visitor: &mut dyn Visitor,
        progress: &mut dyn Progress,
    ) -> Result<Tile> {
        let (file, header) = self.open(base)?;
        let (size, successor) = (file.size()?, self.unvisited.front().copied());
        let is_sane = |seal: Seal| seal.end > base && seal.end_place >= FIRST_PLACE;
        let seal_block = intact(Seal::read(&file))?.filter(|seal| seal.is_none_or(is_sane));
        let seal = seal_block.flatten();
        // Without a header, a file that may have been rewritten is read as if it was, which suits both kinds.
        let reaches_mark = self.mark.is_some_and(|mark| FIRST_PLACE + mark.since(base) <= size);
        let is_last = successor.is_none() && reaches_mark;
        let may_be_rewritten = seal_block.map_or(!is_last, |seal| seal.is_some());
        let generation = header.as_ref().map_or(may_be_rewritten.into(), |header| header.generation);
        let mut tile = Tile { file_bytes: Some(size), ..self.blank(base, generation) };
        let data = tile.data.clone();

        // A start finishes the seal of an original segment that has a successor.
        let may_lack_seal = data.header.is_original() && (successor.is_some() || seal_block.is_some());
        if header.is_none() || seal.is_none() && !may_lack_seal {
            let reason = format!("its {} is bad", if header.is_none() { "header" } else { "seal" });
            tile.holes.push(Hole { places: 0..FIRST_PLACE, reason });
        }
        tile.is_open = seal.is_none() && successor.is_none() && data.header.is_original();
        let end = match (seal, self.mark) {
            (Some(seal), _) => Some(seal.end),
            (None, Some(mark)) if tile.is_open => Some(end_of_units(&data, &file, mark.max(base))?),
            (None, _) => successor.filter(|_| data.header.is_original()),
        };
        tile.end_place = match (seal, end) {
            (Some(seal), _) => seal.end_place,
            (None, Some(end)) => data.header.place_of(end),
            (None, None) => size.max(FIRST_PLACE),
        };
        let index = match seal {
            Some(seal) => {
                intact(SealedIndex::open(self.files, &self.settings.consume_queue_dir, &data.header, seal))?
            }
            None => None,
        };
        let index = index.flatten();
        if let Some(seal) = seal.filter(|seal| !visitor.wants(base..seal.end, index.as_ref())) {
            progress.advance(seal.end_place - FIRST_PLACE);
            return Ok(Tile { end: seal.end, ..tile });
        }
        let bounds = verify::Bounds { end, end_place: tile.end_place };
        let (mut holes, last_position) =
            verify::verify(&data, &file, bounds, index.as_ref(), tally, |entry| {
                progress.advance(entry.size as u64);
                visitor.visit(&data, entry)
            })?;

        tile.end = match end {
            Some(end) => end,
            None if tile.is_open => {
                // With no mark to say otherwise, zeros at the end are space that was reserved ahead.
                if let Some(mut last) = holes.pop_if(|last| last.places.end == tile.end_place) {
                    tile.end_place = last_segment::end_of_data(&file, last.places.start)?;
                    last.places.end = tile.end_place;
                    holes.extend(Some(last).filter(|last| !last.places.is_empty()));
                }
                data.header.position_near(tile.end_place)
            }
            None => {
                // Nothing says that the file, or the log up to the next one, held no more than this.
                tally.note_hole();
                tile.has_unlisted_losses = true;
                let floor = last_position.plus(1);
                let next = self.unvisited.iter().copied().find(|next| *next >= floor);
                next.unwrap_or(floor.max(self.mark.unwrap_or_default()))
            }
        };
        tile.has_unlisted_losses |= !holes.is_empty() && !list_losses(index.as_ref(), &holes, tally)?;
        tile.holes.append(&mut holes);
        Ok(tile)
    }
}

/// Tells `tally` of the entries that an index has in the holes. Returns whether there is an intact index.
fn list_losses(index: Option<&SealedIndex>, holes: &[Hole], tally: &mut Tally) -> Result<bool> {
    let Some(index) = index else { return Ok(false) };
    let listed = index.visit(|queue, entry| {
        let place = u64::from(entry.place);
        if holes
            .get(holes.partition_point(|it| it.places.end <= place))
            .is_some_and(|it| it.places.start <= place)
        {
            tally.note_listed_loss(queue, &entry);
        }
    });
    Ok(intact(listed)?.is_some())
}

/// Where a start would end the log: after the last whole unit that follows the mark.
fn end_of_units(data: &DataFile, file: &NamedFile, mark: Position) -> Result<Position> {
    Ok(intact(last_segment::replay(data, file, mark, mark, |_| Ok(())))?.unwrap_or(mark))
}
