//! One connection's part in a phase: sending on time, and timing the acknowledgements.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use kafka_protocol::messages::{InitProducerIdRequest, MetadataRequest, ProduceRequest};
use tokio::sync::{Semaphore, mpsc};

use super::content::Content;
use super::latency::Latencies;
use super::patience::Patience;
use super::requests::{Identity, Lane, RequestMaker};
use super::{Acks, Phase, Placement};
use crate::client::{ClientError, Connection, Replies, Requests, Sent};

/// The runtime's timers fire up to this late, which would count as the broker's latency.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// What the connections of a phase share.
pub struct Schedule {
    pub phase: Phase,
    pub start: Instant,
    pub connections: usize,
    pub sent_records: AtomicU64,
}

pub struct Producer {
    connection: Connection,
    pub maker: RequestMaker,
    /// Among the connections to all leaders.
    number: usize,
}

struct Flight {
    sent: Sent<ProduceRequest>,
    due: Instant,
    batch_count: usize,
}

impl Producer {
    pub async fn open(
        address: &str,
        placement: &Arc<Placement>,
        content: &Arc<Content>,
        lane: Lane,
        number: usize,
    ) -> Result<Producer, ClientError> {
        let mut connection = Connection::open(&placement.connector, address).await?;
        let identity = if content.shape.idempotent { Some(identify(&mut connection).await?) } else { None };
        let maker = RequestMaker::new(placement.clone(), content.clone(), lane, identity);
        Ok(Producer { connection, maker, number })
    }

    /// Returns once the broker has taken all that was sent, with the latency of each request.
    pub async fn run(&mut self, schedule: &Schedule) -> Result<Latencies, ClientError> {
        let shape = self.maker.content.shape;
        let Connection { requests, replies } = &mut self.connection;
        let (room, (flights, mut landing)) =
            (Semaphore::new(shape.in_flight.into()), mpsc::unbounded_channel());
        let mut latencies = Latencies::default();
        let sending = send(requests, &mut self.maker, self.number, schedule, &room, flights);
        let receiving = async {
            while let Some(Flight { sent, due, batch_count }) = landing.recv().await {
                if shape.acks != Acks::None {
                    acknowledgement(replies, sent, batch_count).await?;
                }
                latencies.record(due.elapsed());
                room.add_permits(1);
            }
            Ok(())
        };
        tokio::try_join!(sending, receiving)?;
        if shape.acks == Acks::None {
            // A broker takes requests in order, so any reply shows that none is left in a socket's buffer.
            self.connection.call(&MetadataRequest::default().with_topics(Some(Vec::new()))).await?;
        }
        Ok(latencies)
    }
}

async fn identify(connection: &mut Connection) -> Result<Identity, ClientError> {
    let request =
        InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
    let mut patience = Patience::default();
    loop {
        let reply = connection.call(&request).await?;
        match ClientError::check(reply.error_code, None, || "get a producer id".into()) {
            Ok(()) => return Ok(Identity { id: reply.producer_id.0, epoch: reply.producer_epoch }),
            Err(failure) => patience.outlast(failure).await?,
        }
    }
}

async fn send(
    requests: &mut Requests,
    maker: &mut RequestMaker,
    number: usize,
    Schedule { phase, start, connections, sent_records }: &Schedule,
    room: &Semaphore,
    flights: mpsc::UnboundedSender<Flight>,
) -> Result<(), ClientError> {
    let records_per_batch = u64::from(maker.content.shape.records_per_batch);
    let records_per_request = records_per_batch * maker.batches_per_request() as u64;
    let mut batches_left = phase.max_batches_each.saturating_mul(maker.lane.partitions.len() as u64);
    // What fell due during a stall is still sent, or the stall would hide its own victims.
    let give_up = *start + phase.duration * if phase.rate.is_some() { 2 } else { 1 };
    for request in 0.. {
        let mut planned = None;
        if let Some(rate) = phase.rate {
            // The connections take turns, so that the requests are evenly spaced.
            let turn = (request * connections + number) as u64;
            let delay = Duration::from_secs_f64((turn * records_per_request) as f64 / rate.get() as f64);
            if delay >= phase.duration {
                break;
            }
            planned = Some(*start + delay);
            sleep_until(*start + delay).await;
        }
        room.acquire().await.expect("it is never closed").forget();
        let now = Instant::now();
        let is_over = now >= give_up || batches_left == 0 || sent_records.load(Relaxed) >= phase.max_records;
        if is_over {
            break;
        }
        let (due, batch_count) =
            (planned.unwrap_or(now), batches_left.min(maker.batches_per_request() as u64));
        batches_left -= batch_count;
        sent_records.fetch_add(batch_count * records_per_batch, Relaxed);
        let batch_count = batch_count as usize;
        let sent = requests.send(&maker.next(batch_count, due)).await?;
        // This fails only if receiving has failed, which ends the phase.
        let _ = flights.send(Flight { sent, due, batch_count });
    }
    Ok(())
}

async fn sleep_until(time: Instant) {
    if time > Instant::now() + TIMER_SLACK {
        tokio::time::sleep_until((time - TIMER_SLACK).into()).await;
    }
    if time > Instant::now() {
        let _ = tokio::task::spawn_blocking(move || std::thread::sleep(time - Instant::now())).await;
    }
}

async fn acknowledgement(
    replies: &mut Replies,
    sent: Sent<ProduceRequest>,
    batch_count: usize,
) -> Result<(), ClientError> {
    let reply = replies.receive(sent).await?;
    let mut answer_count = 0;
    for answer in reply.responses.iter().flat_map(|topic| &topic.partition_responses) {
        let action = || format!("produce to partition {}", answer.index);
        ClientError::check(answer.error_code, answer.error_message.as_ref(), action)?;
        answer_count += 1;
    }
    if answer_count != batch_count {
        return Err(replies.bad(format!("it answers for {answer_count} of {batch_count} batches")));
    }
    Ok(())
}
