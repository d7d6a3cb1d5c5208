//! The Produce requests of one connection, which go round its partitions with a batch for each.
//!
//! One request's batches are built once. Sending them again takes only new keys, sequences, times and CRCs.

use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

use super::Placement;
use super::content::{Content, KEY_BYTES, Key};
use crate::batch::{self, Batch, Builder};

const TIMEOUT_MS: i32 = 120_000;

/// The partitions that one connection writes, in rising order, and which of their writers it is.
pub struct Lane {
    pub partitions: Vec<u32>,
    pub writer: u16,
}

#[derive(Clone, Copy)]
pub struct Identity {
    pub id: i64,
    pub epoch: i16,
}

pub struct RequestMaker {
    placement: Arc<Placement>,
    pub content: Arc<Content>,
    pub lane: Lane,
    /// Every partition's next sequence follows from this, so a partition needs no state.
    made_batches: u64,
    /// Of one size, back to back.
    batches: Bytes,
    batch_bytes: usize,
    /// Where each record's key is in its batch.
    key_places: Vec<usize>,
}

impl RequestMaker {
    pub fn new(
        placement: Arc<Placement>,
        content: Arc<Content>,
        lane: Lane,
        identity: Option<Identity>,
    ) -> Self {
        let Identity { id, epoch } = identity.unwrap_or(Identity { id: -1, epoch: -1 });
        let build = |slot| {
            let mut builder = Builder::new(0).producer(id, epoch, -1);
            for number in 0..content.shape.records_per_batch {
                builder.push(Some(&[0; KEY_BYTES]), content.value(slot, number.into()));
            }
            builder.finish()
        };
        let batches: Vec<_> =
            (0..content.shape.batches_per_request).take(lane.partitions.len()).map(build).collect();
        let (batch_bytes, key_places) = (batches[0].len(), key_places(&batches[0]));
        let batches = batches.concat().into();
        RequestMaker { placement, content, lane, made_batches: 0, batches, batch_bytes, key_places }
    }

    pub fn batches_per_request(&self) -> usize {
        self.batches.len() / self.batch_bytes
    }

    /// Each partition, with the records made for it so far.
    pub fn made_records(&self) -> impl Iterator<Item = (u32, u64)> {
        let width = self.lane.partitions.len() as u64;
        self.lane.partitions.iter().zip(0..).map(move |(&partition, index)| {
            let batches = self.made_batches / width + u64::from(index < self.made_batches % width);
            (partition, batches * self.key_places.len() as u64)
        })
    }

    /// The batches are patched in place if the request before has been dropped.
    pub fn next(&mut self, batch_count: usize, due: Instant) -> ProduceRequest {
        self.patch(batch_count, due);
        let width = self.lane.partitions.len();
        let first = (self.made_batches % width as u64) as usize;
        // A topic may be named only once, so the batches that wrap round to the first partitions go first.
        let unwrapped = batch_count.min(width - first);
        let mut topics: Vec<TopicProduceData> = Vec::new();
        for slot in (unwrapped..batch_count).chain(0..unwrapped) {
            let (topic, index) = self.placement.split(self.lane.partitions[(first + slot) % width]);
            let batch = self.batches.slice(slot * self.batch_bytes..(slot + 1) * self.batch_bytes);
            let data = PartitionProduceData::default().with_index(index).with_records(Some(batch));
            match topics.last_mut() {
                Some(last) if last.name == topic.name => last.partition_data.push(data),
                _ => {
                    let named =
                        TopicProduceData::default().with_name(topic.name.clone()).with_topic_id(topic.id);
                    topics.push(named.with_partition_data(vec![data]));
                }
            }
        }
        self.made_batches += batch_count as u64;
        ProduceRequest::default()
            .with_acks(self.content.shape.acks as i16)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(topics)
    }

    fn patch(&mut self, batch_count: usize, due: Instant) {
        let timestamp_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let (due_us, writer) = (self.content.clock_us(due), self.lane.writer);
        let width = self.lane.partitions.len() as u64;
        let mut batches = BytesMut::from(std::mem::take(&mut self.batches));
        for (batch, slot) in batches.chunks_mut(self.batch_bytes).zip(0..batch_count as u16) {
            let turn = self.made_batches + u64::from(slot);
            let partition = self.lane.partitions[(turn % width) as usize];
            let first_number = turn / width * self.key_places.len() as u64;
            for (&place, number) in self.key_places.iter().zip(first_number..) {
                Key { partition, writer, slot, number: number as u32, due_us }.write(&mut batch[place..]);
            }
            let sequence = if self.content.shape.idempotent { first_number as i32 & i32::MAX } else { -1 };
            batch::reissue(batch, sequence, timestamp_ms);
        }
        self.batches = batches.freeze();
    }
}

fn key_places(batch: &[u8]) -> Vec<usize> {
    let records = Batch::parse(batch).and_then(|batch| batch.records()).expect("it was just built");
    let keys = records.iter().flatten().filter_map(|record| record.key);
    keys.map(|key| key.as_ptr().addr() - batch.as_ptr().addr()).collect()
}
