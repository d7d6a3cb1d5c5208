//! DescribeQuorum. A lone broker is the one voter, and its catalog queue is the metadata log.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{BrokerId, DescribeQuorumRequest, DescribeQuorumResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::METADATA_LOG;
use crate::kafka::{Call, Check};
use crate::store::QueueId;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Describe, Kind::Cluster)]);

const FIRST_WITH_NODES: i16 = 2;

pub fn handle(call: &Call, request: DescribeQuorumRequest) -> Pending<DescribeQuorumResponse> {
    if let Err(error) = call.require(Describe, Resource::Cluster) {
        return Pending::now(DescribeQuorumResponse::default().with_error_code(error.code()));
    }
    let is_valid = matches!(&request.topics[..], [topic] if topic.topic_name.as_str() == METADATA_LOG
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    let state = if is_valid {
        quorum(call)
    } else {
        Pending::now(PartitionData::default().with_error_code(ResponseError::UnknownTopicOrPartition.code()))
    };
    state.map(|state| {
        let topics = request.topics.iter().map(|topic| {
            let partitions =
                topic.partitions.iter().map(|it| state.clone().with_partition_index(it.partition_index));
            TopicData::default()
                .with_topic_name(topic.topic_name.clone())
                .with_partitions(partitions.collect())
        });
        let nodes = (is_valid && call.version >= FIRST_WITH_NODES).then(|| node(call));
        DescribeQuorumResponse::default().with_topics(topics.collect()).with_nodes(Vec::from_iter(nodes))
    })
}

fn quorum(call: &Call) -> Pending<PartitionData> {
    let broker = call.broker();
    let (node_id, now_ms) = (BrokerId(broker.settings.node_id), broker.clock.wall_ms());
    let log = broker.store.lock();
    // The reply waits for the catalog, so by then its end is its high watermark.
    let end = log.queue_end(QueueId::CATALOG).0;
    let voter = ReplicaState::default()
        .with_replica_id(node_id)
        .with_log_end_offset(end)
        .with_last_fetch_timestamp(now_ms)
        .with_last_caught_up_timestamp(now_ms);
    let value = PartitionData::default()
        .with_leader_id(node_id)
        .with_leader_epoch(log.epoch().0)
        .with_high_watermark(end)
        .with_current_voters(vec![voter]);
    Pending { value, after: log.changed_at(QueueId::CATALOG) }
}

/// There is no controller listener, so the voter is where the client found it.
fn node(call: &Call) -> Node {
    let listener = Listener::default()
        .with_name(StrBytes::from_static_str("PLAINTEXT"))
        .with_host(call.client.advertised_host.clone())
        .with_port(call.client.advertised_port);
    Node::default().with_node_id(BrokerId(call.broker().settings.node_id)).with_listeners(vec![listener])
}
