//! Checking every byte of every file. The log is judged as a repair would judge it, and the rest here.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use foldhash::quality::FixedState;

use super::{Progress, Stopped};
use crate::store::checkpoint::load::Verified;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::commit_log::header::{Origin, Seal};
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::sealed::SealedIndex;
use crate::store::error::{Result, StoreError};
use crate::store::files::{NamedFile, segment_path};
use crate::store::fs::Access;
use crate::store::index::RecordIndexes;
use crate::store::meta::Meta;
use crate::store::recovery::last_segment;
use crate::store::repair::inspection::{Inspection, Visitor};
use crate::store::repair::layout::Tile;
use crate::store::repair::{Mender, Report};
use crate::store::{Position, QueueId, directory, set_aside};

pub struct Verification {
    /// Of the log and of `meta`.
    pub log: Report,
    /// Of all else.
    pub findings: Vec<Finding>,
    pub files: usize,
}

#[derive(Debug)]
pub struct Finding {
    pub path: PathBuf,
    pub severity: Severity,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// What a crash or unfinished work leaves, and the next start deals with.
    Leftover,
    /// Damage that costs nothing, since a rebuild makes it again from the log.
    Rebuildable,
    /// Damage to a copy that was set aside.
    InCopy,
}

/// For each segment, a sum that does not depend on the order of its entries.
#[derive(Default)]
struct Digests(BTreeMap<Position, u64>);

fn add_to_digest(digest: &mut u64, queue: QueueId, entry: &IndexEntry) {
    *digest = digest.wrapping_add(FixedState::default().hash_one((queue, entry.to_words())));
}

impl Visitor for Digests {
    fn visit(&mut self, data: &DataFile, entry: &Entry<'_>) -> Result<()> {
        add_to_digest(
            self.0.entry(data.header.base).or_default(),
            entry.envelope.queue,
            &IndexEntry::of(entry),
        );
        Ok(())
    }
}

impl Stopped {
    pub fn verify(&self, mender: &mut impl Mender, progress: &mut dyn Progress) -> Result<Verification> {
        let Self { files, settings, .. } = self;
        let mut digests = Digests::default();
        let mut inspection = Inspection::of(files, settings, mender.new_identity()?, &mut digests, progress)?;
        let has_crashed = files.open_if_exists(&settings.abort_path, Access::Read)?.is_some();
        let torn = if has_crashed { Severity::Leftover } else { Severity::Rebuildable };
        let mut checker =
            Checker { store: self, inspection: &inspection, torn, findings: Vec::new(), files: 0 };
        checker.check_root()?;
        checker.check_segments()?;
        checker.check_indexes(&digests, progress)?;
        let Checker { findings, files: file_count, .. } = checker;
        let (log, _) = inspection.plan(files, settings, mender, progress)?;
        Ok(Verification { log, findings, files: file_count })
    }
}

/// Reads all of an index, and says what it was made for.
type VerifyIndex<'a> = &'a dyn Fn(&NamedFile) -> Result<Origin>;

struct Checker<'a> {
    store: &'a Stopped,
    inspection: &'a Inspection,
    /// Of bad bytes in a place that is written in place. After a clean stop no write can have been torn.
    torn: Severity,
    findings: Vec<Finding>,
    files: usize,
}

