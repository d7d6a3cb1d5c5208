//! DescribeGroups: each group's state, members and assignments.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};
use kafka_protocol::protocol::{Encodable, VersionRange};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::groups::{Description, MemberDescription};
use crate::kafka::fields::text;
use crate::kafka::inspection::Inspection;
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 6 };
pub const CHECK: Check = Check(&[(Describe, Kind::Group)]);

pub fn handle(call: Call, request: DescribeGroupsRequest) -> Result<Reply, Violation> {
    let version = call.version;
    let mut inspection = Inspection::new(call);
    let mut response = DescribeGroupsResponse::default();
    for id in request.groups {
        let verdict = inspection.call.require(Describe, Resource::Group(&id));
        let mut group = match verdict.map(|()| inspection.read_group(&id, |groups| groups.describe(&id))) {
            Ok(Some(description)) => described(description),
            Ok(None) => missing(&id, version),
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = inspection.call.client.rights().operations_on(Resource::Group(&id));
        }
        let encoded_bytes =
            group.compute_size(version).map_err(|error| Violation::Unencodable(error.to_string()))?;
        inspection.grow(encoded_bytes + size_of_val(&group.members[..]))?;
        response.groups.push(group.with_group_id(id));
    }
    inspection.reply(&response)
}

fn described(description: Description) -> DescribedGroup {
    let member = |member: MemberDescription| {
        DescribedGroupMember::default()
            .with_member_id(text(&member.member_id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_client_id(text(&member.client_id))
            .with_client_host(text(&member.client_host))
            .with_member_metadata(member.metadata)
            .with_member_assignment(member.assignment)
    };
    DescribedGroup::default()
        .with_group_state(description.state.name().into())
        .with_protocol_type(text(&description.protocol_type))
        .with_protocol_data(text(&description.protocol))
        .with_members(description.members.into_iter().map(member).collect())
}

fn missing(id: &str, version: i16) -> DescribedGroup {
    let dead = DescribedGroup::default().with_group_state("Dead".into());
    if version < 6 {
        return dead;
    }
    dead.with_error_code(ResponseError::GroupIdNotFound.code())
        .with_error_message(Some(format!("There is no group {id:?}.").into()))
}
