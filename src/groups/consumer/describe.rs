//! What a consumer group shows to tools.

use std::sync::Arc;

use super::{Consumer, Terms};
use crate::groups::embedded::CONSUMER_PROTOCOL;
use crate::groups::{Listing, Partitions};
use crate::settings::GroupSettings;

#[derive(Debug, PartialEq, Eq)]
pub struct ConsumerDescription {
    pub state: &'static str,
    pub epoch: i32,
    pub assignment_epoch: i32,
    pub assignor: &'static str,
    pub members: Vec<ConsumerMember>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ConsumerMember {
    pub id: Arc<str>,
    pub epoch: i32,
    pub terms: Terms,
    /// With those that it has yet to give up.
    pub held: Partitions,
    pub target: Partitions,
}

impl Consumer {
    pub fn listing(&self) -> Listing {
        Listing {
            group: self.id.clone(),
            kind: "consumer",
            protocol_type: CONSUMER_PROTOCOL.into(),
            state: self.state(),
        }
    }

    pub fn describe(&self, settings: &GroupSettings) -> ConsumerDescription {
        let members = self.members.iter().map(|member| ConsumerMember {
            id: member.id.clone(),
            epoch: member.holding.epoch,
            terms: member.terms.clone(),
            held: member.holding.assigned.union(&member.holding.revoking),
            target: member.target.clone(),
        });
        ConsumerDescription {
            state: self.state(),
            epoch: self.stamp().epoch,
            assignment_epoch: self.assignment_epoch(),
            assignor: self.assignor(None, settings),
            members: members.collect(),
        }
    }

    /// As Kafka spells it.
    fn state(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.stamp().epoch > self.assignment_epoch() {
            "Assigning"
        } else if self.members.iter().all(|member| member.holding.has_reached(self.assignment_epoch())) {
            "Stable"
        } else {
            "Reconciling"
        }
    }
}
