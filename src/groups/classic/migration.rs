//! What others need of a classic group: to read its consumers' subscriptions, to end it, and to hand members to it.

use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::ResponseError;

use super::members::Member;
use super::{Classic, Phase, Protocol};
use crate::groups::Turn;
use crate::groups::embedded::{self, CONSUMER_PROTOCOL};

impl Classic {
    pub fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub fn is_of_consumers(&self) -> bool {
        &*self.protocol_type == CONSUMER_PROTOCOL
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    /// The member's metadata under the group's protocol or, before there is one, under its own favourite.
    pub fn subscription_of<'a>(&self, member: &'a Member) -> &'a [u8] {
        let chosen = self.protocol.as_deref().and_then(|protocol| member.metadata(protocol));
        chosen
            .or(member.protocols.first().map(|favourite| &favourite.metadata))
            .map_or(&[], |metadata| metadata)
    }

    /// The topics that the group reads, or `None` if it may read any.
    pub fn subscribed_topics(&self) -> Option<HashSet<Box<str>>> {
        let mut topics = HashSet::default();
        if !self.is_of_consumers() {
            return Some(topics);
        }
        if self.generation == 0 && !self.is_empty() {
            return None;
        }
        for member in self.members.iter().filter(|member| !member.is_new) {
            for topic in embedded::subscribed_topics(self.subscription_of(member))? {
                if !topics.contains(topic) {
                    topics.insert(topic.into());
                }
            }
        }
        Some(topics)
    }

    /// Answers and forgets all that is in memory only, ahead of the group's tombstone.
    pub fn dissolve(&mut self, turn: &mut Turn<'_>) {
        self.reserved_ids.drain().for_each(|(_, mut timer)| turn.timers.cancel(&mut timer));
        self.members.update_all(|member| {
            Self::dismiss(member, ResponseError::RebalanceInProgress, member.id.clone(), turn);
            (member.parked_join, member.parked_sync) = (None, None);
        });
    }

    /// Carries on from the record that a consumer group has left, with what that could not hold.
    pub fn take_over(
        &mut self,
        offers: Vec<(Arc<str>, Vec<Protocol>)>,
        leavers: &[Arc<str>],
        rebalances: bool,
        turn: &mut Turn<'_>,
    ) {
        leavers.iter().for_each(|id| _ = self.expel(id, turn));
        for (id, protocols) in offers {
            if let Some(member) = self.members.take(&id) {
                self.members.insert(Member { protocols, ..member });
            }
        }
        self.resume(turn.now.steady_ms, turn.timers);
        if rebalances {
            self.rebalance(turn);
        }
    }
}
