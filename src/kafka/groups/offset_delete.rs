//! OffsetDelete: removes a group's offsets in topics that it does not read.

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use kafka_protocol::protocol::VersionRange;

use super::fields::error_code;
use crate::acl::Operation::{Delete, Read};
use crate::acl::{Kind, Resource};
use crate::kafka::access::among_denials;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Delete, Kind::Group), (Read, Kind::Topic)]);

pub async fn handle(call: Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    if let Err(error) = call.require(Delete, Resource::Group(&request.group_id)) {
        return OffsetDeleteResponse::default().with_error_code(error.code());
    }
    let (mut verdicts, mut partitions) = (Vec::new(), Vec::new());
    for topic in &request.topics {
        let verdict = call.require(Read, Resource::Topic(&topic.name));
        verdicts.resize(verdicts.len() + topic.partitions.len(), verdict);
        let allowed = topic.partitions.iter().filter(|_| verdict.is_ok());
        partitions.extend(allowed.map(|partition| (topic.name.as_str(), partition.partition_index)));
    }
    let broker = call.broker();
    let mut codes = match broker.settle(broker.delete_offsets(&request.group_id, &partitions).await).await {
        Ok(outcomes) => among_denials(verdicts, outcomes).into_iter().map(error_code),
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let mut topics = Vec::new();
    for topic in &request.topics {
        // Kafka leaves out a topic that exists and has no partitions named.
        let exists = || broker.read_catalog(|catalog| catalog.topic(&topic.name).is_some());
        let is_allowed = || call.has_right(Read, Resource::Topic(&topic.name));
        if topic.partitions.is_empty() && is_allowed() && broker.settle(exists()).await {
            continue;
        }
        let partitions = topic.partitions.iter().zip(&mut codes).map(|(partition, code)| {
            OffsetDeleteResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code)
        });
        let answer = OffsetDeleteResponseTopic::default().with_name(topic.name.clone());
        topics.push(answer.with_partitions(partitions.collect()));
    }
    OffsetDeleteResponse::default().with_topics(topics)
}
