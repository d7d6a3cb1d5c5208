//! Produce: validate each batch on the connection's task, then append all of them under one lock.
//!
//! A request with much to decompress or recompress is validated off the runtime, and holds back those behind it.

mod admission;
mod destination;
mod replication;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TransactionalId};
use kafka_protocol::protocol::VersionRange;

use self::admission::Admission;
use self::destination::{check_still_open, find_destination, validate};
use super::call::TURN_BYTES;
use super::refusals::Refusals;
use super::reply::encode;
use super::{Call, Check, Frame, Reply, Violation};
use crate::acl::Operation::Write;
use crate::acl::{Kind, Resource};
use crate::batch::{self, Batch, Marks, Rejection};
use crate::broker::transactions::{Clearance, Inquiry};
use crate::broker::{AppendError, Appended, Broker, Pending, Sequencer};
use crate::catalog::Destination;
use crate::quotas::Rate;
use crate::store::{Notes, Position, QueueId};

pub const VERSIONS: VersionRange = VersionRange { min: 3, max: 13 };
pub const CHECK: Check = Check(&[(Write, Kind::Topic), (Write, Kind::TransactionalId)]);

const ACKS_ALL: i16 = -1;
const FIRST_WITH_ZSTD: i16 = 7;
/// The most that all the batches of one request may decompress to. Those beyond it are too large.
const MAX_REQUEST_DECOMPRESSED_BYTES: usize = 1 << 30;
/// How many faulty records one reply names. A hundred can come of a hundred bytes.
const MAX_NAMED_RECORDS: usize = 1000;

/// A batch for a queue that exists, and where its answer goes.
struct Offer {
    topic_number: usize,
    answer_number: usize,
    queue: QueueId,
    /// Emptied if they turn out not to be one batch.
    bytes: Bytes,
    marks: Marks,
    /// Its own among those of the request.
    key_hashes: Range<usize>,
}

/// A request on its way to the log.
struct Production {
    call: Call,
    acks: i16,
    timeout_ms: i32,
    transactional_id: Option<TransactionalId>,
    clearance: Option<Clearance>,
    now_ms: i64,
    topics: Pending<Vec<Result<Destination, Rejection>>>,
    offers: Vec<Offer>,
    key_hashes: Vec<u32>,
    /// How many of the offers have been validated. One that failed has an error in its answer.
    validated: usize,
    /// By how much the batches have grown in being compressed anew.
    grown_bytes: usize,
    named_records: usize,
    response: ProduceResponse,
}

pub fn handle(call: Call, request: ProduceRequest) -> Result<Reply, Violation> {
    let mut production = Production::new(call, request);
    let spent_bytes = production.validate(TURN_BYTES, false);
    if spent_bytes > 0 {
        production.call.client.turn_bytes.fetch_add(spent_bytes, Relaxed);
    }
    if production.validated == production.offers.len() {
        return production.finish_when_cleared();
    }
    production.call.afford_waiting()?;
    let broker = production.call.client.service.broker.clone();
    Ok(Reply::Writing(Box::pin(async move {
        let turn = production.call.client.in_slow_lane(broker.memory.decompressors.acquire()).await;
        let production = Broker::off_runtime(move || {
            production.validate(MAX_REQUEST_DECOMPRESSED_BYTES - spent_bytes, true);
            production
        })
        .await;
        let production = tokio::select! {
            biased;
            () = broker.store.room() => production,
            () = broker.unable_to_commit() => production.in_present_cluster(),
        };
        let reply = production.finish_when_cleared()?;
        drop(turn);
        reply.finish(&broker.store).await
    })))
}

