//! The producers of every benchmark: 4 idempotent connections, each with 5 requests in flight.
//!
//! Each connection owns a quarter of every topic, and every request holds one 1 KiB batch for each of its
//! partitions. So topics are interleaved throughout the log, and all partitions end at the same offset.
//! A request is encoded once and then patched in place.

use std::io::Write;
use std::net::TcpStream;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use kafka_protocol::messages::{InitProducerIdRequest, ProduceResponse};
use trunkline::unstable::batch::{Builder, reissue};

use crate::harness::{Broker, Topic, produce_request};
use crate::wire::{self, Replies};

pub const BATCH_BYTES: usize = 1024;
const VALUE_BYTES: usize = 954;
const CONNECTIONS: i32 = 4;
const IN_FLIGHT: usize = 5;

/// The label ends a batch's one value, which only the count of headers follows.
pub const LABEL_AT: usize = BATCH_BYTES - 1 - size_of::<u128>();

/// A topic, and how far the load has written each of its partitions.
pub struct Stream {
    pub topic: Topic,
    pub partitions: i32,
    pub end_offset: i64,
}

impl Stream {
    pub fn create(broker: &Broker, partitions: i32, configs: &[(&str, &str)]) -> Stream {
        Stream { topic: Topic::create(&mut broker.connect(), partitions, configs), partitions, end_offset: 0 }
    }

    pub fn written_bytes(&self) -> u64 {
        self.partitions as u64 * self.end_offset as u64 * BATCH_BYTES as u64
    }

    /// What tells the record at this place from every other.
    pub fn label(&self, partition: i32, offset: i64) -> [u8; 16] {
        (self.topic.id.as_u128() ^ ((partition as u128) << 64 | offset as u128)).to_be_bytes()
    }
}

/// One acknowledged request.
pub struct Ack {
    /// When it should have been sent, so that a stall counts against every request that it holds up.
    pub due: Instant,
    pub latency: Duration,
}

/// Writes about `bytes` to new streams as fast as the broker takes them, and returns the bytes a second.
pub fn flat_out(broker: &Broker, streams: &mut [Stream], bytes: u64) -> f64 {
    let acks = produce(broker, streams, bytes, |_| Instant::now());
    let first = acks.iter().map(|ack| ack.due).min().unwrap();
    let last = acks.iter().map(|ack| ack.due + ack.latency).max().unwrap();
    streams.iter().map(Stream::written_bytes).sum::<u64>() as f64 / (last - first).as_secs_f64()
}

/// Writes to new streams at even intervals from `start` to `end`.
pub fn steady(
    broker: &Broker,
    streams: &mut [Stream],
    bytes_a_second: f64,
    start: Instant,
    end: Instant,
) -> Vec<Ack> {
    let bytes = (bytes_a_second * (end - start).as_secs_f64()) as u64;
    produce(broker, streams, bytes, |share_sent| start + (end - start).mul_f64(share_sent))
}

pub fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}

/// `due` gives a request's time from the share of all requests that come before it.
fn produce(
    broker: &Broker,
    streams: &mut [Stream],
    bytes: u64,
    due: impl Fn(f64) -> Instant + Sync,
) -> Vec<Ack> {
    let partitions: u64 = streams.iter().map(|stream| stream.partitions as u64).sum();
    let end_offset = bytes.div_ceil(partitions * BATCH_BYTES as u64) as i64;
    let producers: Vec<_> = (0..CONNECTIONS).map(|number| Producer::new(broker, streams, number)).collect();
    let acks = thread::scope(|scope| {
        let threads: Vec<_> =
            producers.into_iter().map(|producer| scope.spawn(|| producer.run(end_offset, &due))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    streams.iter_mut().for_each(|stream| stream.end_offset = end_offset);
    acks
}

/// A batch's place in the frame, and the partition that it goes to.
struct Slot<'a> {
    at: usize,
    stream: &'a Stream,
    partition: i32,
}

struct Producer<'a> {
    number: i32,
    socket: TcpStream,
    replies: Replies,
    frame: Vec<u8>,
    slots: Vec<Slot<'a>>,
}

impl<'a> Producer<'a> {
    fn new(broker: &Broker, streams: &'a [Stream], number: i32) -> Self {
        let identity =
            broker.connect().call(4, &InitProducerIdRequest::default().with_transactional_id(None));
        assert_eq!(identity.error_code, 0);
        let mut random = fastrand::Rng::with_seed(number as u64);
        let mut batches = Vec::new();
        for stream in streams {
            let bound = |number| stream.partitions * number / CONNECTIONS;
            for partition in bound(number)..bound(number + 1) {
                let mut value = [0; VALUE_BYTES];
                random.fill(&mut value);
                let mut builder =
                    Builder::new(0).producer(identity.producer_id.0, identity.producer_epoch, 0);
                builder.push(None, Some(&value));
                assert_eq!(builder.size_bytes(), BATCH_BYTES);
                batches.push((stream, partition, builder.finish()));
            }
        }
        let frame = wire::frame(&produce_request(
            batches.iter().map(|(stream, partition, batch)| (&*stream.topic.name, *partition, batch.clone())),
        ));
        let mut end = 0;
        let slots = batches.iter().map(|&(stream, partition, ref batch)| {
            let at = end + frame[end..].windows(BATCH_BYTES).position(|bytes| bytes == batch).unwrap();
            end = at + BATCH_BYTES;
            Slot { at, stream, partition }
        });
        let (socket, replies) = wire::connect(broker);
        Producer { number, socket, replies, slots: slots.collect(), frame }
    }

    fn run(self, end_offset: i64, due: &impl Fn(f64) -> Instant) -> Vec<Ack> {
        let Producer { number, mut socket, mut replies, mut frame, slots } = self;
        // The receiving thread holds one more, while it waits for that one's reply.
        let (announce, announced) = sync_channel::<(i64, Instant)>(IN_FLIGHT - 1);
        let batches = slots.len();
        let receiver = thread::spawn(move || {
            let acks = announced.into_iter().map(|(offset, due)| {
                let reply: ProduceResponse = replies.receive();
                let latency = due.elapsed();
                check(&reply, batches, offset);
                Ack { due, latency }
            });
            acks.collect()
        });
        for offset in 0..end_offset {
            let due = due((offset as f64 + f64::from(number) / f64::from(CONNECTIONS)) / end_offset as f64);
            patch(&mut frame, &slots, offset);
            sleep_until(due);
            announce.send((offset, due)).unwrap();
            socket.write_all(&frame).unwrap();
        }
        drop(announce);
        receiver.join().unwrap()
    }
}

fn patch(frame: &mut [u8], slots: &[Slot<'_>], offset: i64) {
    let now_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    for slot in slots {
        let batch = &mut frame[slot.at..][..BATCH_BYTES];
        let label = slot.stream.label(slot.partition, offset);
        batch[LABEL_AT..][..label.len()].copy_from_slice(&label);
        // Last, because it redoes the checksum.
        reissue(batch, offset as i32, now_ms);
    }
}

fn check(reply: &ProduceResponse, batches: usize, offset: i64) {
    let results = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
    assert_eq!(results.clone().count(), batches);
    results.for_each(|result| assert_eq!((result.error_code, result.base_offset), (0, offset), "{result:?}"));
}
