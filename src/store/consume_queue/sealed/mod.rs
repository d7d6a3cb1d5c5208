//! The index of a sealed segment: one immutable, mapped file.
//!
//! After the header come the entries, sorted by queue and offset; then the directory, one run per queue;
//! then the entries' marks, as far as any has some; then a checksum for every page of all those. Pages are
//! verified as they are read, so opening an index costs the same whatever its size.

mod writer;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Buf;

pub use self::writer::IndexWriter;
use super::pages::{self, Owner};
use super::{Contents, INDEX_ENTRY_BYTES, IndexEntry, join, split};
use crate::batch::{MAX_TIME_MS, Marks};
use crate::store::block::{BLOCK_BYTES, Format, MALFORMED};
use crate::store::commit_log::header::{Header, Origin, Seal};
use crate::store::error::{Result, StoreError};
use crate::store::files::{Files, NamedFile, segment_path};
use crate::store::fs::{Access, Mapping};
use crate::store::{Position, QueueId};

const FORMAT: Format = Format { magic: *b"TRNKcque", version: 2, name: "header" };
/// Entries, runs and marks are all items of this size.
const ITEM_BYTES: u64 = INDEX_ENTRY_BYTES;
const PAGE_BYTES: u64 = pages::PAGE_BYTES as u64;
const PAGE_ITEMS: u64 = PAGE_BYTES / ITEM_BYTES;
/// Pages come from the disk this many at a time, and this many once they are read in order.
const CHUNK_PAGES: usize = 8;
const AHEAD_PAGES: usize = 64;

/// One queue's entries in one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub queue: QueueId,
    /// The numbers of its entries. Never empty.
    pub entries: Range<u32>,
    /// The bytes of its batches, without their envelopes.
    pub batch_bytes: u64,
    /// And with them.
    pub bytes: u64,
    pub max_timestamp_ms: i64,
}

impl Run {
    fn to_words(&self) -> [u64; 4] {
        [
            self.queue.0,
            join(self.entries.start, self.entries.end),
            join(self.batch_bytes as u32, self.bytes as u32),
            self.max_timestamp_ms as u64,
        ]
    }

    fn from_words([queue, entries, sizes, max_timestamp_ms]: [u64; 4]) -> Self {
        let ((start, end), (batch_bytes, bytes)) = (split(entries), split(sizes));
        Self {
            queue: QueueId(queue),
            entries: start..end,
            batch_bytes: batch_bytes.into(),
            bytes: bytes.into(),
            max_timestamp_ms: max_timestamp_ms as i64,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub entry_count: u32,
    pub run_count: u32,
    marks_count: u32,
    /// Where the data file's entries end.
    end_place: u64,
    pub times: Times,
    pub contents: Contents,
}

/// The append times of a segment's oldest and newest entries.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub oldest_ms: i64,
    pub newest_ms: i64,
}

impl Times {
    pub fn including(times: Option<Self>, time_ms: i64) -> Self {
        let Self { oldest_ms, newest_ms } = times.unwrap_or(Self { oldest_ms: time_ms, newest_ms: time_ms });
        Self { oldest_ms: oldest_ms.min(time_ms), newest_ms: newest_ms.max(time_ms) }
    }
}

impl Summary {
    fn first_marks(&self) -> u64 {
        u64::from(self.entry_count) + u64::from(self.run_count)
    }

    fn item_count(&self) -> u64 {
        self.first_marks() + u64::from(self.marks_count)
    }

    fn page_count(&self) -> u64 {
        self.item_count().div_ceil(PAGE_ITEMS)
    }

    fn checksums_place(&self) -> u64 {
        BLOCK_BYTES + self.item_count() * ITEM_BYTES
    }

