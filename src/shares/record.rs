//! The records of the share queues and their bytes.
//!
//! These bytes stay readable for ever; `docs/share-groups.md` describes them. A key starts with its type and
//! a value with its version. The rest is in postcard's format, so the order of a value's fields is its layout.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::store::QueueId;

const GROUP: u8 = 1;
const MEMBER: u8 = 2;
const TOPIC: u8 = 3;
const PARTITION: u8 = 4;
/// Every type is still at its first version.
const VERSION: u8 = 0;

/// A record for the share queue that holds its group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareRecord {
    pub key: Vec<u8>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a share group's record of unknown type {0}")]
    UnknownType(u8),
    #[error("a share group's record of unknown version {0}")]
    UnknownVersion(u8),
    #[error("a malformed record of a share group")]
    Malformed,
}

/// The part of a group that a record is about.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Group,
    Member(&'a str),
    Topic(Uuid),
    Partition(QueueId),
}

impl Key<'_> {
    pub fn record(self, group: &str, value: &impl Serialize) -> ShareRecord {
        ShareRecord { key: self.encode(group), value: Some(encode(&(VERSION, value))) }
    }

    pub fn tombstone(self, group: &str) -> ShareRecord {
        ShareRecord { key: self.encode(group), value: None }
    }

    fn encode(self, group: &str) -> Vec<u8> {
        match self {
            Key::Group => encode(&(GROUP, group)),
            Key::Member(member) => encode(&(MEMBER, group, member)),
            Key::Topic(topic) => encode(&(TOPIC, group, topic)),
            Key::Partition(queue) => encode(&(PARTITION, group, queue)),
        }
    }
}

fn encode(fields: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(fields).expect("a vector takes any number of bytes")
}

fn decode_whole<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, RecordError> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(RecordError::Malformed),
    }
}

pub(super) fn decode_key(bytes: &[u8]) -> Result<(&str, Key<'_>), RecordError> {
    match bytes.split_first().ok_or(RecordError::Malformed)? {
        (&GROUP, rest) => decode_whole(rest).map(|group| (group, Key::Group)),
        (&MEMBER, rest) => decode_whole(rest).map(|(group, member)| (group, Key::Member(member))),
        (&TOPIC, rest) => decode_whole(rest).map(|(group, topic)| (group, Key::Topic(topic))),
        (&PARTITION, rest) => decode_whole(rest).map(|(group, queue)| (group, Key::Partition(queue))),
        (&unknown, _) => Err(RecordError::UnknownType(unknown)),
    }
}

pub(super) fn decode_value<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, RecordError> {
    match bytes.split_first().ok_or(RecordError::Malformed)? {
        (&VERSION, rest) => decode_whole(rest),
        (&unknown, _) => Err(RecordError::UnknownVersion(unknown)),
    }
}
