//! What a classic group shows to tools and to its leader.

use std::sync::Arc;

use bytes::Bytes;

use super::members::Member;
use super::{Classic, Phase};
use crate::groups::Listing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

impl GroupState {
    /// As Kafka spells it.
    pub fn name(self) -> &'static str {
        match self {
            GroupState::Empty => "Empty",
            GroupState::PreparingRebalance => "PreparingRebalance",
            GroupState::CompletingRebalance => "CompletingRebalance",
            GroupState::Stable => "Stable",
        }
    }
}

/// The protocol and the members' metadata are empty unless the group is stable.
#[derive(Debug, PartialEq, Eq)]
pub struct Description {
    pub state: GroupState,
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub members: Vec<MemberDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberDescription {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    /// Under the group's protocol.
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl Classic {
    pub fn listing(&self) -> Listing {
        Listing {
            group: self.id.clone(),
            kind: "classic",
            protocol_type: self.protocol_type.clone(),
            state: self.state().name(),
        }
    }

    pub fn describe(&self) -> Description {
        let is_stable = self.phase == Phase::Stable;
        Description {
            state: self.state(),
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().filter(|_| is_stable).unwrap_or_default(),
            members: self.describe_members(is_stable),
        }
    }

    pub(super) fn describe_members(&self, with_metadata: bool) -> Vec<MemberDescription> {
        let protocol = self.protocol.as_deref().filter(|_| with_metadata);
        let describe = |member: &Member| MemberDescription {
            member_id: member.id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            metadata: protocol.and_then(|name| member.metadata(name)).cloned().unwrap_or_default(),
            assignment: member.assignment.clone(),
        };
        self.members.iter().map(describe).collect()
    }

    fn state(&self) -> GroupState {
        match self.phase {
            Phase::Empty => GroupState::Empty,
            Phase::Gathering { .. } | Phase::Joining => GroupState::PreparingRebalance,
            Phase::Syncing => GroupState::CompletingRebalance,
            Phase::Stable => GroupState::Stable,
        }
    }
}
