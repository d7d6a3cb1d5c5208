//! Opening a store: find the log, load the checkpoint, replay the rest, and only then change any data.
//!
//! | Found                                        | Meaning           | Action                               |
//! |----------------------------------------------|-------------------|--------------------------------------|
//! | bad bytes past the synced mark               | torn tail         | keep a copy, report it, cut durably  |
//! | bad bytes before the mark, or a gap          | damage            | refuse; name file and position       |
//! | a bad, stale or missing index or checkpoint  | derived data lost | rebuild from the log                 |
//! | a newer format version or an unknown record  | downgrade         | refuse                               |
//!
//! A clean start and a start after a crash take the same path, and a crash during it harms nothing.

pub mod last_segment;
pub mod survey;

use std::sync::Arc;

use parking_lot::Mutex;

use self::survey::{Closed, Survey};
use super::checkpoint::Checkpointer;
use super::checkpoint::load::Verified;
use super::commit::Commits;
use super::commit_log::data_file::{DataFile, DataFiles};
use super::commit_log::envelope::{ENVELOPE_BYTES, Entry};
use super::commit_log::header::{Header, Seal};
use super::commit_log::scan::scan_durable;
use super::commit_log::writer::Writer;
use super::consume_queue::open::OpenIndex;
use super::consume_queue::sealed::SealedIndex;
use super::derived::{Derived, Site};
use super::error::{Result, StoreError};
use super::files::{Files, segment_path};
use super::fs::{Access, Fs};
use super::index::RecordIndexes;
use super::machine::Machine;
use super::meta::{Identity, Meta};
use super::replica::{self, Sharing};
use super::segments::{Indexes, LogView, SealedSegment, UnsealedSegment};
use super::sequencer::{MAX_UNIT_ENTRIES, State, max_segment_entries};
use super::tail::Tail;
use super::{Position, Store, block, directory, space};
use crate::batch::{self, Epoch};
use crate::settings::StoreSettings;

const MIN_RECORDS_TO_COMPACT_BYTES: usize = 16 << 20;

