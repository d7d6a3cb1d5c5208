//! ElectLeaders. A partition's only replica is its preferred one and leads it, so no election is ever needed.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::topic_changes::{UNKNOWN_PARTITION, partition_counts};
use crate::acl::Operation::Alter;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Alter, Kind::Cluster)]);

const FIRST_WITH_ERROR: i16 = 1;
const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

pub fn handle(call: &Call, request: ElectLeadersRequest) -> Pending<ElectLeadersResponse> {
    let mut response = ElectLeadersResponse::default();
    let asks_for_none = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let is_valid = [PREFERRED, UNCLEAN].contains(&request.election_type) || asks_for_none;
    let fault = match call.require(Alter, Resource::Cluster) {
        Err(error) => Some((error, "An election needs Alter on the cluster.")),
        Ok(()) => (!is_valid).then_some((ResponseError::InvalidRequest, "The election type is unknown.")),
    };
    response.error_code =
        fault.filter(|_| call.version >= FIRST_WITH_ERROR).map_or(0, |(error, _)| error.code());
    let results = match &request.topic_partitions {
        None if fault.is_none() => every_topic(call),
        None => Pending::now(Vec::new()),
        Some(topics) => partition_counts(call.broker(), topics, |topic| &topic.topic).map(|counts| {
            let results = topics.iter().zip(counts).map(|(topic, count)| {
                let partitions = topic.partitions.iter().map(|&index| outcome(fault, index, count));
                ReplicaElectionResult::default()
                    .with_topic(topic.topic.clone())
                    .with_partition_result(partitions.collect())
            });
            results.collect()
        }),
    };
    results.map(|results| response.with_replica_election_results(results))
}

/// Partitions that needed no election are left out of this form of the reply.
fn every_topic(call: &Call) -> Pending<Vec<ReplicaElectionResult>> {
    call.broker().read_catalog(|catalog| Vec::from_iter(catalog.topics().cloned())).map(|topics| {
        let names = topics.iter().map(|topic| TopicName(topic.name.to_string().into()));
        names.map(|name| ReplicaElectionResult::default().with_topic(name)).collect()
    })
}

fn outcome(fault: Option<(ResponseError, &'static str)>, index: i32, count: i32) -> PartitionResult {
    let (error, message) = if let Some(fault) = fault {
        fault
    } else if (0..count).contains(&index) {
        (ResponseError::ElectionNotNeeded, "The only replica leads.")
    } else {
        UNKNOWN_PARTITION
    };
    PartitionResult::default()
        .with_partition_id(index)
        .with_error_code(error.code())
        .with_error_message(Some(StrBytes::from_static_str(message)))
}
