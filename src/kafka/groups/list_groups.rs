//! ListGroups, with its filters by state and by type.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::reading::text;
use crate::broker::Pending;
use crate::groups::{GroupState, Listing};
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };

const GROUP_TYPE: &str = "classic";

pub fn handle(call: &Call, request: ListGroupsRequest) -> Pending<ListGroupsResponse> {
    let passes = |filter: &[StrBytes], name: &str| {
        filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(name))
    };
    let mut states = GroupState::ALL.to_vec();
    states.retain(|state| {
        passes(&request.states_filter, state.name()) && passes(&request.types_filter, GROUP_TYPE)
    });
    call.broker().list_groups().map(|listings| {
        let wanted = listings.iter().filter(|listing| states.contains(&listing.state));
        ListGroupsResponse::default().with_groups(wanted.map(listed).collect())
    })
}

fn listed(listing: &Listing) -> ListedGroup {
    ListedGroup::default()
        .with_group_id(GroupId(text(&listing.group)))
        .with_protocol_type(text(&listing.protocol_type))
        .with_group_state(listing.state.name().into())
        .with_group_type(GROUP_TYPE.into())
}
