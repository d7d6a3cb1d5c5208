//! Deleting groups and offsets on request.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::record::Key;
use super::{Group, GroupRecord, Visit, check_id};

/// The most offsets of a group that go in one hold of the lock.
const SLICE_OFFSETS: usize = 32_768;

impl Group {
    pub(super) fn has_members(&self) -> bool {
        self.consumer.as_ref().map_or(!self.classic.is_empty(), |consumer| !consumer.is_empty())
    }

    /// The tombstones of the group itself, without its offsets.
    pub(super) fn tombstones(&self, id: &Arc<str>) -> Vec<GroupRecord> {
        self.consumer
            .as_ref()
            .map_or_else(|| vec![Key::Group.tombstone(id)], |consumer| consumer.tombstones())
    }
}

impl Visit<'_> {
    /// Deletes an empty group, or a slice of its offsets if it has very many. Returns whether it is gone.
    pub fn delete_group(&mut self) -> Result<bool, ResponseError> {
        let (id, group) =
            self.ledger.state().0.groups.get_key_value(self.id).ok_or(ResponseError::GroupIdNotFound)?;
        if group.has_members() {
            return Err(ResponseError::NonEmptyGroup);
        }
        let offsets = group.offsets.topics_from("", i32::MIN).flat_map(|(topic, partitions)| {
            partitions.map(move |(partition, _)| Key::Offset { topic, partition })
        });
        let mut keys = group.pending.keys(None).chain(offsets);
        let mut records: Vec<_> = keys.by_ref().take(SLICE_OFFSETS).map(|key| key.tombstone(id)).collect();
        let is_last = keys.next().is_none();
        drop(keys);
        if is_last {
            records.extend(group.tombstones(id));
            self.classic(|classic, turn| classic.dissolve(turn));
        }
        self.write(records);
        Ok(is_last)
    }

    /// Deletes the offsets of partitions that the group does not read, and says how it went for each.
    pub fn delete_offsets(
        &mut self,
        partitions: &[(&str, i32)],
    ) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
        check_id(self.id)?;
        let (groups, topics) = self.ledger.state();
        let (id, group) = groups.groups.get_key_value(self.id).ok_or(ResponseError::GroupIdNotFound)?;
        if !group.classic.is_empty() && !group.classic.is_of_consumers() {
            return Err(ResponseError::NonEmptyGroup);
        }
        let (classic_topics, mut records) = (group.classic.subscribed_topics(), Vec::new());
        let delete = |&(topic, partition): &(&str, i32)| {
            if !topics.shape(topic).is_some_and(|shape| (0..shape.partitions).contains(&partition)) {
                return Err(ResponseError::UnknownTopicOrPartition);
            }
            if group.reads(topic, classic_topics.as_ref()) {
                return Err(ResponseError::GroupSubscribedToTopic);
            }
            let plain = group.offsets.get(topic, partition).map(|_| Key::Offset { topic, partition });
            records.extend(group.pending.keys_of(topic, partition).chain(plain).map(|key| key.tombstone(id)));
            Ok(())
        };
        let outcomes = partitions.iter().map(delete).collect();
        self.write(records);
        Ok(outcomes)
    }
}
