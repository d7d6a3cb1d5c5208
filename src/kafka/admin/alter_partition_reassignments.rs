//! AlterPartitionReassignments. The only valid assignment is the one that every partition has already.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
use kafka_protocol::protocol::VersionRange;

use super::topic_changes::{UNKNOWN_PARTITION, check_replicas, code_and_message, partition_counts};
use crate::broker::{Broker, Pending};
use crate::catalog::Refusal;
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };

pub fn handle(
    call: &Call,
    request: AlterPartitionReassignmentsRequest,
) -> Pending<AlterPartitionReassignmentsResponse> {
    partition_counts(call.broker(), &request.topics, |topic| &topic.name).map(|counts| {
        let topics = request.topics.iter().zip(counts).map(|(topic, count)| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let mut result =
                    ReassignablePartitionResponse::default().with_partition_index(wanted.partition_index);
                (result.error_code, result.error_message) =
                    code_and_message(check(call.broker(), wanted, count));
                result
            });
            ReassignableTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        AlterPartitionReassignmentsResponse::default()
            .with_allow_replication_factor_change(request.allow_replication_factor_change)
            .with_error_message(None)
            .with_responses(topics.collect())
    })
}

fn check(broker: &Broker, wanted: &ReassignablePartition, count: i32) -> Result<(), Refusal> {
    match &wanted.replicas {
        _ if !(0..count).contains(&wanted.partition_index) => {
            Err(Refusal::new(UNKNOWN_PARTITION.0, UNKNOWN_PARTITION.1))
        }
        None => Err(Refusal::new(ResponseError::NoReassignmentInProgress, "There is nothing to cancel.")),
        Some(replicas) => check_replicas(broker, replicas),
    }
}
