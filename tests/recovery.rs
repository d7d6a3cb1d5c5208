//! What a start, a read and `trunkline store repair` make of files that a crash or a disk has harmed.
//!
//! These tests read and write the files as `docs/file-format.md` describes them, not with the store's code.

mod catalog;
mod damage;
mod derived;
mod format;
mod interrupted;
mod torn;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, InitProducerIdRequest, OffsetCommitRequest, OffsetFetchRequest};

use crate::harness::{Broker, Client, Launch, Topic, fetched, offsets_in, text, topic_name};

const BLOCK_BYTES: usize = 4096;
const FIRST_PLACE: usize = 2 * BLOCK_BYTES;
const ENVELOPE_BYTES: usize = 35;
const CATALOG_QUEUE: u64 = 0;
const FIRST_USER_QUEUE: u64 = 1 << 20;

fn launch() -> Launch {
    Launch::new().set("mappedFileSizeCommitLog=4194304")
}

/// A running broker with three segments, in which the two partitions of a topic take turns.
struct Filled {
    broker: Broker,
    topic: Topic,
}

impl Filled {
    /// In each partition, one record each.
    const BATCHES: i64 = 50;

    fn new(launch: Launch) -> Filled {
        let broker = launch.start();
        let mut client = broker.connect();
        let topic = Topic { name: "orders".into(), id: client.create_topic("orders", 2) };
        for offset in 0..Self::BATCHES {
            for partition in 0..2 {
                client.produce("orders", partition, &[Self::value(partition, offset)]);
            }
        }
        Filled { broker, topic }
    }

    fn stopped() -> Filled {
        let mut filled = Filled::new(launch());
        filled.broker.stop();
        assert_eq!(segments(&filled.broker).len(), 3);
        filled
    }

    fn value(partition: i32, offset: i64) -> String {
        format!("{partition}/{offset:07}/").repeat(10_000)
    }

    /// Checks that the topic serves all that was written apart from `lost`, and still ends where it did.
    #[track_caller]
    fn assert_serves_all_but(&self, lost: &[Entry]) {
        let mut client = self.broker.connect();
        for partition in 0..2 {
            let queue = FIRST_USER_QUEUE + partition as u64;
            let is_lost =
                |offset: &i64| lost.iter().any(|entry| (entry.queue, entry.offset) == (queue, *offset));
            let expected: Vec<_> = (0..Self::BATCHES).filter(|offset| !is_lost(offset)).collect();
            let mut served = Vec::new();
            loop {
                let from = served.last().map_or(0, |last| last + 1);
                let data = fetched(client.call(12, &self.topic.fetch(&[(partition, from)]))).remove(0);
                assert_eq!((data.error_code, data.high_watermark), (0, Self::BATCHES));
                for record in crate::harness::records_in(data.records.as_ref().unwrap()) {
                    assert!(record.text() == Self::value(partition, record.offset));
                }
                match offsets_in(&data) {
                    offsets if offsets.is_empty() => break,
                    offsets => served.extend(offsets),
                }
            }
            assert_eq!(served, expected, "partition {partition}");
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub places: Range<usize>,
    pub position: u64,
    pub queue: u64,
    pub offset: i64,
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The entries of an undamaged data file.
fn entries_in(file: &[u8]) -> Vec<Entry> {
    let (mut entries, mut place) = (Vec::new(), FIRST_PLACE);
    while let Some(head) = file.get(place..place + ENVELOPE_BYTES + 8).filter(|head| head[8] != 0) {
        let places = place..place + little_endian(&head[4..8]) as usize;
        let offset = i64::from_be_bytes(head[ENVELOPE_BYTES..].try_into().unwrap());
        place = places.end;
        let (position, queue) = (little_endian(&head[11..19]), little_endian(&head[19..25]));
        entries.push(Entry { places, position, queue, offset });
    }
    entries
}

pub fn entries(path: &Path) -> Vec<Entry> {
    entries_in(&fs::read(path).unwrap())
}

pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn segments(broker: &Broker) -> Vec<PathBuf> {
    files_in(&broker.data_dir().join("commitlog"))
}

/// The bytes in each copy under `set-aside/`.
fn copies(broker: &Broker) -> Vec<Vec<u8>> {
    let paths = files_in(&broker.data_dir().join("set-aside"));
    paths.iter().map(|path| fs::read(path).unwrap().split_off(BLOCK_BYTES)).collect()
}

/// The size and checksum of every file under a directory.
pub fn fingerprint(dir: &Path) -> BTreeMap<PathBuf, (usize, u32)> {
    let mut files = BTreeMap::new();
    for path in files_in(dir) {
        if path.is_dir() {
            files.extend(fingerprint(&path));
        } else {
            let bytes = fs::read(&path).unwrap();
            files.insert(path, (bytes.len(), crc32fast::hash(&bytes)));
        }
    }
    files
}

/// Changes a file in place, so that a running broker sees it.
fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    let mut file = fs::File::options().write(true).open(path).unwrap();
    std::io::Write::write_all(&mut file, &bytes).unwrap();
    file.set_len(bytes.len() as u64).unwrap();
}

pub fn flip(path: &Path, place: usize) {
    edit(path, |bytes| bytes[place] ^= 0x10);
}

/// Makes the next start read the whole log.
fn remove_checkpoint(broker: &Broker) {
    fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
}

#[track_caller]
pub fn assert_mentions(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} is not in:\n{output}");
    }
}

pub fn new_producer_id(client: &mut Client) -> i64 {
    let response = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None));
    assert_eq!(response.error_code, 0);
    *response.producer_id
}

/// A commit from outside the group's membership.
pub fn commit_request(group: &str, topic: &str, partition: i32, offset: i64) -> OffsetCommitRequest {
    let partition =
        OffsetCommitRequestPartition::default().with_partition_index(partition).with_committed_offset(offset);
    let topic =
        OffsetCommitRequestTopic::default().with_name(topic_name(topic)).with_partitions(vec![partition]);
    let request = OffsetCommitRequest::default().with_group_id(GroupId(text(group)));
    request.with_generation_id_or_member_epoch(-1).with_topics(vec![topic])
}

fn commit(client: &mut Client, group: &str, topic: &str, partition: i32, offset: i64) {
    let response = client.call(8, &commit_request(group, topic, partition, offset));
    assert_eq!(response.topics[0].partitions[0].error_code, 0);
}

/// A group's offsets by topic and partition.
pub fn committed(client: &mut Client, group: &str) -> BTreeMap<(String, i32), i64> {
    let request = OffsetFetchRequest::default().with_group_id(GroupId(text(group))).with_topics(None);
    let response = client.call(7, &request);
    assert_eq!(response.error_code, 0);
    let offsets = response.topics.iter().flat_map(|topic| {
        let partitions = topic.partitions.iter();
        partitions.map(|found| ((topic.name.to_string(), found.partition_index), found.committed_offset))
    });
    offsets.collect()
}