impl Checker<'_> {
    fn note(&mut self, path: &Path, severity: Severity, reason: impl Into<String>) {
        self.findings.push(Finding { path: path.to_owned(), severity, reason: reason.into() });
    }

    /// Damage becomes a finding. A file that does not exist is not checked.
    fn check<T>(
        &mut self,
        path: &Path,
        severity: Severity,
        check: impl FnOnce(NamedFile) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(file) = self.store.files.open_if_exists(path, Access::Read)? else { return Ok(None) };
        self.files += 1;
        match check(file) {
            Err(StoreError::Damaged { reason, .. }) => {
                self.note(path, severity, reason);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn check_root(&mut self) -> Result<()> {
        let (Stopped { files, settings, .. }, meta) = (self.store, self.inspection.meta.as_ref());
        self.check(&directory::lock_path(&settings.root), self.torn, |file| directory::verify_lock(&file))?;
        self.check(&settings.abort_path, Severity::Leftover, |file| directory::verify_abort(&file))?;
        if let Some(meta) = meta {
            self.check(&Meta::path(&settings.root), self.torn, |_| meta.verify_slots())?;
            let path = &settings.checkpoint_path;
            let is_whole = |file| Verified::open(file, meta.identity().disk_id)?.is_whole();
            if self.check(path, Severity::Rebuildable, is_whole)? == Some(false) {
                self.note(path, self.torn, "its last part fails its checksum, so an earlier one counts");
            }
        }
        let copies = set_aside::dir(&settings.root);
        let mut names = files.list(&copies)?;
        names.sort_unstable();
        for name in names.iter().filter(|name| name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'))
        {
            self.check(&copies.join(name), Severity::InCopy, |file| set_aside::verify(&file))?;
        }
        Ok(())
    }

    /// The parts of data files that cost no entry.
    fn check_segments(&mut self) -> Result<()> {
        let Stopped { files, settings, .. } = self.store;
        for base in files.list_segments(&settings.commit_log_dir)? {
            let path = segment_path(&settings.commit_log_dir, base);
            let Some(tile) = self.inspection.tile(base) else {
                if !self.inspection.strays.iter().any(|stray| stray.data.path == path) {
                    self.note(&path, Severity::Leftover, "a rewrite has replaced it");
                }
                continue;
            };
            let seal = |file: NamedFile| {
                let is_judged = tile.holes.first().is_some_and(|hole| hole.places.start == 0);
                if !is_judged {
                    Seal::read(&file)?;
                }
                last_segment::end_of_data(&file, tile.end_place)
            };
            if let Some(end) = self.check(&path, self.torn, seal)?.filter(|end| *end > tile.end_place) {
                let reason = format!("{} bytes after its last entry are no whole unit", end - tile.end_place);
                self.note(&path, self.torn, reason);
            }
        }
        Ok(())
    }

    fn check_indexes(&mut self, digests: &Digests, progress: &mut dyn Progress) -> Result<()> {
        let Stopped { files, settings, .. } = self.store;
        let [keys, timers] = RecordIndexes::dirs(settings);
        let inspection = self.inspection;
        let of_queues = |file: &NamedFile| {
            let (origin, index) = SealedIndex::of_file(file)?;
            index.verify()?;
            let base = origin.header.base;
            let is_comparable =
                inspection.tile(base).is_some_and(|tile| describes(&origin, tile) && !tile.is_damaged());
            if is_comparable && digest_of(&index)? != digests.0.get(&base).copied().unwrap_or(0) {
                return Err(StoreError::damaged(
                    file.path(),
                    None,
                    "it does not list what its segment holds",
                ));
            }
            Ok(origin)
        };
        let kinds: [(&Path, VerifyIndex<'_>); 3] = [
            (&settings.consume_queue_dir, &of_queues),
            (&keys, &RecordIndexes::verify_keys),
            (&timers, &RecordIndexes::verify_timers),
        ];
        let mut all = Vec::new();
        for (dir, verify) in kinds {
            for base in files.list_segments(dir)? {
                let path = segment_path(dir, base);
                all.push((files.open(&path, Access::Read)?.size()?, path, base, verify));
            }
        }
        progress.begin("Reading the indexes", all.iter().map(|(bytes, ..)| bytes).sum());
        for (bytes, path, base, verify) in all {
            let origin = self.check(&path, Severity::Rebuildable, |file| verify(&file))?;
            let is_stale = |origin: Origin| {
                inspection.tile(base).is_none_or(|tile| !describes(&origin, tile) && !tile.is_damaged())
            };
            if origin.is_some_and(is_stale) {
                self.note(&path, Severity::Leftover, "it was made for a data file that is gone");
            }
            progress.advance(bytes);
        }
        Ok(())
    }
}

fn describes(origin: &Origin, tile: &Tile) -> bool {
    origin.header == tile.data.header && origin.seal == Seal { end: tile.end, end_place: tile.end_place }
}

fn digest_of(index: &SealedIndex) -> Result<u64> {
    let mut digest = 0;
    index.visit(|queue, entry| add_to_digest(&mut digest, queue, &entry))?;
    Ok(digest)
}
