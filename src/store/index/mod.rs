//! The indexes of single records: one of keys, and one of the times at which delayed records are due.
//!
//! Both are derived, and follow the committed log at a distance, so no acknowledgement waits for them. Each segment
//! has a part of each: a few sorted runs while it is open, and one file once it is sealed. Marks say which entries
//! concern an index, so the others are never read. A part that is lost, damaged or made for an earlier generation
//! is built again in the background, and those who ask an index must allow for what it does not cover yet.

mod entries;
pub mod keys;
mod merge;
mod noted;
mod part;
mod radix;
mod run;
#[cfg(test)]
mod tests;
pub mod timers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use self::entries::Extent;
use self::keys::Keys;
use self::merge::Unreadable;
pub(super) use self::noted::NotedKeys;
use self::part::{Given, Part};
use self::run::Item;
use self::timers::Timers;
use super::block::{self, Format};
use super::cleaner::{Pace, Policy};
use super::commit_log::envelope::Entry;
use super::commit_log::header::{Header, Origin};
use super::consume_queue::{Contents, IndexEntry};
use super::error::{Result, StoreError};
use super::files::{Files, NamedFile, segment_path};
use super::segments::{LogView, SealedSegment, Segment};
use super::{Machine, Position, Store};
use crate::batch::{Record, Timing};
use crate::settings::StoreSettings;
use crate::store::purpose::Purpose;

/// Scratch files, drafts, and the files of those who ask.
pub(super) const MAX_OPEN_FILES: usize = 16;

/// What an index holds.
pub(super) trait Kind {
    type Item: Item;
    const FORMAT: Format;
    /// Whether it stops at a damaged entry for as long as a peer may mend that.
    const AWAITS_MENDING: bool = false;

    /// Whether a segment has anything for it.
    fn concerns(contents: &Contents, delivered_before_ms: i64) -> bool;
    fn wants(entry: &IndexEntry, timing: Timing, delivered_before_ms: i64) -> bool;
    /// Whether the wanted entries of a queue are read.
    fn needs_entry(policy: &Policy) -> bool;
    /// What stands for an entry that was not read, or could not be.
    fn of_unread(extent: Extent, policy: &Policy) -> Option<Self::Item>;
    fn of_record(entry: &Entry<'_>, policy: &Policy, record: &Record<'_>) -> Option<Self::Item>;
}

pub(super) struct Index<K: Kind> {
    dir: PathBuf,
    has_dir: AtomicBool,
    scratch_name: Mutex<()>,
    /// The base of the segment that was open at the start. No file covers it or any after it.
    followed_from: Position,
    /// The store's lock is never taken under this one.
    parts: Mutex<Parts<K::Item>>,
}

struct Parts<T> {
    /// Those of a segment that was rewritten stay until its new part is final.
    by_base: BTreeMap<Position, Part<T>>,
    /// Below this, the parts of one generation or another leave out nothing.
    covered_before: Position,
    /// The data files whose index file has proved damaged.
    distrusted: Vec<Header>,
}

impl<T> Parts<T> {
    fn of(&self, header: &Header) -> Option<&Part<T>> {
        self.by_base.get(&header.base).filter(|part| part.header == *header)
    }

    fn covers(&self, segment: &SealedSegment) -> bool {
        self.of(&segment.data.header).is_some_and(|part| part.next_place >= segment.seal.end_place)
    }
}

pub(super) struct RecordIndexes {
    keys: Index<Keys>,
    timers: Index<Timers>,
    /// Traded for those of the sequencer, so that both keep their memory.
    noted_keys: Mutex<NotedKeys>,
}

impl RecordIndexes {
    pub fn dirs(settings: &StoreSettings) -> [PathBuf; 2] {
        [settings.index_dir.clone(), settings.index_dir.join("timers")]
    }

    /// Reads all of a file, and says what it was made for.
    pub fn verify_keys(file: &NamedFile) -> Result<Origin> {
        part::verify::<Keys>(file)
    }

    pub fn verify_timers(file: &NamedFile) -> Result<Origin> {
        part::verify::<Timers>(file)
    }

