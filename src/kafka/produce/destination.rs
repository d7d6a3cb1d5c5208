//! Finding the topic that a producer writes to, and what it and its links demand of a batch.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::TopicProduceData;

use super::{FIRST_WITH_ZSTD, bare};
use crate::acl::{Operation, Resource};
use crate::batch::{self, Batch, Builder, HEADER_BYTES, Marks, Rejection, Rules};
use crate::catalog::{Catalog, Destination, Topic};
use crate::kafka::Call;

const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// Clients do not retry on this code.
fn closed(message: String) -> Rejection {
    Rejection { message, ..bare(ResponseError::InvalidTopicException) }
}

pub fn find_destination(
    call: &Call,
    catalog: &Catalog,
    request: &ProduceRequest,
    data: &TopicProduceData,
) -> Result<Destination, Rejection> {
    let require_write = |name| call.require(Operation::Write, Resource::Topic(name)).map_err(bare);
    let topic = if call.version >= FIRST_WITH_TOPIC_IDS {
        let topic = catalog.topic_by_id(data.topic_id).ok_or(bare(ResponseError::UnknownTopicId))?;
        require_write(&topic.name).map(|()| topic)?
    } else {
        require_write(&data.name)?;
        catalog.topic(&data.name).ok_or(bare(ResponseError::UnknownTopicOrPartition))?
    };
    match request.acks {
        -1..=1 if topic.is_internal() => Err(bare(ResponseError::InvalidTopicException)),
        -1..=1 => catalog.destination(topic).map_err(closed),
        _ => Err(bare(ResponseError::InvalidRequiredAcks)),
    }
}

/// For when the catalog has changed since a batch was validated for `topic`.
pub fn check_still_open(catalog: &Catalog, topic: &Topic) -> Result<(), Rejection> {
    let present = catalog.topic_by_id(topic.id).ok_or(bare(ResponseError::UnknownTopicOrPartition))?;
    if present.config.role.link() != topic.config.role.link() {
        let message = "The topic's configs have just changed. Send the batch again.".to_owned();
        return Err(Rejection { message, ..bare(ResponseError::NotLeaderOrFollower) });
    }
    catalog.destination(present).map(drop).map_err(closed)
}

/// A delay topic takes only what its targets will, since nobody could be told later.
pub fn rules(destination: &Destination, version: i16, now_ms: i64, is_off_runtime: bool) -> Rules<'_> {
    let (config, last) = (&destination.topic.config, &destination.last().config);
    let target_bytes = destination.targets.iter().map(|target| target.config.max_message_bytes).min();
    Rules {
        max_bytes: config.max_message_bytes,
        allow_zstd: version >= FIRST_WITH_ZSTD,
        max_decompressed_record_bytes: config.max_decompressed_record_bytes,
        codec: config.codec,
        levels: config.levels,
        charges_compression: !is_off_runtime,
        require_keys: last.cleanup_compact,
        log_append_time: config.log_append_time,
        now_ms,
        timestamp_before_max_ms: config.timestamp_before_max_ms,
        timestamp_after_max_ms: config.timestamp_after_max_ms,
        marking: destination.marking(),
        key_seed: config.indexes_keys.then(|| destination.topic.key_space().0),
        checks_ttl: last.expires_records,
        max_content_bytes: target_bytes
            .unwrap_or(usize::MAX)
            .saturating_sub(HEADER_BYTES + Builder::RECORD_OVERHEAD_BYTES),
    }
}

pub fn validate(
    bytes: Bytes,
    rules: &Rules<'_>,
    allowance_bytes: &mut usize,
    key_hashes: &mut Vec<u32>,
) -> Result<(Bytes, Marks), Rejection> {
    let (bytes, marks) = batch::validate(bytes, rules, allowance_bytes, key_hashes)?;
    if rules.marking.delay_ms.is_some() && Batch::parse(&bytes)?.is_transactional() {
        let message = "A delay topic takes no transactional records.".to_owned();
        return Err(Rejection { message, ..bare(ResponseError::InvalidRecord) });
    }
    Ok((bytes, marks))
}
