//! The value of an offset, whether it counts or waits for its transaction.

use bytes::{Buf, BufMut};

use super::fixed::{finish, put_string, take_string};
use super::{OFFSET_KEY, RecordError};
use crate::groups::Committed;

const OFFSET_VALUE: i16 = 3;
/// The only version with a time of expiry.
const EXPIRING_OFFSET_VALUE: i16 = 1;

pub fn encode_offset(committed: &Committed) -> Vec<u8> {
    let expiry = committed.expire_time_ms();
    let mut value = Vec::with_capacity(28 + committed.metadata().len());
    value.put_i16(if expiry.is_some() { EXPIRING_OFFSET_VALUE } else { OFFSET_VALUE });
    value.put_i64(committed.offset);
    if expiry.is_none() {
        value.put_i32(committed.leader_epoch);
    }
    put_string(&mut value, committed.metadata());
    value.put_i64(committed.commit_time_ms);
    if let Some(expire_time_ms) = expiry {
        value.put_i64(expire_time_ms);
    }
    value
}

pub fn decode_offset(mut value: &[u8]) -> Result<Committed, RecordError> {
    let expires = match value.try_get_i16()? {
        OFFSET_VALUE => false,
        EXPIRING_OFFSET_VALUE => true,
        version => return Err(RecordError::UnknownVersion { record_type: OFFSET_KEY, version }),
    };
    let offset = value.try_get_i64()?;
    let leader_epoch = if expires { -1 } else { value.try_get_i32()? };
    let metadata = take_string(&mut value)?;
    let commit_time_ms = value.try_get_i64()?;
    let expire_time_ms = expires.then(|| value.try_get_i64()).transpose()?;
    finish(value, Committed::new(offset, leader_epoch, metadata, commit_time_ms, expire_time_ms))
}
