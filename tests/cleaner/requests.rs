//! Shorthands for the requests that these tests share.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    DeleteRecordsRequest, FindCoordinatorRequest, GroupId, IncrementalAlterConfigsRequest,
    ListOffsetsRequest, OffsetCommitRequest,
};

use crate::harness::{Client, error, text, topic_name};

pub const TOPIC: i8 = 2;
pub const SET: i8 = 0;

/// A key, an operation and a value.
pub type Edit<'a> = (&'a str, i8, Option<&'a str>);

pub fn editing(kind: i8, name: &str, edits: &[Edit<'_>]) -> AlterConfigsResource {
    let config = |&(key, operation, value): &Edit<'_>| {
        let config = AlterableConfig::default().with_name(text(key)).with_config_operation(operation);
        config.with_value(value.map(text))
    };
    AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(edits.iter().map(config).collect())
}

/// A request for each `(topic, partition, offset)`.
pub fn deleting(wanted: &[(&str, i32, i64)]) -> DeleteRecordsRequest {
    let topic = |&(name, index, offset): &(&str, i32, i64)| {
        let partition = DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset);
        DeleteRecordsTopic::default().with_name(topic_name(name)).with_partitions(vec![partition])
    };
    DeleteRecordsRequest::default().with_topics(wanted.iter().map(topic).collect()).with_timeout_ms(60_000)
}

impl Client {
    #[track_caller]
    pub(super) fn set_config(&mut self, topic: &str, key: &str, value: &str) {
        let resources = vec![editing(TOPIC, topic, &[(key, SET, Some(value))])];
        let response = self.call(1, &IncrementalAlterConfigsRequest::default().with_resources(resources));
        assert_eq!(error(response.responses[0].error_code), None);
    }

    /// Returns the new start.
    #[track_caller]
    pub(super) fn trim(&mut self, topic: &str, partition: i32, offset: i64) -> Result<i64, ResponseError> {
        let result =
            self.call(2, &deleting(&[(topic, partition, offset)])).topics.remove(0).partitions.remove(0);
        error(result.error_code).map_or(Ok(result.low_watermark), Err)
    }

    /// The start and the end of partition 0.
    #[track_caller]
    pub(super) fn bounds(&mut self, topic: &str) -> (i64, i64) {
        let [start, end] = [-2, -1].map(|timestamp| {
            let partitions = vec![ListOffsetsPartition::default().with_timestamp(timestamp)];
            let topics =
                vec![ListOffsetsTopic::default().with_name(topic_name(topic)).with_partitions(partitions)];
            let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics);
            let found = self.call(7, &request).topics.remove(0).partitions.remove(0);
            assert_eq!(error(found.error_code), None);
            found.offset
        });
        (start, end)
    }

    /// Looks for a coordinator, as a consumer would, which makes the offsets topic appear.
    pub(super) fn reveal_offsets_topic(&mut self) {
        self.call(3, &FindCoordinatorRequest::default().with_key(text("group")));
    }

    /// Commits one offset for a topic's first `partitions`, from outside the group.
    #[track_caller]
    pub(super) fn commit(&mut self, group: &str, topic: &str, partitions: i32, offset: i64, metadata: &str) {
        let partition = |index| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
                .with_committed_metadata(Some(text(metadata)))
        };
        let topic = OffsetCommitRequestTopic::default().with_name(topic_name(topic));
        let request = OffsetCommitRequest::default()
            .with_group_id(GroupId(text(group)))
            .with_topics(vec![topic.with_partitions((0..partitions).map(partition).collect())]);
        for answer in &self.call(8, &request).topics[0].partitions {
            assert_eq!(error(answer.error_code), None);
        }
    }
}
