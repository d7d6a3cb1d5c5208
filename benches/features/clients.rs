//! Producers and a consumer that take little of the processor that they share with the broker.

use std::io::Write;
use std::thread;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use kafka_protocol::messages::ProduceResponse;
use trunkline::unstable::batch::{Record, take_batch};

use crate::harness::{Broker, Topic, fetched};
use crate::wire;

const CONNECTIONS: u64 = 4;
const IN_FLIGHT: u64 = 5;

pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A request with one batch for each of some partitions.
pub fn request(topic: &Topic, batches: impl IntoIterator<Item = (i32, Vec<u8>)>) -> Bytes {
    wire::frame(&topic.produce(batches)).into()
}

/// Sends requests as fast as the broker takes them.
pub fn produce(broker: &Broker, requests: u64, request: impl Fn(u64) -> Bytes + Sync) {
    thread::scope(|scope| {
        for first in 0..CONNECTIONS {
            let ((mut socket, mut replies), request) = (wire::connect(broker), &request);
            scope.spawn(move || {
                let mut receive = || {
                    let reply: ProduceResponse = replies.receive();
                    let mut results = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
                    assert_eq!(results.find(|result| result.error_code != 0), None);
                };
                let mut sent = 0;
                for number in (first..requests).step_by(CONNECTIONS as usize) {
                    if sent >= IN_FLIGHT {
                        receive();
                    }
                    socket.write_all(&request(number)).unwrap();
                    sent += 1;
                }
                (0..sent.min(IN_FLIGHT)).for_each(|_| receive());
            });
        }
    });
}

/// Reads all partitions from their starts to their ends, and on until `each` says that it has had enough.
/// Returns the bytes of the replies' batches.
pub fn consume(
    broker: &Broker,
    (topic, partitions): (&Topic, i32),
    mut each: impl FnMut(&Record<'_>) -> bool,
) -> u64 {
    let (mut socket, mut replies) = wire::connect(broker);
    let mut offsets: Vec<_> = (0..partitions).map(|partition| (partition, 0)).collect();
    let (mut bytes, mut is_done) = (0, false);
    loop {
        socket
            .write_all(&wire::frame(&topic.fetch(&offsets).with_min_bytes(1).with_max_wait_ms(500)))
            .unwrap();
        let mut is_at_end = true;
        for (data, (_, offset)) in fetched(replies.receive()).into_iter().zip(&mut offsets) {
            assert_eq!(data.error_code, 0);
            let mut rest = &data.records.as_ref().expect("null records")[..];
            bytes += rest.len() as u64;
            while let Some(batch) = take_batch(&mut rest).map(Result::unwrap) {
                batch.records().unwrap().iter().for_each(|record| is_done = each(&record.unwrap()));
                *offset = batch.last_offset().0 + 1;
            }
            is_at_end &= *offset >= data.high_watermark;
        }
        if is_at_end && is_done {
            return bytes;
        }
    }
}
