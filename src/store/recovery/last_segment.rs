//! The log's last segment: the only one whose end is not known, and the only one that is ever cut.

use std::path::Path;

use crate::batch::Batch;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::{Checked, Entry, Envelope, Fault, MAX_CHECKED_BYTES};
use crate::store::commit_log::header::FIRST_PLACE;
use crate::store::commit_log::scan::Scanner;
use crate::store::error::Result;
use crate::store::files::{Files, NamedFile};
use crate::store::purpose::Purpose;
use crate::store::{Position, set_aside};

/// An entry of a unit whose end has not been seen yet.
struct Held {
    envelope: Envelope,
    batch: Vec<u8>,
    place: u64,
    size: usize,
}

pub fn check_reaches(data: &DataFile, file: &NamedFile, checkpoint: Position) -> Result<()> {
    match file.size()? {
        size if size < data.header.place_of(checkpoint) => {
            Err(data.damage(size, "the file ends before the checkpoint"))
        }
        _ => Ok(()),
    }
}

/// Applies whole units from `from` on, and returns the position after the last. The log is known to have
/// been durable up to `mark`, so to end before that is damage.
pub fn replay(
    data: &DataFile,
    file: &NamedFile,
    from: Position,
    mark: Position,
    mut apply: impl FnMut(&Entry<'_>) -> Result<()>,
) -> Result<Position> {
    check_reaches(data, file, from)?;
    let (start, size) = (data.header.place_of(from), file.size()?);
    let mut unit: Vec<Held> = Vec::new();
    let stop = Scanner::new(data, file, size).scan(start, |entry| {
        let Entry { envelope, batch, place, size } = entry;
        if envelope.unit_continues {
            unit.push(Held { envelope, batch: batch.bytes().to_vec(), place, size });
            return Ok(());
        }
        for Held { envelope, batch, place, size } in unit.drain(..) {
            apply(&Entry {
                envelope,
                batch: Batch::parse(&batch).expect("it was parsed before"),
                place,
                size,
            })?;
        }
        apply(&entry)
    })?;
    let end = data.header.position_near(unit.first().map_or(stop.place, |first| first.place));
    if end < mark {
        let fault = stop.fault.unwrap_or(Fault::Short);
        return Err(data.damage(stop.place, format!("the log was synced up to {mark}, but {fault}")));
    }
    Ok(end)
}

/// The append time of the segment's first entry, which may lie before the checkpoint.
pub fn first_time_ms(file: &NamedFile) -> Result<Option<i64>> {
    let start = file.read(FIRST_PLACE..file.size()?.min(FIRST_PLACE + MAX_CHECKED_BYTES as u64))?;
    Ok(Checked::read(&start).ok().map(|checked| checked.envelope.time_ms))
}

/// Makes the file hold exactly the entries up to `end`, durably. Returns whether it cut off a torn write.
pub fn settle(
    files: &Files,
    root: &Path,
    data: &DataFile,
    file: &NamedFile,
    mark: Position,
    end: Position,
) -> Result<bool> {
    let end_place = data.header.place_of(end);
    let torn_end = end_of_data(file, end_place)?;
    if torn_end > end_place {
        let copy = set_aside::keep(files, root, file, end_place..torn_end, end)?;
        let (path, bytes) = (&data.path, torn_end - end_place);
        tracing::warn!(path = path.to_str(), position = %end, bytes, copy = copy.to_str(), "cut off a write that a crash had torn");
    }
    // Whole entries may lie beyond a torn one. Left there, they could line up with new ones and return.
    file.set_size(end_place)?;
    // After a failed sync the page cache holds bytes that the disk lacks, and no longer counts them as
    // dirty. Only writing them again makes the next sync mean something.
    file.read_pieces(data.header.place_of(mark)..end_place, |bytes, at| file.write_at(bytes, at))?;
    file.sync(Purpose::RecoveredTail).map(|()| torn_end > end_place)
}

/// Where the bytes from `place` on end, not counting the zeros of space that was reserved ahead.
pub fn end_of_data(file: &NamedFile, place: u64) -> Result<u64> {
    let mut end = place;
    file.read_pieces(place..file.size()?, |bytes, at| {
        // The fold has no early exit, so it is vectorised.
        if bytes.iter().fold(0, |seen, byte| seen | byte) != 0 {
            end = at + 1 + bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0) as u64;
        }
        Ok(())
    })?;
    Ok(end)
}
