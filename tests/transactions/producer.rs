//! A transactional producer that speaks either protocol.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest, InitProducerIdRequest,
    TransactionalId, TxnOffsetCommitRequest,
};
use trunkline::unstable::batch::Builder;
pub use trunkline::unstable::transactions::Protocol;

use crate::harness::{Client, Topic, error, produced, text, topic_name, wait_for};

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Older, Protocol::Second];

#[derive(Clone)]
pub struct Producer {
    name: TransactionalId,
    pub protocol: Protocol,
    pub id: i64,
    pub epoch: i16,
    sequences: HashMap<(String, i32), i32>,
}

fn outcome(code: i16) -> Result<(), ResponseError> {
    error(code).map_or(Ok(()), Err)
}

impl Producer {
    /// Under a transactional id of its own.
    pub fn new(client: &mut Client, protocol: Protocol) -> Producer {
        Producer::start(client, &uuid::Uuid::new_v4().to_string(), protocol, 600_000)
    }

    pub fn start(client: &mut Client, name: &str, protocol: Protocol, timeout_ms: i32) -> Producer {
        let name = TransactionalId(text(name));
        let request = InitProducerIdRequest::default().with_transactional_id(Some(name.clone()));
        let request = request.with_transaction_timeout_ms(timeout_ms);
        let given = wait_for("the last transaction to end", || {
            Some(client.call(4, &request))
                .filter(|it| error(it.error_code) != Some(ResponseError::ConcurrentTransactions))
        });
        assert_eq!(error(given.error_code), None);
        Producer {
            name,
            protocol,
            id: given.producer_id.0,
            epoch: given.producer_epoch,
            sequences: HashMap::new(),
        }
    }

    pub fn add(&self, client: &mut Client, topic: &Topic, partitions: &[i32]) -> Result<(), ResponseError> {
        let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(&topic.name));
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.name.clone())
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(partitions.to_vec())]);
        let added = client.call(3, &request).results_by_topic_v3_and_below.remove(0);
        outcome(added.results_by_partition[0].partition_error_code)
    }

    /// Adds the partitions as its protocol demands, and writes `key=value` to each.
    pub fn try_write(
        &mut self,
        client: &mut Client,
        topic: &Topic,
        partitions: &[i32],
        record: &str,
    ) -> Result<(), ResponseError> {
        if self.protocol == Protocol::Older {
            self.add(client, topic, partitions)?;
        }
        self.send(client, topic, partitions, record)
    }

    #[track_caller]
    pub fn write(&mut self, client: &mut Client, topic: &Topic, record: &str) {
        self.try_write(client, topic, &[0], record).unwrap();
    }

    /// Just the Produce request.
    pub fn send(
        &mut self,
        client: &mut Client,
        topic: &Topic,
        partitions: &[i32],
        record: &str,
    ) -> Result<(), ResponseError> {
        let (key, value) = record.split_once('=').unwrap();
        self.send_with(client, topic, partitions, |mut batch| {
            batch.push(Some(key.as_bytes()), Some(value.as_bytes()));
            batch.finish()
        })
    }

    /// `fill` must put one record into the batch.
    pub fn send_with(
        &mut self,
        client: &mut Client,
        topic: &Topic,
        partitions: &[i32],
        fill: impl Fn(Builder) -> Vec<u8>,
    ) -> Result<(), ResponseError> {
        let batches = partitions.iter().map(|&partition| {
            let sequence = self.sequences.get(&(topic.name.clone(), partition)).copied().unwrap_or(0);
            let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
            (partition, fill(Builder::new(now_ms).producer(self.id, self.epoch, sequence).transactional()))
        });
        let request = topic.produce(batches).with_transactional_id(Some(self.name.clone()));
        let version = if self.protocol == Protocol::Older { 9 } else { 12 };
        for answer in produced(client.call(version, &request)) {
            outcome(answer.error_code)?;
            *self.sequences.entry((topic.name.clone(), answer.index)).or_default() += 1;
        }
        Ok(())
    }

    /// One offset for the topic's first partitions, in the second protocol. Returns their error codes.
    pub fn send_offsets(
        &self,
        client: &mut Client,
        group: &str,
        topic: &Topic,
        partitions: i32,
        offset: i64,
    ) -> Vec<i16> {
        let sent = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic_name(&topic.name))
            .with_partitions((0..partitions).map(|index| sent.clone().with_partition_index(index)).collect());
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.name.clone())
            .with_group_id(text(group).into())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_topics(vec![topic]);
        client.call(5, &request).topics[0].partitions.iter().map(|answer| answer.error_code).collect()
    }

    pub fn try_end(&mut self, client: &mut Client, commits: bool) -> Result<(), ResponseError> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(commits);
        let ended = client.call(if self.protocol == Protocol::Older { 3 } else { 5 }, &request);
        outcome(ended.error_code)?;
        if self.protocol == Protocol::Second {
            (self.id, self.epoch, self.sequences) =
                (ended.producer_id.0, ended.producer_epoch, HashMap::new());
        }
        Ok(())
    }

    #[track_caller]
    pub fn commit(&mut self, client: &mut Client) {
        self.try_end(client, true).unwrap();
    }

    #[track_caller]
    pub fn abort(&mut self, client: &mut Client) {
        self.try_end(client, false).unwrap();
    }

    pub fn describe(&self, client: &mut Client) -> TransactionState {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![self.name.clone()]);
        client.call(0, &request).transaction_states.remove(0)
    }
}
