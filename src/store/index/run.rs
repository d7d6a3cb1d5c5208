//! A sorted run of items, in memory or in a file. No item is in it twice.
//!
//! In a file a run is a static B-tree of pages, each with its checksum: first the items, then the first item of
//! each of those pages, and so on up to a level of one page. Pages are read and not mapped, so an index takes no
//! memory or descriptor while nobody asks it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::store::error::{Result, StoreError};
use crate::store::files::{Files, NamedFile};
use crate::store::fs::{Access, Advice};

pub const PAGE_BYTES: usize = 4096;
const CHECKED_BYTES: usize = PAGE_BYTES - 4;
/// A reader that goes on takes more pages at a time, up to this many.
const MAX_READ_PAGES: u64 = 8;
/// A commit may have to wait for one such write.
const WRITE_BYTES: usize = 256 << 10;

pub trait Item: Copy + Ord + Send + Sync + 'static {
    const BYTES: usize;
    const LEAST: Self;
    const IN_A_PAGE: u64 = (CHECKED_BYTES / Self::BYTES) as u64;

    fn put(self, out: &mut &mut [u8]);
    fn get(bytes: &[u8]) -> Self;

    fn sort(items: &mut [Self]) {
        items.sort_unstable();
    }
}

pub enum Run<T> {
    Memory(Vec<T>),
    Paged(Home, Tree),
}

pub enum Home {
    /// A file without a name.
    Scratch(Arc<NamedFile>),
    Named(Files, PathBuf),
}

#[derive(Clone, Copy)]
pub struct Tree {
    pub first_page: u64,
    pub count: u64,
    /// Goes into each page's checksum, so that the pages of a file that has taken this one's name fail theirs.
    pub salt: u32,
}

impl Tree {
    /// The first page of each level and its count of items, from the leaves up.
    fn levels<T: Item>(&self) -> Vec<(u64, u64)> {
        let above = |&(first, count): &(u64, u64)| {
            Some(count.div_ceil(T::IN_A_PAGE)).filter(|pages| *pages > 1).map(|pages| (first + pages, pages))
        };
        std::iter::successors(Some((self.first_page, self.count)), above).collect()
    }

    pub fn end_page<T: Item>(&self) -> u64 {
        self.levels::<T>().last().map_or(self.first_page, |(first, count)| first + count.min(&1))
    }

    fn checksum(&self, number: u64, page: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.salt ^ number as u32);
        hasher.update(&page[..CHECKED_BYTES]);
        hasher.finalize().to_le_bytes()
    }

    pub fn verify(&self, file: &NamedFile, number: u64, page: &[u8]) -> Result<()> {
        if page[CHECKED_BYTES..] != self.checksum(number, page) {
            return Err(StoreError::damaged(file.path(), None, format!("page {number} fails its checksum")));
        }
        Ok(())
    }

    /// The items in some pages of a level.
    fn read<T: Item>(&self, home: &Home, (first, count): (u64, u64), pages: Range<u64>) -> Result<Vec<T>> {
        let file = match home {
            Home::Scratch(file) => file,
            Home::Named(files, path) => &files.open(path, Access::Read)?,
        };
        let bytes =
            file.read((first + pages.start) * PAGE_BYTES as u64..(first + pages.end) * PAGE_BYTES as u64)?;
        let mut items = Vec::with_capacity(bytes.len() / T::BYTES);
        for (number, page) in pages.zip(bytes.chunks(PAGE_BYTES)) {
            self.verify(file, first + number, page)?;
            let held = T::IN_A_PAGE.min(count - number * T::IN_A_PAGE) as usize;
            items.extend(page.chunks_exact(T::BYTES).take(held).map(T::get));
        }
        Ok(items)
    }

    /// Writes the items, which must be in order, and counts them. Only a file that will be synced is sent to the
    /// disk as it grows.
    pub fn write<T: Item>(
        &mut self,
        (file, is_kept): (&NamedFile, bool),
        mut next: impl FnMut() -> Result<Option<T>>,
        between: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let mut pages =
            Pages { tree: *self, file, is_kept, next: self.first_page, buffer: Vec::new(), between };
        let mut firsts;
        (self.count, firsts) = pages.level(&mut next)?;
        while firsts.len() > 1 {
            let mut level = firsts.into_iter();
            (_, firsts) = pages.level(|| Ok(level.next()))?;
        }
        pages.flush()
    }
}

