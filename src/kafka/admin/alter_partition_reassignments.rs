//! AlterPartitionReassignments. The only valid assignment is the one that every partition has already.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
use kafka_protocol::protocol::VersionRange;

use super::topic_changes::{UNKNOWN_PARTITION, check_replicas, code_and_message, partition_counts};
use crate::acl::Operation::Alter;
use crate::acl::{Kind, Resource};
use crate::broker::{Broker, Pending};
use crate::catalog::Refusal;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(Alter, Kind::Cluster)]);

pub fn handle(
    call: &Call,
    request: AlterPartitionReassignmentsRequest,
) -> Pending<AlterPartitionReassignmentsResponse> {
    let verdict = call.require_telling(Alter, Resource::Cluster);
    partition_counts(call.broker(), &request.topics, |topic| &topic.name).map(|counts| {
        let topics = request.topics.iter().zip(counts).map(|(topic, count)| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let mut result =
                    ReassignablePartitionResponse::default().with_partition_index(wanted.partition_index);
                (result.error_code, result.error_message) =
                    code_and_message(verdict.clone().and_then(|()| check(call.broker(), wanted, count)));
                result
            });
            ReassignableTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        let mut response = AlterPartitionReassignmentsResponse::default().with_responses(topics.collect());
        if verdict.is_ok() {
            response.allow_replication_factor_change = request.allow_replication_factor_change;
        }
        (response.error_code, response.error_message) = code_and_message(verdict);
        response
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
