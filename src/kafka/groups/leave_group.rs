//! LeaveGroup: removes its sender, or from version 3 any number of members.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};
use kafka_protocol::protocol::VersionRange;

use super::fields::{error_code, identity};
use crate::acl::Operation::Read;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check = Check(&[(Read, Kind::Group)]);

pub fn handle(call: &Call, request: LeaveGroupRequest) -> Pending<LeaveGroupResponse> {
    if let Err(error) = call.require(Read, Resource::Group(&request.group_id)) {
        return Pending::now(LeaveGroupResponse::default().with_error_code(error.code()));
    }
    let is_single = call.version < 3;
    let members = if is_single {
        vec![MemberIdentity::default().with_member_id(request.member_id)]
    } else {
        request.members
    };
    let leavers: Vec<_> =
        members.iter().map(|member| identity(&member.member_id, &member.group_instance_id)).collect();
    let answer = |(member, outcome): (MemberIdentity, _)| {
        MemberResponse::default()
            .with_member_id(member.member_id)
            .with_group_instance_id(member.group_instance_id)
            .with_error_code(error_code(outcome))
    };
    let response = LeaveGroupResponse::default();
    call.broker().leave_group(&request.group_id, &leavers).map(|outcomes| match outcomes {
        Err(error) => response.with_error_code(error.code()),
        Ok(outcomes) if is_single => response.with_error_code(error_code(outcomes.into_iter().collect())),
        Ok(outcomes) => response.with_members(members.into_iter().zip(outcomes).map(answer).collect()),
    })
}
