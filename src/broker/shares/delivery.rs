//! Acquiring, acknowledging and releasing records.
//!
//! On a nearly full disk it is acquiring that is refused. What is held can still be acknowledged, since its locks
//! would otherwise end and use up deliveries of records that were processed.

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::survey::Offers;
use super::{PartitionKey, SLICE_PARTITIONS};
use crate::broker::{Broker, Pending};
use crate::shares::{Acknowledgement, Acquired, Ask, Holder, Refusal};
use crate::store::QueueId;

/// What a member gets of one partition.
#[derive(Debug, Default)]
pub struct Delivery {
    pub acquired: Vec<Acquired>,
    /// Whole batches, from the one with the first acquired offset to the one with the last.
    pub records: Vec<Bytes>,
}

impl Broker {
    /// Locks what is still available of what was read. It lists the partitions that gave records or an error.
    pub fn acquire_shares(
        &self,
        holder: &Holder,
        offers: &Offers,
        mut ask: Ask,
    ) -> Pending<Vec<(QueueId, Result<Delivery, Refusal>)>> {
        let space = self.check_share_space(ResponseError::KafkaStorageError);
        let done = self.change_share_group(&holder.group, |change| {
            let now_ms = change.now_ms;
            let (shares, rules, effects) = change.shares();
            let mut all = Vec::new();
            for offer in &offers.each {
                let acquired = space.and(offer.read.as_ref().map_err(|refusal| *refusal)).map(|read| {
                    let acquired = shares.acquire(holder, offer.queue, read, ask, rules, now_ms, effects);
                    ask.max_records -=
                        acquired.iter().map(|it| it.offsets.end.0 - it.offsets.start.0).sum::<i64>();
                    acquired
                });
                all.push(acquired);
            }
            all
        });
        done.map(|all| {
            let deliveries = offers.each.iter().zip(all).filter_map(|(offer, acquired)| {
                let deliver = |acquired: Vec<Acquired>| {
                    let offsets = acquired.first()?.offsets.start..acquired.last()?.offsets.end;
                    Some(Delivery { acquired, records: offer.records_within(&offsets) })
                };
                Some((offer.queue, acquired.map(deliver).transpose()?))
            });
            deliveries.collect()
        })
    }

    /// Says how it went for each partition. The lock is held for a slice of them at a time.
    pub fn acknowledge_shares(
        &self,
        holder: &Holder,
        partitions: &[(PartitionKey, Result<Vec<Acknowledgement>, Refusal>)],
    ) -> Pending<Vec<Result<(), Refusal>>> {
        let mut all = Pending::now(Vec::new());
        for slice in partitions.chunks(SLICE_PARTITIONS) {
            let done = self.change_share_group(&holder.group, |change| {
                all.value.extend(slice.iter().map(|(key, acknowledgements)| {
                    let queue = change.queue_of(*key);
                    if queue == Err(super::NO_SUCH_TOPIC_ID) {
                        queue?;
                    }
                    let (acknowledgements, queue) =
                        (acknowledgements.as_ref().map_err(|refusal| *refusal)?, queue?);
                    if acknowledgements.is_empty() {
                        return Ok(());
                    }
                    let now_ms = change.now_ms;
                    let (shares, rules, effects) = change.shares();
                    shares.acknowledge(holder, queue, acknowledgements, rules, now_ms, effects)
                }));
            });
            all.after = done.after;
        }
        all
    }

    /// Releases all that a member holds in the partitions that `includes` picks.
    pub fn release_shares(&self, holder: &Holder, includes: impl Fn(QueueId) -> bool) -> Pending<()> {
        let mut locked: Vec<_> = self.store.lock().machine().shares.locked(&holder.group).collect();
        locked.retain(|&queue| includes(queue));
        let release = |slice: &[QueueId]| {
            self.change_share_group(&holder.group, |change| {
                let (shares, rules, effects) = change.shares();
                slice.iter().for_each(|&queue| shares.release(holder, queue, rules, effects));
            })
        };
        locked.chunks(SLICE_PARTITIONS).fold(Pending::now(()), |_, slice| release(slice))
    }
}