struct Pages<'a> {
    tree: Tree,
    file: &'a NamedFile,
    is_kept: bool,
    /// The number of the page after those in the buffer.
    next: u64,
    buffer: Vec<u8>,
    between: &'a mut dyn FnMut() -> Result<()>,
}

impl Pages<'_> {
    /// Returns the count of items, and the first of each page.
    fn level<T: Item>(&mut self, mut next: impl FnMut() -> Result<Option<T>>) -> Result<(u64, Vec<T>)> {
        let (mut count, mut firsts, mut item) = (0, Vec::new(), next()?);
        while let Some(first) = item {
            firsts.push(first);
            let mut page = [0; PAGE_BYTES];
            let mut room = &mut page[..CHECKED_BYTES];
            while let Some(held) = item.filter(|_| room.len() >= T::BYTES) {
                held.put(&mut room);
                (count, item) = (count + 1, next()?);
            }
            self.buffer.extend_from_slice(&page[..CHECKED_BYTES]);
            self.buffer.extend_from_slice(&self.tree.checksum(self.next, &page));
            self.next += 1;
            if self.buffer.len() >= WRITE_BYTES {
                self.flush()?;
                (self.between)()?;
            }
        }
        Ok((count, firsts))
    }

    fn flush(&mut self) -> Result<()> {
        let end = self.next * PAGE_BYTES as u64;
        let places = end - self.buffer.len() as u64..end;
        self.file.write_at(&self.buffer, places.start)?;
        if self.is_kept && !places.is_empty() {
            self.file.advise(places, Advice::WillSync);
        }
        self.buffer.clear();
        Ok(())
    }
}

/// Reads one run from some item on.
pub struct Cursor<'a, T: Item> {
    pub run: &'a Arc<Run<T>>,
    items: std::borrow::Cow<'a, [T]>,
    at: usize,
    unread_pages: Range<u64>,
    read_pages: u64,
}

impl<'a, T: Item> Cursor<'a, T> {
    pub fn seek(run: &'a Arc<Run<T>>, from: T) -> Result<Self> {
        let mut cursor = Self { run, items: Default::default(), at: 0, unread_pages: 0..0, read_pages: 1 };
        match &**run {
            Run::Memory(items) => cursor.items = items.into(),
            Run::Paged(home, tree) => {
                let mut page = 0;
                for &level in tree.levels::<T>()[1..].iter().rev() {
                    let firsts: Vec<T> = tree.read(home, level, page..page + 1)?;
                    let child = firsts.partition_point(|first| *first <= from).saturating_sub(1);
                    page = page * T::IN_A_PAGE + child as u64;
                }
                cursor.unread_pages = page..tree.count.div_ceil(T::IN_A_PAGE);
                cursor.fill()?;
            }
        }
        cursor.at = cursor.items.partition_point(|item| *item < from);
        Ok(cursor)
    }

    /// Reads more pages, if it has no item at hand.
    pub fn fill(&mut self) -> Result<()> {
        let Range { start, end } = self.unread_pages;
        if let Run::Paged(home, tree) = &**self.run
            && self.buffered().is_empty()
            && start < end
        {
            let pages = start..end.min(start + self.read_pages);
            (self.unread_pages.start, self.read_pages) = (pages.end, MAX_READ_PAGES.min(2 * self.read_pages));
            (self.items, self.at) = (tree.read(home, (tree.first_page, tree.count), pages)?.into(), 0);
        }
        Ok(())
    }

    pub fn buffered(&self) -> &[T] {
        &self.items[self.at..]
    }

    /// Of those at hand.
    pub fn take_through(&mut self, last: T) -> &[T] {
        let start = self.at;
        self.at += self.buffered().partition_point(|item| *item <= last);
        &self.items[start..self.at]
    }
}
