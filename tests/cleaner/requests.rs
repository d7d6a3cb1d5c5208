//! Shorthands for the requests that these tests share.

use std::ops::Range;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    DeleteRecordsRequest, FindCoordinatorRequest, GroupId, IncrementalAlterConfigsRequest,
    ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest,
};
use trunkline::unstable::batch::{Codec, take_batch};
use uuid::Uuid;

use super::numbered;
use crate::harness::{
    Client, Record, Topic, error, fetched, records_in, text, topic_name, wait_for, wait_until,
};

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

/// A batch as a consumer gets it.
#[derive(Debug, PartialEq)]
pub struct Stored {
    pub offsets: Range<i64>,
    pub codec: Codec,
    pub records: Vec<Record>,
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
    pub fn trim(&mut self, topic: &str, partition: i32, offset: i64) -> Result<i64, ResponseError> {
        let result =
            self.call(2, &deleting(&[(topic, partition, offset)])).topics.remove(0).partitions.remove(0);
        error(result.error_code).map_or(Ok(result.low_watermark), Err)
    }

    /// The start and the end of partition 0.
    #[track_caller]
    pub fn bounds(&mut self, topic: &str) -> (i64, i64) {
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

    /// The batches of partition 0 from its start to its end, or `None` if the start moved meanwhile.
    #[track_caller]
    pub(super) fn try_batches(&mut self, topic: &str) -> Option<Vec<Stored>> {
        let topic = Topic { name: topic.into(), id: Uuid::nil() };
        let ((mut next, end), mut batches) = (self.bounds(&topic.name), Vec::new());
        while next < end {
            let data = fetched(self.call(12, &topic.fetch(&[(0, next)]))).remove(0);
            match error(data.error_code) {
                Some(ResponseError::OffsetOutOfRange) => return None,
                other => assert_eq!(other, None),
            }
            let mut rest = &data.records.unwrap()[..];
            assert!(!rest.is_empty(), "a fetch at {next} found nothing, so no consumer would reach {end}");
            while !rest.is_empty() {
                let batch = take_batch(&mut rest).expect("a partial batch").unwrap();
                assert!(batch.last_offset().0 >= next, "a batch is out of order");
                next = batch.last_offset().0 + 1;
                let offsets = batch.base_offset().0..next;
                batches.push(Stored { offsets, codec: batch.codec(), records: records_in(batch.bytes()) });
            }
        }
        Some(batches)
    }

    #[track_caller]
    pub fn batches(&mut self, topic: &str) -> Vec<Stored> {
        wait_for("a start that stands still", || self.try_batches(topic))
    }

    /// Each record of partition 0 as `offset:key=value`, or as `offset:key` if it is a tombstone.
    #[track_caller]
    pub fn table(&mut self, topic: &str) -> Vec<String> {
        let line = |record: Record| {
            let value = record.value.as_ref().map_or(String::new(), |_| format!("={}", record.text()));
            format!("{}:{}{value}", record.offset, str::from_utf8(record.key.as_ref().unwrap()).unwrap())
        };
        self.batches(topic).into_iter().flat_map(|batch| batch.records).map(line).collect()
    }

    /// Waits until the cleaner has left just these lines of [`Client::table`].
    #[track_caller]
    pub(super) fn await_table(&mut self, topic: &str, expected: &[impl AsRef<str>]) {
        let expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        wait_until("compaction", || {
            let table = self.table(topic);
            let lost = expected.iter().find(|line| !table.iter().any(|found| found == *line));
            assert_eq!(lost, None, "a live record is gone");
            table == expected
        });
    }

    /// Expects partition 0 to hold just these offsets, each with its [`numbered`] value.
    #[track_caller]
    pub(super) fn expect_numbered(&mut self, topic: &str, offsets: Range<i64>, value_bytes: usize) {
        assert_eq!(self.bounds(topic), (offsets.start, offsets.end));
        let records: Vec<_> = self.batches(topic).into_iter().flat_map(|batch| batch.records).collect();
        assert_eq!(Vec::from_iter(records.iter().map(|record| record.offset)), Vec::from_iter(offsets));
        assert!(records.iter().all(|record| record.text() == numbered(record.offset, value_bytes)));
    }

    /// The offset that a group has committed for partition 0.
    pub(super) fn committed(&mut self, group: &str, topic: &str) -> i64 {
        let topic = OffsetFetchRequestTopic::default().with_name(topic_name(topic));
        let request = OffsetFetchRequest::default().with_group_id(GroupId(text(group)));
        let request = request.with_topics(Some(vec![topic.with_partition_indexes(vec![0])]));
        self.call(7, &request).topics[0].partitions[0].committed_offset
    }

    /// Looks for a coordinator, as a consumer would, which makes the offsets topic appear.
    pub(super) fn reveal_offsets_topic(&mut self) {
        self.call(3, &FindCoordinatorRequest::default().with_key(text("group")));
    }

    /// Commits one offset for a topic's first `partitions`, from outside the group. Like a client, it
    /// tries again while the coordinator is not available.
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
        wait_until("the commit to be taken", || {
            self.call(8, &request).topics[0].partitions.iter().all(|answer| {
                let refusal = error(answer.error_code);
                assert!(
                    matches!(refusal, None | Some(ResponseError::CoordinatorNotAvailable)),
                    "{refusal:?}"
                );
                refusal.is_none()
            })
        });
    }
}
