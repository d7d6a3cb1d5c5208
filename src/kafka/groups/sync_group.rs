//! SyncGroup: takes the leader's assignment, and parks the other members until it is committed.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use kafka_protocol::protocol::VersionRange;

use super::fields::identity;
use crate::acl::Operation::Read;
use crate::acl::{Kind, Resource};
use crate::groups::{Caller, Sync};
use crate::kafka::fields::text;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check = Check(&[(Read, Kind::Group)]);

pub async fn handle(call: Call, request: SyncGroupRequest) -> SyncGroupResponse {
    let refusal = |error: ResponseError| SyncGroupResponse::default().with_error_code(error.code());
    if call.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return refusal(ResponseError::InconsistentGroupProtocol);
    }
    if let Err(error) = call.require(Read, Resource::Group(&request.group_id)) {
        return refusal(error);
    }
    let caller = Caller {
        group: &request.group_id,
        generation: request.generation_id,
        identity: identity(&request.member_id, &request.group_instance_id),
    };
    let sync = Sync {
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: request
            .assignments
            .iter()
            .map(|share| (&*share.member_id, &*share.assignment))
            .collect(),
    };
    let synced = tokio::select! {
        biased;
        synced = call.broker().sync_group(caller, &sync) => synced,
        () = call.broker().deposed() => Err(ResponseError::NotCoordinator),
    };
    synced.map_or_else(refusal, |assigned| {
        SyncGroupResponse::default()
            .with_protocol_type(Some(text(&assigned.protocol_type)))
            .with_protocol_name(Some(text(&assigned.protocol)))
            .with_assignment(assigned.assignment)
    })
}
