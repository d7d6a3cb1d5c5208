//! The records of the transaction queues. `docs/transactions.md` gives their layout, which stays readable for ever.

use bytes::{Buf, BufMut, TryGetError};

use super::status::{Phase, Producer, Status};
use crate::store::QueueId;

const STATUS: u8 = 1;
const ENROLMENT: u8 = 2;
const VERSION: u8 = 0;

/// A change to one transactional id. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Status(Option<Status>),
    /// Some of the queues in its transaction. They have records of their own, so that adding to a large
    /// transaction costs only what is added.
    Enrolment(u32, Option<Vec<QueueId>>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a transaction record of unknown type {0}")]
    UnknownType(u8),
    #[error("a transaction record of unknown version {0}")]
    UnknownVersion(u8),
    #[error("a malformed transaction record")]
    Malformed,
}

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> RecordError {
        RecordError::Malformed
    }
}

impl Change {
    /// The record's key and value.
    pub fn encode(&self, transactional_id: &str) -> (Vec<u8>, Option<Vec<u8>>) {
        let id = transactional_id.as_bytes();
        match self {
            Change::Status(status) => ([&[STATUS], id].concat(), status.as_ref().map(encode_status)),
            Change::Enrolment(number, queues) => {
                let encode = |queues: &Vec<QueueId>| {
                    [VERSION]
                        .into_iter()
                        .chain(queues.iter().flat_map(|queue| queue.0.to_be_bytes()))
                        .collect()
                };
                ([&[ENROLMENT][..], &number.to_be_bytes(), id].concat(), queues.as_ref().map(encode))
            }
        }
    }

    pub fn decode<'a>(mut key: &'a [u8], mut value: Option<&[u8]>) -> Result<(&'a str, Change), RecordError> {
        let record_type = key.try_get_u8()?;
        if let Some(version @ 1..) = value.as_mut().map(Buf::try_get_u8).transpose()? {
            return Err(RecordError::UnknownVersion(version));
        }
        let change = match record_type {
            STATUS => Change::Status(value.map(decode_status).transpose()?),
            ENROLMENT => Change::Enrolment(key.try_get_u32()?, value.map(decode_queues).transpose()?),
            other => return Err(RecordError::UnknownType(other)),
        };
        Ok((str::from_utf8(key).map_err(|_| RecordError::Malformed)?, change))
    }
}

fn encode_status(status: &Status) -> Vec<u8> {
    let phase = Phase::ALL.iter().position(|phase| *phase == status.phase).expect("all phases are listed");
    let mut value = vec![VERSION, phase as u8];
    value.put_i64(status.producer.id);
    value.put_i16(status.producer.epoch);
    value.put_i16(status.last_epoch);
    value.put_i64(status.previous_id);
    value.put_i64(status.next_id);
    value.put_i32(status.timeout_ms);
    value.put_i64(status.started_ms);
    value.put_i64(status.changed_ms);
    value
}

fn decode_status(mut value: &[u8]) -> Result<Status, RecordError> {
    let status = Status {
        phase: *Phase::ALL.get(usize::from(value.try_get_u8()?)).ok_or(RecordError::Malformed)?,
        producer: Producer { id: value.try_get_i64()?, epoch: value.try_get_i16()? },
        last_epoch: value.try_get_i16()?,
        previous_id: value.try_get_i64()?,
        next_id: value.try_get_i64()?,
        timeout_ms: value.try_get_i32()?,
        started_ms: value.try_get_i64()?,
        changed_ms: value.try_get_i64()?,
    };
    value.is_empty().then_some(status).ok_or(RecordError::Malformed)
}

fn decode_queues(value: &[u8]) -> Result<Vec<QueueId>, RecordError> {
    match value.as_chunks() {
        (ids, []) => Ok(ids.iter().map(|id| QueueId(u64::from_be_bytes(*id))).collect()),
        _ => Err(RecordError::Malformed),
    }
}
