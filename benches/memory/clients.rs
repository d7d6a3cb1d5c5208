//! Well-behaved clients. Like real ones, they connect again and repeat a request when their connection closes.
//!
//! Each record begins with its own offset, so a reader notices one that is lost, repeated or out of place.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kafka_protocol::messages::InitProducerIdRequest;
use kafka_protocol::protocol::Request;
use trunkline::unstable::batch::{Builder, take_batch};

use crate::figures::{Ratio, Target};
use crate::harness::{Client, Topic, fetched, produced};

pub const RECORD_BYTES: usize = 4096;
const VERSION: i16 = 12;
/// Kafka's clients give a request this long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ATTEMPTS: usize = 10;

/// What clients had to put up with.
#[derive(Clone, Copy, Default)]
pub struct Trouble {
    pub longest_wait: Duration,
    pub closings: u64,
}

impl Trouble {
    pub fn and(self, other: Trouble) -> Trouble {
        Trouble {
            longest_wait: self.longest_wait.max(other.longest_wait),
            closings: self.closings + other.closings,
        }
    }

    pub fn wait_ratio(self, name: &'static str) -> Ratio {
        let value = self.longest_wait.div_duration_f64(REQUEST_TIMEOUT);
        Ratio { name, value, target: Target::AtMost(1.0), flaw: None }
    }
}

/// A connection, and where it stands in each partition of a topic.
pub struct Session<'a> {
    address: SocketAddr,
    client: Client,
    topic: &'a Topic,
    producer_id: Option<i64>,
    pub offsets: Vec<(i32, i64)>,
    pub trouble: Trouble,
}

impl<'a> Session<'a> {
    pub fn new(address: SocketAddr, topic: &'a Topic, partitions: impl IntoIterator<Item = i32>) -> Self {
        let offsets = partitions.into_iter().map(|partition| (partition, 0)).collect();
        let (client, trouble) = (Client::connect(address), Trouble::default());
        Session { address, client, topic, producer_id: None, offsets, trouble }
    }

    fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let start = Instant::now();
        for _ in 0..MAX_ATTEMPTS {
            if let Some(response) = self.client.try_call(version, request) {
                self.trouble.longest_wait = self.trouble.longest_wait.max(start.elapsed());
                return response;
            }
            self.trouble.closings += 1;
            self.client = Client::connect(self.address);
        }
        panic!("a well-behaved client was closed {MAX_ATTEMPTS} times in a row");
    }

    /// Writes a batch to each of its partitions, which nobody else may write to.
    pub fn write(&mut self, batch_records: usize) {
        if self.producer_id.is_none() {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            self.producer_id = Some(self.call(4, &request).producer_id.0);
        }
        let (now_ms, mut value) =
            (std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64, [7; RECORD_BYTES]);
        let batches = self.offsets.iter().map(|&(partition, first)| {
            let mut builder = Builder::new(now_ms).producer(self.producer_id.unwrap(), 0, first as i32);
            for offset in first..first + batch_records as i64 {
                value[..8].copy_from_slice(&offset.to_be_bytes());
                builder.push(None, Some(&value));
            }
            (partition, builder.finish())
        });
        let request = self.topic.produce(batches);
        let answers = produced(self.call(VERSION, &request));
        assert_eq!(answers.len(), self.offsets.len());
        for (answer, (_, offset)) in answers.into_iter().zip(&mut self.offsets) {
            assert_eq!((answer.error_code, answer.base_offset), (0, *offset), "{answer:?}");
            *offset += batch_records as i64;
        }
    }

    /// Fetches once, and says whether that reached the end of every partition.
    pub fn read(&mut self) -> bool {
        let request = self.topic.fetch(&self.offsets).with_min_bytes(1).with_max_wait_ms(100);
        let mut is_at_end = true;
        for (data, (_, offset)) in fetched(self.call(VERSION, &request)).into_iter().zip(&mut self.offsets) {
            assert_eq!(data.error_code, 0);
            let mut rest = &data.records.as_ref().expect("null records")[..];
            while let Some(batch) = take_batch(&mut rest).map(Result::unwrap) {
                assert!(batch.crc_is_valid());
                for record in batch.records().unwrap().iter().map(Result::unwrap) {
                    assert_eq!(
                        (record.offset.0, &record.value.unwrap()[..8]),
                        (*offset, &offset.to_be_bytes()[..])
                    );
                    *offset += 1;
                }
            }
            is_at_end &= *offset == data.high_watermark;
        }
        is_at_end
    }

    pub fn read_to_end(&mut self) {
        while !self.read() {}
    }

    pub fn records(&self) -> u64 {
        self.offsets.iter().map(|&(_, offset)| offset as u64).sum()
    }
}