impl Production {
    fn new(call: Call, mut request: ProduceRequest) -> Self {
        request.topic_data.retain(|data| !data.partition_data.is_empty());
        let now_ms = call.broker().clock.wall_ms();
        let topics = call.broker().read_catalog(|catalog| {
            let find = |data| find_destination(&call, catalog, &request, data);
            request.topic_data.iter().map(find).collect::<Vec<_>>()
        });
        let garbled = request.topic_data.iter().zip(&topics.value).find_map(|(data, topic)| {
            data.partition_data.iter().find_map(|partition| {
                let exists = topic.as_ref().is_ok_and(|it| it.topic.queue(partition.index).is_some());
                batch::check_start(partition.records.as_ref()?, exists && call.version < FIRST_WITH_ZSTD)
                    .err()
            })
        });
        let refusal = garbled.or_else(|| check_transactional_id(&call, &mut request).err().map(bare));
        let (mut offers, mut response) = (Vec::new(), ProduceResponse::default());
        for (topic_number, (data, topic)) in request.topic_data.into_iter().zip(&topics.value).enumerate() {
            let mut answers = Vec::with_capacity(data.partition_data.len());
            for (answer_number, partition) in data.partition_data.into_iter().enumerate() {
                let mut answer =
                    PartitionProduceResponse::default().with_index(partition.index).with_base_offset(-1);
                match (&refusal, topic.as_ref().map(|it| it.topic.queue(partition.index))) {
                    (Some(rejection), _) => reject(&mut answer, rejection.clone(), call.version),
                    (_, Ok(Some(queue))) => {
                        let bytes = partition.records.unwrap_or_default();
                        offers.push(Offer {
                            topic_number,
                            answer_number,
                            queue,
                            bytes,
                            marks: Marks::NONE,
                            key_hashes: 0..0,
                        });
                    }
                    (_, Ok(None)) => {
                        reject(&mut answer, bare(ResponseError::UnknownTopicOrPartition), call.version)
                    }
                    (_, Err(rejection)) => reject(&mut answer, rejection.clone(), call.version),
                }
                answers.push(answer);
            }
            let named = TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
            response.responses.push(named.with_partition_responses(answers));
        }
        Self {
            call,
            acks: request.acks,
            timeout_ms: request.timeout_ms,
            transactional_id: request.transactional_id,
            clearance: None,
            now_ms,
            topics,
            offers,
            key_hashes: Vec::new(),
            validated: 0,
            grown_bytes: 0,
            named_records: 0,
            response,
        }
    }

    /// Makes the checks that need no lock, and returns how much of the allowance for decompression it spent.
    /// Unless this is the last chance, it stops at a batch that may have failed for want of allowance.
    fn validate(&mut self, allowance_bytes: usize, is_last_chance: bool) -> usize {
        let (mut left_bytes, max_batch_bytes) =
            (allowance_bytes, self.call.broker().memory.max_decompressed_bytes());
        for offer in &mut self.offers[self.validated..] {
            let destination = offer.destination(&self.topics.value);
            let rules = destination::rules(destination, self.call.version, self.now_ms, is_last_chance);
            let spent_bytes = allowance_bytes - left_bytes;
            let first_hash = self.key_hashes.len();
            let limit_bytes = left_bytes.min(max_batch_bytes.saturating_sub(self.grown_bytes));
            let mut unused_bytes = limit_bytes;
            let outcome = validate(offer.bytes.clone(), &rules, &mut unused_bytes, &mut self.key_hashes);
            left_bytes -= limit_bytes - unused_bytes;
            match outcome {
                Ok(accepted) => {
                    self.grown_bytes += accepted.0.len().saturating_sub(offer.bytes.len());
                    (offer.bytes, offer.marks) = accepted;
                    offer.key_hashes = first_hash..self.key_hashes.len();
                }
                Err(_) if unused_bytes == 0 && !is_last_chance => return spent_bytes,
                Err(mut rejection) => {
                    rejection.record_errors.truncate(MAX_NAMED_RECORDS - self.named_records);
                    self.named_records += rejection.record_errors.len();
                    reject(offer.answer(&mut self.response), rejection, self.call.version);
                    if !batch::is_framed(&offer.bytes, &rules) {
                        offer.bytes.clear();
                    }
                }
            }
            self.validated += 1;
        }
        allowance_bytes - left_bytes
    }

