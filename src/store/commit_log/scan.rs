//! Reading a data file from front to back, verifying every entry.

use std::ops::Range;

use super::data_file::DataFile;
use super::envelope::{Checked, Entry, Fault, MAX_CHECKED_BYTES};
use crate::store::error::{Result, StoreError};
use crate::store::files::NamedFile;

const READ_BYTES: usize = 1 << 20;

/// Where a scan ended, and why if that is short of its range.
pub struct Stop {
    pub place: u64,
    pub fault: Option<Fault>,
}

pub struct Scanner<'a> {
    data: &'a DataFile,
    file: &'a NamedFile,
    end_place: u64,
    buffer: Vec<u8>,
    buffer_place: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(data: &'a DataFile, file: &'a NamedFile, end_place: u64) -> Self {
        Self { data, file, end_place, buffer: Vec::new(), buffer_place: 0 }
    }

    /// Visits the entries from `place` up to the end, or up to the first bytes that are not one.
    pub fn scan(&mut self, mut place: u64, mut each: impl FnMut(Entry<'_>) -> Result<()>) -> Result<Stop> {
        let data = self.data;
        while place < self.end_place {
            let stop = |fault| Ok(Stop { place, fault: Some(fault) });
            let checked = match Checked::read(self.bytes(place, MAX_CHECKED_BYTES)?) {
                Ok(checked) => checked,
                Err(fault) => return stop(fault),
            };
            let (envelope, size) = (checked.envelope, checked.entry_bytes);
            let expected = data.header.position_near(place);
            if envelope.position < expected || data.header.is_original() && envelope.position != expected {
                return stop(Fault::Misplaced);
            }
            match checked.batch(self.bytes(place, size)?) {
                Ok(Some(batch)) => each(Entry { envelope, batch, place, size })?,
                Ok(None) => {}
                Err(unknown @ Fault::UnknownType(_)) => {
                    return Err(StoreError::Newer { path: data.path.clone(), what: unknown.to_string() });
                }
                Err(fault) => return stop(fault),
            }
            place += size as u64;
        }
        Ok(Stop { place, fault: None })
    }

    /// Up to `wanted` bytes from `place`: fewer only at the end.
    fn bytes(&mut self, place: u64, wanted: usize) -> Result<&[u8]> {
        let left = (self.end_place - place) as usize;
        let wanted = wanted.min(left);
        let buffered = self.buffer_place..=self.buffer_place + self.buffer.len() as u64;
        if !buffered.contains(&place) || !buffered.contains(&(place + wanted as u64)) {
            self.buffer.resize(wanted.max(READ_BYTES).min(left), 0);
            self.buffer_place = place;
            self.file.read_at(&mut self.buffer, place)?;
        }
        Ok(&self.buffer[(place - self.buffer_place) as usize..][..wanted])
    }
}

/// Visits a range that is known to have been durable, so that any bad bytes in it are damage.
pub fn scan_durable(
    data: &DataFile,
    file: &NamedFile,
    places: Range<u64>,
    each: impl FnMut(Entry<'_>) -> Result<()>,
) -> Result<()> {
    let stop = Scanner::new(data, file, places.end.min(file.size()?)).scan(places.start, each)?;
    if stop.place < places.end {
        return Err(data.damage(stop.place, stop.fault.unwrap_or(Fault::Short)));
    }
    Ok(())
}
