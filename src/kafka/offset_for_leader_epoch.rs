//! OffsetForLeaderEpoch: where an epoch ended in a partition, so that a consumer can tell whether what it
//! read before a restart is still there.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use kafka_protocol::protocol::VersionRange;

use super::Call;
use super::partition::{NO_EPOCH, open_queue, read_error};
use crate::batch::{Epoch, Offset};
use crate::broker::{Broker, queues_changed_at};
use crate::store::read::search;

pub const VERSIONS: VersionRange = VersionRange { min: 2, max: 4 };

pub async fn handle(call: Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let broker = call.client.service.broker.clone();
    let topics = Broker::off_runtime(move || {
        let topics = request.topics.into_iter().map(|topic| {
            let answers = topic.partitions.iter().map(|wanted| {
                let answer = EpochEndOffset::default().with_partition(wanted.partition);
                match end_of_epoch(&broker, &topic.topic, wanted) {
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
    call.broker().store.committed(after).await;
    response
}

/// `None` for no epoch, or one that is yet to come.
fn end_of_epoch(
    broker: &Broker,
    topic: &str,
    wanted: &OffsetForLeaderPartition,
) -> Result<Option<Offset>, ResponseError> {
    let log = broker.store.lock();
    let partition = (log.machine().catalog.topic(topic), wanted.partition);
    let queue = open_queue(&log, partition, wanted.current_leader_epoch, broker.clock.wall_ms())?;
    let (view, epoch) = (log.log(), Epoch(wanted.leader_epoch));
    let is_known = epoch != Epoch(NO_EPOCH) && epoch <= log.epoch();
    drop(log);
    is_known
        .then(|| search::end_of_epoch(&view, &queue, epoch))
        .transpose()
        .map_err(|error| read_error(&error))
}
