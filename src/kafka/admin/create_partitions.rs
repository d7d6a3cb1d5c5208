//! CreatePartitions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use kafka_protocol::protocol::VersionRange;

use super::topic_changes::{check_replicas, decide_each, refuse_repeats, unknown_topic};
use crate::acl::Operation::Alter;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::{Catalog, Plan, Refusal};
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 3 };
pub const CHECK: Check = Check(&[(Alter, Kind::Topic)]);

pub fn handle(call: &Call, request: CreatePartitionsRequest) -> Pending<CreatePartitionsResponse> {
    let topics = refuse_repeats(&request.topics, |topic| &topic.name);
    let results =
        decide_each(call.broker(), &topics, request.validate_only, |catalog, plan, (topic, verdict)| {
            let verdict =
                verdict.clone().and_then(|()| call.require_telling(Alter, Resource::Topic(&topic.name)));
            let outcome = verdict.and_then(|()| grow(call, catalog, plan, topic));
            let mut result = CreatePartitionsTopicResult::default().with_name(topic.name.clone());
            (result.error_code, result.error_message) = code_and_message(outcome);
            result
        });
    results.map(|results| CreatePartitionsResponse::default().with_results(results))
}

fn grow(
    call: &Call,
    catalog: &Catalog,
    plan: &mut Plan<'_>,
    wanted: &CreatePartitionsTopic,
) -> Result<(), Refusal> {
    let topic = catalog.topic(&wanted.name).ok_or_else(unknown_topic)?;
    // A count that adds nothing is the plan's to refuse, and goes before a bad assignment.
    let added = wanted.count.saturating_sub(topic.partition_count());
    if let Some(assignments) = wanted.assignments.as_ref().filter(|_| added > 0) {
        if assignments.len() != added as usize {
            let message =
                format!("{added} new partition(s) need as many assignments, not {}.", assignments.len());
            return Err(Refusal::new(ResponseError::InvalidReplicaAssignment, message));
        }
        assignments
            .iter()
            .try_for_each(|assignment| check_replicas(&call.routing, &assignment.broker_ids))?;
    }
    plan.grow_topic(topic, wanted.count)
}
