//! An idempotent producer for one topic, with `acks=all`. It has one round of batches under way at a time.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, TopicName};

use super::{ClientError, Cluster, Partition, TIMEOUT_MS};
use crate::batch::{Builder, Codec, Header, Levels};

/// The most that waits to be sent, over all partitions.
const ROUND_BYTES: usize = 4 << 20;
const ALL_ACKS: i16 = -1;

pub struct Outgoing<'a> {
    /// If not given, the key chooses it as in Java's client.
    pub partition: Option<i32>,
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
}

/// What a partition has acknowledged.
#[derive(Clone, Copy)]
pub struct Written {
    pub records: u64,
    pub first_offset: i64,
    pub last_offset: i64,
}

pub struct Producer {
    topic: TopicName,
    partitions: i32,
    identity: (i64, i16),
    codec: Codec,
    batch_bytes: usize,
    /// Where records without a key go until the next round.
    sticky: i32,
    /// Each with its number of records.
    forming: BTreeMap<i32, (Builder, u64)>,
    forming_bytes: usize,
    pub written: BTreeMap<i32, Written>,
}

impl Producer {
    pub async fn open(
        cluster: &mut Cluster,
        topic: TopicName,
        (codec, batch_bytes): (Codec, usize),
    ) -> Result<Self, ClientError> {
        cluster.persist(async |cluster| cluster.hint_at(&topic).await).await?;
        let partitions = cluster.partitions(std::slice::from_ref(&topic)).await?.len().max(1) as i32;
        let identity = cluster.persist(async |cluster| {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            let given = cluster.any().await?.call(&request).await?;
            ClientError::check(given.error_code, None, || "get a producer id".into())?;
            Ok((given.producer_id.0, given.producer_epoch))
        });
        let (identity, sticky, (forming, written)) =
            (identity.await?, fastrand::i32(0..partitions), Default::default());
        Ok(Self {
            topic,
            partitions,
            identity,
            codec,
            batch_bytes,
            sticky,
            forming,
            forming_bytes: 0,
            written,
        })
    }

    pub fn partition_count(&self) -> i32 {
        self.partitions
    }

    fn partition_of(&self, record: &Outgoing<'_>) -> i32 {
        let by_key = |key| (murmur2::murmur2(key, murmur2::KAFKA_SEED) as i32 & i32::MAX) % self.partitions;
        record.partition.or(record.key.map(by_key)).unwrap_or(self.sticky)
    }

    /// Whether the record can join those that wait. If not, [`Producer::flush`] comes first.
    pub fn has_room_for(&self, record: &Outgoing<'_>) -> bool {
        let fields =
            record.headers.iter().flat_map(|it| [Some(it.key), it.value]).chain([record.key, record.value]);
        let bytes =
            fields.map(|it| it.map_or(0, <[u8]>::len) + Builder::RECORD_OVERHEAD_BYTES).sum::<usize>();
        let batch = self.forming.get(&self.partition_of(record));
        self.forming_bytes < ROUND_BYTES
            && batch.is_none_or(|(it, _)| it.size_bytes() + bytes <= self.batch_bytes)
    }

    pub fn push(&mut self, record: &Outgoing<'_>) {
        let (partition, (id, epoch)) = (self.partition_of(record), self.identity);
        let sequence = self.written.get(&partition).map_or(0, |it| it.records as i32 & i32::MAX);
        let new = || (Builder::new(record.timestamp_ms).producer(id, epoch, sequence), 0);
        let (batch, count) = self.forming.entry(partition).or_insert_with(new);
        let before_bytes = batch.size_bytes();
        batch.push_record(record.timestamp_ms, record.key, record.value, record.headers);
        *count += 1;
        self.forming_bytes += batch.size_bytes() - before_bytes;
    }

    /// Returns once all that was pushed is acknowledged. After an error, the producer is of no more use.
    pub async fn flush(&mut self, cluster: &mut Cluster) -> Result<(), ClientError> {
        let batches = std::mem::take(&mut self.forming).into_iter().map(|(index, (batch, count))| {
            let bytes = Bytes::from(batch.finish_in(self.codec, Levels::DEFAULT));
            (Partition { topic: self.topic.clone(), index }, (bytes, count))
        });
        let mut unsent: BTreeMap<_, _> = batches.collect();
        (self.forming_bytes, self.sticky) = (0, (self.sticky + 1) % self.partitions);
        cluster.persist(async |cluster| self.try_send(cluster, &mut unsent).await).await
    }

    async fn try_send(
        &mut self,
        cluster: &mut Cluster,
        unsent: &mut BTreeMap<Partition, (Bytes, u64)>,
    ) -> Result<(), ClientError> {
        let mut outcome = Ok(());
        for (leader, shares) in
            cluster.by_leader(unsent.iter().map(|(it, (bytes, _))| (it, bytes.clone()))).await?
        {
            let data =
                |(index, bytes)| PartitionProduceData::default().with_index(index).with_records(Some(bytes));
            let topics = shares.into_iter().map(|it| {
                let topic = TopicProduceData::default().with_name(it.name).with_topic_id(it.id);
                topic.with_partition_data(it.partitions.into_iter().map(data).collect())
            });
            let request = ProduceRequest::default().with_acks(ALL_ACKS).with_timeout_ms(TIMEOUT_MS);
            let reply =
                cluster.broker(&leader).await?.call(&request.with_topic_data(topics.collect())).await?;
            for answer in reply.responses.into_iter().flat_map(|topic| topic.partition_responses) {
                let partition = Partition { topic: self.topic.clone(), index: answer.index };
                let message =
                    answer.record_errors.iter().find_map(|it| it.batch_index_error_message.as_ref());
                let message = message.or(answer.error_message.as_ref());
                let checked =
                    ClientError::check(answer.error_code, message, || format!("write to {partition}"));
                if checked.is_ok()
                    && let Some((_, records)) = unsent.remove(&partition)
                {
                    let first = Written { records: 0, first_offset: answer.base_offset, last_offset: 0 };
                    let written = self.written.entry(answer.index).or_insert(first);
                    written.records += records;
                    written.last_offset = answer.base_offset.saturating_add_unsigned(records - 1);
                }
                outcome = outcome.and(checked);
            }
        }
        let unanswered = |it| ClientError::refused(format!("write to {it}"), ResponseError::RequestTimedOut);
        outcome.and_then(|()| unsent.keys().next().map_or(Ok(()), |it| Err(unanswered(it))))
    }
}
