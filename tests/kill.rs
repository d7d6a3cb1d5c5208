//! `kill -9` under load: what was acknowledged is there once and in order, and a group resumes where it was.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use trunkline::unstable::batch::Builder;

use crate::harness::{Broker, Client, Topic, fetched, produced, records_in, wait_until};
use crate::recovery::{commit_request, committed, new_producer_id};

const PRODUCERS: usize = 4;
const PARTITIONS: i32 = 3;
const IN_FLIGHT: usize = 5;
const ROUNDS: usize = 5;
/// With these, about every other round fills a segment.
const REQUESTS_PER_ROUND: usize = 250;
const VALUE_BYTES: usize = 3000;

/// Each of its requests has one record for every partition, so a request's number is their sequence.
struct Producer {
    id: i64,
    /// For each acknowledged request, the offset that each partition gave it.
    acknowledged: Vec<Vec<i64>>,
    sent: usize,
}

impl Producer {
    fn value(&self, sequence: usize) -> String {
        format!("{:VALUE_BYTES$}", format!("{}/{sequence}", self.id))
    }

    /// Sends again what was not acknowledged, then new requests up to `limit`, until the broker dies.
    fn run(&mut self, mut client: Client, topic: &Topic, limit: usize, progress: &AtomicUsize) {
        let mut in_flight = VecDeque::new();
        while self.acknowledged.len() < limit {
            let sequence = self.acknowledged.len() + in_flight.len();
            if in_flight.len() < IN_FLIGHT && sequence < limit {
                let now_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
                let mut builder = Builder::new(now_ms).producer(self.id, 0, sequence as i32);
                builder.push(None, Some(self.value(sequence).as_bytes()));
                let batch = builder.finish();
                let request = topic.produce((0..PARTITIONS).map(|partition| (partition, batch.clone())));
                in_flight.push_back(client.send(12, &request));
                self.sent = self.sent.max(sequence + 1);
                continue;
            }
            let Some(response) = client.try_receive(in_flight.pop_front().unwrap()) else { return };
            let answers = produced(response);
            assert!(answers.iter().all(|answer| answer.error_code == 0), "{answers:?}");
            self.acknowledged.push(answers.iter().map(|answer| answer.base_offset).collect());
            progress.fetch_add(1, Relaxed);
        }
    }
}

/// Reads partition 0, and commits after every fetch.
#[derive(Default)]
struct Consumer {
    /// The value at each offset that it has read.
    seen: Vec<String>,
    acknowledged: i64,
    sent: i64,
}

impl Consumer {
    fn resume(&mut self, address: SocketAddr, topic: &Topic) -> Client {
        let mut client = Client::connect(address);
        let offset = committed(&mut client, "billing").remove(&(topic.name.clone(), 0)).unwrap_or(0);
        assert!([self.acknowledged, self.sent].contains(&offset), "resumed at {offset}");
        (self.acknowledged, self.sent) = (offset, offset);
        client
    }

    fn run(&mut self, mut client: Client, topic: &Topic, commits: &AtomicUsize) -> Option<()> {
        loop {
            let data = fetched(client.try_call(12, &topic.poll(&[(0, self.acknowledged)]))?).remove(0);
            assert_eq!(data.error_code, 0);
            for record in records_in(&data.records.unwrap()) {
                assert_eq!(record.offset, self.sent);
                self.sent += 1;
                match self.seen.get(record.offset as usize) {
                    Some(seen) => assert_eq!(seen, record.text()),
                    None => self.seen.push(record.text().to_owned()),
                }
            }
            let response = client.try_call(8, &commit_request("billing", &topic.name, 0, self.sent))?;
            assert_eq!(response.topics[0].partitions[0].error_code, 0);
            self.acknowledged = self.sent;
            commits.fetch_add(1, Relaxed);
        }
    }
}

fn survive_kills(flush: &str) {
    let settings = [flush, "mappedFileSizeCommitLog=4194304", "checkpoint.interval.bytes=1000000"];
    let mut broker = Broker::start_with(&settings);
    let topic = &Topic::create(&mut broker.connect(), PARTITIONS, &[]);
    let new_producer =
        |_| Producer { id: new_producer_id(&mut broker.connect()), acknowledged: vec![], sent: 0 };
    let mut producers: Vec<_> = (0..PRODUCERS).map(new_producer).collect();
    let mut consumer = Consumer::default();

    for _ in 0..ROUNDS {
        let (progress, commits) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
        std::thread::scope(|scope| {
            let (client, consumer) = (consumer.resume(broker.address(), topic), &mut consumer);
            let mut threads = vec![scope.spawn(move || _ = consumer.run(client, topic, commits))];
            for producer in &mut producers {
                let client = broker.connect();
                threads.push(scope.spawn(move || producer.run(client, topic, usize::MAX, progress)));
            }
            wait_until("the load", || {
                let has_failed = threads.iter().any(|thread| thread.is_finished());
                has_failed || progress.load(Relaxed) >= REQUESTS_PER_ROUND && commits.load(Relaxed) > 0
            });
            broker.kill();
        });
        broker.restart();
    }
    for producer in &mut producers {
        producer.run(broker.connect(), topic, producer.sent, &AtomicUsize::new(0));
        assert_eq!(producer.acknowledged.len(), producer.sent);
    }
    consumer.resume(broker.address(), topic);

    for partition in 0..PARTITIONS {
        let values = broker.connect().read_texts(&topic.name, partition);
        assert_eq!(values.len(), producers.iter().map(|producer| producer.sent).sum::<usize>());
        for producer in &producers {
            let offsets: Vec<_> =
                producer.acknowledged.iter().map(|offsets| offsets[partition as usize]).collect();
            assert!(offsets.is_sorted());
            for (sequence, offset) in offsets.into_iter().enumerate() {
                assert_eq!(values[offset as usize], producer.value(sequence));
            }
        }
        assert!(partition != 0 || values.starts_with(&consumer.seen), "a record that was read is gone");
    }
}

#[test]
fn every_acknowledged_record_and_offset_survives_kills() {
    survive_kills("flushDiskType=SYNC_FLUSH");
}

/// The page cache outlives the process, so only a power cut could lose anything.
#[test]
fn they_survive_under_async_flush_too() {
    survive_kills("flushDiskType=ASYNC_FLUSH");
}