    fn in_present_cluster(mut self) -> Self {
        self.call.routing = self.call.broker().routing();
        self
    }

    /// A transaction's first batches here may need the word of a coordinator on another set.
    fn finish_when_cleared(mut self) -> Result<Reply, Violation> {
        let Some(inquiry) = self.inquiry() else { return self.finish() };
        self.call.afford_waiting()?;
        let broker = self.call.client.service.broker.clone();
        Ok(Reply::Writing(Box::pin(async move {
            self.clearance = self.call.client.in_slow_lane(broker.clear(inquiry)).await;
            self.in_present_cluster().finish()?.finish(&broker.store).await
        })))
    }

    fn inquiry(&mut self) -> Option<Inquiry> {
        if self.call.routing.is_alone() || self.transactional_id.is_none() {
            return None;
        }
        self.turn_away();
        let sender = (self.transactional_id.as_ref().map(|id| id.as_str()), self.call.version);
        Admission::inquiry(self.call.broker(), sender, batches_of(&self.offers), self.now_ms)
    }

    fn finish(mut self) -> Result<Reply, Violation> {
        if self.call.routing.is_alone() {
            return self.append().map(|(end, frame)| Reply::After(end, frame));
        }
        self.turn_away();
        self.append().map(|(end, frame)| self.await_replicas(end, frame))
    }

    fn append(&mut self) -> Result<(Position, Frame), Violation> {
        let Self { call, topics, response, now_ms, .. } = self;
        let mut refusals = call.client.refusals.lock();
        let mut log = call.broker().store.lock();
        let catalog_changed = log.changed_at(QueueId::CATALOG) != topics.after;
        let sender = (self.transactional_id.as_ref().map(|id| id.as_str()), call.version);
        let admission = Admission::begin(
            call.broker(),
            &mut log,
            sender,
            batches_of(&self.offers),
            (self.clearance.as_ref(), *now_ms),
        );
        for offer in &self.offers {
            let (topic, answer) = (&offer.destination(&topics.value).topic, offer.answer(response));
            if let Err(error) = admit(&admission, &log, &mut refusals, offer) {
                reject(answer, bare(error), call.version);
                // Kafka finds this one while appending, and so tells the partition's start.
                if error != ResponseError::OutOfOrderSequenceNumber {
                    continue;
                }
            }
            if catalog_changed && let Err(rejection) = check_still_open(&log.machine().catalog, topic) {
                if rejection.code == ResponseError::NotLeaderOrFollower
                    && let Ok(batch) = Batch::parse(&offer.bytes)
                {
                    refusals.note(offer.queue, batch);
                }
                reject(answer, rejection, call.version);
                continue;
            }
            if answer.error_code == 0 {
                match append(call.broker(), &mut log, &mut refusals, (offer, &self.key_hashes), *now_ms) {
                    Ok(appended) => {
                        answer.base_offset = appended.base_offset.0;
                        if topic.config.log_append_time || appended.is_duplicate {
                            answer.log_append_time_ms = appended.timestamp_ms;
                        }
                    }
                    Err(rejection) => reject(answer, rejection, call.version),
                }
            }
            if !offer.bytes.is_empty() && tells_log_start(answer.error_code) {
                answer.log_start_offset = log.queue_start(offer.queue).0;
            }
        }
        let after = log.end();
        drop(log);
        refusals.check_bound()?;
        let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let errors = answers.filter_map(|answer| ResponseError::try_from_code(answer.error_code));
        errors.for_each(|error| call.broker().traffic.note_refused_batch(error));
        response.throttle_time_ms = call.spend(Rate::Produce, || call.frame_bytes);

        if self.acks != 0 {
            return Ok((after, encode(response, call.version, call.correlation_id)?));
        }
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        match answers.find(|answer| answer.error_code != 0) {
            Some(failed) => Err(Violation::UnansweredFailure(failed.error_code)),
            None => Ok((after, Frame::new())),
        }
    }
}

