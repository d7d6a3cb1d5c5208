//! Produce: validate each batch on the connection's task, then append all of them under one lock.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::VersionRange;

use super::reply::encode;
use super::{Call, Frame, Reply, Violation};
use crate::batch::{self, Batch, Rejection, Rules};
use crate::broker::{AppendError, Broker, Sequencer};
use crate::catalog::{Catalog, Topic};
use crate::store::QueueId;

pub const VERSIONS: VersionRange = VersionRange { min: 3, max: 13 };

const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// A batch that passed every check that needs no lock, and where its answer goes.
struct Valid<'a> {
    topic: &'a Topic,
    queue: QueueId,
    bytes: Bytes,
    answer_at: (usize, usize),
}

pub fn handle(call: Call, request: ProduceRequest) -> Result<Reply, Violation> {
    let broker = call.broker();
    let now_ms = broker.clock.wall_ms();
    let topics = broker.read_catalog(|catalog| {
        request
            .topic_data
            .iter()
            .map(|data| find_topic(catalog, &request, data, call.version))
            .collect::<Vec<_>>()
    });

    let (mut valid, mut response) = (Vec::new(), ProduceResponse::default());
    for (data, topic) in request.topic_data.into_iter().zip(&topics.value) {
        let mut answers = Vec::with_capacity(data.partition_data.len());
        for partition in data.partition_data {
            let mut answer =
                PartitionProduceResponse::default().with_index(partition.index).with_base_offset(-1);
            match topic.as_deref().map_err(|code| bare(*code)).and_then(|topic| {
                let queue = topic
                    .queue(partition.index)
                    .ok_or_else(|| bare(ResponseError::UnknownTopicOrPartition))?;
                Ok((
                    topic,
                    queue,
                    validate(topic, partition.records.unwrap_or_default(), call.version, now_ms)?,
                ))
            }) {
                Ok((topic, queue, bytes)) => {
                    valid.push(Valid {
                        topic,
                        queue,
                        bytes,
                        answer_at: (response.responses.len(), answers.len()),
                    });
                }
                Err(rejection) => reject(&mut answer, rejection, call.version),
            }
            answers.push(answer);
        }
        let named = TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
        response.responses.push(named.with_partition_responses(answers));
    }

    let mut log = broker.store.lock();
    let catalog_changed = log.changed_at(QueueId::CATALOG) != topics.after;
    for batch in &valid {
        let answer = &mut response.responses[batch.answer_at.0].partition_responses[batch.answer_at.1];
        if catalog_changed && log.machine().catalog.topic_by_id(batch.topic.id).is_none() {
            reject(answer, bare(ResponseError::UnknownTopicOrPartition), call.version);
        } else if let Err(rejection) = append(broker, &mut log, batch, now_ms, answer) {
            reject(answer, rejection, call.version);
        }
    }
    let after = log.end();
    drop(log);

    if request.acks != 0 {
        return Ok(Reply::After(after, encode(&response, call.version, call.correlation_id)?));
    }
    match response
        .responses
        .iter()
        .flat_map(|topic| &topic.partition_responses)
        .find(|answer| answer.error_code != 0)
    {
        Some(failed) => Err(Violation::UnansweredFailure(failed.error_code)),
        None => Ok(Reply::After(after, Frame::new())),
    }
}

fn find_topic(
    catalog: &Catalog,
    request: &ProduceRequest,
    data: &TopicProduceData,
    version: i16,
) -> Result<Arc<Topic>, ResponseError> {
    let topic = if version >= FIRST_WITH_TOPIC_IDS {
        catalog.topic_by_id(data.topic_id).ok_or(ResponseError::UnknownTopicId)?
    } else {
        catalog.topic(&data.name).ok_or(ResponseError::UnknownTopicOrPartition)?
    };
    match request.acks {
        -1..=1 if topic.is_internal() => Err(ResponseError::InvalidTopicException),
        -1..=1 => Ok(topic.clone()),
        _ => Err(ResponseError::InvalidRequiredAcks),
    }
}

fn validate(topic: &Topic, records: Bytes, version: i16, now_ms: i64) -> Result<Bytes, Rejection> {
    let config = &topic.config;
    let rules = Rules {
        max_bytes: config.max_message_bytes,
        allow_zstd: version >= FIRST_WITH_ZSTD,
        require_keys: config.cleanup_compact,
        log_append_time: config.log_append_time,
        now_ms,
        timestamp_before_max_ms: config.timestamp_before_max_ms,
        timestamp_after_max_ms: config.timestamp_after_max_ms,
    };
    batch::validate(records, &rules)
}

fn append(
    broker: &Broker,
    log: &mut Sequencer<'_>,
    valid: &Valid<'_>,
    now_ms: i64,
    answer: &mut PartitionProduceResponse,
) -> Result<(), Rejection> {
    let batch = Batch::parse(&valid.bytes)?;
    answer.log_start_offset = log.queue_start(valid.queue).0;
    if batch.is_transactional() {
        return Err(Rejection {
            message: "Transactions are not supported.".into(),
            ..bare(ResponseError::InvalidTxnState)
        });
    }
    let appended = broker.append(log, valid.queue, batch, now_ms).map_err(|error| {
        let code = match error {
            AppendError::OutOfOrder { .. } => ResponseError::OutOfOrderSequenceNumber,
            AppendError::Fenced { .. } => ResponseError::InvalidProducerEpoch,
            AppendError::TooManyProducers | AppendError::DiskFull => ResponseError::KafkaStorageError,
        };
        Rejection { message: error.to_string(), ..bare(code) }
    })?;
    answer.base_offset = appended.base_offset.0;
    if valid.topic.config.log_append_time {
        answer.log_append_time_ms = appended.timestamp_ms;
    }
    Ok(())
}

fn bare(code: ResponseError) -> Rejection {
    Rejection { code, message: String::new(), record_errors: Vec::new() }
}

#[cold]
fn reject(answer: &mut PartitionProduceResponse, rejection: Rejection, version: i16) {
    answer.error_code = match rejection.code {
        // Clients this old do not know the code, and would not retry.
        ResponseError::KafkaStorageError if version < 4 => ResponseError::NotLeaderOrFollower.code(),
        code => code.code(),
    };
    answer.error_message = (!rejection.message.is_empty()).then(|| rejection.message.into());
    let record_errors = rejection.record_errors.into_iter().map(|(index, message)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(Some(message.into()))
    });
    answer.record_errors = record_errors.collect();
}