impl<M: Machine> Store<M> {
    /// Opens or creates a store, and brings `machine` from empty to the end of its log.
    ///
    /// `identity` is given what the directory says of itself, if anything, and returns what it should be.
    pub fn open(
        fs: Arc<dyn Fs>,
        settings: &StoreSettings,
        identity: impl FnOnce(Option<&Identity>) -> Result<Identity>,
        machine: M,
    ) -> Result<Self> {
        let files = Files::new(fs);
        let claim = directory::claim(&files, settings)?;
        let mut meta = open_meta(&files, settings, identity)?;
        replica::orders::carry_out(&files, settings, &mut meta)?;
        let (identity, membership) = (meta.identity().clone(), meta.membership());
        let survey = survey::survey(&files, &settings.commit_log_dir, &identity.log)?;
        let checkpoint = open_checkpoint(&files, settings, &identity, &survey)?;
        let mark = meta.synced_mark().max(checkpoint.as_ref().map_or(Position(0), Verified::position));
        let indexes = Indexes::new(files.clone(), &settings.consume_queue_dir);
        let found =
            survey.closed.iter().map(|closed| open_index(&indexes, closed)).collect::<Result<Vec<_>>>()?;

        let data_files = DataFiles::new(files.clone(), &settings.commit_log_dir);
        let first = Header { log: identity.log.clone(), base: Position(0), generation: 0 };
        let data = data_files.name(survey.last.clone().unwrap_or(first));
        if survey.last.is_none() && mark > Position(0) {
            return Err(StoreError::damaged(&data.path, Some(Position(0)), "the segment is missing"));
        }
        directory::prepare(&files, settings)?;
        let settings = &space::fitted(&files, settings)?;
        let open = match survey.last {
            Some(_) => data.pin_for_writing(files.open(&data.path, Access::Write)?)?,
            None => data.create()?,
        };
        let most_entries = open.file.size()? as usize / (ENVELOPE_BYTES + batch::HEADER_BYTES);
        let index = OpenIndex::new(1, most_entries.max(max_segment_entries(settings)) + MAX_UNIT_ENTRIES);
        let last = UnsealedSegment::new(data.clone(), index);

        let mut derived = Derived::new(machine);
        let checkpointer = match checkpoint {
            Some(checkpoint) => {
                last_segment::check_reaches(&data, &open.file, checkpoint.position())?;
                checkpoint.load(&mut derived, &last)?
            }
            None => Checkpointer::default(),
        };
        let mut replay = Replay::new(derived, checkpointer.position(), mark);
        let segments = survey.closed.iter().zip(found);
        let sealed = segments
            .map(|(closed, index)| replay.closed_segment(closed, index, &data_files, &indexes))
            .collect::<Result<Vec<_>>>()?;
        let (from, mark) = (replay.from.max(data.header.base), mark.max(data.header.base));
        let end = last_segment::replay(&data, &open.file, from, mark, |entry| {
            replay.apply(&data, entry, Some(&last.index))
        })?;
        let Replay { mut derived, neighbour, entries, .. } = replay;
        let is_replayed = |closed: &&Closed| closed.seal.end > checkpointer.position();
        derived.settle(survey.closed.iter().filter(is_replayed).any(|closed| !closed.header.is_original()));
        if end > data.header.base {
            last.note_time(last_segment::first_time_ms(&open.file)?.unwrap_or(derived.time_ms));
            last.note_time(derived.time_ms);
        }

        if directory::mark_running(&files, settings)? {
            tracing::info!(replayed_entries = entries, "recovered from an unclean stop");
        }
        let was_cut = last_segment::settle(&files, &settings.root, &data, &open.file, mark, end)?;
        tidy(&files, settings, &survey)?;
        if survey.last.is_some() {
            meta.settle()?;
        }
        meta.advance_mark(end)?;

        let log = Arc::new(LogView { sealed, unsealed: vec![Arc::new(last)] });
        let mut tail = Tail::at(end);
        tail.unsaved_entries = entries;
        let store = Self {
            state: Mutex::new(State {
                derived,
                log,
                tail,
                watchers: Default::default(),
                noted_keys: Default::default(),
                epoch: Epoch(0),
                is_leading: membership.is_none(),
                neighbour,
            }),
            record_indexes: RecordIndexes::new(settings, data.header.base),
            commits: Commits::new(
                Writer::new(data, open, end, settings.segment_bytes),
                membership.map_or(Position(u64::MAX), |it| it.relied),
            ),
            upkeep: Mutex::new(checkpointer),
            meta: Mutex::new(meta),
            sharing: Sharing::new(was_cut),
            cleaner: Mutex::default(),
            eraser: Default::default(),
            findings: Default::default(),
            snapshots: Default::default(),
            allowance: Default::default(),
            bells: Default::default(),
            settings: settings.clone(),
            identity,
            files,
            data_files,
            indexes,
            _claim: claim,
        };
        store.measure_space()?;
        Ok(store)
    }
}

fn open_meta(
    files: &Files,
    settings: &StoreSettings,
    identity: impl FnOnce(Option<&Identity>) -> Result<Identity>,
) -> Result<Meta> {
    match Meta::open(files, &settings.root)? {
        Some(meta) => identity(Some(meta.identity())).map(|_| meta),
        None if files.list_segments(&settings.commit_log_dir)?.is_empty() => {
            Meta::create(files, &settings.root, identity(None)?, Position(0))
        }
        None => {
            Err(StoreError::damaged(&Meta::path(&settings.root), None, "it is missing, but a log exists"))
        }
    }
}

/// A checkpoint is of use only if all the log after it is as it was first written.
pub(super) fn open_checkpoint(
    files: &Files,
    settings: &StoreSettings,
    identity: &Identity,
    survey: &Survey,
) -> Result<Option<Verified>> {
    let Some(file) = files.open_if_exists(&settings.checkpoint_path, Access::Write)? else { return Ok(None) };
    let checkpoint = block::unless_damaged(Verified::open(file, identity.disk_id))?;
    let rewritten = survey.closed.iter().rfind(|closed| !closed.header.is_original());
    Ok(checkpoint
        .filter(|checkpoint| rewritten.is_none_or(|closed| closed.seal.end <= checkpoint.position())))
}

