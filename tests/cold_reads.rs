//! Fetches of data that is not in the page cache. They need a file system that takes `O_DIRECT`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use kafka_protocol::ResponseError::CorruptMessage;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_response::PartitionData;
use trunkline::unstable::store::fs::{Access, DiskFs, Fs};

use crate::harness::system::evict;
use crate::harness::{Broker, Topic, batch_of, error, fetched, records_in, wait_until};

const PARTITIONS: i32 = 8;
const VALUE_BYTES: usize = 10_000;

fn value(partition: i32, offset: i64) -> String {
    format!("<{partition}:{offset}>{}", ".".repeat(VALUE_BYTES))
}

/// A restarted broker whose one segment holds the partitions' batches in turns.
struct Cold {
    broker: Broker,
    topic: Topic,
    segment: PathBuf,
    text: Vec<u8>,
}

impl Cold {
    fn with_batches(batches: i64) -> Self {
        let mut broker = Broker::start();
        let client = &mut broker.connect();
        let topic = Topic::create(client, PARTITIONS, &[]);
        for offset in 0..batches {
            let batch = |partition| (&*topic.name, partition, batch_of(&[value(partition, offset)]));
            client.produce_all((0..PARTITIONS).map(batch));
        }
        broker.stop();
        broker.restart();
        let segment = broker.data_dir().join("commitlog").join(format!("{:020}", 0));
        let cold = Self { text: fs::read(&segment).unwrap(), broker, topic, segment };
        cold.evict();
        cold
    }

    fn evict(&self) {
        File::open(&self.segment).unwrap().sync_all().unwrap();
        evict(&self.broker.data_dir()).unwrap();
    }

    fn place_of(&self, partition: i32, offset: i64) -> u64 {
        let mark = format!("<{partition}:{offset}>");
        self.text.windows(mark.len()).position(|bytes| bytes == mark.as_bytes()).unwrap() as u64
    }

    fn is_cached(&self, place: u64) -> bool {
        let mapping = DiskFs.open(&self.segment, Access::Read).unwrap().map(place + 1).unwrap();
        mapping.is_resident(place..place + 1)
    }

    fn fetch_all(&self) -> FetchRequest {
        self.topic.fetch(&Vec::from_iter((0..PARTITIONS).map(|partition| (partition, 0))))
    }
}

/// Checks a partition's records from its start, and counts them.
#[track_caller]
fn checked_count(data: &PartitionData) -> usize {
    let records = records_in(data.records.as_ref().unwrap());
    for (offset, record) in (0..).zip(&records) {
        assert!(record.offset == offset && record.text() == value(data.partition_index, offset));
    }
    records.len()
}

#[test]
fn a_long_stretch_is_served_without_entering_the_page_cache() {
    let cold = Cold::with_batches(40);
    wait_until("a read past the page cache", || {
        // The disk counts as busy for a moment after a commit.
        cold.evict();
        let partitions = fetched(cold.broker.connect().call(12, &cold.fetch_all()));
        assert_eq!(Vec::from_iter(partitions.iter().map(checked_count)), [40; PARTITIONS as usize]);
        !cold.is_cached(cold.place_of(3, 10))
    });
}

#[test]
fn scattered_batches_are_cached_and_read_ahead() {
    let cold = Cold::with_batches(40);
    let mut request = cold.topic.fetch(&[(2, 0)]);
    request.topics[0].partitions[0].partition_max_bytes = 11 * VALUE_BYTES as i32;
    let (client, next_place) = (&mut cold.broker.connect(), cold.place_of(2, 15));
    wait_until("the next batches to be read ahead", || {
        // The disk counts as busy for a moment after a commit, and a cached read asks for nothing.
        cold.evict();
        assert_eq!(checked_count(&fetched(client.call(12, &request))[0]), 10);
        (0..1000).any(|_| cold.is_cached(next_place))
    });
}

#[test]
fn damage_within_a_long_stretch_stops_only_its_own_partition() {
    let cold = Cold::with_batches(40);
    File::options().write(true).open(&cold.segment).unwrap().write_all_at(b"!", cold.place_of(5, 7)).unwrap();
    cold.evict();
    let client = &mut cold.broker.connect();
    let partitions = fetched(client.call(12, &cold.fetch_all()));
    assert_eq!(Vec::from_iter(partitions.iter().map(checked_count)), [40, 40, 40, 40, 40, 7, 40, 40]);
    let damaged = fetched(client.call(12, &cold.topic.fetch(&[(5, 7)]))).remove(0);
    assert_eq!(error(damaged.error_code), Some(CorruptMessage));
}

#[test]
fn stalled_consumers_keep_their_own_bytes_and_starve_nobody() {
    let cold = Cold::with_batches(100);
    // Their replies are more than the sockets hold, and together more than the buffers for direct reads.
    let stalled = Vec::from_iter((0..40).map(|turn| {
        let (mut consumer, mut request) = (cold.broker.connect(), cold.fetch_all());
        // So that each reads other bytes into the same place of a buffer.
        request.topics[0].partitions.remove(turn % 2 * (PARTITIONS as usize - 1));
        let sent = consumer.send(12, &request);
        wait_until("the reply to begin", || consumer.is_readable());
        (consumer, sent)
    }));
    for (mut consumer, sent) in stalled {
        assert!(fetched(consumer.receive(sent)).iter().all(|data| checked_count(data) == 100));
    }
}
