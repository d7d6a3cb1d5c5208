//! ShareFetch: takes the acknowledgements that it carries, then acquires records, or waits until it can.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError::{
    InvalidRequest, ShareSessionLimitReached, TopicAuthorizationFailed, UnknownServerError,
};
use kafka_protocol::protocol::VersionRange;

use super::acknowledgements::{Outcomes, acknowledge, authorize, turn_away};
use super::decoding::ShareFetchRequest;
use super::encoder::Encoder;
use crate::acl::Kind;
use crate::acl::Operation::Read;
use crate::broker::Pending;
use crate::broker::shares::{CLOSING_EPOCH, Delivery, OPENING_EPOCH, PartitionKey, Poll, Served, Turn};
use crate::kafka::{Call, Check, Frame, Reply, Violation};
use crate::quotas::Rate;
use crate::shares::{Ask, Refusal};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 2 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Read, Kind::Topic)]);

const BATCH_OPTIMIZED: i8 = 0;
const RECORD_LIMIT: i8 = 1;

#[derive(Default)]
struct Response {
    lock_duration_ms: i32,
    partitions: IndexMap<PartitionKey, Answer, RandomState>,
}

#[derive(Default)]
struct Answer {
    delivery: Delivery,
    fetch_error: Option<Refusal>,
    acknowledge_error: Option<Refusal>,
}

pub fn handle(call: Call, request: ShareFetchRequest) -> Result<Reply, Violation> {
    Ok(Reply::Later(Box::pin(async move { encode(serve(&call, request).await, &call) })))
}

async fn serve(call: &Call, request: ShareFetchRequest) -> Result<Response, Refusal> {
    let (broker, poll) = (&call.client.service.broker, poll_of(call, &request));
    check(&request)?;
    if !call.routing.is_master() {
        return elsewhere(call, &request);
    }
    let turn = take_turn(call, &request);
    if matches!(turn, Err(Refusal(ShareSessionLimitReached, _))) {
        // Clients try again at once.
        tokio::time::sleep(poll.max_wait).await;
    }
    let turn = turn?;
    let acknowledged = take_acknowledgements(call, &turn, &request);
    let (is_closing, is_renewal) = (request.sender.session_epoch == CLOSING_EPOCH, request.is_renewal);
    let is_mode_known = [BATCH_OPTIMIZED, RECORD_LIMIT].contains(&request.acquire_mode);
    drop(request);
    let served = if is_closing {
        broker.close_share_session(&turn.session).map(|()| Ok(Served::default()))
    } else if is_renewal {
        Pending::now(Ok(Served::default()))
    } else if is_mode_known {
        broker.poll_shares(&turn, call.client.rights(), &call.client.records, poll).await
    } else {
        Pending::now(Err(Refusal(UnknownServerError, "There is no such mode of acquiring.")))
    };
    broker.store.committed(acknowledged.after.max(served.after)).await;

    let lock_duration_ms = broker.share_rules(&turn.session.holder.group).lock_duration_ms;
    let mut response = Response { lock_duration_ms, ..Response::default() };
    let served = served.value?;
    let is_denied = |outcome: &Result<_, _>| matches!(outcome, Err(Refusal(TopicAuthorizationFailed, _)));
    if let Some(((topic_id, _), _)) = served.iter().find(|(_, outcome)| is_denied(outcome)) {
        // Asked again, so that the denial is logged.
        let _ = authorize(call, *topic_id);
    }
    for (key, outcome) in served {
        let answer = response.partitions.entry(key).or_default();
        (answer.fetch_error, answer.delivery) =
            (outcome.as_ref().err().copied(), outcome.unwrap_or_default());
    }
    for (key, outcome) in acknowledged.value {
        response.partitions.entry(key).or_default().acknowledge_error = outcome.err();
    }
    Ok(response)
}

fn elsewhere(call: &Call, request: &ShareFetchRequest) -> Result<Response, Refusal> {
    request.sender.holder(call)?;
    let topics = request.topics.iter();
    let named =
        topics.flat_map(|topic| topic.partitions.iter().map(|it| ((topic.topic_id, it.partition_index), it)));
    let answers = turn_away(named.clone().map(|(key, _)| key))?.into_iter().zip(named).map(
        |((key, outcome), (_, asked))| {
            let acknowledge_error = outcome.err().filter(|_| !asked.acknowledgement_batches.is_empty());
            (key, Answer { fetch_error: outcome.err(), acknowledge_error, ..Answer::default() })
        },
    );
    Ok(Response { partitions: answers.collect(), ..Response::default() })
}

