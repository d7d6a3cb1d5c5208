//! Shorthands for writing records and reading them back. Each expects success.

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{FetchRequest, ProduceRequest};
use trunkline::unstable::batch::{Builder, take_batch};

use super::{Client, topic_name};

/// The newest version of Produce and of Fetch that names topics and does not need their ids.
const BY_NAME: i16 = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

impl Record {
    /// The value, which must be text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_ref().expect("a null value")).unwrap()
    }
}

/// An uncompressed batch of records without keys, made now.
pub fn batch_of(values: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut builder = Builder::new(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    for value in values {
        builder.push(None, Some(value.as_ref()));
    }
    builder.finish()
}

/// An `acks=all` request with a batch for each `(topic, partition, batch)`.
pub fn produce_request<'a>(batches: impl IntoIterator<Item = (&'a str, i32, Vec<u8>)>) -> ProduceRequest {
    let mut topics: Vec<TopicProduceData> = Vec::new();
    for (topic, partition, batch) in batches {
        if topics.last().is_none_or(|last| last.name.as_str() != topic) {
            topics.push(TopicProduceData::default().with_name(topic_name(topic)));
        }
        let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch.into()));
        topics.last_mut().unwrap().partition_data.push(data);
    }
    ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(topics)
}

/// The records in a Fetch reply's batches, which must be whole and pass their checksums.
pub fn records_in(mut batches: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    while !batches.is_empty() {
        let batch = take_batch(&mut batches).expect("a partial batch").unwrap();
        assert!(batch.crc_is_valid(), "a fetched batch fails its checksum");
        records.extend(batch.records().unwrap().iter().map(Result::unwrap).map(|record| Record {
            offset: record.offset.0,
            timestamp_ms: record.timestamp_ms,
            key: record.key.map(Bytes::copy_from_slice),
            value: record.value.map(Bytes::copy_from_slice),
        }));
    }
    records
}

impl Client {
    /// Writes one batch and returns its first offset.
    #[track_caller]
    pub fn produce(&mut self, topic: &str, partition: i32, values: &[impl AsRef<[u8]>]) -> i64 {
        self.produce_all([(topic, partition, batch_of(values))])[0]
    }

    /// Writes `(topic, partition, batch)`s in one request and returns their first offsets.
    #[track_caller]
    pub fn produce_all<'a>(
        &mut self,
        batches: impl IntoIterator<Item = (&'a str, i32, Vec<u8>)>,
    ) -> Vec<i64> {
        let response = self.call(BY_NAME, &produce_request(batches));
        let mut offsets = Vec::new();
        for written in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
            assert_eq!(written.error_code, 0, "{written:?}");
            offsets.push(written.base_offset);
        }
        offsets
    }

    /// A partition's records from offset 0 to its end.
    #[track_caller]
    pub fn read(&mut self, topic: &str, partition: i32) -> Vec<Record> {
        self.read_all(&[(topic, partition)]).remove(0)
    }

    /// The values that `read` finds, as text.
    #[track_caller]
    pub fn read_texts(&mut self, topic: &str, partition: i32) -> Vec<String> {
        self.read(topic, partition).iter().map(|record| record.text().to_owned()).collect()
    }

    /// Reads many `(topic, partition)`s from offset 0 to their ends, in as few requests as it can.
    #[track_caller]
    pub fn read_all(&mut self, partitions: &[(&str, i32)]) -> Vec<Vec<Record>> {
        let next_offset = |records: &[Record]| records.last().map_or(0, |record| record.offset + 1);
        let mut read = vec![Vec::new(); partitions.len()];
        let mut unfinished: Vec<usize> = (0..partitions.len()).collect();
        while !unfinished.is_empty() {
            let wanted = unfinished.iter().map(|&index| (partitions[index], next_offset(&read[index])));
            let response = self.call(BY_NAME, &fetch_request(wanted));
            assert_eq!(response.error_code, 0);
            let mut answers = response.responses.iter().flat_map(|topic| {
                topic.partitions.iter().map(|data| ((topic.topic.as_str(), data.partition_index), data))
            });
            let mut has_advanced = false;
            unfinished.retain(|&index| {
                let (partition, data) = answers.next().expect("a fetch reply lacks a partition");
                assert_eq!((partition, data.error_code), (partitions[index], 0));
                let records = records_in(data.records.as_ref().expect("null records"));
                has_advanced |= !records.is_empty();
                read[index].extend(records);
                next_offset(&read[index]) < data.high_watermark
            });
            assert!(has_advanced || unfinished.is_empty(), "a fetch below the end returned nothing");
        }
        read
    }
}

fn fetch_request<'a>(wanted: impl Iterator<Item = ((&'a str, i32), i64)>) -> FetchRequest {
    let mut topics: Vec<FetchTopic> = Vec::new();
    for ((topic, partition), offset) in wanted {
        if topics.last().is_none_or(|last| last.topic.as_str() != topic) {
            topics.push(FetchTopic::default().with_topic(topic_name(topic)));
        }
        let partition = FetchPartition::default().with_partition(partition).with_fetch_offset(offset);
        topics.last_mut().unwrap().partitions.push(partition.with_partition_max_bytes(1 << 20));
    }
    FetchRequest::default().with_max_bytes(50 << 20).with_topics(topics)
}
