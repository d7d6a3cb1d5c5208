//! Finding an offset by time or by epoch, or a record by its offset, and measuring a queue. Each of these may wait for the disk.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::spans::Piece;
use crate::batch::{Epoch, HEADER_BYTES, Offset, Record, Timing};
use crate::store::commit_log::data_file::DataFile;
use crate::store::consume_queue::IndexEntry;
use crate::store::consume_queue::lookup::{QueueView, Walk, walk_from};
use crate::store::error::Result;
use crate::store::segments::LogView;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub epoch: Epoch,
}

/// Folds over the records of one batch that lie at or after the queue's start.
fn fold_records<T: Copy>(
    queue: &QueueView,
    data: &Arc<DataFile>,
    entry: &IndexEntry,
    mut value: T,
    fold: impl Fn(T, Found) -> T,
) -> Result<T> {
    visit_records(queue, data, entry, |record, _| {
        value = fold(
            value,
            Found { offset: record.offset, timestamp_ms: record.timestamp_ms, epoch: entry.epoch },
        );
    })?;
    Ok(value)
}

fn visit_records(
    queue: &QueueView,
    data: &Arc<DataFile>,
    entry: &IndexEntry,
    mut each: impl FnMut(&Record<'_>, Timing),
) -> Result<()> {
    let bytes = data.open()?.file.read(entry.places())?;
    let unreadable = |error| data.damage(entry.place.into(), error);
    let verified = Piece { queue: queue.stored, data, entry: *entry }.verify(&bytes);
    let verified = verified.inspect_err(|error| data.report(entry.place.into(), error))?;
    for record in verified.batch.records().map_err(unreadable)?.iter() {
        let record = record.map_err(unreadable)?;
        if record.offset >= queue.start() {
            each(&record, verified.envelope.marks.timing);
        }
    }
    Ok(())
}

/// Visits the records of the batch that holds an offset, as far as they lie at or after the queue's start. Returns
/// whether there is such a batch.
pub fn records_beside(
    log: &LogView,
    queue: &QueueView,
    offset: Offset,
    each: impl FnMut(&Record<'_>, Timing),
) -> Result<bool> {
    let first =
        walk_from(log, queue, offset).visit(|_, _| true, |data, entry| ControlFlow::Break((data, entry)))?;
    let holding = first.filter(|(_, entry)| (entry.first_offset..=entry.last_offset()).contains(&offset));
    holding.map_or(Ok(false), |(data, entry)| visit_records(queue, data, &entry, each).map(|()| true))
}

/// The first record whose timestamp is at or after `time_ms`. Producers' timestamps follow no order, so
/// this is a walk, which skips every run and batch whose largest timestamp is too small.
pub fn first_at_or_after(log: &LogView, queue: &QueueView, time_ms: i64) -> Result<Option<Found>> {
    let found = walk_from(log, queue, queue.start()).visit(
        |_, run| run.max_timestamp_ms >= time_ms,
        |data, entry| {
            if entry.max_timestamp_ms < time_ms || entry.last_offset() < queue.start() {
                return ControlFlow::Continue(());
            }
            let first = |first: Option<Found>, record: Found| {
                first.or((record.timestamp_ms >= time_ms).then_some(record))
            };
            fold_records(queue, data, &entry, None, first)
                .transpose()
                .map_or(ControlFlow::Continue(()), ControlFlow::Break)
        },
    );
    found?.transpose()
}

/// The first record that has the queue's largest timestamp.
pub fn largest_timestamp(log: &LogView, queue: &QueueView) -> Result<Option<Found>> {
    let largest = std::cell::Cell::new(-1);
    let failure = walk_from(log, queue, queue.start()).visit(
        |_, run| run.max_timestamp_ms > largest.get(),
        |data, entry| {
            if entry.batch_bytes() <= HEADER_BYTES {
                // Compaction emptied it, and its timestamp is that of a record that is gone.
            } else if entry.first_offset >= queue.start() {
                largest.set(largest.get().max(entry.max_timestamp_ms));
            } else if entry.last_offset() >= queue.start() {
                match fold_records(queue, data, &entry, -1, |largest, record| {
                    largest.max(record.timestamp_ms)
                }) {
                    Ok(timestamp_ms) => largest.set(timestamp_ms),
                    Err(error) => return ControlFlow::Break(error),
                }
            }
            ControlFlow::Continue(())
        },
    );
    match failure? {
        Some(error) => Err(error),
        None if largest.get() < 0 => Ok(None),
        None => first_at_or_after(log, queue, largest.get()),
    }
}

/// The epoch of the batch at `offset`, or of the next one after it.
pub fn epoch_at(log: &LogView, queue: &QueueView, offset: Offset) -> Result<Option<Epoch>> {
    walk_from(log, queue, offset).visit(
        |_, _| true,
        |_, entry| {
            if entry.last_offset() < offset {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(entry.epoch)
            }
        },
    )
}

/// The largest timestamp of the first batch that has records at or after `offset`. It reads no batch.
pub fn time_of_next_batch(log: &LogView, queue: &QueueView, offset: Offset) -> Result<Option<i64>> {
    let found = walk_from(log, queue, offset).visit(
        |_, _| true,
        |_, entry| {
            if entry.last_offset() < offset || entry.is_control() || entry.batch_bytes() <= HEADER_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(entry.max_timestamp_ms)
            }
        },
    );
    Ok(found?.filter(|timestamp_ms| *timestamp_ms >= 0))
}

/// Where an epoch ended in a queue: at its first batch of a later one, or else at its end.
pub fn end_of_epoch(log: &LogView, queue: &QueueView, epoch: Epoch) -> Result<Offset> {
    let later = Walk::new(log, queue, |entry| entry.epoch <= epoch).visit(
        |_, _| true,
        |_, entry| {
            if entry.epoch <= epoch {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(entry.first_offset)
            }
        },
    );
    Ok(later?.unwrap_or(queue.end()).max(queue.start()))
}

/// The bytes of a queue's committed batches from its start on, as a consumer would get them.
pub fn live_bytes(log: &LogView, queue: &QueueView) -> Result<u64> {
    let (mut is_first_run, mut run_bytes, mut entry_bytes) = (true, 0, 0);
    walk_from(log, queue, queue.start()).visit(
        |_, run| {
            // Only the first run can hold the start. The directory knows the size of the others.
            run_bytes += if is_first_run { 0 } else { run.batch_bytes };
            std::mem::take(&mut is_first_run)
        },
        |_, entry| {
            entry_bytes += if entry.last_offset() < queue.start() { 0 } else { entry.batch_bytes() as u64 };
            ControlFlow::<()>::Continue(())
        },
    )?;
    Ok(run_bytes + entry_bytes)
}
