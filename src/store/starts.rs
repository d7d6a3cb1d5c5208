//! Start records: the durable order that moves a queue's log start offset forward.

use bytes::Buf;

use super::QueueId;
use super::ids::is_possible_count;
use super::machine::Record;
use crate::batch::Offset;

const KEY_TYPE: u8 = 1;
const VERSION: u8 = 0;

pub fn encode(queue: QueueId, start: Offset) -> Record {
    let key = [&[KEY_TYPE][..], &queue.0.to_be_bytes()].concat();
    let value = [&[VERSION][..], &start.0.to_be_bytes()].concat();
    Record { queue: QueueId::STARTS, key, value: Some(value) }
}

/// The queue that a start record names.
pub fn queue_of(key: &[u8]) -> Option<QueueId> {
    key.strip_prefix(&[KEY_TYPE])?.try_get_u64().ok().map(QueueId)
}

pub fn decode(key: &[u8], value: Option<&[u8]>) -> Option<(QueueId, Offset)> {
    let (queue, start) = (queue_of(key)?, value?.strip_prefix(&[VERSION])?.try_get_u64().ok()?);
    (queue.is_storable() && is_possible_count(start)).then_some((queue, Offset(start as i64)))
}