fn open_index(indexes: &Indexes, closed: &Closed) -> Result<Option<SealedIndex>> {
    let index =
        block::unless_damaged(SealedIndex::open(&indexes.files, &indexes.dir, &closed.header, closed.seal))?;
    // Without a seal, only a scan shows that the segment reaches its successor.
    Ok(index.flatten().filter(|_| closed.is_sealed))
}

struct Replay<M: Machine> {
    derived: Derived<M>,
    /// The state already holds everything before this.
    from: Position,
    /// Roughly where the log ends, to show progress.
    goal: Position,
    neighbour: Position,
    entries: u64,
    shown_percent: Option<u64>,
    compact_at_bytes: usize,
}

impl<M: Machine> Replay<M> {
    fn new(derived: Derived<M>, from: Position, goal: Position) -> Self {
        let (neighbour, compact_at_bytes) = (Position(0), MIN_RECORDS_TO_COMPACT_BYTES);
        Self { derived, from, goal, neighbour, entries: 0, shown_percent: None, compact_at_bytes }
    }

    fn apply(&mut self, data: &DataFile, entry: &Entry<'_>, index: Option<&OpenIndex>) -> Result<()> {
        if entry.envelope.position < self.from {
            return Ok(());
        }
        self.entries += 1;
        self.derived.apply(entry, Site { neighbour: self.neighbour, index }).map_err(|what| {
            StoreError::Newer {
                path: data.path.clone(),
                what: format!("{what} at position {}", entry.envelope.position),
            }
        })?;
        if self.derived.records.bytes().len() >= self.compact_at_bytes {
            self.derived.records = self.derived.records.compacted(true);
            self.compact_at_bytes = MIN_RECORDS_TO_COMPACT_BYTES + 2 * self.derived.records.bytes().len();
        }
        Ok(())
    }

    /// Replays the part of a segment that the checkpoint lacks, and rebuilds its index if that is lost.
    fn closed_segment(
        &mut self,
        &Closed { ref header, seal, .. }: &Closed,
        index: Option<SealedIndex>,
        data_files: &Arc<DataFiles>,
        indexes: &Arc<Indexes>,
    ) -> Result<Arc<SealedSegment>> {
        let data = data_files.name(header.clone());
        if index.is_none() || self.from == Position(0) {
            self.show_progress(header.base);
        }
        let index = match index {
            None => indexes.rebuild(&data, seal, |entry| self.apply(&data, entry, None))?,
            Some(index) if seal.end <= self.from => index,
            Some(index) => {
                let start = header.place_near(self.from.max(header.base));
                scan_durable(&data, &data.open()?.file, start..seal.end_place, |entry| {
                    self.apply(&data, &entry, None)
                })?;
                index
            }
        };
        self.neighbour = header.base;
        Ok(SealedSegment::new(data, seal, indexes, index))
    }

    fn show_progress(&mut self, position: Position) {
        let percent = (u128::from(position.0) * 100 / u128::from(self.goal.max(position).0.max(1))) as u64;
        if self.shown_percent.is_none_or(|shown| percent >= shown + 5) {
            self.shown_percent = Some(percent);
            tracing::info!("rebuilding from the log: {percent}%");
        }
    }
}

/// Finishes what a crash interrupted. The log's directory has been synced, so each rewrite that orders a
/// removal here is durable.
fn tidy(files: &Files, settings: &StoreSettings, survey: &Survey) -> Result<()> {
    for Closed { header, seal, .. } in survey.closed.iter().filter(|closed| !closed.is_sealed) {
        Seal::close(
            header,
            seal.end,
            &files.open(&segment_path(&settings.commit_log_dir, header.base), Access::Write)?,
        )?;
    }
    for path in &survey.covered {
        files.remove(path)?;
    }
    for dir in RecordIndexes::dirs(settings).iter().chain([&settings.consume_queue_dir]) {
        for base in files.list_segments(dir)? {
            if survey.closed.binary_search_by_key(&base, |closed| closed.header.base).is_err() {
                files.remove(&segment_path(dir, base))?;
            }
        }
        files.remove_segment_drafts(dir)?;
    }
    files.remove_segment_drafts(&settings.commit_log_dir)?;
    files.remove_draft_of(&settings.checkpoint_path).map(drop)
}
