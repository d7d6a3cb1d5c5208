//! OffsetForLeaderEpoch: where an epoch ended in a partition, so that a consumer can tell whether what it
//! read before a restart is still there.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use kafka_protocol::protocol::VersionRange;

use super::partition::{NO_EPOCH, open_queue, read_error};
use super::{Call, Check};
use crate::acl::Operation::{ClusterAction, Describe};
use crate::acl::{Kind, Resource};
use crate::batch::{Epoch, Offset};
use crate::broker::{Broker, Pending, queues_changed_at};
use crate::store::read::search;

pub const VERSIONS: VersionRange = VersionRange { min: 2, max: 4 };
pub const CHECK: Check = Check(&[(Describe, Kind::Topic), (ClusterAction, Kind::Cluster)]);

pub async fn handle(call: Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let asker = call.clone();
    let topics = Broker::off_runtime(move || {
        let topics = request.topics.into_iter().map(|topic| {
            let verdict = asker.require_either(
                (ClusterAction, Resource::Cluster),
                (Describe, Resource::Topic(&topic.topic)),
            );
            let answers = topic.partitions.iter().map(|wanted| {
                let answer = EpochEndOffset::default().with_partition(wanted.partition);
                match verdict.and_then(|()| end_of_epoch(&asker, &topic.topic, wanted)) {
                    Ok(Some(end)) => answer.with_leader_epoch(wanted.leader_epoch).with_end_offset(end.0),
                    Ok(None) => answer,
                    Err(error) => answer.with_error_code(error.code()),
                }
            });
            OffsetForLeaderTopicResult::default().with_partitions(answers.collect()).with_topic(topic.topic)
        });
        topics.collect()
    });
    let response = OffsetForLeaderEpochResponse::default().with_topics(topics.await);
    let after = queues_changed_at(&call.broker().store.lock());
    call.settle(Pending { value: response, after }).await
}

/// `None` for no epoch, or one that is yet to come.
fn end_of_epoch(
    call: &Call,
    topic: &str,
    wanted: &OffsetForLeaderPartition,
) -> Result<Option<Offset>, ResponseError> {
    let broker = call.broker();
    let log = broker.store.lock();
    let partition = (log.machine().catalog.topic(topic), wanted.partition);
    let queue =
        open_queue((&log, &call.routing), partition, wanted.current_leader_epoch, broker.clock.wall_ms())?;
    let (view, epoch) = (log.log(), Epoch(wanted.leader_epoch));
    let is_known = epoch != Epoch(NO_EPOCH) && epoch <= log.epoch();
    drop(log);
    is_known
        .then(|| search::end_of_epoch(&view, &queue, epoch))
        .transpose()
        .map_err(|error| read_error(&error))
}
