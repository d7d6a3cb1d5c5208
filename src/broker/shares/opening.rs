//! Making partitions ready to be fetched from. The first time, that chooses where the group starts.

use foldhash::HashMap;
use kafka_protocol::ResponseError;

use super::{Change, PartitionKey};
use crate::batch::Offset;
use crate::broker::{Broker, Pending};
use crate::shares::{Refusal, Standing};
use crate::store::read::{NeedsDisk, Reach, search};
use crate::store::{QueueId, QueueView};

/// Kafka has no better code for it.
pub(super) const NOT_ENROLLED: Refusal = Refusal(
    ResponseError::UnknownServerError,
    "The group has not taken on this partition. A member must subscribe to its topic first.",
);

#[derive(Clone, Copy, Debug)]
pub struct Opened {
    pub queue: QueueId,
    /// No record can be acquired before others are finished.
    pub is_full: bool,
}

/// The starts that are found by time, which is done without the lock.
#[derive(Default)]
struct Searches {
    /// Each with how far to look back.
    needed: Vec<(QueueView, i64)>,
    done: HashMap<QueueId, Result<Offset, Refusal>>,
}

impl Broker {
    /// Takes up to a slice of partitions. If it needs the disk, what it has done so far stays done.
    pub fn open_shares(
        &self,
        group: &str,
        keys: &[PartitionKey],
        reach: Reach,
    ) -> Result<Pending<Vec<Result<Opened, Refusal>>>, NeedsDisk> {
        let mut searches = Searches::default();
        loop {
            let mut log = None;
            let done = self.change_share_group(group, |change| {
                log = Some(change.log.log());
                keys.iter()
                    .filter_map(|&key| self.open_share(change, group, key, &mut searches).transpose())
                    .collect()
            });
            let Some(log) = log.filter(|_| !searches.needed.is_empty()) else { return Ok(done) };
            if reach == Reach::Memory {
                return Err(NeedsDisk);
            }
            for (queue, look_back_ms) in searches.needed.drain(..) {
                let found = search::first_at_or_after(
                    &log,
                    &queue,
                    self.clock.wall_ms().saturating_sub(look_back_ms),
                );
                let start = found.map(|found| found.map_or(queue.end(), |found| found.offset));
                searches.done.insert(queue.id, start.map_err(|error| super::survey::unreadable(&error)));
            }
        }
    }

    /// Whether each of up to a slice of partitions exists.
    pub(super) fn find_shares(
        &self,
        group: &str,
        keys: &[PartitionKey],
    ) -> Pending<Vec<Result<QueueId, Refusal>>> {
        self.change_share_group(group, |change| keys.iter().map(|&key| change.queue_of(key)).collect())
    }

    /// `None` means that a search is needed.
    fn open_share(
        &self,
        change: &mut Change<'_>,
        group: &str,
        key: PartitionKey,
        searches: &mut Searches,
    ) -> Result<Option<Opened>, Refusal> {
        let queue = change.queue_of(key)?;
        let (shares, rules, effects) = change.shares();
        match shares.open(group, key.0, key.1, queue, rules, effects) {
            Standing::Open { is_full } => return Ok(Some(Opened { queue, is_full })),
            Standing::NotEnrolled => return Err(NOT_ENROLLED),
            Standing::NeedsStart => self.check_share_space(ResponseError::KafkaStorageError)?,
        }
        let view = change.log.served_queue(queue, self.clock.wall_ms());
        let start = match (change.rules.look_back_ms, searches.done.get(&queue)) {
            (None, _) => view.end(),
            (Some(i64::MAX), _) => view.start(),
            _ if view.start() >= view.end() => view.end(),
            (_, Some(&found)) => found?,
            (Some(look_back_ms), None) => {
                searches.needed.push((view, look_back_ms));
                return Ok(None);
            }
        };
        let (shares, rules, effects) = change.shares();
        shares.start_at(group, queue, start, rules, effects);
        Ok(Some(Opened { queue, is_full: false }))
    }
}
