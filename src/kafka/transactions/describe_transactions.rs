//! DescribeTransactions: where a transactional id stands, and which partitions are in its transaction.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ProducerId, TopicName,
};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::State;
use crate::kafka::inspection::Inspection;
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Describe, Kind::TransactionalId), (Describe, Kind::Topic)]);

pub fn handle(call: Call, request: DescribeTransactionsRequest) -> Result<Reply, Violation> {
    let (mut inspection, mut response) = (Inspection::new(call), DescribeTransactionsResponse::default());
    for id in request.transactional_ids {
        let (described, queue_count) = match inspection.call.require(Describe, Resource::TransactionalId(&id))
        {
            Ok(()) => inspection.read(|log, _| {
                (describe(log.machine(), &id), log.machine().transactions.queues(&id).count())
            }),
            Err(error) => (Err(error), 0),
        };
        let mut described =
            described.unwrap_or_else(|error| TransactionState::default().with_error_code(error.code()));
        described.topics.retain(|it| inspection.call.has_right(Describe, Resource::Topic(&it.topic)));
        // Queues of deleted topics count too, since they are as much work.
        let size_bytes = |topic: &TopicData| size_of::<TopicData>() + topic.topic.len();
        inspection
            .grow(described.topics.iter().map(size_bytes).sum::<usize>() + queue_count * size_of::<i32>())?;
        response.transaction_states.push(described.with_transactional_id(id));
    }
    inspection.reply(&response)
}

fn describe(state: &State, id: &str) -> Result<TransactionState, ResponseError> {
    if id.is_empty() {
        return Err(ResponseError::InvalidRequest);
    }
    let status = state.transactions.status(id).ok_or(ResponseError::TransactionalIdNotFound)?;
    // A topic that has grown has its queues in several stretches.
    let mut topics = indexmap::IndexMap::<_, Vec<_>>::new();
    for queue in state.transactions.queues(id) {
        if let Some(topic) = state.catalog.topic_of(queue) {
            topics.entry(&topic.name).or_default().extend(topic.partition_of(queue));
        }
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        TopicData::default().with_topic(TopicName(name.to_string().into())).with_partitions(partitions)
    });
    Ok(TransactionState::default()
        .with_transaction_state(StrBytes::from_static_str(status.phase.name()))
        .with_transaction_timeout_ms(status.timeout_ms)
        .with_transaction_start_time_ms(status.started_ms)
        .with_producer_id(ProducerId(status.producer.id))
        .with_producer_epoch(status.producer.epoch)
        .with_topics(topics.collect()))
}
