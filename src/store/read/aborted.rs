//! Finding the aborted transactions that overlap a range of a queue's offsets.

use std::ops::Range;
use std::sync::Arc;

use super::{Batches, Limits, MAX_READ_BYTES, NeedsDisk, Reach, Want, read};
use crate::batch::{Batch, Offset};
use crate::store::error::StoreError;
use crate::store::{Aborted, LogView, QueueView};

/// Mostly the first few notes settle it. They do not while a long transaction was open beside the aborts.
const FIRST_READ_BYTES: usize = 1 << 10;
const MAX_INLINE_READ_BYTES: usize = 64 << 10;

pub type Found = Result<Vec<Aborted>, Arc<StoreError>>;

/// In the order of their markers. The range must lie below the last stable offset.
pub fn between(
    log: &LogView,
    queue: &QueueView,
    offsets: Range<Offset>,
    reach: Reach,
) -> Result<Found, NeedsDisk> {
    until(log, queue, offsets.clone(), reach, |last, _| last.stable >= offsets.end)
}

/// Ends at the first abort for which `is_last` holds, given how many overlap so far.
pub(in crate::store) fn until(
    log: &LogView,
    queue: &QueueView,
    offsets: Range<Offset>,
    reach: Reach,
    mut is_last: impl FnMut(&Aborted, usize) -> bool,
) -> Result<Found, NeedsDisk> {
    let mut found = Vec::new();
    let Some(notes) = queue.aborts() else { return Ok(Ok(found)) };
    let mut wants = [Want { queue: notes, from: offsets.start, max_bytes: FIRST_READ_BYTES }];
    while wants[0].from < wants[0].queue.end() {
        if reach == Reach::Memory && wants[0].max_bytes > MAX_INLINE_READ_BYTES {
            return Err(NeedsDisk);
        }
        let limits = Limits { max_bytes: MAX_READ_BYTES, ..Limits::default() };
        let notes = read(log, &wants, limits, reach)?.and_then(|mut all| all.pop()).unwrap_or_default();
        if let Some(error) = notes.error {
            return Ok(Err(error));
        }
        for note in notes.iter() {
            let Some(aborted) = Aborted::decode(note) else {
                let what = format!("an unknown note of an abort in queue {}", queue.id);
                return Ok(Err(Arc::new(StoreError::Newer {
                    path: log.open_segment().data.path.clone(),
                    what,
                })));
            };
            if aborted.first < offsets.end {
                found.push(aborted);
            }
            if is_last(&aborted, found.len()) {
                return Ok(Ok(found));
            }
            wants[0].from = note.last_offset().next();
        }
        if notes.bytes == 0 {
            break;
        }
        wants[0].max_bytes = MAX_READ_BYTES.min(wants[0].max_bytes * 8);
    }
    Ok(Ok(found))
}

/// Tells a reader which of the batches that it got were aborted. If that is not known, it gets none of them.
pub(super) fn attach(
    log: &LogView,
    want: &Want,
    result: &mut Batches,
    reach: Reach,
) -> Result<(), NeedsDisk> {
    match between(log, &want.queue, want.from..result.next, reach)? {
        Ok(aborted) if aborted.is_empty() => {}
        Ok(mut aborted) => {
            // A note can outlive a marker that compaction has removed. A client that was told of that abort
            // would take its producer's later records for aborted too.
            let markers: Vec<_> =
                result.iter().filter(Batch::is_control).map(|marker| marker.base_offset()).collect();
            let end = result.end().unwrap_or(want.from);
            aborted.retain(|it| it.marker >= end || markers.binary_search(&it.marker).is_ok());
            result.aborted = aborted;
        }
        Err(error) => *result = Batches { error: Some(error), is_partial: true, ..Batches::default() },
    }
    Ok(())
}