fn poll_of(call: &Call, request: &ShareFetchRequest) -> Poll {
    Poll {
        ask: Ask {
            max_records: request.max_records.into(),
            lot_records: request.batch_size.into(),
            is_strict: request.acquire_mode == RECORD_LIMIT,
        },
        min_bytes: request.min_bytes.max(0) as usize,
        max_bytes: usize::try_from(request.max_bytes).ok().map(|it| it.min(call.max_fetch_bytes())),
        max_wait: Duration::from_millis(request.max_wait_ms.max(0) as u64),
    }
}

fn has_acknowledgements(request: &ShareFetchRequest) -> bool {
    let mut partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    partitions.any(|partition| !partition.acknowledgement_batches.is_empty())
}

/// Opens or continues the session, and brings its partitions up to date.
fn take_turn(call: &Call, request: &ShareFetchRequest) -> Result<Turn, Refusal> {
    let (broker, holder, epoch) = (call.broker(), request.sender.holder(call)?, request.sender.session_epoch);
    let turn = match epoch {
        OPENING_EPOCH if has_acknowledgements(request) => {
            return Err(Refusal(
                InvalidRequest,
                "A request that opens a session cannot acknowledge records.",
            ));
        }
        OPENING_EPOCH => {
            broker.open_share_session(holder).inspect(|turn| call.client.adopt(&turn.session))?
        }
        CLOSING_EPOCH => return broker.continue_share_session(&holder, epoch),
        _ => broker.continue_share_session(&holder, epoch)?,
    };
    let added = (request.topics.iter()).flat_map(|topic| {
        topic.partitions.iter().map(|partition| (topic.topic_id, partition.partition_index))
    });
    let forgotten = (request.forgotten.iter().filter(|_| epoch != OPENING_EPOCH))
        .flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index)));
    // The client will open another, so this one must not keep its partitions.
    turn.update(added, forgotten).inspect_err(|_| _ = broker.close_share_session(&turn.session))?;
    Ok(turn)
}

fn check(request: &ShareFetchRequest) -> Result<(), Refusal> {
    let limits = [request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records];
    if request.is_renewal && limits != [0; 4] {
        Err(Refusal(InvalidRequest, "A request that renews locks fetches nothing, so its limits must be 0."))
    } else {
        Ok(())
    }
}

fn take_acknowledgements(call: &Call, turn: &Turn, request: &ShareFetchRequest) -> Pending<Outcomes> {
    if !has_acknowledgements(request) {
        return Pending::now(Vec::new());
    }
    let partitions = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| {
            let batches = partition.acknowledgement_batches.iter();
            let batches = batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
            ((topic.topic_id, partition.partition_index), batches)
        })
    });
    acknowledge(call, &turn.session.holder, request.is_renewal, true, partitions)
}

fn encode(outcome: Result<Response, Refusal>, call: &Call) -> Result<Frame, Violation> {
    let answers = outcome.iter().flat_map(|response| response.partitions.values());
    let bytes = answers.flat_map(|answer| &answer.delivery.records).map(Bytes::len).sum();
    let mut out = Encoder::throttled(call.correlation_id, call.spend(Rate::Fetch, || bytes));
    call.broker().traffic.fetched_bytes.inc_by(bytes as u64);
    out.error(outcome.as_ref().err().copied());
    let response = outcome.unwrap_or_default();
    out.fields.put_i32(response.lock_duration_ms);
    out.partitions(response.partitions, |out, answer| {
        out.error(answer.fetch_error);
        out.error(answer.acknowledge_error);
        out.no_new_leader(answer.fetch_error.or(answer.acknowledge_error));
        out.records(answer.delivery.records);
        out.each(answer.delivery.acquired.into_iter(), |out, acquired| {
            out.fields.put_i64(acquired.offsets.start.0);
            out.fields.put_i64(acquired.offsets.end.0 - 1);
            out.fields.put_i16(acquired.deliveries.into());
        });
    });
    out.finish()
}
