//! Counts the acknowledged records that a kill under full load takes away.
//!
//! Nothing writes to the topic between the kill and the count, so a partition lacks exactly the records between its
//! end and the last offset that was acknowledged.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::thread;

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use crate::generator::SPREAD;
use crate::harness::{Client, Topic, batch_of, produced, topic_name, wait_for};
use crate::pace::Pace;

const LATEST_TIMESTAMP: i64 = -1;

pub struct Witness {
    topic: Topic,
    /// Of each partition, at the last count.
    ends: Vec<i64>,
}

pub struct Loss {
    pub acknowledged: i64,
    pub missing: i64,
}

impl Witness {
    pub fn new(leader: SocketAddr, partitions: u32) -> Witness {
        let topic = Topic::create(&mut Client::connect(leader), partitions.cast_signed(), &[]);
        Witness { topic, ends: vec![0; partitions as usize] }
    }

    /// `kill` kills the leader, and returns where its partitions are served next.
    pub fn watch(&mut self, leader: SocketAddr, pace: &Pace, kill: impl FnOnce() -> SocketAddr) -> Loss {
        let (topic, mut acknowledged) = (&self.topic, self.ends.clone());
        let width = acknowledged.len().div_ceil(SPREAD.connections.into());
        let successor = thread::scope(|scope| {
            for (first, ends) in (0..).step_by(width).zip(acknowledged.chunks_mut(width)) {
                let partitions = first..first + ends.len() as i32;
                scope.spawn(move || write_until_closed(Client::connect(leader), topic, partitions, ends));
            }
            pace.rest();
            kill()
        });
        let ends = wait_for("the partitions to be served", || self.ask_ends(successor));
        let before = std::mem::replace(&mut self.ends, ends);
        let excess =
            |over: &[i64]| acknowledged.iter().zip(over).map(|(end, other)| (end - other).max(0)).sum();
        Loss { acknowledged: excess(&before), missing: excess(&self.ends) }
    }

    fn ask_ends(&self, leader: SocketAddr) -> Option<Vec<i64>> {
        let latest = ListOffsetsPartition::default().with_timestamp(LATEST_TIMESTAMP);
        let partitions = (0..self.ends.len() as i32).map(|index| latest.clone().with_partition_index(index));
        let topic = ListOffsetsTopic::default().with_name(topic_name(&self.topic.name));
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_topics(vec![topic.with_partitions(partitions.collect())]);
        let mut answers = Client::try_connect(leader)?.try_call(7, &request)?.topics.remove(0).partitions;
        answers.sort_by_key(|answer| answer.partition_index);
        answers.iter().map(|answer| (answer.error_code == 0).then_some(answer.offset)).collect()
    }
}

/// Keeps in `ends` how far each partition is acknowledged.
fn write_until_closed(mut client: Client, topic: &Topic, partitions: Range<i32>, ends: &mut [i64]) {
    let batch = batch_of(&[[0; SPREAD.record_bytes as usize]; SPREAD.records_per_batch as usize]);
    let request = topic.produce(partitions.map(|partition| (partition, batch.clone())));
    let mut flights: VecDeque<_> = (0..SPREAD.in_flight).map(|_| client.send(12, &request)).collect();
    while let Some(reply) = flights.pop_front().and_then(|sent| client.try_receive(sent)) {
        for (end, answer) in ends.iter_mut().zip(produced(reply)) {
            assert_eq!(answer.error_code, 0, "a write was refused before the kill");
            *end = answer.base_offset + i64::from(SPREAD.records_per_batch);
        }
        flights.push_back(client.send(12, &request));
    }
}
