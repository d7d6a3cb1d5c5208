//! Reading a data file past its damage.
//!
//! A producer chooses the bytes of its records, so what looks like an entry may be part of a damaged one.
//! The next entry is therefore taken from the best witness there is: the segment's index, else the lengths
//! in the damaged entry, and only then a search.

use super::intact;
use super::layout::Hole;
use super::remains::Tally;
use crate::store::Position;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::{Checked, Claims, Entry, Fault, MAX_CHECKED_BYTES};
use crate::store::commit_log::header::FIRST_PLACE;
use crate::store::commit_log::scan::Scanner;
use crate::store::consume_queue::sealed::SealedIndex;
use crate::store::error::Result;
use crate::store::files::NamedFile;

const SEARCH_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Bounds {
    /// The end of the segment's positions, if it is known.
    pub end: Option<Position>,
    pub end_place: u64,
}

/// Shows every intact entry to `tally` and `each`. Returns what lies between them, and the highest position met.
pub fn verify(
    data: &DataFile,
    file: &NamedFile,
    bounds: Bounds,
    mut index: Option<&SealedIndex>,
    tally: &mut Tally,
    mut each: impl FnMut(&Entry<'_>) -> Result<()>,
) -> Result<(Vec<Hole>, Position)> {
    let readable_end = bounds.end_place.min(file.size()?);
    let mut finder = Finder { data, file, end: bounds.end, readable_end, indexed_places: None };
    let mut scanner = Scanner::new(data, file, readable_end);
    let (mut holes, mut place, mut last_position) = (Vec::<Hole>::new(), FIRST_PLACE, data.header.base);
    loop {
        let stop = scanner.scan(place, |entry| {
            last_position = last_position.max(entry.envelope.position);
            tally.note_entry(data, &entry).and_then(|()| each(&entry))
        })?;
        if stop.place >= bounds.end_place {
            return Ok((holes, last_position));
        }
        tally.note_hole();
        if let Some(index) = index.take() {
            finder.indexed_places = intact(places_in(index))?;
        }
        place = finder.next_place(stop.place, tally)?.unwrap_or(bounds.end_place);
        match holes.last_mut() {
            Some(last) if last.places.end == stop.place => last.places.end = place,
            _ => {
                let reason =
                    stop.fault.map_or("the file ends early".into(), |fault: Fault| fault.to_string());
                holes.push(Hole { places: stop.place..place, reason });
            }
        }
    }
}

/// The places of all entries, in order.
fn places_in(index: &SealedIndex) -> Result<Vec<u32>> {
    let mut places = Vec::new();
    index.visit(|_, entry| places.push(entry.place))?;
    places.sort_unstable();
    Ok(places)
}

struct Finder<'a> {
    data: &'a DataFile,
    file: &'a NamedFile,
    end: Option<Position>,
    readable_end: u64,
    indexed_places: Option<Vec<u32>>,
}

impl Finder<'_> {
    /// Where the entry after the bad one at `bad` starts. That one may be damaged too.
    fn next_place(&self, bad: u64, tally: &Tally) -> Result<Option<u64>> {
        if bad >= self.readable_end {
            return Ok(None);
        }
        if let Some(places) = &self.indexed_places {
            let next = places.get(places.partition_point(|place| u64::from(*place) <= bad));
            return Ok(next.map(|place| u64::from(*place)));
        }
        let head = self.head(bad)?;
        if let Some(checked) = self.envelope(&head, bad) {
            return Ok(Some(bad + checked.entry_bytes as u64).filter(|next| *next < self.readable_end));
        }
        // An entry states its length twice, and slight damage spares one of them.
        let mut lengths = Claims::read(&head).map_or([0; 2], |claims| claims.entry_bytes);
        lengths.sort_unstable();
        for next in lengths.into_iter().filter(|length| *length > 0).map(|length| bad + length) {
            let is_last = next == self.readable_end && lengths[0] == lengths[1];
            if is_last || next < self.readable_end && self.envelope(&self.head(next)?, next).is_some() {
                return Ok(Some(next));
            }
        }
        self.search(bad + 1, tally)
    }

    fn head(&self, place: u64) -> Result<Vec<u8>> {
        self.file.read(place..self.readable_end.min(place + MAX_CHECKED_BYTES as u64))
    }

    /// The envelope that `bytes` start with, if it is intact and may lie at `place`.
    fn envelope(&self, bytes: &[u8], place: u64) -> Option<Checked> {
        let (header, position) = (&self.data.header, Claims::read(bytes)?.position);
        let belongs = match header.is_original() {
            true => position == header.position_near(place),
            false => position >= header.base && self.end.is_none_or(|end| position < end),
        };
        if belongs { Checked::read(bytes).ok() } else { None }
    }

    /// The first intact entry that may lie where it does, and that takes its queue forward.
    fn search(&self, from: u64, tally: &Tally) -> Result<Option<u64>> {
        for start in (from..self.readable_end).step_by(SEARCH_BYTES as usize) {
            let end = self.readable_end.min(start + SEARCH_BYTES);
            let window = self.file.read(start..self.readable_end.min(end + MAX_CHECKED_BYTES as u64))?;
            for place in start..end {
                let Some(checked) = self.envelope(&window[(place - start) as usize..], place) else {
                    continue;
                };
                let bytes =
                    self.file.read(place..self.readable_end.min(place + checked.entry_bytes as u64))?;
                if let Ok(Some(batch)) = checked.batch(&bytes)
                    && batch.base_offset() >= tally.logged_end(checked.envelope.queue)
                {
                    return Ok(Some(place));
                }
            }
        }
        Ok(None)
    }
}