impl Offer {
    fn destination<'a>(&self, topics: &'a [Result<Destination, Rejection>]) -> &'a Destination {
        topics[self.topic_number].as_ref().expect("an offer's topic was found")
    }

    fn answer<'a>(&self, response: &'a mut ProduceResponse) -> &'a mut PartitionProduceResponse {
        &mut response.responses[self.topic_number].partition_responses[self.answer_number]
    }
}

fn batches_of(offers: &[Offer]) -> impl Iterator<Item = (QueueId, Batch<'_>)> + Clone {
    offers.iter().filter_map(|offer| Some((offer.queue, Batch::parse(&offer.bytes).ok()?)))
}

/// An id that the client may not use is dropped, and without one no transactional batch is admitted.
fn check_transactional_id(call: &Call, request: &mut ProduceRequest) -> Result<(), ResponseError> {
    let denied = request.transactional_id.take_if(|id| !call.has_right(Write, Resource::TransactionalId(id)));
    let Some(id) = denied else { return Ok(()) };
    let mut sent =
        request.topic_data.iter().flat_map(|topic| &topic.partition_data).flat_map(|it| &it.records);
    if sent.any(|bytes| Batch::parse(bytes).is_ok_and(|batch| batch.is_transactional())) {
        call.require(Write, Resource::TransactionalId(&id))?;
    }
    Ok(())
}

fn admit(
    admission: &Result<Option<Admission<'_>>, ResponseError>,
    log: &Sequencer<'_>,
    refusals: &mut Refusals,
    offer: &Offer,
) -> Result<(), ResponseError> {
    let Some(admission) = admission.as_ref().map_err(|error| *error)? else { return Ok(()) };
    let Ok(batch) = Batch::parse(&offer.bytes) else { return Ok(()) };
    admission.admit(log, offer.queue, batch).inspect_err(|error| {
        if *error == ResponseError::NotEnoughReplicas {
            refusals.note(offer.queue, batch);
        }
    })
}

fn append(
    broker: &Broker,
    log: &mut Sequencer<'_>,
    refusals: &mut Refusals,
    (offer, key_hashes): (&Offer, &[u32]),
    now_ms: i64,
) -> Result<Appended, Rejection> {
    let batch = Batch::parse(&offer.bytes)?;
    if let Some(sequence) = refusals.overtaken(log, offer.queue, batch) {
        return Err(Rejection {
            message: format!("The batch at sequence {sequence} was refused, and must be sent again first."),
            ..bare(ResponseError::KafkaStorageError)
        });
    }
    let notes = Notes { marks: offer.marks, key_hashes: &key_hashes[offer.key_hashes.clone()] };
    broker.append(log, offer.queue, batch, notes, now_ms).map_err(|error| {
        let code = match error {
            AppendError::OutOfOrder { .. } => ResponseError::OutOfOrderSequenceNumber,
            AppendError::Fenced { .. } => ResponseError::InvalidProducerEpoch,
            AppendError::NotTransactional => ResponseError::InvalidTxnState,
            AppendError::TooManyProducers | AppendError::DiskFull => {
                refusals.note(offer.queue, batch);
                ResponseError::KafkaStorageError
            }
        };
        Rejection { message: error.to_string(), ..bare(code) }
    })
}

/// Whether Kafka gives the partition's start with this outcome of an append.
fn tells_log_start(error_code: i16) -> bool {
    use ResponseError::{CorruptMessage, KafkaStorageError, MessageTooLarge, NotLeaderOrFollower};
    error_code == 0
        || [CorruptMessage, KafkaStorageError, MessageTooLarge, NotLeaderOrFollower]
            .iter()
            .all(|error| error.code() != error_code)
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
