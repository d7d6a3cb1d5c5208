//! Reading and setting a group's offsets from outside the group.

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest, GroupId, OffsetCommitRequest,
    OffsetFetchRequest, TopicName,
};

use super::{ClientError, Cluster, GroupKind, Offsets, PARTITIONS_A_REQUEST, Partition};
use crate::progress;

/// The last that names one group, and the last that needs no member's epoch.
const FETCH_VERSION: i16 = 7;
const COMMIT_VERSION: i16 = 8;

fn by_topic<T>(
    offsets: &[(Partition, i64)],
    of: impl Fn(i32, i64) -> T + Copy,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let topics = offsets.chunk_by(|(one, _), (other, _)| one.topic == other.topic);
    topics.map(move |all| {
        (all[0].0.topic.clone(), all.iter().map(|(it, offset)| of(it.index, *offset)).collect())
    })
}

impl Cluster {
    pub async fn group_offsets(&mut self, id: &GroupId, kind: GroupKind) -> Result<Offsets, ClientError> {
        self.persist(async |cluster| cluster.try_group_offsets(id, kind).await).await
    }

    async fn try_group_offsets(&mut self, id: &GroupId, kind: GroupKind) -> Result<Offsets, ClientError> {
        let check =
            |code| ClientError::check(code, None, || format!("read the offsets of {:?}", id.as_str()));
        let mut offsets = Offsets::new();
        let mut take = |topic: &TopicName, index, code, offset| {
            offsets.extend((offset >= 0).then(|| (Partition { topic: topic.clone(), index }, offset)));
            check(code)
        };
        if kind == GroupKind::Share {
            let group =
                DescribeShareGroupOffsetsRequestGroup::default().with_group_id(id.clone()).with_topics(None);
            let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
            for group in self.ask_coordinator(id, (&request, i16::MAX)).await?.groups {
                check(group.error_code)?;
                for topic in &group.topics {
                    let mut partitions = topic.partitions.iter();
                    partitions.try_for_each(|it| {
                        take(&topic.topic_name, it.partition_index, it.error_code, it.start_offset)
                    })?;
                }
            }
        } else {
            let request = OffsetFetchRequest::default().with_group_id(id.clone()).with_topics(None);
            let reply = self.ask_coordinator(id, (&request, FETCH_VERSION)).await?;
            check(reply.error_code)?;
            for topic in &reply.topics {
                let mut partitions = topic.partitions.iter();
                partitions.try_for_each(|it| {
                    take(&topic.name, it.partition_index, it.error_code, it.committed_offset)
                })?;
            }
        }
        Ok(offsets)
    }

    /// The group must have no members. The partitions of a topic must come together.
    pub async fn set_group_offsets(
        &mut self,
        (id, kind): (&GroupId, GroupKind),
        offsets: &[(Partition, i64)],
    ) -> Result<(), ClientError> {
        let bar = progress::bar_if_long("committing", offsets.len(), PARTITIONS_A_REQUEST);
        for slice in offsets.chunks(PARTITIONS_A_REQUEST) {
            self.persist(async |cluster| {
                let codes = match kind {
                    GroupKind::Share => cluster.restart_shares(id, slice).await?,
                    _ => cluster.commit(id, slice).await?,
                };
                let action = || format!("set the offsets of {:?}", id.as_str());
                codes.into_iter().try_for_each(|code| ClientError::check(code, None, action))
            })
            .await?;
            bar.inc(slice.len() as u64);
        }
        Ok(())
    }

    /// Returns the reply's error codes.
    async fn commit(&mut self, id: &GroupId, offsets: &[(Partition, i64)]) -> Result<Vec<i16>, ClientError> {
        let of = |index, offset| {
            OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        };
        let topics = by_topic(offsets, of)
            .map(|(name, all)| OffsetCommitRequestTopic::default().with_name(name).with_partitions(all));
        let request = OffsetCommitRequest::default().with_group_id(id.clone()).with_topics(topics.collect());
        let reply = self.ask_coordinator(id, (&request, COMMIT_VERSION)).await?;
        Ok(reply.topics.iter().flat_map(|it| &it.partitions).map(|it| it.error_code).collect())
    }

    async fn restart_shares(
        &mut self,
        id: &GroupId,
        offsets: &[(Partition, i64)],
    ) -> Result<Vec<i16>, ClientError> {
        let of = |index, start| {
            AlterShareGroupOffsetsRequestPartition::default()
                .with_partition_index(index)
                .with_start_offset(start)
        };
        let topics = by_topic(offsets, of).map(|(name, all)| {
            AlterShareGroupOffsetsRequestTopic::default().with_topic_name(name).with_partitions(all)
        });
        let request =
            AlterShareGroupOffsetsRequest::default().with_group_id(id.clone()).with_topics(topics.collect());
        let reply = self.ask_coordinator(id, (&request, i16::MAX)).await?;
        let of_partitions = reply.responses.iter().flat_map(|it| &it.partitions).map(|it| it.error_code);
        Ok(of_partitions.chain([reply.error_code]).collect())
    }
}