    fn file_bytes(&self) -> u64 {
        self.checksums_place() + self.page_count() * 4
    }
}

pub struct SealedIndex {
    path: PathBuf,
    pub summary: Summary,
    mapping: Arc<dyn Mapping>,
    owner: Owner,
    checksums: OnceLock<Box<[u8]>>,
    /// Those that any thread has read.
    read_pages: Box<[AtomicBool]>,
}

impl SealedIndex {
    /// Opens the index of a data file. One that was made for another generation counts as damaged.
    pub fn open(files: &Files, dir: &Path, header: &Header, seal: Seal) -> Result<Option<Self>> {
        let path = segment_path(dir, header.base);
        let Some(file) = files.open_if_exists(&path, Access::Read)? else { return Ok(None) };
        let (made_for, index) = Self::of_file(&file)?;
        if made_for != (Origin { header: header.clone(), seal }) {
            return Err(StoreError::damaged(&path, None, "it was made for another data file"));
        }
        Ok(Some(index))
    }

    /// Opens an index whatever it was made for, and says what that is.
    pub fn of_file(file: &NamedFile) -> Result<(Origin, Self)> {
        let (made_for, summary) = FORMAT.read(file, 0, |body| {
            let origin = Origin::get(body)?;
            let (entry_count, run_count) = (body.try_get_u32_le()?, body.try_get_u32_le()?);
            let times = Times { oldest_ms: body.try_get_i64_le()?, newest_ms: body.try_get_i64_le()? };
            if ![0, times.oldest_ms, times.newest_ms, MAX_TIME_MS].is_sorted() {
                return Err(MALFORMED);
            }
            let (marks_count, has_keys) = (body.try_get_u32_le()?, body.try_get_u8()? != 0);
            let contents = Contents {
                has_keys,
                first_due_ms: body.try_get_i64_le()?,
                last_due_ms: body.try_get_i64_le()?,
            };
            let end_place = origin.seal.end_place;
            Ok((origin, Summary { entry_count, run_count, marks_count, end_place, times, contents }))
        })?;
        if file.size()? != summary.file_bytes() {
            return Err(StoreError::damaged(file.path(), None, "it has the wrong size"));
        }
        Self::map(file, made_for.header.base, summary).map(|index| (made_for, index))
    }

    fn map(file: &NamedFile, base: Position, summary: Summary) -> Result<Self> {
        Ok(Self {
            path: file.path().to_owned(),
            summary,
            mapping: file.map(summary.file_bytes())?,
            owner: Owner::new(base),
            checksums: OnceLock::new(),
            read_pages: (0..summary.page_count()).map(|_| AtomicBool::new(false)).collect(),
        })
    }

    fn item(&self, number: u64) -> Result<[u64; 4]> {
        if number >= self.summary.item_count() {
            return Err(StoreError::damaged(&self.path, None, "a run lies outside it"));
        }
        let page = number / PAGE_ITEMS;
        self.owner.with_page(
            page,
            |bytes| self.load(page, bytes),
            |bytes| {
                let mut words = &bytes[(number % PAGE_ITEMS * ITEM_BYTES) as usize..];
                std::array::from_fn(|_| words.get_u64_le())
            },
        )
    }

    #[cold]
    fn load(&self, page: u64, buffer: &mut [u8; pages::PAGE_BYTES]) -> Result<()> {
        self.announce(page as usize);
        let start = BLOCK_BYTES + page * PAGE_BYTES;
        let bytes = &mut buffer[..PAGE_BYTES.min(self.summary.checksums_place() - start) as usize];
        self.copy(bytes, start)?;
        if self.checksums()?[page as usize * 4..][..4] != crc32fast::hash(bytes).to_le_bytes() {
            return Err(StoreError::damaged(&self.path, None, format!("page {page} fails its checksum")));
        }
        self.read_pages[page as usize].store(true, Relaxed);
        Ok(())
    }

    fn checksums(&self) -> Result<&[u8]> {
        if let Some(checksums) = self.checksums.get() {
            return Ok(checksums);
        }
        let places = self.summary.checksums_place()..self.summary.file_bytes();
        let mut checksums = vec![0; (places.end - places.start) as usize];
        self.mapping.will_read(places.clone());
        self.copy(&mut checksums, places.start)?;
        Ok(self.checksums.get_or_init(|| checksums.into()))
    }

