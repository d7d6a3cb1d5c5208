//! DescribeQuorum. The catalog queue is the metadata log, so the members of the first set are its voters.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{BrokerId, DescribeQuorumRequest, DescribeQuorumResponse};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::METADATA_LOG;
use crate::cluster::FIRST_SET;
use crate::kafka::cluster::Address;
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
        let has_nodes = is_valid && call.version >= FIRST_WITH_NODES;
        let voters = call.routing.replicas(FIRST_SET).into_iter().filter(|_| has_nodes);
        let nodes = voters.filter_map(|id| call.address_of(id)).map(|address| node(call, address));
        DescribeQuorumResponse::default().with_topics(topics.collect()).with_nodes(Vec::from_iter(nodes))
    })
}

fn quorum(call: &Call) -> Pending<PartitionData> {
    let broker = call.broker();
    let (node_id, now_ms) = (BrokerId(broker.settings.node_id), broker.clock.wall_ms());
    let log = broker.store.lock();
    // The reply waits for the catalog, so by then its end is its high watermark.
    let end = log.queue_end(QueueId::CATALOG).0;
    let leadership = call.routing.leadership(&log.machine().catalog, FIRST_SET);
    let voters = leadership.replicas.iter().map(|id| {
        // Replicas are followed by position, so of one that trails, Kafka's figures are unknown.
        let (end, time_ms) = if leadership.in_sync.contains(id) { (end, now_ms) } else { (-1, -1) };
        ReplicaState::default()
            .with_replica_id(BrokerId(*id))
            .with_log_end_offset(end)
            .with_last_fetch_timestamp(time_ms)
            .with_last_caught_up_timestamp(time_ms)
    });
    let value = PartitionData::default()
        .with_leader_id(node_id)
        .with_leader_epoch(log.epoch().0)
        .with_high_watermark(end)
        .with_current_voters(voters.collect());
    Pending { value, after: log.changed_at(QueueId::CATALOG) }
}

/// No client can use the cluster listener, so a voter is where this one would find it.
fn node(call: &Call, Address { id, host, port, .. }: Address) -> Node {
    let name = if call.routing.is_alone() { "PLAINTEXT" } else { call.client.listener() };
    let listener =
        Listener::default().with_name(name.to_owned().into()).with_host(host).with_port(port as u16);
    Node::default().with_node_id(id).with_listeners(vec![listener])
}
