//! Reading what a member could acquire. Nothing is locked yet, so another member may still get there first.
//!
//! A read ends at the offset where the member's limit on records is reached, so it costs about what it delivers.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::SLICE_PARTITIONS;
use crate::acl::{Operation, Resource, Rights};
use crate::batch::{Batch, Offset, batches_in};
use crate::broker::Broker;
use crate::shares::{Holder, Read, Refusal};
use crate::store::read::{self, Batches, EmptyBatches, Limits, NeedsDisk, Reach, Want};
use crate::store::{LogView, QueueId, QueueView, StoreError};

/// The partitions that have something available.
pub struct Survey {
    log: Arc<LogView>,
    /// Each queue with the offsets to read.
    prospects: Vec<(QueueView, Range<Offset>)>,
    /// There is as much as the member can take, or may be given, of at least one partition.
    is_ample: bool,
    /// Those that are no longer open, or that the client may no longer read.
    pub lost: Vec<QueueId>,
}

/// What was read.
pub struct Offers {
    pub(super) each: Vec<Offer>,
    /// What is likely to be read from the disk next.
    pub(super) ahead: Option<(Arc<LogView>, Vec<Want>)>,
}

pub(super) struct Offer {
    pub queue: QueueId,
    pub read: Result<Read, Refusal>,
    pub parts: Vec<Bytes>,
}

/// Damage will not pass, so it gets an error that reaches the application. Clients retry the other.
pub(super) fn unreadable(error: &StoreError) -> Refusal {
    let code =
        if error.is_damage() { ResponseError::CorruptMessage } else { ResponseError::KafkaStorageError };
    Refusal(code, "The partition could not be read. The broker's log says why.")
}

impl Broker {
    /// Takes partitions from `queues` until they have `max_records` available, or a slice of them was looked at.
    pub fn survey_shares(
        &self,
        holder: &Holder,
        rights: &Rights,
        queues: impl Iterator<Item = QueueId>,
        max_records: i64,
    ) -> Survey {
        let wall_ms = self.clock.wall_ms();
        let done = self.change_share_group(&holder.group, |change| {
            let mut survey =
                Survey { log: change.log.log(), prospects: Vec::new(), is_ample: false, lost: Vec::new() };
            let mut wanted = max_records;
            for queue in queues.take(SLICE_PARTITIONS) {
                if !rights.is_unlimited()
                    && let Some(topic) = change.catalog().topic_of(queue)
                    && !rights.allow(Operation::Read, Resource::Topic(&topic.name))
                {
                    survey.lost.push(queue);
                    continue;
                }
                let view = change.log.served_queue(queue, wall_ms);
                let view = if change.rules.reads_committed { view.up_to_stable() } else { view };
                let (shares, rules, _) = change.shares();
                match shares.prospect(holder, queue, view.start()..view.end(), wanted, rules) {
                    Ok(Some(prospect)) => {
                        wanted -= prospect.records;
                        survey.is_ample |= wanted <= 0 || prospect.offsets.end < view.end();
                        survey.prospects.push((view, prospect.offsets));
                    }
                    Ok(None) => {}
                    Err(_) => survey.lost.push(queue),
                }
                if wanted <= 0 {
                    break;
                }
            }
            survey
        });
        // It is acquiring that tells the client anything.
        done.value
    }
}

impl Survey {
    pub fn queues(&self) -> impl ExactSizeIterator<Item = QueueId> {
        self.prospects.iter().map(|(queue, _)| queue.id)
    }

    /// `None` means that all there is comes to less than `min_bytes`.
    pub fn read(
        &self,
        min_bytes: usize,
        max_bytes: usize,
        reach: Reach,
    ) -> Result<Option<Offers>, NeedsDisk> {
        let min_bytes = if self.is_ample || min_bytes <= 1 { 0 } else { min_bytes };
        // A batch that compaction has emptied is a gap like any other.
        let limits = Limits { min_bytes, max_bytes, empty_batches: EmptyBatches::None };
        let want = |queue: QueueView, from| Want { queue, from, max_bytes };
        let wants: Vec<_> = self
            .prospects
            .iter()
            .map(|(queue, offsets)| want(queue.clone().up_to(offsets.end), offsets.start))
            .collect();
        let Some(mut results) = read::read(&self.log, &wants, limits, reach)? else { return Ok(None) };

        let mut each = Vec::new();
        let mut spent_bytes: usize = results.iter().map(|result| result.bytes).sum();
        for ((queue, offsets), result) in self.prospects.iter().zip(&mut results) {
            let mut looked_to = offsets.end;
            if result.bytes == 0 && !result.is_partial && spent_bytes < max_bytes.min(read::MAX_READ_BYTES) {
                // A gap can be of any length. This finds the one batch that ends it.
                let limits = Limits { min_bytes: 0, max_bytes: 1, ..limits };
                let next = read::read(&self.log, &[want(queue.clone(), offsets.start)], limits, reach)?;
                (*result, looked_to) = (next.and_then(|mut all| all.pop()).unwrap_or_default(), queue.end());
                spent_bytes += result.bytes;
            }
            if result.bytes > 0 || !result.is_partial || result.error.is_some() {
                each.push(Offer::new(queue.id, offsets.start..looked_to, result));
            }
            result.is_partial = result.next < queue.end();
        }
        let ahead = (reach == Reach::Disk).then(|| {
            let whole = self.prospects.iter().map(|(queue, offsets)| want(queue.clone(), offsets.start));
            (self.log.clone(), read::wants_ahead(&self.log, whole.collect(), &results))
        });
        Ok(Some(Offers { each, ahead: ahead.filter(|(_, wants)| !wants.is_empty()) }))
    }
}

fn offsets_of(batch: Batch<'_>) -> Range<Offset> {
    batch.base_offset()..batch.last_offset().next()
}

impl Offers {
    pub fn bytes(&self) -> usize {
        self.each.iter().flat_map(|offer| &offer.parts).map(Bytes::len).sum()
    }
}

impl Offer {
    fn new(queue: QueueId, looked_at: Range<Offset>, result: &mut Batches) -> Offer {
        let parts = std::mem::take(&mut result.parts);
        let mut read = Read { gap: looked_at, ..Read::default() };
        for batch in parts.iter().flat_map(|part| batches_in(part)) {
            if read.batches.is_empty() {
                read.gap.end = batch.base_offset().max(read.gap.start);
            }
            read.batches.push(offsets_of(batch));
            let unended = result.aborted.partition_point(|aborted| aborted.marker <= batch.base_offset());
            if result.aborted[unended..].iter().any(|aborted| aborted.covers(batch)) {
                read.aborted.push(offsets_of(batch));
            }
        }
        Offer { queue, read: result.error.as_deref().map(unreadable).map_or(Ok(read), Err), parts }
    }

    /// The batches that overlap `offsets`, where they lie.
    pub fn records_within(&self, offsets: &Range<Offset>) -> Vec<Bytes> {
        let trim = |part: &Bytes| {
            let bytes_while = |holds: &dyn Fn(Range<Offset>) -> bool| -> usize {
                batches_in(part)
                    .take_while(|&batch| holds(offsets_of(batch)))
                    .map(|batch| batch.bytes().len())
                    .sum()
            };
            let kept = bytes_while(&|batch| batch.end <= offsets.start)..bytes_while(&|batch| {
                batch.start < offsets.end
            });
            (!kept.is_empty()).then(|| part.slice(kept))
        };
        self.parts.iter().filter_map(trim).collect()
    }
}
