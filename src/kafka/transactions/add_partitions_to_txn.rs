//! AddPartitionsToTxn: in the older protocol, a producer names each partition before it writes there.
//!
//! From version 4 it is what Kafka's brokers ask of a coordinator: it holds many transactions, and may only verify.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use kafka_protocol::protocol::VersionRange;

use super::{error_code, transactor};
use crate::acl::Operation::{ClusterAction, Write};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::broker::transactions::{Transactor, verifier};
use crate::kafka::{Call, Check};
use crate::store::Position;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check =
    Check(&[(Write, Kind::TransactionalId), (Write, Kind::Topic), (ClusterAction, Kind::Cluster)]);

const FIRST_WITH_FENCING: i16 = 2;
const FIRST_WITH_MANY: i16 = 4;

pub fn handle(call: &Call, request: AddPartitionsToTxnRequest) -> Pending<AddPartitionsToTxnResponse> {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version < FIRST_WITH_MANY {
        let transactor = transactor(
            &request.v3_and_below_transactional_id,
            request.v3_and_below_producer_id,
            request.v3_and_below_producer_epoch,
        );
        let results = add(call, transactor, &request.v3_and_below_topics, false);
        return results.map(|results| response.with_results_by_topic_v3_and_below(results));
    }
    if let Err(error) = call.require(ClusterAction, Resource::Cluster) {
        return Pending::now(response.with_error_code(error.code()));
    }
    let mut after = Position(0);
    for asked in request.transactions {
        let transactor = transactor(&asked.transactional_id, asked.producer_id, asked.producer_epoch);
        let results = add(call, transactor, &asked.topics, asked.verify_only);
        after = results.after;
        let result = AddPartitionsToTxnResult::default().with_transactional_id(asked.transactional_id);
        response.results_by_transaction.push(result.with_topic_results(results.value));
    }
    Pending { value: response, after }
}

/// Adds all of the partitions or none.
fn add(
    call: &Call,
    transactor: Transactor<'_>,
    topics: &[AddPartitionsToTxnTopic],
    only_verifies: bool,
) -> Pending<Vec<AddPartitionsToTxnTopicResult>> {
    // The versions for brokers need a right to the cluster instead.
    let require_write =
        |resource| if call.version < FIRST_WITH_MANY { call.require(Write, resource) } else { Ok(()) };
    let id = Resource::TransactionalId(transactor.transactional_id);
    let verdict =
        if call.version < FIRST_WITH_MANY { call.require(Write, id) } else { call.require_venue(id) };
    let verdicts: Vec<_> =
        topics.iter().map(|it| verdict.and_then(|()| require_write(Resource::Topic(&it.name)))).collect();
    let outcomes = call.broker().transact(|log, _| {
        let queues = topics.iter().zip(verdicts).flat_map(|(topic, verdict)| {
            let found = log.machine().catalog.topic(&topic.name);
            let queue = move |index| {
                found.and_then(|it| it.queue(index)).ok_or(ResponseError::UnknownTopicOrPartition)
            };
            topic.partitions.iter().map(move |&index| verdict.and_then(|()| queue(index)))
        });
        let queues: Vec<_> = queues.collect();
        // A request that names no partition would still begin the transaction.
        let whole = match verdict.is_err() || queues.iter().any(Result::is_err) {
            true => Some(Err(ResponseError::OperationNotAttempted)),
            false if only_verifies => None,
            false => Some(call.broker().enrol(log, transactor, queues.iter().flatten().copied())),
        };
        let verify = verifier(log, transactor);
        let outcome = |queue: Result<_, _>| queue.and_then(|queue| whole.unwrap_or_else(|| verify(queue)));
        queues.into_iter().map(outcome).collect::<Vec<_>>()
    });
    outcomes.map(|outcomes| {
        let mut outcomes = outcomes.into_iter();
        let results = topics.iter().map(|topic| {
            let results = topic.partitions.iter().zip(&mut outcomes).map(|(&index, outcome)| {
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(error_code(outcome, call.version >= FIRST_WITH_FENCING))
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(results.collect())
        });
        results.collect()
    })
}
