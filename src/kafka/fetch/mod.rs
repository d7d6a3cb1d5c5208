//! Fetch: read what the client's partitions have, or wait until they have enough.
//!
//! Every fetch works on a [`Subscription`], which a session keeps from one request to the next.

mod response;
mod sessions;
mod subscription;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_response::NodeEndpoint;
use kafka_protocol::protocol::VersionRange;
use tokio::time::{Instant, sleep_until, timeout_at};

use self::response::{Answer, Response};
pub use self::sessions::Sessions;
use self::subscription::{Pass, Subscription, Survey, TopicKey};
use super::cluster::Address;
use super::partition::is_read_committed;
use super::{Call, Check, Client, Frame, Reply, Violation};
use crate::acl::Kind;
use crate::acl::Operation::{ClusterAction, Read};
use crate::broker::Broker;
use crate::memory::{Records, TICK};
use crate::quotas::Rate;
use crate::store::read::{self, Batches, EmptyBatches, Limits, Reach, Want};
use crate::store::{LogView, Watch};

pub const VERSIONS: VersionRange = VersionRange { min: 4, max: 18 };
pub const CHECK: Check = Check(&[(Read, Kind::Topic), (ClusterAction, Kind::Cluster)]);

const FIRST_WITH_TOPIC_IDS: i16 = 13;
/// A fetch that has records, but too few, rests this many times as long as it took to count them. So however
/// many commits wake it, counting again takes a small part of a thread.
const REST_FACTOR: u32 = 16;
/// Timers are no finer.
const MIN_REST: Duration = Duration::from_millis(1);
const MAX_REST: Duration = Duration::from_millis(500);

pub fn handle(call: Call, request: FetchRequest) -> Result<Reply, Violation> {
    Ok(Reply::Later(Box::pin(fetch(call, request))))
}

async fn fetch(call: Call, request: FetchRequest) -> Result<Frame, Violation> {
    let broker = call.broker();
    let uses_ids = call.version >= FIRST_WITH_TOPIC_IDS;
    let mut response = match is_read_committed(request.isolation_level) {
        Ok(is_read_committed) => Response { is_read_committed, ..Response::default() },
        Err(error) => return refusal(&request, uses_ids, error).encode(call.version, call.correlation_id),
    };
    match call.client.service.fetch_sessions.open(broker, call.client.principal(), &request, uses_ids).await {
        Ok((session_id, mut lease, refused)) => {
            let subscription = &mut *lease.subscription;
            let wait_ms = if refused.is_empty() { request.max_wait_ms.max(0) } else { 0 };
            let deadline = Instant::now() + Duration::from_millis(wait_ms as u64);
            let limits = Limits {
                min_bytes: request.min_bytes.max(0) as usize,
                max_bytes: call.max_fetch_bytes().min(request.max_bytes.max(0) as usize),
                empty_batches: empty_batches(&call),
            };
            drop(request);
            response.session_id = session_id;
            response.answers = poll(&call, subscription, limits, deadline).await;
            response.answers.extend(refused);
            if response.answers.iter().any(Answer::mistakes_leader) {
                // A replica knows the addresses.
                name_leaders(&call, &mut response, !subscription.is_from_replica);
            }
        }
        Err(error) => response.error_code = error.code(),
    }
    let parts = response.answers.iter().flat_map(|answer| &answer.records);
    let bytes = parts.map(Bytes::len).sum();
    response.throttle_time_ms = call.spend(Rate::Fetch, || bytes);
    broker.traffic.fetched_bytes.inc_by(bytes as u64);
    response.encode(call.version, call.correlation_id)
}

#[cold]
fn name_leaders(call: &Call, response: &mut Response, tells_addresses: bool) {
    let call = Call { routing: call.broker().routing(), ..call.clone() };
    for answer in response.answers.iter_mut().filter(|it| it.mistakes_leader()) {
        let found = call.broker().read_catalog(|catalog| {
            let topic = match &answer.topic {
                TopicKey::Name(name) => catalog.topic(name),
                TopicKey::Id(id) => catalog.topic_by_id(*id),
            };
            call.leader_of(catalog, topic?.queue(answer.index)?)
        });
        let Some((Address { id, host, port, rack }, epoch)) = found.value else { continue };
        answer.leader = Some((id, epoch));
        if tells_addresses && response.addresses.iter().all(|it| it.node_id != id) {
            let node = NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port);
            response.addresses.push(node.with_rack(rack));
        }
    }
}

