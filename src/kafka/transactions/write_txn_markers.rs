//! WriteTxnMarkers: how an operator ends a transaction that hangs in a partition.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kafka_protocol::protocol::VersionRange;

use super::error_code;
use crate::acl::Operation::{Alter, ClusterAction};
use crate::acl::{Kind, Resource};
use crate::batch::{Marker, Outcome};
use crate::broker::Pending;
use crate::kafka::{Call, Check};
use crate::store::Position;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 1 };
pub const CHECK: Check = Check(&[(Alter, Kind::Cluster), (ClusterAction, Kind::Cluster)]);

pub async fn handle(call: Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let (broker, mut response, mut after) = (call.broker(), WriteTxnMarkersResponse::default(), Position(0));
    let verdict = call.require_either((Alter, Resource::Cluster), (ClusterAction, Resource::Cluster));
    for asked in request.markers {
        let marker = Marker {
            producer_id: asked.producer_id.0,
            epoch: asked.producer_epoch,
            outcome: Outcome::of(asked.transaction_result),
            coordinator_epoch: asked.coordinator_epoch,
        };
        let mut result = WritableTxnMarkerResult::default().with_producer_id(asked.producer_id);
        for topic in asked.topics {
            let mut partitions = Vec::new();
            for index in topic.partition_indexes {
                // Four bytes of request make a hundred of log.
                if !call.is_turned_away() {
                    broker.store.room().await;
                }
                let written = broker.transact(|log, now_ms| {
                    verdict?;
                    let queue = log.machine().catalog.topic(&topic.name).and_then(|topic| topic.queue(index));
                    let queue = queue.ok_or(ResponseError::UnknownTopicOrPartition)?;
                    call.require_leader(&log.machine().catalog, queue)?;
                    broker.append_marker(log, marker, queue, now_ms)
                });
                after = written.after;
                let partition = WritableTxnMarkerPartitionResult::default().with_partition_index(index);
                partitions.push(partition.with_error_code(error_code(written.value, true)));
            }
            result.topics.push(
                WritableTxnMarkerTopicResult::default().with_name(topic.name).with_partitions(partitions),
            );
        }
        response.markers.push(result);
    }
    call.settle(Pending { value: response, after }).await
}
