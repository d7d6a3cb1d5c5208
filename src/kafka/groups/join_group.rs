//! JoinGroup: parks a member until its group has a new generation.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};
use uuid::Uuid;

use super::fields::client_host;
use crate::acl::Operation::{Describe, Read};
use crate::acl::{Kind, Resource};
use crate::groups::{Join, Joined, MemberDescription, Protocol, subscribed_topics};
use crate::kafka::fields::text;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 9 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Describe, Kind::Topic)]);

pub async fn handle(call: Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let refusal = |error: ResponseError, member_id: &str| {
        JoinGroupResponse::default()
            .with_error_code(error.code())
            .with_generation_id(-1)
            // The name cannot be null before version 7.
            .with_protocol_name((call.version < 7).then(StrBytes::default))
            .with_member_id(text(member_id))
    };
    if let Err(error) = call.require(Read, Resource::Group(&request.group_id)) {
        return refusal(error, "");
    }
    let (group, join) = (request.group_id.to_string(), join(&call, &request));
    // A rebalance can take minutes, and the request has shares of the memory budget.
    drop(request);
    call.give_up_memory();
    let member_id = join.member_id.clone();
    let joined = tokio::select! {
        biased;
        joined = call.broker().join_group(&group, join) => joined,
        () = call.broker().deposed() => return refusal(ResponseError::NotCoordinator, &member_id),
    };
    joined.map_or_else(|refused| refusal(refused.error, &refused.member_id), welcome)
}

/// Copies all that the group keeps, so that it does not keep the request's frame.
fn join(call: &Call, request: &JoinGroupRequest) -> Join {
    let protocol = |offered: &JoinGroupRequestProtocol| Protocol {
        name: offered.name.as_str().into(),
        metadata: Bytes::copy_from_slice(&offered.metadata),
    };
    Join {
        member_id: request.member_id.as_str().into(),
        instance_id: request.group_instance_id.as_deref().map(Arc::from),
        client_id: call.client_id.as_str().into(),
        client_host: client_host(call),
        session_timeout_ms: request.session_timeout_ms,
        rebalance_timeout_ms: match call.version {
            0 => request.session_timeout_ms,
            _ => request.rebalance_timeout_ms,
        },
        protocol_type: request.protocol_type.as_str().into(),
        protocols: request.protocols.iter().map(protocol).collect(),
        nonce: Uuid::new_v4(),
        can_reserve_id: call.version >= 4,
        can_skip_assignment: call.version >= 9,
        names_hidden_topic: !call.client.rights().is_unlimited() && names_hidden_topic(call, request),
    }
}

fn names_hidden_topic(call: &Call, request: &JoinGroupRequest) -> bool {
    let mut topics = request.protocols.iter().filter_map(|it| subscribed_topics(&it.metadata)).flatten();
    topics.any(|topic| !call.has_right(Describe, Resource::Topic(topic)))
}

fn welcome(joined: Joined) -> JoinGroupResponse {
    let member = |member: MemberDescription| {
        JoinGroupResponseMember::default()
            .with_member_id(text(&member.member_id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_metadata(member.metadata)
    };
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(text(&joined.protocol_type)))
        .with_protocol_name(Some(text(&joined.protocol)))
        .with_leader(text(&joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(text(&joined.member_id))
        .with_members(joined.members.into_iter().map(member).collect())
}
