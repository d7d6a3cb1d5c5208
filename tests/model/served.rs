//! Whether what a queue serves is right: nothing but what was sent, and nothing missing that compaction
//! had no leave to remove.

use std::collections::{BTreeMap, BTreeSet};

use trunkline::unstable::batch::{Batch, Codec, Offset};
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::read::search::Found;

use super::expected::{Queue, Stored};
use super::isolation::{Fate, check_markers};
use super::run::Run;

/// A batch that was read and found right.
#[derive(PartialEq)]
pub struct Served {
    pub bytes: Vec<u8>,
    pub base: i64,
    pub end: i64,
    pub epoch: i32,
    pub max_timestamp_ms: i64,
    /// Those at or after the queue's start.
    pub records: Vec<Found>,
}

pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    std::iter::from_fn(move || {
        let length = u32::from_be_bytes(bytes.get(8..12)?.try_into().unwrap());
        Some(Batch::parse(bytes.split_off(..12 + length as usize).unwrap()).unwrap())
    })
}

/// `bytes` are all that was read from the queue's start, and `queue` has only its committed batches.
pub fn check(run: &mut Run, id: QueueId, queue: &Queue, bytes: &[u8]) -> Vec<Served> {
    let mut stored = queue.batches.iter().filter(|batch| batch.end() > queue.start);
    let mut served = Vec::new();
    for batch in split(bytes) {
        let base = batch.base_offset().0;
        let stored = stored.find(|stored| stored.base == base);
        let stored = stored.unwrap_or_else(|| panic!("queue {id} serves a stray batch at {base}"));
        served.push(check_batch(run, id, queue.start, stored, batch));
    }
    let end = served.last().map_or(queue.start, |last| last.end);
    assert_eq!(end, queue.end(), "a consumer of queue {id} cannot reach its end");
    check_gaps(run, id, queue, &served);
    check_markers(run, queue, &served);
    served
}

fn check_batch(run: &mut Run, id: QueueId, start: i64, stored: &Stored, batch: Batch<'_>) -> Served {
    let (original, base) = (stored.bytes(), stored.base);
    let found = |offset, timestamp_ms| Found { offset: Offset(offset), timestamp_ms, epoch: batch.epoch() };
    let mut records = Vec::new();
    if batch.bytes() == original {
        records.extend(stored.records().map(|(offset, record)| found(offset, record.timestamp_ms)));
    } else {
        let original = Batch::parse(&original).unwrap();
        let identity = |it: Batch<'_>| {
            (it.last_offset(), it.epoch(), it.producer_id(), it.producer_epoch(), it.base_sequence())
        };
        assert!(
            batch.crc_is_valid() && identity(batch) == identity(original),
            "queue {id} has a wrong header at {base}"
        );
        let mut sent = stored.records();
        for record in batch.records().unwrap().iter().map(Result::unwrap) {
            let sent = sent.find(|(offset, _)| *offset == record.offset.0);
            let sent = sent.map(|(_, sent)| (sent.timestamp_ms, Some(&sent.key[..]), sent.value.as_deref()));
            assert_eq!(
                Some((record.timestamp_ms, record.key, record.value)),
                sent,
                "offset {} of queue {id}",
                record.offset
            );
            records.push(found(record.offset.0, record.timestamp_ms));
        }
        run.events.insert(match batch.codec() {
            _ if records.is_empty() => "empty batch kept",
            Codec::None => "batch thinned",
            _ => "compressed batch thinned",
        });
    }
    records.retain(|record| record.offset.0 >= start);
    let (bytes, max_timestamp_ms) = (batch.bytes().to_vec(), batch.max_timestamp_ms());
    Served { bytes, base, end: stored.end(), epoch: stored.epoch, max_timestamp_ms, records }
}

fn check_gaps(run: &mut Run, id: QueueId, queue: &Queue, served: &[Served]) {
    let present: BTreeSet<_> = served.iter().flat_map(|batch| &batch.records).map(|it| it.offset.0).collect();
    if present.len() as i64 == queue.end() - queue.start {
        return;
    }
    let fates = queue.fates();
    let (stable, counts) = (queue.first_open(&fates), |offset: i64| fates[offset as usize] == Fate::Counts);
    let settled = queue.records().filter(|(offset, _)| *offset < stable && counts(*offset));
    let latest: BTreeMap<_, _> = settled.map(|(offset, record)| (&record.key, offset)).collect();
    let mut served_keys = BTreeSet::new();
    for (offset, record) in queue.records() {
        if present.contains(&offset) {
            served_keys.extend(counts(offset).then_some(&record.key));
            continue;
        }
        let leaves = || queue.leaves.iter().filter(|leave| leave.covers(offset, record));
        assert!(
            leaves().next().is_some() && offset < stable,
            "queue {id} lost offset {offset}, which was not up for compaction"
        );
        run.note_if(fates[offset as usize] == Fate::Aborted, "aborted record removed");
        if counts(offset) && latest[&record.key] == offset {
            assert!(record.value.is_none(), "queue {id} lost offset {offset}, the latest of its key");
            assert!(
                !served_keys.contains(&record.key),
                "queue {id} shows a key that was deleted at {offset}"
            );
            let horizon_ms = leaves().map(|leave| leave.now_ms + leave.delete_retention_ms).min().unwrap();
            assert!(
                leaves().any(|leave| leave.now_ms >= horizon_ms),
                "queue {id} lost the tombstone at {offset} early"
            );
            run.events.insert("tombstone removed");
        }
    }
}