/// Versions that name topics repeat the error for each partition, since the oldest have no other place for it.
fn refusal(request: &FetchRequest, uses_ids: bool, error: ResponseError) -> Response {
    let named = request.topics.iter().filter(|_| !uses_ids);
    let answers =
        named.flat_map(|topic| Answer::refusals(TopicKey::Name(topic.topic.as_str().into()), topic, error));
    Response {
        error_code: error.code(),
        session_id: request.session_id,
        answers: answers.collect(),
        ..Response::default()
    }
}

/// We keep more empty batches than Kafka does, so we serve fewer of them. kafka-go takes the second in a row
/// for a record, and goes back to offset 1 when a reply holds nothing else.
fn empty_batches(call: &Call) -> EmptyBatches {
    if call.client_id.contains("segmentio/kafka-go") {
        EmptyBatches::None
    } else {
        EmptyBatches::LastOfEachRow
    }
}

async fn poll(
    call: &Call,
    subscription: &mut Subscription,
    limits: Limits,
    mut deadline: Instant,
) -> Vec<Answer> {
    let (broker, client, mut survey) = (call.broker(), &call.client, Survey::default());
    subscription.follow_rights(call.client.rights());
    loop {
        let started_at = Instant::now();
        let Pass { log, wants, is_urgent } =
            subscription.look(call, &mut survey, broker.clock.wall_ms()).await;
        let is_due = is_urgent || subscription.is_empty() || deadline <= started_at;
        let min_bytes = if is_due { 0 } else { limits.min_bytes };
        let Ok(batches) = read(&client.records, log, wants, Limits { min_bytes, ..limits }).await else {
            continue;
        };
        if let Some(batches) = batches {
            broker.store.committed(survey.after).await;
            return subscription.answer(survey, batches);
        }
        let Some(watch) = subscription.prepare_to_wait() else {
            survey = Survey::default();
            continue;
        };
        if survey.has_records() {
            let rest = (started_at.elapsed() * REST_FACTOR).min(MAX_REST);
            if rest >= MIN_REST {
                sleep_until(deadline.min(started_at + rest)).await;
            }
        }
        tokio::select! {
            biased;
            () = wait(client, &watch, &mut deadline) => {}
            () = broker.deposed() => {
                subscription.activate_all();
                (survey, deadline) = (Survey::default(), Instant::now());
            }
        }
    }
}

/// One that waits with a share of memory gives it up for others, by answering early.
async fn wait(client: &Client, watch: &Watch, deadline: &mut Instant) {
    while timeout_at(next_look(client, *deadline), watch.changed()).await.is_err()
        && Instant::now() < *deadline
    {
        if client.work.patience().is_some() {
            *deadline = Instant::now();
            break;
        }
    }
}

fn next_look(client: &Client, deadline: Instant) -> Instant {
    if client.work.bytes() > 0 { deadline.min(Instant::now() + 2 * TICK) } else { deadline }
}

/// A first batch was larger than the room that had been made. There will be room for it next time.
struct NoRoom;

/// Reads on this thread if all of it is in memory and there is little of it.
async fn read(
    memory: &Records,
    log: Arc<LogView>,
    wants: Vec<Want>,
    mut limits: Limits,
) -> Result<Option<Vec<Batches>>, NoRoom> {
    let size = |read: &Option<Vec<Batches>>| read.iter().flatten().map(|batches| batches.bytes).sum();
    if let Ok(batches) = read::read(&log, &wants, limits, Reach::Memory)
        && memory.keep(size(&batches))
    {
        return Ok(batches);
    }
    let wanted_bytes = wants.iter().map(|want| want.max_bytes).sum::<usize>().min(limits.max_bytes);
    if let Some(max_bytes) = memory.reserve(wanted_bytes.min(read::MAX_READ_BYTES)).await {
        limits.max_bytes = max_bytes;
    }
    let batches = Broker::off_runtime(move || read_from_disk(log, wants, limits)).await;
    memory.keep(size(&batches)).then_some(batches).ok_or(NoRoom)
}

fn read_from_disk(log: Arc<LogView>, wants: Vec<Want>, limits: Limits) -> Option<Vec<Batches>> {
    let batches = read::read(&log, &wants, limits, Reach::Disk)
        .expect("a read that may use the disk does not ask for it")?;
    let ahead = read::wants_ahead(&log, wants, &batches);
    if !ahead.is_empty() {
        // The reply does not wait for it. The pool serves in order, so a client cannot pile these up.
        tokio::task::spawn_blocking(move || read::read_ahead(&log, &ahead));
    }
    Some(batches)
}
