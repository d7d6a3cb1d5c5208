//! ElectLeaders. A set's master is the preferred replica of its partitions, and a set without one is electing already.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::topic_changes::{UNKNOWN_PARTITION, led_topics};
use crate::acl::Operation::Alter;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::Topic;
use crate::kafka::cluster::Leaders;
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
        None if fault.is_none() => every_topic(call, request.election_type),
        None => Pending::now(Vec::new()),
        Some(topics) => led_topics(call, topics, |topic| &topic.topic).map(|(found, leaders)| {
            let results = topics.iter().zip(found).map(|(topic, found)| {
                let partitions = topic.partitions.iter().map(|&index| {
                    let verdict = || verdict(&leaders, found.as_deref(), index, request.election_type);
                    result(index, fault.unwrap_or_else(verdict))
                });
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
fn every_topic(call: &Call, election_type: i8) -> Pending<Vec<ReplicaElectionResult>> {
    let found = call.broker().read_catalog(|catalog| {
        (Vec::from_iter(catalog.topics().cloned()), Leaders::read(call, catalog, catalog.topics()))
    });
    found.map(|(topics, leaders)| {
        let results = topics.iter().map(|topic| {
            let leaderless =
                (0..topic.partition_count()).filter(|&index| leaders.of(topic, index).error.is_some());
            let results =
                leaderless.map(|index| result(index, verdict(&leaders, Some(topic), index, election_type)));
            ReplicaElectionResult::default()
                .with_topic(TopicName(topic.name.to_string().into()))
                .with_partition_result(results.collect())
        });
        results.collect()
    })
}

fn verdict(
    leaders: &Leaders,
    topic: Option<&Topic>,
    index: i32,
    election_type: i8,
) -> (ResponseError, &'static str) {
    let Some(topic) = topic.filter(|topic| topic.queue(index).is_some()) else { return UNKNOWN_PARTITION };
    let no_master = "The partition's replica set has no master; see `trunkline cluster status`.";
    match (leaders.of(topic, index).error, election_type) {
        (None, _) => (ResponseError::ElectionNotNeeded, "The preferred replica leads."),
        (Some(_), PREFERRED) => (ResponseError::PreferredLeaderNotAvailable, no_master),
        (Some(_), _) => (ResponseError::EligibleLeadersNotAvailable, no_master),
    }
}

fn result(index: i32, (error, message): (ResponseError, &'static str)) -> PartitionResult {
    PartitionResult::default()
        .with_partition_id(index)
        .with_error_code(error.code())
        .with_error_message(Some(StrBytes::from_static_str(message)))
}
