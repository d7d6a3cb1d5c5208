//! A consumer with the Java client's default fetch sizes, which checks every batch against what was written.

use std::io::Write;
use std::net::TcpStream;

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use trunkline::unstable::batch::Batch;

use crate::harness::{Broker, fetched, topic_name};
use crate::load::{BATCH_BYTES, LABEL_AT, Stream};
use crate::wire::{self, Replies};

/// As many as fill a reply, at 1 MiB each.
const PARTITIONS_A_FETCH: usize = 50;
const EARLIEST: i64 = -2;

pub struct Reader<'a> {
    socket: TcpStream,
    replies: Replies,
    stream: &'a Stream,
    /// Each partition that has more to read, with its next offset.
    unfinished: Vec<(i32, i64)>,
}

impl<'a> Reader<'a> {
    /// Reads from each `(partition, offset)` to the stream's end.
    pub fn new(broker: &Broker, stream: &'a Stream, from: impl IntoIterator<Item = (i32, i64)>) -> Self {
        let (socket, replies) = wire::connect(broker);
        let unfinished = from.into_iter().filter(|&(_, offset)| offset < stream.end_offset).collect();
        Reader { socket, replies, stream, unfinished }
    }

    pub fn of_all(broker: &Broker, stream: &'a Stream) -> Self {
        Self::new(broker, stream, (0..stream.partitions).map(|partition| (partition, 0)))
    }
}

/// Each step is one fetch, and gives the bytes of the batches in its reply.
impl Iterator for Reader<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let stream = self.stream;
        let wanted = self.unfinished.chunks_mut(PARTITIONS_A_FETCH).next()?;
        self.socket.write_all(&wire::frame(&stream.topic.fetch(wanted))).unwrap();
        let mut bytes = 0;
        for data in fetched(self.replies.receive()) {
            assert_eq!((data.error_code, data.high_watermark), (0, stream.end_offset));
            let (partition, offset) = wanted.iter_mut().find(|it| it.0 == data.partition_index).unwrap();
            // The protocol allows part of a batch at the end.
            for batch in data.records.expect("null records").chunks_exact(BATCH_BYTES) {
                let parsed = Batch::parse(batch).unwrap();
                assert!(parsed.crc_is_valid(), "a fetched batch fails its checksum");
                assert_eq!(parsed.base_offset().0, *offset);
                assert!(
                    batch[LABEL_AT..].starts_with(&stream.label(*partition, *offset)),
                    "a foreign record"
                );
                *offset += 1;
                bytes += BATCH_BYTES as u64;
            }
        }
        assert!(bytes > 0, "a fetch below the end returned nothing");
        self.unfinished.retain(|&(_, offset)| offset < stream.end_offset);
        Some(bytes)
    }
}

/// Each partition with its log start offset.
pub fn starts(broker: &Broker, stream: &Stream) -> Vec<(i32, i64)> {
    let earliest =
        |index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(EARLIEST);
    let topic = ListOffsetsTopic::default()
        .with_name(topic_name(&stream.topic.name))
        .with_partitions((0..stream.partitions).map(earliest).collect());
    let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let partitions = broker.connect().call(7, &request).topics.remove(0).partitions;
    assert_eq!(partitions.iter().filter(|found| found.error_code == 0).count(), stream.partitions as usize);
    partitions.iter().map(|found| (found.partition_index, found.offset)).collect()
}

/// Reads back a few whole partitions, where reading all would take longer than the benchmark.
pub fn spot_check(broker: &Broker, stream: &Stream) {
    let from = (0..stream.partitions).step_by(97).map(|partition| (partition, 0));
    Reader::new(broker, stream, from).for_each(drop);
}
