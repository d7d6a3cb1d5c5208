//! The keys and values of `__consumer_offsets`, in Kafka's own formats, since tools read that topic.
//!
//! A key starts with its type and a value with its version. We write the newest versions without tagged
//! fields, which readers of every age understand, and we read only what we write.

use std::sync::Arc;

use bytes::{Buf, BufMut, TryGetError};

use super::offsets::Committed;

/// A string's length is stored in 16 signed bits. Requests are checked against this before they get here.
pub(super) const MAX_STRING_BYTES: usize = i16::MAX as usize;

const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
const OFFSET_VALUE: i16 = 3;
/// The only version with a time of expiry.
const EXPIRING_OFFSET_VALUE: i16 = 1;
const GROUP_VALUE: i16 = 3;

/// A record for the partition of `__consumer_offsets` that holds `group`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupRecord {
    pub group: Arc<str>,
    pub key: Vec<u8>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("group record of unknown type {0}")]
    UnknownType(i16),
    #[error("group record of type {record_type} has unknown version {version}")]
    UnknownVersion { record_type: i16, version: i16 },
    #[error("malformed group record: {0}")]
    Malformed(&'static str),
}

const CUT_SHORT: RecordError = RecordError::Malformed("it ends inside a field");

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> RecordError {
        CUT_SHORT
    }
}

pub(super) enum Key<'a> {
    Offset { group: &'a str, topic: &'a str, partition: i32 },
    Group { group: &'a str },
}

/// A settled generation of a classic group: everyone has an assignment, or nobody is left.
#[derive(Default)]
pub(super) struct Generation<'a> {
    pub protocol_type: &'a str,
    pub number: i32,
    pub protocol: Option<&'a str>,
    pub leader: Option<&'a str>,
    pub settled_time_ms: i64,
    pub members: Vec<Seat<'a>>,
}

/// One member of a [`Generation`].
pub(super) struct Seat<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    pub client_id: &'a str,
    pub client_host: &'a str,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: &'a [u8],
    pub assignment: &'a [u8],
}

pub(super) fn offset(
    group: &Arc<str>,
    topic: &str,
    partition: i32,
    value: Option<&Committed>,
) -> GroupRecord {
    let mut key = Vec::with_capacity(10 + group.len() + topic.len());
    key.put_i16(OFFSET_KEY);
    put_string(&mut key, group);
    put_string(&mut key, topic);
    key.put_i32(partition);
    GroupRecord { group: group.clone(), key, value: value.map(encode_offset) }
}

fn encode_offset(committed: &Committed) -> Vec<u8> {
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

pub(super) fn decode_offset(mut value: &[u8]) -> Result<Committed, RecordError> {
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

pub(super) fn generation(group: &Arc<str>, generation: &Generation<'_>) -> GroupRecord {
    let mut key = Vec::with_capacity(4 + group.len());
    key.put_i16(GROUP_KEY);
    put_string(&mut key, group);

    let mut value = Vec::new();
    value.put_i16(GROUP_VALUE);
    put_string(&mut value, generation.protocol_type);
    value.put_i32(generation.number);
    put_nullable(&mut value, generation.protocol);
    put_nullable(&mut value, generation.leader);
    value.put_i64(generation.settled_time_ms);
    put_count(&mut value, generation.members.len());
    for seat in &generation.members {
        put_string(&mut value, seat.member_id);
        put_nullable(&mut value, seat.instance_id);
        put_string(&mut value, seat.client_id);
        put_string(&mut value, seat.client_host);
        value.put_i32(seat.rebalance_timeout_ms);
        value.put_i32(seat.session_timeout_ms);
        for bytes in [seat.subscription, seat.assignment] {
            put_count(&mut value, bytes.len());
            value.put_slice(bytes);
        }
    }
    GroupRecord { group: group.clone(), key, value: Some(value) }
}

pub(super) fn decode_generation(mut value: &[u8]) -> Result<Generation<'_>, RecordError> {
    let version = value.try_get_i16()?;
    if version != GROUP_VALUE {
        return Err(RecordError::UnknownVersion { record_type: GROUP_KEY, version });
    }
    let generation = Generation {
        protocol_type: take_string(&mut value)?,
        number: value.try_get_i32()?,
        protocol: take_nullable(&mut value)?,
        leader: take_nullable(&mut value)?,
        settled_time_ms: value.try_get_i64()?,
        members: (0..value.try_get_u32()?).map(|_| take_seat(&mut value)).collect::<Result<_, _>>()?,
    };
    finish(value, generation)
}

impl<'a> Key<'a> {
    pub fn decode(mut key: &'a [u8]) -> Result<Key<'a>, RecordError> {
        let decoded = match key.try_get_i16()? {
            OFFSET_KEY => Key::Offset {
                group: take_string(&mut key)?,
                topic: take_string(&mut key)?,
                partition: key.try_get_i32()?,
            },
            GROUP_KEY => Key::Group { group: take_string(&mut key)? },
            other => return Err(RecordError::UnknownType(other)),
        };
        finish(key, decoded)
    }
}

fn put_string(out: &mut Vec<u8>, text: &str) {
    out.put_i16(i16::try_from(text.len()).expect("stored strings were checked on arrival"));
    out.put_slice(text.as_bytes());
}

fn put_nullable(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => put_string(out, text),
        None => out.put_i16(-1),
    }
}

fn put_count(out: &mut Vec<u8>, count: usize) {
    out.put_i32(i32::try_from(count).expect("a request frame is smaller than 2 GiB"));
}

fn take_seat<'a>(input: &mut &'a [u8]) -> Result<Seat<'a>, RecordError> {
    Ok(Seat {
        member_id: take_string(input)?,
        instance_id: take_nullable(input)?,
        client_id: take_string(input)?,
        client_host: take_string(input)?,
        rebalance_timeout_ms: input.try_get_i32()?,
        session_timeout_ms: input.try_get_i32()?,
        subscription: take_bytes(input)?,
        assignment: take_bytes(input)?,
    })
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], RecordError> {
    let length = input.try_get_u32()? as usize;
    input.split_off(..length).ok_or(CUT_SHORT)
}

fn take_nullable<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>, RecordError> {
    let Ok(length) = usize::try_from(input.try_get_i16()?) else { return Ok(None) };
    let bytes = input.split_off(..length).ok_or(CUT_SHORT)?;
    str::from_utf8(bytes).map(Some).map_err(|_| RecordError::Malformed("a string is not UTF-8"))
}

fn take_string<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    take_nullable(input)?.ok_or(RecordError::Malformed("a required string is null"))
}

fn finish<T>(rest: &[u8], decoded: T) -> Result<T, RecordError> {
    if rest.is_empty() { Ok(decoded) } else { Err(RecordError::Malformed("bytes follow its last field")) }
}
