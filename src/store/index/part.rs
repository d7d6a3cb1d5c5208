//! One segment's part of an index: growing it in bounded memory, and writing it as one file.
//!
//! Items are sorted in chunks. Small chunks are merged in memory, and large ones go to a scratch file that is
//! never synced. Only a sealed segment's part is made durable.

use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::entries::{self, Extent, USERS_QUEUES};
use super::merge::Merge;
use super::run::{Home, Item, PAGE_BYTES, Run, Tree};
use super::{Index, Kind};
use crate::store::commit_log::header::{FIRST_PLACE, Header, Origin};
use crate::store::error::{Result, StoreError};
use crate::store::files::{Files, NamedFile, segment_path};
use crate::store::fs::Access;
use crate::store::purpose::Purpose;
use crate::store::segments::{SealedSegment, Segment};
use crate::store::{Machine, Store};

/// The most that is sorted at once, as a share of a full segment.
const CHUNK_FRACTION: u64 = 256;
const MAX_CHUNK_BYTES: u64 = 4 << 20;

/// Some items, and how to tell the place of the entry that each is of.
pub type Given<'a, K> = Option<(&'a [<K as Kind>::Item], fn(<K as Kind>::Item) -> u32)>;

#[derive(Clone)]
pub struct Part<T> {
    /// Of the data file that it was made from.
    pub header: Header,
    /// It covers the entries before this place.
    pub next_place: u64,
    pub runs: Vec<Arc<Run<T>>>,
    /// It is in its file, or needs none.
    pub is_final: bool,
    /// The file that large runs go to, and its first free page.
    scratch: Option<(Arc<NamedFile>, u64)>,
}

fn origin_of(segment: &SealedSegment) -> Origin {
    Origin { header: segment.data.header.clone(), seal: segment.seal }
}

fn tree_at(first_page: u64, header: &Header) -> Tree {
    let salt = crc32fast::hash([header.base.0, header.generation].map(u64::to_le_bytes).as_flattened());
    Tree { first_page, count: 0, salt }
}

impl<T: Item> Part<T> {
    pub fn new(header: &Header) -> Self {
        Self {
            header: header.clone(),
            next_place: FIRST_PLACE,
            runs: Vec::new(),
            is_final: false,
            scratch: None,
        }
    }

    pub fn finished(segment: &SealedSegment, run: Option<Run<T>>) -> Self {
        let (runs, next_place) = (Vec::from_iter(run.map(Arc::new)), segment.seal.end_place);
        Self { runs, next_place, is_final: true, ..Self::new(&segment.data.header) }
    }

    /// A copy that another thread may grow.
    pub fn fork(&self) -> Self {
        Self { scratch: None, ..self.clone() }
    }

    /// A file that was made for another generation counts as damaged.
    pub fn open<K: Kind<Item = T>>(
        files: &Files,
        dir: &Path,
        segment: &SealedSegment,
    ) -> Result<Option<Self>> {
        let path = segment_path(dir, segment.data.header.base);
        let Some(file) = files.open_if_exists(&path, Access::Read)? else { return Ok(None) };
        let (origin, tree) = read_header::<K>(&file)?;
        let run = Run::Paged(Home::Named(files.clone(), path), tree);
        Ok((origin == origin_of(segment)).then(|| Self::finished(segment, Some(run))))
    }
}

fn read_header<K: Kind>(file: &NamedFile) -> Result<(Origin, Tree)> {
    let (origin, count) = K::FORMAT.read(file, 0, |body| Ok((Origin::get(body)?, body.try_get_u64_le()?)))?;
    let (tree, size) = (Tree { count, ..tree_at(1, &origin.header) }, file.size()?);
    if Some(size) != tree.end_page::<K::Item>().checked_mul(PAGE_BYTES as u64) {
        return Err(StoreError::damaged(file.path(), None, "it has the wrong size"));
    }
    Ok((origin, tree))
}

pub fn verify<K: Kind>(file: &NamedFile) -> Result<Origin> {
    let (origin, tree) = read_header::<K>(file)?;
    file.read_pieces(PAGE_BYTES as u64..file.size()?, |pages, at| {
        let mut numbered = (at / PAGE_BYTES as u64..).zip(pages.chunks(PAGE_BYTES));
        numbered.try_for_each(|(number, page)| tree.verify(file, number, page))
    })?;
    Ok(origin)
}

