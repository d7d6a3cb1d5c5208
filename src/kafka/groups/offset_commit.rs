//! OffsetCommit: stores a group's place in partitions.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kafka_protocol::protocol::VersionRange;

pub(super) use super::committing::handle;
use super::committing::{Commit, Entry, Outcomes};
use super::fields::{clip, error_code, identity};
use crate::acl::Operation::Read;
use crate::acl::{Kind, Resource};
use crate::broker::transactions::Clearance;
use crate::broker::{OffsetCommit, Pending};
use crate::groups::{Caller, CommitKind, Committed};
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Frame, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 2, max: 9 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Read, Kind::Topic)]);

const DEFAULT_RETENTION: i64 = -1;

impl Commit for OffsetCommitRequest {
    fn group(&self) -> &str {
        clip(&self.group_id)
    }

    fn authorize(&self, call: &Call) -> Result<(), ResponseError> {
        call.require(Read, Resource::Group(self.group()))
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let entries = self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|sent| Entry {
                topic: clip(&topic.name),
                partition: sent.partition_index,
                offset: sent.committed_offset,
                leader_epoch: sent.committed_leader_epoch,
                metadata: sent.committed_metadata.as_deref().unwrap_or_default(),
            })
        });
        entries.collect()
    }

    fn commit(&self, call: &Call, entries: &[Entry<'_>], _: Option<&Clearance>) -> Pending<Outcomes> {
        let broker = call.broker();
        let group = Arc::from(self.group());
        let now_ms = broker.clock.wall_ms();
        let expire_time_ms = (self.retention_time_ms != DEFAULT_RETENTION)
            .then(|| now_ms.saturating_add(self.retention_time_ms));
        let commits = entries.iter().map(|&Entry { topic, partition, offset, leader_epoch, metadata }| {
            let committed = Committed::new(offset, leader_epoch, metadata, now_ms, expire_time_ms);
            let record = committed.record(&group, topic, partition, &broker.settings.groups);
            OffsetCommit { topic, partition, record }
        });
        let caller = Caller {
            group: &group,
            generation: self.generation_id_or_member_epoch,
            identity: identity(&self.member_id, &self.group_instance_id),
        };
        let kind = if call.version >= 9 { CommitKind::ByEpoch } else { CommitKind::ByGeneration };
        broker.commit_offsets(caller, kind, commits.collect())
    }

    fn respond(&self, call: &Call, outcomes: Outcomes) -> Result<Frame, Violation> {
        let mut codes = outcomes.into_iter().map(error_code);
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(partition, code)| {
                OffsetCommitResponsePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(code)
            });
            OffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        encode(
            &OffsetCommitResponse::default().with_topics(topics.collect()),
            call.version,
            call.correlation_id,
        )
    }
}
