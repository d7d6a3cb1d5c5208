//! AlterPartitionReassignments. The only valid assignment is the one that every partition has already.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
use kafka_protocol::protocol::VersionRange;

use super::topic_changes::{UNKNOWN_PARTITION, led_topics};
use crate::acl::Operation::Alter;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::{Refusal, Topic};
use crate::kafka::cluster::Leaders;
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(Alter, Kind::Cluster)]);

pub fn handle(
    call: &Call,
    request: AlterPartitionReassignmentsRequest,
) -> Pending<AlterPartitionReassignmentsResponse> {
    let verdict = call.require_telling(Alter, Resource::Cluster);
    led_topics(call, &request.topics, |topic| &topic.name).map(|(found, leaders)| {
        let topics = request.topics.iter().zip(found).map(|(topic, found)| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let mut result =
                    ReassignablePartitionResponse::default().with_partition_index(wanted.partition_index);
                (result.error_code, result.error_message) = code_and_message(
                    verdict.clone().and_then(|()| check(&leaders, found.as_deref(), wanted)),
                );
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

fn check(leaders: &Leaders, topic: Option<&Topic>, wanted: &ReassignablePartition) -> Result<(), Refusal> {
    let topic = topic.filter(|topic| topic.queue(wanted.partition_index).is_some());
    let topic = topic.ok_or_else(|| Refusal::new(UNKNOWN_PARTITION.0, UNKNOWN_PARTITION.1))?;
    let Some(chosen) = &wanted.replicas else {
        return Err(Refusal::new(ResponseError::NoReassignmentInProgress, "There is nothing to cancel."));
    };
    let present = &leaders.of(topic, wanted.partition_index).replicas;
    // Another order asks for another leader, which a single partition cannot have.
    if chosen == present {
        return Ok(());
    }
    let present = Vec::from_iter(present.iter().map(|id| id.0));
    let message = format!(
        "The partition's replicas must be {present:?}: the members of its replica set, with the master first. \
         `trunkline cluster promote` moves the master."
    );
    Err(Refusal::new(ResponseError::InvalidReplicaAssignment, message))
}
