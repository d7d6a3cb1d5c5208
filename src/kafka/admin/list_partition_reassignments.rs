//! ListPartitionReassignments. A partition never leaves its replica set, so none is ever on its way.

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Describe, Kind::Cluster)]);

pub fn handle(
    call: &Call,
    request: ListPartitionReassignmentsRequest,
) -> Pending<ListPartitionReassignmentsResponse> {
    let mut response = ListPartitionReassignmentsResponse::default();
    (response.error_code, response.error_message) =
        code_and_message(call.require_telling(Describe, Resource::Cluster));
    // Kafka's refusal repeats what was asked.
    for topic in request.topics.into_iter().flatten().filter(|_| response.error_code != 0) {
        let partition = |index| OngoingPartitionReassignment::default().with_partition_index(index);
        let partitions = topic.partition_indexes.into_iter().map(partition).collect();
        response
            .topics
            .push(OngoingTopicReassignment::default().with_name(topic.name).with_partitions(partitions));
    }
    Pending::now(response)
}