    pub fn new(settings: &StoreSettings, open_base: Position) -> Self {
        let [keys, timers] = Self::dirs(settings);
        Self {
            keys: Index::new(keys, open_base),
            timers: Index::new(timers, open_base),
            noted_keys: Mutex::default(),
        }
    }
}

impl<M: Machine> Store<M> {
    /// Takes in the keys that were committed since the last call, and writes the files that sealed segments lack.
    /// Returns whether there is more to do at once. Only one thread may call it.
    pub fn update_indexes(&self, pace: &mut dyn Pace) -> Result<bool> {
        let RecordIndexes { keys, timers, noted_keys } = &self.record_indexes;
        let noted = &mut *noted_keys.lock();
        let (log, committed) = self.lock_then(|log| {
            std::mem::swap(noted, &mut log.state.noted_keys);
            (log.log(), self.committed_position())
        });
        // The hashes of entries that are not committed yet are dropped.
        let given = |segment| -> Given<'_, Keys> { Some((noted.of(segment), |item| item as u32)) };
        let followed = keys.follow(self, (&log, committed), given, &mut || pace.check());
        noted.clear();
        drop(log);
        let (timed, keyed) = (timers.settle(self, pace), keys.settle(self, pace));
        let mut outcomes = [followed.map(|()| false), timed, keyed];
        outcomes.sort_by_key(|outcome| !outcome.as_ref().is_err_and(StoreError::is_fatal));
        outcomes.into_iter().try_fold(false, |has_more, outcome| Ok(has_more | outcome?))
    }
}

impl<K: Kind> Index<K> {
    fn new(dir: PathBuf, followed_from: Position) -> Self {
        let parts = Parts { by_base: BTreeMap::new(), covered_before: Position(0), distrusted: Vec::new() };
        let (has_dir, scratch_name) = Default::default();
        Self { dir, has_dir, scratch_name, followed_from, parts: Mutex::new(parts) }
    }

    /// A broker that indexes nothing has no such directory.
    fn ensure_dir(&self, files: &Files) -> Result<()> {
        if !self.has_dir.load(Relaxed) {
            files.ensure_dir(&self.dir, Purpose::RecordIndexDirectory)?;
            self.has_dir.store(true, Relaxed);
        }
        Ok(())
    }

