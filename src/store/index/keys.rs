//! The key index: for each key of each batch, 32 bits of a hash of topic and key, and the batch's place.
//!
//! It only proposes batches; whoever asks compares the real key. A batch that was not read, because its topic had
//! the index off or it was damaged, is listed under a hash of the topic alone, which every search also asks for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::entries::{self, Extent};
use super::merge::{Merge, Unreadable};
use super::run::{Item, Run};
use super::{Kind, Part, radix};
use crate::batch::{Offset, Record, Timing, key_hash};
use crate::store::block::Format;
use crate::store::cleaner::Policy;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::{Checked, Entry, Fault, MAX_CHECKED_BYTES};
use crate::store::consume_queue::{Contents, IndexEntry};
use crate::store::error::Result;
use crate::store::segments::{LogView, Segment};
use crate::store::{Machine, QueueId, Store};

/// How many batches one step of a search proposes from the index.
const STEP_BATCHES: usize = 256;

pub(in crate::store) struct Keys;

/// The hash above the place.
impl Item for u64 {
    const BYTES: usize = 8;
    const LEAST: u64 = 0;

    #[inline]
    fn put(self, out: &mut &mut [u8]) {
        out.put_u64_le(self);
    }

    #[inline]
    fn get(mut bytes: &[u8]) -> u64 {
        bytes.get_u64_le()
    }

    fn sort(items: &mut [u64]) {
        radix::sort(items);
    }
}

/// `None` stands for any key.
#[inline]
fn hash(key_space: QueueId, key: Option<&[u8]>) -> u64 {
    u64::from(key.map_or_else(|| key_hash(!key_space.0, &[]), |key| key_hash(key_space.0, key))) << 32
}

impl Kind for Keys {
    type Item = u64;
    const FORMAT: Format = Format { magic: *b"TRNKkeys", version: 1, name: "header" };

    fn concerns(contents: &Contents, _: i64) -> bool {
        contents.has_keys
    }

    fn wants(entry: &IndexEntry, _: Timing, _: i64) -> bool {
        entry.is_keyed()
    }

    fn needs_entry(policy: &Policy) -> bool {
        policy.indexes_keys
    }

    fn of_unread(extent: Extent, policy: &Policy) -> Option<u64> {
        Some(hash(policy.key_space, None) | u64::from(extent.place))
    }

    #[inline]
    fn of_record(entry: &Entry<'_>, policy: &Policy, record: &Record<'_>) -> Option<u64> {
        record.key.map(|key| hash(policy.key_space, Some(key)) | entry.place)
    }
}

/// The batches of a queue that begin at some offsets.
pub type Stretch = (QueueId, Range<Offset>);

/// Finds where one topic may have one key, among all that was committed when it began.
pub struct KeySearch {
    log: Arc<LogView>,
    queues: Vec<Range<QueueId>>,
    hashes: [u64; 2],
    next_segment: usize,
    /// What is left of the segment before that: the places that its index gave, and then what that does not cover.
    places: std::vec::IntoIter<u32>,
    uncovered: Vec<Stretch>,
}

impl KeySearch {
    /// `queues` are all of the topic's, in order.
    pub fn new(log: Arc<LogView>, queues: Vec<Range<QueueId>>, key: &[u8]) -> Self {
        let hashes = [Some(key), None].map(|key| hash(queues[0].start, key));
        Self { log, queues, hashes, next_segment: 0, places: Default::default(), uncovered: Vec::new() }
    }

    /// The next few stretches, or `None` at the end. Those of a queue ascend. May wait for the disk.
    pub fn next<M: Machine>(&mut self, store: &Store<M>) -> Result<Option<Vec<Stretch>>> {
        if self.places.len() == 0 {
            if !self.uncovered.is_empty() {
                return Ok(Some(std::mem::take(&mut self.uncovered)));
            }
            let log = self.log.clone();
            let Some(segment) = Segment::all(&log).nth(self.next_segment) else { return Ok(None) };
            self.next_segment += 1;
            if segment.contents().has_keys {
                self.ask(store, segment)?;
            }
        }
        let data = Segment::all(&self.log).nth(self.next_segment - 1).expect("it was asked").data();
        let found = self.places.by_ref().take(STEP_BATCHES).map(|place| stretch_at(data, place.into()));
        let mut stretches: Vec<Stretch> = found.collect::<Result<_>>()?;
        stretches.retain(|(queue, _)| self.queues.iter().any(|range| range.contains(queue)));
        Ok(Some(stretches))
    }

    fn ask<M: Machine>(&mut self, store: &Store<M>, segment: Segment<'_>) -> Result<()> {
        let (index, header) = (&store.record_indexes.keys, &segment.data().header);
        let part = index.parts.lock().of(header).cloned().unwrap_or_else(|| Part::new(header));
        let (places, next_place) = match places_in(&part.runs, self.hashes) {
            Ok(places) => (places, part.next_place),
            Err(unreadable) => {
                index.discard(*unreadable);
                (Vec::new(), 0)
            }
        };
        let mut uncovered = BTreeMap::<QueueId, Range<Offset>>::new();
        entries::visit(store, segment, (&self.queues, next_place), |queue, entry, _| {
            if entry.is_keyed() {
                let end = entry.first_offset.next();
                uncovered.entry(queue).or_insert(entry.first_offset..end).end = end;
            }
        })?;
        (self.places, self.uncovered) = (places.into_iter(), uncovered.into_iter().collect());
        Ok(())
    }
}

fn places_in(runs: &[Arc<Run<u64>>], hashes: [u64; 2]) -> Result<Vec<u32>, Box<Unreadable<u64>>> {
    let mut places = Vec::new();
    for hash in hashes {
        let mut merge = Merge::from(runs, hash)?;
        while let Some(item) = merge.next()?.filter(|item| item >> 32 == hash >> 32) {
            places.push(item as u32);
        }
    }
    places.sort_unstable();
    places.dedup();
    Ok(places)
}

/// Reads only the start of the entry.
fn stretch_at(data: &Arc<DataFile>, place: u64) -> Result<Stretch> {
    let file = &data.open()?.file;
    let bytes = file.read(place..file.size()?.clamp(place, place + MAX_CHECKED_BYTES as u64))?;
    let stretch = Checked::read(&bytes).and_then(|checked| {
        let first = checked.base_offset(&bytes).ok_or(Fault::Short)?;
        Ok((checked.envelope.queue, first..first.next()))
    });
    stretch.map_err(|fault| data.damage(place, fault)).inspect_err(|error| data.report(place, error))
}
