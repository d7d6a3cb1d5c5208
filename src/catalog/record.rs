//! The records of the catalog queue and their bytes.
//!
//! These bytes stay readable for ever; `docs/internal-records.md` describes them. A changed layout gets
//! a new version, and a new kind of key a new type.

mod quota;

use std::sync::Arc;

use bytes::{Buf, BufMut, TryGetError};
use uuid::Uuid;

use super::configs::{Resource, ResourceKind};
use super::cursor::Cursor;
use super::topic::QueueRanges;
use crate::acl::{Acl, Kind, Operation, PatternType, Permission};
use crate::batch::{Epoch, Offset};
use crate::quotas::{Entity, Rate};
use crate::scram::{Credential, Hash};
use crate::settings::Overrides;
use crate::store::{Position, QueueId};

const CLUSTER: u8 = 1;
const TOPIC: u8 = 2;
const NEXT_QUEUE: u8 = 3;
const PRODUCER_IDS: u8 = 4;
const EPOCH_START: u8 = 5;
const CONFIGS: u8 = 6;
const ACL: u8 = 7;
const SCRAM: u8 = 8;
const QUOTA: u8 = 9;
const COPIED: u8 = 10;

/// The flag that lets a reader skip a record whose type or version it does not know.
const IGNORABLE: u8 = 1;
/// Every type is still at its first version.
const VERSION: u8 = 0;

/// Beyond what counting or a repair can reach, with room to count on.
const MAX_RESERVED_END: i64 = i64::MAX / 4 * 3;

const FORMAT_LEVEL: u32 = 1;
/// Kafka's way from a group or transactional id to its partition.
const COORDINATOR_HASH: &str = "java-string-hash";

/// Whether the value of a record with this key must not be shown. That holds for any type not known to be harmless.
pub fn may_hold_secrets(key: &[u8]) -> bool {
    !key.first().is_some_and(|kind| (CLUSTER..=EPOCH_START).contains(kind) || *kind == COPIED)
}

