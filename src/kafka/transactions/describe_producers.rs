//! DescribeProducers: the producers that a partition remembers, and where their open transactions begin.

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, ProducerId};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::Read;
use crate::acl::{Kind, Resource};
use crate::broker::Sequencer;
use crate::catalog::check_topic_name;
use crate::kafka::inspection::Inspection;
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Read, Kind::Topic)]);

pub fn handle(call: Call, request: DescribeProducersRequest) -> Result<Reply, Violation> {
    let (mut inspection, mut response) = (Inspection::new(call), DescribeProducersResponse::default());
    let call = inspection.call.clone();
    for topic in request.topics {
        let mut partitions = Vec::new();
        let verdict = match check_topic_name(&topic.name) {
            Ok(()) => inspection.call.require(Read, Resource::Topic(&topic.name)),
            Err(_) => Err(ResponseError::InvalidTopicException),
        };
        for index in topic.partition_indexes {
            let found = verdict.and_then(|()| {
                inspection.read(|log, now_ms| producers(&call, log, &topic.name, index, now_ms))
            });
            let partition = PartitionResponse::default().with_partition_index(index).with_error_message(None);
            partitions.push(match found {
                Ok(producers) => {
                    inspection.grow(size_of_val(&producers[..]))?;
                    partition.with_active_producers(producers)
                }
                Err(error) => partition.with_error_code(error.code()),
            });
        }
        response.topics.push(TopicResponse::default().with_name(topic.name).with_partitions(partitions));
    }
    inspection.reply(&response)
}

fn producers(
    call: &Call,
    log: &Sequencer<'_>,
    topic: &str,
    index: i32,
    now_ms: i64,
) -> Result<Vec<ProducerState>, ResponseError> {
    let queue = log.machine().catalog.topic(topic).and_then(|topic| topic.queue(index));
    let queue = queue.ok_or(ResponseError::UnknownTopicOrPartition)?;
    call.require_leader(&log.machine().catalog, queue)?;
    let producers = log.queue_state(queue);
    let open: HashMap<_, _> = producers.open_transactions().collect();
    let described = producers.describe_all(log.machine().producers_live_since_ms(log.time_ms(now_ms)));
    let states = described.map(|producer| {
        ProducerState::default()
            .with_producer_id(ProducerId(producer.id))
            .with_producer_epoch(producer.epoch.into())
            .with_last_sequence(producer.last_sequence)
            .with_last_timestamp(producer.last_timestamp_ms)
            .with_coordinator_epoch(producer.coordinator_epoch)
            .with_current_txn_start_offset(open.get(&producer.id).map_or(-1, |first| first.0))
    });
    Ok(states.collect())
}
