//! A share group's members, and the group as a whole.

use kafka_protocol::ResponseError;

use super::Change;
use crate::broker::groups::TopicNames;
use crate::broker::{Broker, Pending};
use crate::shares::{Beat, Description, Heartbeat, Refusal};

impl Change<'_> {
    /// All kinds of group share one set of ids. What this reads is in another queue, so a refusal waits for all.
    pub(super) fn check_kind(&self, group: &str) -> Result<(), Refusal> {
        let refusal = Refusal(ResponseError::GroupIdNotFound, "This id belongs to a consumer group.");
        if self.log.machine().groups.contains(group) { Err(refusal) } else { Ok(()) }
    }
}

impl Broker {
    pub fn share_heartbeat(&self, beat: Heartbeat<'_>) -> Pending<Result<Beat, Refusal>> {
        if let Err(refusal) = beat.check() {
            return Pending::now(Err(refusal));
        }
        let group = beat.group;
        self.refusing_after_all(self.change_share_group(group, |change| {
            change.check_kind(group)?;
            if beat.is_joining() {
                self.shares.spread.check_not_busy(group)?;
                self.check_share_space(ResponseError::CoordinatorNotAvailable)?;
            }
            let now_ms = change.now_ms;
            let (shares, rules, topics) = change.shares_and_topics();
            let answer;
            (answer, change.effects) = shares.heartbeat(beat, rules, &topics, now_ms)?;
            Ok(answer)
        }))
    }

    pub(super) fn refusing_after_all<T>(
        &self,
        done: Pending<Result<T, Refusal>>,
    ) -> Pending<Result<T, Refusal>> {
        if done.value.is_ok() { done } else { Pending { after: self.store.lock().end(), ..done } }
    }

    /// With the names of the assigned topics that still exist.
    pub fn describe_share_group(&self, group: &str) -> Pending<Option<(Description, TopicNames)>> {
        self.change_share_group(group, |change| {
            let description = change.log.machine().shares.describe(group)?;
            let slices = description.members.iter().flat_map(|(_, member)| &member.assignment);
            let topics = slices.filter_map(|slice| change.catalog().topic_by_id(slice.topic));
            let names = topics.map(|topic| (topic.id, topic.name.clone())).collect();
            Some((description, names))
        })
    }

    pub fn delete_share_group(&self, group: &str) -> Pending<Result<(), ResponseError>> {
        self.change_share_group(group, |change| {
            change.effects.records =
                change.log.machine().shares.delete(group).map_err(|refusal| refusal.0)?;
            Ok(())
        })
    }
}
