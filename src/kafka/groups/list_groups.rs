//! ListGroups, with its filters by state and by type.

use foldhash::HashSet;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::VersionRange;

use super::fields::error_code;
use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::groups::Listing;
use crate::kafka::fields::text;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check = Check(&[(Describe, Kind::Cluster), (Describe, Kind::Group)]);

pub fn handle(call: &Call, request: ListGroupsRequest) -> Pending<ListGroupsResponse> {
    if let Some(outcome) = call.nothing_to_list() {
        return Pending::now(ListGroupsResponse::default().with_error_code(error_code(outcome)));
    }
    let states: HashSet<_> = request.states_filter.iter().map(|state| state.trim().to_lowercase()).collect();
    let kinds: HashSet<_> = request.types_filter.iter().map(|kind| kind.to_lowercase()).collect();
    let passes =
        |filter: &HashSet<String>, name: &str| filter.is_empty() || filter.contains(&name.to_lowercase());
    let sees_all = call.has_right(Describe, Resource::Cluster);
    call.broker().list_groups().map(|listings| {
        let wanted =
            listings.iter().filter(|listing| passes(&states, listing.state) && passes(&kinds, listing.kind));
        let wanted =
            wanted.filter(|listing| sees_all || call.has_right(Describe, Resource::Group(&listing.group)));
        ListGroupsResponse::default().with_groups(wanted.map(listed).collect())
    })
}

fn listed(listing: &Listing) -> ListedGroup {
    ListedGroup::default()
        .with_group_id(GroupId(text(&listing.group)))
        .with_protocol_type(text(&listing.protocol_type))
        .with_group_state(listing.state.into())
        .with_group_type(listing.kind.into())
}
