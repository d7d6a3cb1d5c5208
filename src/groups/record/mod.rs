//! The keys and values of `__consumer_offsets`, in Kafka's own formats, since tools read that topic.
//!
//! A key starts with its type and a value with its version. Offsets and classic groups are written in their newest
//! versions without tagged fields, which readers of every age understand. We read only what we write.

mod compact;
mod consumer;
pub(super) mod fixed;
mod generation;
mod offset;

use std::sync::Arc;

use bytes::{Buf, BufMut, TryGetError};

pub(super) use consumer::Value;
use fixed::{finish, put_string, take_string};
pub(super) use generation::{Generation, Seat, decode_generation, generation};
pub(super) use offset::{decode_offset, encode_offset};

/// A string's length is stored in 16 signed bits. Requests are checked against this before they get here.
pub const MAX_STRING_BYTES: usize = i16::MAX as usize;
/// About what an offset's record takes besides its group, topic and metadata.
pub const OFFSET_OVERHEAD_BYTES: usize = 40;

const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
const GROUP_EPOCH_KEY: i16 = 3;
const TERMS_KEY: i16 = 5;
const ASSIGNMENT_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const HOLDING_KEY: i16 = 8;
const MATCHES_KEY: i16 = 16;
/// Our own type, far from Kafka's, whose tools skip what they do not know.
const PENDING_OFFSET_KEY: i16 = 30_000;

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

/// What a record is about, within its group.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Offset {
        topic: &'a str,
        partition: i32,
    },
    PendingOffset {
        producer_id: i64,
        topic: &'a str,
        partition: i32,
    },
    /// All of a classic group. The rest are the parts of a consumer group.
    Group,
    GroupEpoch,
    AssignmentEpoch,
    /// These three name a member.
    Terms(&'a str),
    Target(&'a str),
    Holding(&'a str),
    /// This names a pattern.
    Matches(&'a str),
}

impl<'a> Key<'a> {
    pub fn record(self, group: &Arc<str>, value: Option<Vec<u8>>) -> GroupRecord {
        let mut key = Vec::with_capacity(64 + group.len());
        key.put_i16(self.record_type());
        put_string(&mut key, group);
        if let Key::PendingOffset { producer_id, .. } = self {
            key.put_i64(producer_id);
        }
        if let Key::Offset { topic, partition } | Key::PendingOffset { topic, partition, .. } = self {
            put_string(&mut key, topic);
            key.put_i32(partition);
        }
        if let Key::Terms(name) | Key::Target(name) | Key::Holding(name) | Key::Matches(name) = self {
            put_string(&mut key, name);
        }
        GroupRecord { group: group.clone(), key, value }
    }

    pub fn tombstone(self, group: &Arc<str>) -> GroupRecord {
        self.record(group, None)
    }

    /// The group, and the rest of the key.
    pub fn decode(mut key: &'a [u8]) -> Result<(&'a str, Key<'a>), RecordError> {
        let record_type = key.try_get_i16()?;
        let group = take_string(&mut key);
        let decoded = match record_type {
            OFFSET_KEY => {
                (group?, Key::Offset { topic: take_string(&mut key)?, partition: key.try_get_i32()? })
            }
            PENDING_OFFSET_KEY => (
                group?,
                Key::PendingOffset {
                    producer_id: key.try_get_i64()?,
                    topic: take_string(&mut key)?,
                    partition: key.try_get_i32()?,
                },
            ),
            GROUP_KEY => (group?, Key::Group),
            GROUP_EPOCH_KEY => (group?, Key::GroupEpoch),
            ASSIGNMENT_EPOCH_KEY => (group?, Key::AssignmentEpoch),
            TERMS_KEY => (group?, Key::Terms(take_string(&mut key)?)),
            TARGET_KEY => (group?, Key::Target(take_string(&mut key)?)),
            HOLDING_KEY => (group?, Key::Holding(take_string(&mut key)?)),
            MATCHES_KEY => (group?, Key::Matches(take_string(&mut key)?)),
            other => return Err(RecordError::UnknownType(other)),
        };
        finish(key, decoded)
    }

    pub fn record_type(self) -> i16 {
        match self {
            Key::Offset { .. } => OFFSET_KEY,
            Key::PendingOffset { .. } => PENDING_OFFSET_KEY,
            Key::Group => GROUP_KEY,
            Key::GroupEpoch => GROUP_EPOCH_KEY,
            Key::AssignmentEpoch => ASSIGNMENT_EPOCH_KEY,
            Key::Terms(_) => TERMS_KEY,
            Key::Target(_) => TARGET_KEY,
            Key::Holding(_) => HOLDING_KEY,
            Key::Matches(_) => MATCHES_KEY,
        }
    }
}