    /// Takes in what has been committed to the newest segments. Only one thread may call it.
    fn follow<'a, M: Machine>(
        &self,
        store: &Store<M>,
        (log, committed): (&LogView, Position),
        given: impl Fn(Position) -> Given<'a, K>,
        between: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let delivered_before_ms = store.lock().machine().delivered_before_ms();
        let is_fresh = |segment: &&Arc<SealedSegment>| {
            let header = &segment.data.header;
            header.base >= self.followed_from && header.is_original() && !self.parts.lock().covers(segment)
        };
        let settled = log.sealed.len() - log.sealed.iter().rev().take_while(is_fresh).count();
        for segment in Segment::all(log).skip(settled) {
            if !K::concerns(&segment.contents(), delivered_before_ms) {
                continue;
            }
            let header = &segment.data().header;
            let mut part = self.parts.lock().of(header).cloned().unwrap_or_else(|| Part::new(header));
            let end_place = header.place_of(committed);
            if part.next_place < end_place && !part.is_final {
                self.grow(store, (segment, end_place), (&mut part, given(header.base)), between)?;
                let mut parts = self.parts.lock();
                if parts.by_base.get(&header.base).is_none_or(|present| !present.is_final) {
                    parts.by_base.insert(header.base, part);
                }
            }
        }
        Ok(())
    }

    /// Makes the part of each sealed segment final. One that fails holds up no other. It stops at one that it had
    /// to build, which is slow, and then returns true.
    fn settle<M: Machine>(&self, store: &Store<M>, pace: &mut dyn Pace) -> Result<bool> {
        let (log, delivered_before_ms) =
            store.lock_then(|log| (log.log(), log.machine().delivered_before_ms()));
        let is_needed =
            |segment: &SealedSegment| K::concerns(&segment.summary().contents, delivered_before_ms);
        let parts = self.parts.lock();
        let unsettled = log.sealed.iter().filter(|segment| {
            let part = parts.of(&segment.data.header).filter(|part| part.is_final);
            part.is_none_or(|part| !part.runs.is_empty() && !is_needed(segment))
        });
        // A view would keep every file in it on the disk, for as long as all this takes.
        let mut unsettled: Vec<_> =
            unsettled.map(|it| (parts.of(&it.data.header).is_none(), Arc::downgrade(it))).collect();
        // Those that were begun hold memory and a scratch file.
        unsettled.sort_by_key(|(is_untouched, _)| *is_untouched);
        drop((parts, log));
        let mut outcome = Ok(false);
        for segment in unsettled.iter().filter_map(|(_, segment)| segment.upgrade()) {
            pace.check()?;
            match self.finish(store, &segment, is_needed(&segment), pace) {
                Err(error) if error.is_fatal() => return Err(error),
                Ok(true) => return Ok(true),
                finished => outcome = outcome.and(finished),
            }
        }
        outcome
    }

    /// Returns whether it had to build the part.
    fn finish<M: Machine>(
        &self,
        store: &Store<M>,
        segment: &Arc<SealedSegment>,
        is_needed: bool,
        pace: &mut dyn Pace,
    ) -> Result<bool> {
        let header = &segment.data.header;
        let found = if is_needed { self.find(store, segment)? } else { Some(Part::finished(segment, None)) };
        let is_built = found.is_none();
        let part = found.map_or_else(|| self.build(store, segment, pace), Ok)?;
        let mut parts = self.parts.lock();
        let replaced = parts.by_base.extract_if(segment.positions(), |_, _| true).map(|(base, _)| base);
        let mut gone: Vec<_> = replaced.filter(|base| *base != header.base).collect();
        parts.by_base.insert(header.base, part);
        parts.distrusted.retain(|other| !segment.positions().contains(&other.base));
        drop(parts);
        gone.extend((!is_needed).then_some(header.base));
        for base in gone {
            store.files.remove(&segment_path(&self.dir, base))?;
        }
        Ok(is_built)
    }

    /// The part that an earlier run left.
    fn find<M: Machine>(&self, store: &Store<M>, segment: &SealedSegment) -> Result<Option<Part<K::Item>>> {
        let (parts, header) = (self.parts.lock(), &segment.data.header);
        if parts.of(header).is_some() || parts.distrusted.contains(header) {
            return Ok(None);
        }
        drop(parts);
        block::unless_damaged(Part::open::<K>(&store.files, &self.dir, segment)).map(Option::flatten)
    }

    fn build<M: Machine>(
        &self,
        store: &Store<M>,
        segment: &Arc<SealedSegment>,
        pace: &mut dyn Pace,
    ) -> Result<Part<K::Item>> {
        store.require_commit(store.lock_then(|log| log.end()))?;
        let header = &segment.data.header;
        let begun = self.parts.lock().of(header).map(Part::fork);
        // Old data is read at the cleaner's pace. New data must be kept up with.
        let is_old = begun.is_none() && (header.base < self.followed_from || !header.is_original());
        let mut between = || if is_old { pace.rest() } else { pace.check() };
        let mut part = begun.unwrap_or_else(|| Part::new(header));
        self.grow(
            store,
            (Segment::Sealed(segment), segment.seal.end_place),
            (&mut part, None),
            &mut between,
        )?;
        self.install(store, segment, &part, &mut between)
    }

    /// Forgets the part that holds a run, so that it is built again.
    #[cold]
    fn discard(&self, Unreadable(run, error): Unreadable<K::Item>) -> StoreError {
        let parts = &mut *self.parts.lock();
        let holds_run = |_: &_, part: &mut Part<K::Item>| part.runs.iter().any(|it| Arc::ptr_eq(it, &run));
        for (base, part) in parts.by_base.extract_if(.., holds_run) {
            tracing::warn!(
                path = error.path().and_then(Path::to_str),
                "an index cannot be read, and will be rebuilt from the log"
            );
            parts.covered_before = parts.covered_before.min(base);
            parts.distrusted.push(part.header);
        }
        StoreError::Interrupted
    }
}