impl<K: Kind> Index<K> {
    /// Takes in the segment's entries up to a place. After an error the part must be dropped.
    ///
    /// `given` holds all the items of some entries, in the order of the file. Those entries are not read.
    pub(super) fn grow<M: Machine>(
        &self,
        store: &Store<M>,
        (segment, end_place): (Segment<'_>, u64),
        (part, given): (&mut Part<K::Item>, Given<'_, K>),
        between: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let delivered_before_ms = store.lock().machine().delivered_before_ms();
        let mut extents = Vec::new();
        entries::visit(store, segment, (USERS_QUEUES, part.next_place), |queue, entry, timing| {
            if u64::from(entry.place) < end_place && K::wants(entry, timing, delivered_before_ms) {
                extents.push(Extent { place: entry.place, size: entry.size, queue });
            }
        })?;
        let chunk_bytes = MAX_CHUNK_BYTES.min(store.settings.segment_bytes / CHUNK_FRACTION);
        let max_items = chunk_bytes as usize / K::Item::BYTES + 1;
        let (data, mut items) = (segment.data(), Vec::new());
        extents.sort_unstable();
        if let Some((given, place_of)) = given {
            let bound = |place: u64| given.partition_point(|item| u64::from(place_of(*item)) < place);
            let given = &given[bound(part.next_place)..bound(end_place)];
            let mut places = given.iter().map(|item| place_of(*item)).peekable();
            extents.retain(|extent| {
                while places.next_if(|place| *place < extent.place).is_some() {}
                places.peek() != Some(&extent.place)
            });
            let mut chunks = given.chunks(max_items);
            items.extend(chunks.next_back().unwrap_or_default());
            chunks.try_for_each(|chunk| self.add(store, part, chunk.to_vec(), max_items))?;
        }
        entries::read(store, data, extents, K::needs_entry, |extent, policy, entry| {
            if K::AWAITS_MENDING && entry.is_none() && store.may_mend(data) {
                return Err(StoreError::Interrupted);
            }
            let records = entry.as_ref().and_then(|entry| {
                let unreadable = |error: &_| data.report(entry.place, &data.damage(entry.place, error));
                Some((entry, entry.batch.records().inspect_err(unreadable).ok()?))
            });
            let Some((entry, records)) = records else {
                items.extend(K::of_unread(extent, policy));
                return Ok(());
            };
            for record in records.iter().flatten() {
                items.extend(K::of_record(entry, policy, &record));
                if items.len() >= max_items {
                    self.add(store, part, std::mem::take(&mut items), max_items)?;
                }
            }
            between()
        })?;
        part.next_place = end_place;
        if items.is_empty() { Ok(()) } else { self.add(store, part, items, max_items) }
    }

    /// Each run in memory is less than half the one before, so there are few, and an item is merged few times.
    fn add<M: Machine>(
        &self,
        store: &Store<M>,
        part: &mut Part<K::Item>,
        mut items: Vec<K::Item>,
        max_items: usize,
    ) -> Result<()> {
        K::Item::sort(&mut items);
        while let Some(Run::Memory(last)) = part.runs.last().map(|run| &**run)
            && last.len() <= 2 * items.len()
        {
            items.extend_from_slice(last);
            // This sort finds the two halves, and merges them.
            items.sort();
            part.runs.pop();
        }
        items.dedup();
        if items.len() < max_items / 2 {
            items.shrink_to_fit();
            part.runs.push(Arc::new(Run::Memory(items)));
            return Ok(());
        }
        self.claim_space(store, items.len() as u64)?;
        let (file, free_page) = match &mut part.scratch {
            Some(scratch) => scratch,
            none => none.insert((Arc::new(self.scratch_file(store)?), 0)),
        };
        let (mut tree, mut items) = (tree_at(*free_page, &part.header), items.into_iter());
        tree.write((file, false), || Ok(items.next()), &mut || Ok(()))?;
        *free_page = tree.end_page::<K::Item>();
        part.runs.push(Arc::new(Run::Paged(Home::Scratch(file.clone()), tree)));
        Ok(())
    }

    fn scratch_file<M: Machine>(&self, store: &Store<M>) -> Result<NamedFile> {
        let _name = self.scratch_name.lock();
        store.files.scratch(&self.dir)
    }

    /// An index must not take the space that the log and the cleaner need.
    fn claim_space<M: Machine>(&self, store: &Store<M>, items: u64) -> Result<()> {
        self.ensure_dir(&store.files)?;
        let has_room = store.spare_bytes(&self.dir)? > items * K::Item::BYTES as u64;
        if has_room { Ok(()) } else { Err(StoreError::Interrupted) }
    }

    /// Merges a complete part into its file.
    pub(super) fn install<M: Machine>(
        &self,
        store: &Store<M>,
        segment: &SealedSegment,
        part: &Part<K::Item>,
        between: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Part<K::Item>> {
        let counts = part.runs.iter().map(|run| match &**run {
            Run::Memory(items) => items.len() as u64,
            Run::Paged(_, tree) => tree.count,
        });
        self.claim_space(store, counts.sum())?;
        let path = segment_path(&self.dir, part.header.base);
        let (draft, mut tree) = (store.files.draft(&path)?, tree_at(1, &part.header));
        let mut merge = Merge::from(&part.runs, K::Item::LEAST).map_err(|it| self.discard(*it))?;
        tree.write((&draft, true), || merge.next().map_err(|it| self.discard(*it)), between)?;
        let block = K::FORMAT.encode(|body| {
            origin_of(segment).put(body);
            body.put_u64_le(tree.count);
        });
        draft.write_at(&block, 0)?;
        // It leaves out deleted queues and delivered records, which may not have been so durably.
        store.rely_on_all(Purpose::LogBeforeRecordIndex)?;
        draft.finish(Purpose::RecordIndexBytes)?.install(Purpose::RecordIndexName)?;
        Ok(Part::finished(segment, Some(Run::Paged(Home::Named(store.files.clone(), path), tree))))
    }
}