    fn copy(&self, buffer: &mut [u8], at: u64) -> Result<()> {
        let unreadable = |_| StoreError::damaged(&self.path, None, format!("byte {at} cannot be read"));
        self.mapping.copy(buffer, at).map_err(unreadable)
    }

    /// Reads every page.
    pub fn verify(&self) -> Result<()> {
        (0..self.summary.page_count()).try_for_each(|page| self.load(page, &mut [0; pages::PAGE_BYTES]))
    }

    /// Asks for the pages about one that is read for the first time. Left to a fault, the kernel would
    /// read more of the index than a reader of one queue wants of the log.
    fn announce(&self, page: usize) {
        let first = page - page % CHUNK_PAGES;
        let was_read = |page: &AtomicBool| page.load(Relaxed);
        if self.read_pages[first..].iter().take(CHUNK_PAGES).any(was_read) {
            return;
        }
        let is_in_order = first > 0 && self.read_pages[first - CHUNK_PAGES..first].iter().all(was_read);
        let end = self.read_pages.len().min(first + if is_in_order { AHEAD_PAGES } else { CHUNK_PAGES });
        let (first, end, checksums) = (first as u64, end as u64, self.summary.checksums_place());
        self.mapping
            .will_read(BLOCK_BYTES + first * PAGE_BYTES..checksums.min(BLOCK_BYTES + end * PAGE_BYTES));
    }

    pub fn mapping(&self) -> Weak<dyn Mapping> {
        Arc::downgrade(&self.mapping)
    }

    pub fn entry(&self, number: u32) -> Result<IndexEntry> {
        let entry = IndexEntry::from_words(self.item(number.into())?);
        if entry.fits(self.summary.end_place) { Ok(entry) } else { Err(self.impossible("an entry")) }
    }

    /// A checksum shows only that bytes are as they were written.
    #[cold]
    pub fn impossible(&self, what: &str) -> StoreError {
        StoreError::damaged(&self.path, None, format!("{what} holds numbers that no broker writes"))
    }

    /// Those of the `number`th entry, which is given.
    pub fn marks(&self, number: u32, entry: &IndexEntry) -> Result<Marks> {
        entry.marks(|| self.item(self.summary.first_marks() + u64::from(number)))
    }

    /// The directory's `number`th run.
    pub fn run(&self, number: u32) -> Result<Run> {
        let Summary { entry_count, end_place, .. } = self.summary;
        let run = Run::from_words(self.item(u64::from(entry_count) + u64::from(number))?);
        let fits = run.queue.is_storable() && run.bytes <= end_place && run.entries.end <= entry_count;
        if fits && !run.entries.is_empty() { Ok(run) } else { Err(self.impossible("a run")) }
    }

    /// Visits every entry, by queue and offset.
    pub fn visit(&self, mut each: impl FnMut(QueueId, IndexEntry)) -> Result<()> {
        for number in 0..self.summary.run_count {
            let run = self.run(number)?;
            for at in run.entries {
                each(run.queue, self.entry(at)?);
            }
        }
        Ok(())
    }

    /// The number of the first run whose queue is not below this one.
    pub fn first_run_from(&self, queue: QueueId) -> Result<u32> {
        partition_point(0..self.summary.run_count, |number| Ok(self.run(number)?.queue < queue))
    }

    pub fn run_of(&self, queue: QueueId) -> Result<Option<Run>> {
        let (number, count) = (self.first_run_from(queue)?, self.summary.run_count);
        if number == count { Ok(None) } else { Ok(Some(self.run(number)?).filter(|run| run.queue == queue)) }
    }
}

/// The first number for which `is_before` is false.
pub fn partition_point(mut numbers: Range<u32>, is_before: impl Fn(u32) -> Result<bool>) -> Result<u32> {
    while !numbers.is_empty() {
        let middle = numbers.start.midpoint(numbers.end);
        if is_before(middle)? {
            numbers.start = middle + 1;
        } else {
            numbers.end = middle;
        }
    }
    Ok(numbers.start)
}