/// Whether the other sets copy the first one's records with this key. Each has its own of the rest.
pub fn is_copied(key: &[u8]) -> bool {
    !matches!(key.first(), Some(&(PRODUCER_IDS | EPOCH_START | COPIED)))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CatalogRecord {
    /// What is fixed when a cluster is created.
    Cluster {
        group_queues: u32,
        transaction_queues: u32,
    },
    /// The whole of a topic, new or changed.
    Topic(TopicRecord),
    TopicDeleted {
        id: Uuid,
    },
    /// The first queue id that was never given out. It outlives the topics, so no id is used twice.
    NextQueue(QueueId),
    ProducerIds {
        reserved_end: i64,
    },
    EpochStart {
        epoch: Epoch,
        id: u128,
        position: Position,
    },
    /// All the overrides of something other than a topic. With none, the record is a tombstone.
    Configs(Resource, Overrides),
    /// Without a credential, the record is a tombstone.
    Scram {
        hash: Hash,
        user: Arc<str>,
        credential: Option<Credential>,
    },
    /// The value has the bits of an `f64`. Without one, the record is a tombstone.
    Quota {
        entity: Entity,
        rate: Rate,
        value: Option<u64>,
    },
    /// The ACL is the key. The record is a tombstone unless it is in force.
    Acl {
        acl: Acl,
        is_in_force: bool,
    },
    /// On any set but the first: how far the records before it have been copied from there.
    Copied(Cursor),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicRecord {
    pub(super) id: Uuid,
    pub name: Arc<str>,
    pub(super) ranges: QueueRanges,
    pub(super) overrides: Overrides,
}

/// Why a record cannot be applied. Replay must stop there.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a catalog record needs a newer release of Trunkline: it has {0}")]
    Unsupported(String),
    #[error("a catalog record is malformed: {0}")]
    Malformed(&'static str),
    #[error("the catalog has two cluster records that disagree")]
    ClusterChanged,
    #[error("the catalog record of topic {name:?} cannot be applied: {reason}")]
    Topic { name: String, reason: String },
}

const TOO_SHORT: RecordError = RecordError::Malformed("it ends too soon");

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> RecordError {
        TOO_SHORT
    }
}

impl CatalogRecord {
    /// The record's key and value. A tombstone has no value.
    pub fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        let key = |kind: u8, identity: &[u8]| [&[kind, 0], identity].concat();
        let mut value = vec![VERSION];
        let key = match self {
            Self::Cluster { group_queues, transaction_queues } => {
                value.put_u32(FORMAT_LEVEL);
                value.put_u32(*group_queues);
                value.put_u32(*transaction_queues);
                put_text(&mut value, COORDINATOR_HASH);
                key(CLUSTER, &[])
            }
            Self::Topic(topic) => {
                topic.encode(&mut value);
                key(TOPIC, topic.id.as_bytes())
            }
            Self::TopicDeleted { id } => return (key(TOPIC, id.as_bytes()), None),
            Self::NextQueue(queue) => {
                value.put_u64(queue.0);
                key(NEXT_QUEUE, &[])
            }
            Self::ProducerIds { reserved_end } => {
                value.put_i64(*reserved_end);
                key(PRODUCER_IDS, &[])
            }
            Self::EpochStart { epoch, id, position } => {
                value.put_u128(*id);
                value.put_u64(position.0);
                key(EPOCH_START, &epoch.0.to_be_bytes())
            }
            Self::Configs(resource, overrides) => {
                let mut key = key(CONFIGS, &[resource.kind as u8]);
                put_text(&mut key, &resource.name);
                put_overrides(&mut value, overrides);
                return (key, (!overrides.is_empty()).then_some(value));
            }
            Self::Scram { hash, user, credential } => {
                let mut key = key(SCRAM, &[*hash as u8]);
                put_text(&mut key, user);
                let Some(Credential { salt, iterations, stored_key, server_key }) = credential else {
                    return (key, None);
                };
                value.put_u32(*iterations);
                [salt, stored_key, server_key].into_iter().for_each(|bytes| put_bytes(&mut value, bytes));
                key
            }
            Self::Quota { entity, rate, value: bits } => {
                let mut key = key(QUOTA, &[*rate as u8]);
                entity.0.iter().for_each(|name| quota::put_name(&mut key, name));
                return (key, bits.map(|bits| [&value[..], &bits.to_be_bytes()].concat()));
            }
            Self::Acl { acl, is_in_force } => {
                let codes =
                    [acl.kind as u8, acl.pattern_type as u8, acl.operation as u8, acl.permission as u8];
                let mut key = key(ACL, &codes);
                [&acl.name, &acl.principal, &acl.host].into_iter().for_each(|text| put_text(&mut key, text));
                return (key, is_in_force.then_some(value));
            }
            Self::Copied(Cursor { offset, epoch, epoch_id }) => {
                value.put_i64(offset.0);
                value.put_i32(epoch.0);
                value.put_u128(*epoch_id);
                key(COPIED, &[])
            }
        };
        (key, Some(value))
    }

    /// Returns `None` for a record that this release does not know and may skip.
    pub fn decode(mut key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, RecordError> {
        let (kind, flags) = (key.try_get_u8()?, key.try_get_u8()?);
        match Self::decode_known(kind, flags, key, value) {
            Err(RecordError::Unsupported(_)) if flags & IGNORABLE != 0 => Ok(None),
            decoded => decoded.map(Some),
        }
    }

    fn decode_known(kind: u8, flags: u8, mut key: &[u8], value: Option<&[u8]>) -> Result<Self, RecordError> {
        if !(CLUSTER..=COPIED).contains(&kind) || flags & !IGNORABLE != 0 {
            return Err(RecordError::Unsupported(format!("type {kind} and flags {flags}")));
        }
        let is_tombstone = value.is_none();
        let mut value = value.unwrap_or(&[VERSION]);
        let version = value.try_get_u8()?;
        if version != VERSION {
            return Err(RecordError::Unsupported(format!("version {version} of type {kind}")));
        }
        let record = match kind {
            TOPIC if is_tombstone => Self::TopicDeleted { id: Uuid::from_u128(key.try_get_u128()?) },
            CONFIGS if is_tombstone => Self::Configs(decode_resource(&mut key)?, Overrides::new()),
            SCRAM => decode_scram(&mut key, (!is_tombstone).then_some(&mut value))?,
            ACL => Self::Acl { acl: decode_acl(&mut key)?, is_in_force: !is_tombstone },
            QUOTA => quota::decode(&mut key, (!is_tombstone).then_some(&mut value))?,
            _ if is_tombstone => {
                return Err(RecordError::Malformed("a record of its type cannot be deleted"));
            }
            CONFIGS => Self::Configs(decode_resource(&mut key)?, get_overrides(&mut value)?),
            CLUSTER => decode_cluster(&mut value)?,
            TOPIC => Self::Topic(TopicRecord::decode(Uuid::from_u128(key.try_get_u128()?), &mut value)?),
            NEXT_QUEUE => {
                let queue = QueueId(value.try_get_u64()?);
                require((QueueId::FIRST_USER..=QueueId::LIMIT).contains(&queue), "no such queue id")?;
                Self::NextQueue(queue)
            }
            PRODUCER_IDS => {
                let reserved_end = value.try_get_i64()?;
                require((0..=MAX_RESERVED_END).contains(&reserved_end), "no such producer id")?;
                Self::ProducerIds { reserved_end }
            }
            COPIED => Self::Copied(Cursor {
                offset: Offset(value.try_get_i64()?),
                epoch: Epoch(value.try_get_i32()?),
                epoch_id: value.try_get_u128()?,
            }),
            _ => Self::EpochStart {
                epoch: Epoch(key.try_get_i32()?),
                id: value.try_get_u128()?,
                position: Position(value.try_get_u64()?),
            },
        };
        require(key.is_empty() && value.is_empty(), "bytes follow its last field")?;
        Ok(record)
    }
}

fn decode_cluster(value: &mut &[u8]) -> Result<CatalogRecord, RecordError> {
    let level = value.try_get_u32()?;
    if level != FORMAT_LEVEL {
        return Err(RecordError::Unsupported(format!("format level {level}")));
    }
    let (group_queues, transaction_queues) = (value.try_get_u32()?, value.try_get_u32()?);
    let hash = get_text(value)?;
    if hash != COORDINATOR_HASH {
        return Err(RecordError::Unsupported(format!("the coordinator hash {hash:?}")));
    }
    for count in [group_queues, transaction_queues] {
        require((1..=QueueId::MAX_COORDINATOR_QUEUES).contains(&count), "too few or too many queues")?;
    }
    Ok(CatalogRecord::Cluster { group_queues, transaction_queues })
}

impl TopicRecord {
    fn encode(&self, value: &mut Vec<u8>) {
        put_text(value, &self.name);
        value.put_u32(self.ranges.iter().len() as u32);
        for (range, (set, count)) in self.ranges.iter().zip(self.ranges.runs()) {
            value.put_u64(range.start.0);
            value.put_u32(count);
            value.put_u32(set);
        }
        put_overrides(value, &self.overrides);
    }

    fn decode(id: Uuid, value: &mut &[u8]) -> Result<TopicRecord, RecordError> {
        let name = get_text(value)?.into();
        let mut ranges = QueueRanges::default();
        for _ in 0..value.try_get_u32()? {
            let (first, count, set) = (value.try_get_u64()?, value.try_get_u32()?, value.try_get_u32()?);
            require(ranges.push(QueueId(first), count, set).is_some(), "a bad range of queues")?;
        }
        require(ranges.partition_count() > 0, "a topic without partitions")?;
        Ok(TopicRecord { id, name, ranges, overrides: get_overrides(value)? })
    }
}

fn decode_resource(key: &mut &[u8]) -> Result<Resource, RecordError> {
    let code = key.try_get_i8()?;
    let kind = ResourceKind::from_code(code)
        .ok_or_else(|| RecordError::Unsupported(format!("configs of resource type {code}")))?;
    Ok(Resource { kind, name: get_text(key)?.into() })
}

fn decode_acl(key: &mut &[u8]) -> Result<Acl, RecordError> {
    fn code<T>(key: &mut &[u8], known: fn(i8) -> Option<T>) -> Result<T, RecordError> {
        let code = key.try_get_i8()?;
        known(code).ok_or_else(|| RecordError::Unsupported(format!("an ACL with the code {code}")))
    }
    Ok(Acl {
        kind: code(key, Kind::from_code)?,
        pattern_type: code(key, PatternType::from_code)?,
        operation: code(key, Operation::from_code)?,
        permission: code(key, Permission::from_code)?,
        name: get_text(key)?.into(),
        principal: get_text(key)?.into(),
        host: get_text(key)?.into(),
    })
}

fn decode_scram(key: &mut &[u8], value: Option<&mut &[u8]>) -> Result<CatalogRecord, RecordError> {
    let code = key.try_get_i8()?;
    let hash =
        Hash::from_code(code).ok_or_else(|| RecordError::Unsupported(format!("SCRAM mechanism {code}")))?;
    let credential = value.map(|value| {
        let iterations = value.try_get_u32()?;
        let mut next = || get_bytes(value).map(Vec::from);
        Ok::<_, RecordError>(Credential {
            iterations,
            salt: next()?,
            stored_key: next()?,
            server_key: next()?,
        })
    });
    Ok(CatalogRecord::Scram { hash, user: get_text(key)?.into(), credential: credential.transpose()? })
}

fn put_overrides(value: &mut Vec<u8>, overrides: &Overrides) {
    value.put_u32(overrides.len() as u32);
    for (name, setting) in overrides {
        put_text(value, name);
        put_text(value, setting);
    }
}

fn get_overrides(value: &mut &[u8]) -> Result<Overrides, RecordError> {
    (0..value.try_get_u32()?)
        .map(|_| Ok((get_text(value)?.to_owned(), get_text(value)?.to_owned())))
        .collect()
}

fn require(holds: bool, fault: &'static str) -> Result<(), RecordError> {
    if holds { Ok(()) } else { Err(RecordError::Malformed(fault)) }
}

fn put_text(value: &mut Vec<u8>, text: &str) {
    put_bytes(value, text.as_bytes());
}

fn put_bytes(value: &mut Vec<u8>, bytes: &[u8]) {
    value.put_u32(bytes.len() as u32);
    value.put_slice(bytes);
}

fn get_text<'a>(value: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    str::from_utf8(get_bytes(value)?).map_err(|_| RecordError::Malformed("text that is not UTF-8"))
}

fn get_bytes<'a>(value: &mut &'a [u8]) -> Result<&'a [u8], RecordError> {
    let length = value.try_get_u32()? as usize;
    value.split_off(..length).ok_or(TOO_SHORT)
}
