//! Divides partitions among members, in the proportions of Kafka's `simple` assignor.
//!
//! Topics with the same subscribers are laid end to end, as many times over as it takes for each member to get
//! a partition, and the line is cut into equal lengths. So an assignment is a few ranges however many partitions
//! there are. It is not sticky: no state moves with a partition, and a member keeps its locks when it loses one.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::group::TopicShape;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub topic: Uuid,
    pub partitions: Range<i32>,
}

/// Takes each topic with the numbers of its subscribers, ascending. Gives each member's slices, sorted.
pub(super) fn assign<'a>(
    members: usize,
    topics: impl Iterator<Item = (TopicShape, &'a [usize])>,
) -> Vec<Vec<Slice>> {
    let mut audiences: BTreeMap<&[usize], Vec<TopicShape>> = BTreeMap::new();
    for (topic, audience) in topics.filter(|(topic, _)| topic.partitions > 0) {
        audiences.entry(audience).or_default().push(topic);
    }
    let mut assignments = vec![Vec::new(); members];
    for (audience, topics) in audiences {
        let partitions: usize = topics.iter().map(|topic| topic.partitions as usize).sum();
        let length = audience.len().div_ceil(partitions) * partitions;
        let cut = |place: usize| (place * length).div_ceil(audience.len());
        let mut line =
            topics.iter().cycle().map(|topic| Slice { topic: topic.id, partitions: 0..topic.partitions });
        let mut rest = None;
        for (place, &member) in audience.iter().enumerate() {
            let mut owed = cut(place + 1) - cut(place);
            while owed > 0 {
                let Slice { topic, partitions } =
                    rest.take().or_else(|| line.next()).expect("a cycle has no end");
                let taken = owed.min(partitions.len());
                let middle = partitions.start + taken as i32;
                assignments[member].push(Slice { topic, partitions: partitions.start..middle });
                rest =
                    (middle < partitions.end).then_some(Slice { topic, partitions: middle..partitions.end });
                owed -= taken;
            }
        }
    }
    assignments
        .iter_mut()
        .for_each(|slices| slices.sort_by_key(|slice| (slice.topic, slice.partitions.start)));
    assignments
}

/// Each topic of some sorted slices, with its partitions.
pub fn by_topic(slices: &[Slice]) -> impl Iterator<Item = (Uuid, Vec<i32>)> {
    let topics = slices.chunk_by(|one, next| one.topic == next.topic);
    topics.map(|slices| (slices[0].topic, slices.iter().flat_map(|slice| slice.partitions.clone()).collect()))
}
