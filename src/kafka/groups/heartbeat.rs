//! Heartbeat: keeps a member's session alive, and tells it when to join again.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use kafka_protocol::protocol::VersionRange;

use super::fields::{error_code, identity};
use crate::acl::Operation::Read;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::groups::Caller;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 4 };
pub const CHECK: Check = Check(&[(Read, Kind::Group)]);

pub fn handle(call: &Call, request: HeartbeatRequest) -> Pending<HeartbeatResponse> {
    if let Err(error) = call.require(Read, Resource::Group(&request.group_id)) {
        return Pending::now(HeartbeatResponse::default().with_error_code(error.code()));
    }
    let caller = Caller {
        group: &request.group_id,
        generation: request.generation_id,
        identity: identity(&request.member_id, &request.group_instance_id),
    };
    call.broker()
        .heartbeat(caller)
        .map(|outcome| HeartbeatResponse::default().with_error_code(error_code(outcome)))
}
