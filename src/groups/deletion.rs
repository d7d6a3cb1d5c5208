//! Deleting groups and offsets on request, and the offsets of deleted topics.

use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::ResponseError;

use super::record::Key;
use super::{Group, GroupRecord, Groups, Visit, check_id};

/// The most offsets of a group that go in one hold of the lock.
const SLICE_OFFSETS: usize = 32_768;
/// Every key repeats its group's id, which may be 32 KiB long.
const SLICE_BYTES: usize = 8 << 20;

/// The tombstones of one hold of the lock.
#[derive(Default)]
pub(super) struct Slice {
    pub records: Vec<GroupRecord>,
    size_bytes: usize,
}

impl Slice {
    pub fn is_full(&self) -> bool {
        self.records.len() >= SLICE_OFFSETS || self.size_bytes >= SLICE_BYTES
    }

    pub fn push(&mut self, tombstone: GroupRecord) {
        self.size_bytes += tombstone.key.len();
        self.records.push(tombstone);
    }

    /// Returns whether there was room for all.
    fn fill(&mut self, tombstones: impl Iterator<Item = GroupRecord>) -> bool {
        for tombstone in tombstones {
            if self.is_full() {
                return false;
            }
            self.push(tombstone);
        }
        true
    }
}

impl Groups {
    /// The tombstones for every offset committed to a deleted topic, each group's together.
    pub fn forget_topics(&self, deleted: &HashSet<&str>) -> Vec<GroupRecord> {
        self.tombstones_in(deleted).collect()
    }

    /// A slice of those tombstones, if they are too many for one.
    pub fn excess_tombstones(&self, doomed: &HashSet<&str>) -> Option<Vec<GroupRecord>> {
        let mut slice = Slice::default();
        (!slice.fill(self.tombstones_in(doomed))).then_some(slice.records)
    }

    fn tombstones_in<'a>(&'a self, topics: &'a HashSet<&'a str>) -> impl Iterator<Item = GroupRecord> {
        self.groups.iter().flat_map(move |(id, group)| {
            let offsets = group.offsets.topics_among(topics).flat_map(|(topic, partitions)| {
                partitions.map(move |(partition, _)| Key::Offset { topic, partition })
            });
            group.pending.keys(Some(topics)).chain(offsets).map(move |key| key.tombstone(id))
        })
    }
}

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
        let mut slice = Slice::default();
        let is_last = slice.fill(group.pending.keys(None).chain(offsets).map(|key| key.tombstone(id)));
        let mut records = slice.records;
        if is_last {
            records.extend(group.tombstones(id));
            self.classic(|classic, turn| classic.dissolve(turn));
        }
        self.write(records);
        Ok(is_last)
    }

    /// Deletes the offsets of partitions that the group does not read, and says how it went for each. It
    /// stops once it has done a slice of the work, so the outcomes may be of the first partitions only.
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
        let classic_topics = group.classic.subscribed_topics();
        let (mut slice, mut deleted, mut outcomes) = (Slice::default(), HashSet::default(), Vec::new());
        for &(topic, partition) in partitions.iter().take(SLICE_OFFSETS) {
            if slice.is_full() {
                break;
            }
            // Looking a name up takes time by its length, whatever comes of it.
            slice.size_bytes += topic.len();
            let exists = topics.shape(topic).is_some_and(|shape| (0..shape.partitions).contains(&partition));
            let outcome = if !exists {
                Err(ResponseError::UnknownTopicOrPartition)
            } else if group.reads(topic, classic_topics.as_ref()) {
                Err(ResponseError::GroupSubscribedToTopic)
            } else {
                Ok(())
            };
            if outcome.is_ok() && deleted.insert((topic, partition)) {
                let plain = group.offsets.get(topic, partition).map(|_| Key::Offset { topic, partition });
                let keys = group.pending.keys_of(topic, partition).chain(plain);
                if !slice.fill(keys.map(|key| key.tombstone(id))) {
                    break;
                }
            }
            outcomes.push(outcome);
        }
        self.write(slice.records);
        Ok(outcomes)
    }
}
