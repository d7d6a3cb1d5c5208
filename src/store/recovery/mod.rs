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
mod replay;
pub mod survey;

use std::sync::Arc;

use parking_lot::Mutex;

use self::replay::Replay;
use self::survey::{Closed, Survey};
use super::checkpoint::load::Verified;
use super::commit::Commits;
use super::commit_log::data_file::{DataFiles, OpenFile};
use super::commit_log::envelope::ENVELOPE_BYTES;
use super::commit_log::header::{Header, Seal};
use super::commit_log::writer::Writer;
use super::consume_queue::open::OpenIndex;
use super::consume_queue::sealed::SealedIndex;
use super::error::{Result, StoreError};
use super::files::{Files, segment_path};
use super::fs::{Access, Fs};
use super::index::RecordIndexes;
use super::machine::Machine;
use super::meta::{Identity, LogId, Meta};
use super::replica::{self, Sharing};
use super::segments::{Indexes, LogView, UnsealedSegment};
use super::sequencer::{MAX_UNIT_ENTRIES, State, max_segment_entries};
use super::tail::Tail;
use super::{Position, Store, block, directory, space};
use crate::batch::{self, Epoch};
use crate::settings::StoreSettings;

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
        let Found { survey, checkpoint, mark } = Found::read(&files, settings, &meta)?;
        let indexes = Indexes::new(files.clone(), &settings.consume_queue_dir);
        let found =
            survey.closed.iter().map(|closed| open_index(&indexes, closed)).collect::<Result<Vec<_>>>()?;
        directory::prepare(&files, settings)?;
        let settings = &space::fitted(&files, settings)?;
        let data_files = DataFiles::new(files.clone(), &settings.commit_log_dir);
        let (last, open) = open_last(&files, settings, &data_files, &identity.log, survey.last.clone())?;
        let data = last.data.clone();

        let mut replay = Replay::resume(machine, checkpoint, mark, &last, &open.file)?;
        let segments = survey.closed.iter().zip(found);
        let sealed = segments
            .map(|(closed, index)| replay.closed_segment(closed, index, &data_files, &indexes))
            .collect::<Result<Vec<_>>>()?;
        let mark = mark.max(data.header.base);
        let end = replay.finish(&survey, &last, &open.file, mark)?;
        let Replay { derived, checkpointer, neighbour, entries, .. } = replay;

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
        None => Err(Meta::missing(&settings.root)),
    }
}

/// The log, as its headers and its checkpoint describe it.
pub(super) struct Found {
    pub survey: Survey,
    pub checkpoint: Option<Verified>,
    /// The log is known to have been synced up to here.
    pub mark: Position,
}

impl Found {
    /// Changes nothing.
    pub fn read(files: &Files, settings: &StoreSettings, meta: &Meta) -> Result<Self> {
        let survey = survey::survey(files, &settings.commit_log_dir, &meta.identity().log)?;
        let checkpoint = open_checkpoint(files, settings, meta.identity(), &survey)?;
        let mark = meta.synced_mark().max(checkpoint.as_ref().map_or(Position(0), Verified::position));
        if survey.last.is_none() && mark > Position(0) {
            let path = segment_path(&settings.commit_log_dir, Position(0));
            return Err(StoreError::damaged(&path, Some(Position(0)), "the segment is missing"));
        }
        Ok(Self { survey, checkpoint, mark })
    }
}

/// A checkpoint is of use only if all the log after it is as it was first written.
fn open_checkpoint(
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

/// Opens the last segment for writing, with an empty index. In a new log it creates the first.
fn open_last(
    files: &Files,
    settings: &StoreSettings,
    data_files: &Arc<DataFiles>,
    log: &LogId,
    header: Option<Header>,
) -> Result<(UnsealedSegment, Arc<OpenFile>)> {
    let is_new = header.is_none();
    let data =
        data_files.name(header.unwrap_or(Header { log: log.clone(), base: Position(0), generation: 0 }));
    let open =
        if is_new { data.create()? } else { data.pin_for_writing(files.open(&data.path, Access::Write)?)? };
    let most_entries = open.file.size()? as usize / (ENVELOPE_BYTES + batch::HEADER_BYTES);
    let index = OpenIndex::new(1, most_entries.max(max_segment_entries(settings)) + MAX_UNIT_ENTRIES);
    Ok((UnsealedSegment::new(data, index), open))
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
    let is_stray = |base| survey.closed.binary_search_by_key(&base, |closed| closed.header.base).is_err();
    for dir in &directory::index_dirs(settings) {
        files.remove_segments(dir, is_stray)?;
        files.remove_segment_drafts(dir)?;
    }
    files.remove_segment_drafts(&settings.commit_log_dir)?;
    files.remove_draft_of(&settings.checkpoint_path).map(drop)
}
