//! The checks that every request for a partition's data starts with.

use std::cmp::Ordering;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use crate::batch::Epoch;
use crate::broker::{Routing, Sequencer};
use crate::catalog::Topic;
use crate::store::{QueueView, StoreError};

pub const NO_EPOCH: i32 = -1;

/// Whether an isolation level hides open and aborted transactions. Kafka has no better error for an unknown one.
pub fn is_read_committed(isolation_level: i8) -> Result<bool, ResponseError> {
    match isolation_level {
        0 => Ok(false),
        1 => Ok(true),
        _ => Err(ResponseError::UnknownServerError),
    }
}

/// Finds a partition's queue, if this node leads it, and the client's idea of the epoch is current or it has none.
pub fn open_queue(
    (log, routing): (&Sequencer<'_>, &Routing),
    (topic, partition): (Option<&Arc<Topic>>, i32),
    leader_epoch: i32,
    now_ms: i64,
) -> Result<QueueView, ResponseError> {
    let queue =
        topic.and_then(|topic| topic.queue(partition)).ok_or(ResponseError::UnknownTopicOrPartition)?;
    let catalog = &log.machine().catalog;
    if routing.leads(catalog, queue) {
        return check_epoch(leader_epoch, log.epoch()).map(|()| log.served_queue(queue, now_ms));
    }
    // As in Kafka, a replica looks at the epoch first.
    let own_master = routing.leader_of(routing.set()).filter(|_| catalog.set_of(queue) == routing.set());
    own_master.map_or(Ok(()), |(_, epoch)| check_epoch(leader_epoch, epoch))?;
    Err(ResponseError::NotLeaderOrFollower)
}

fn check_epoch(claimed: i32, current: Epoch) -> Result<(), ResponseError> {
    match Epoch(claimed).cmp(&current) {
        Ordering::Less if claimed != NO_EPOCH => Err(ResponseError::FencedLeaderEpoch),
        Ordering::Greater => Err(ResponseError::UnknownLeaderEpoch),
        _ => Ok(()),
    }
}

/// Damage will not pass, so it gets an error that reaches the application. Clients retry the other.
pub fn read_error(error: &StoreError) -> ResponseError {
    if error.is_damage() { ResponseError::CorruptMessage } else { ResponseError::KafkaStorageError }
}
