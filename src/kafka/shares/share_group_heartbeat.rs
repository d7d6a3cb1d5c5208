//! ShareGroupHeartbeat: joins a share group, stays in it or leaves it, and learns the member's partitions.

use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::{Describe, Read};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::groups::fields::{client_host, require_describing};
use crate::kafka::{Call, Check};
use crate::shares::{Heartbeat, Refusal, Slice, by_topic};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 1 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Describe, Kind::Topic)]);

pub fn handle(call: &Call, request: ShareGroupHeartbeatRequest) -> Pending<ShareGroupHeartbeatResponse> {
    let refuse = |Refusal(error, reason)| {
        ShareGroupHeartbeatResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some(reason.into()))
    };
    let names = request.subscribed_topic_names.iter().flatten().map(|name| name.as_str());
    let verdict = call.require(Read, Resource::Group(&request.group_id));
    if let Err(error) = verdict.and_then(|()| require_describing(call, names)) {
        return Pending::now(refuse(Refusal::denied(error)));
    }
    let topics = request.subscribed_topic_names.map(|mut names| {
        names.sort_unstable();
        names.dedup();
        names.iter().map(|name| name.to_string()).collect()
    });
    let done = call.broker().share_heartbeat(Heartbeat {
        group: &request.group_id,
        member: &request.member_id,
        epoch: request.member_epoch,
        client_id: &call.client_id,
        client_host: &client_host(call),
        rack: request.rack_id.as_deref(),
        topics,
    });
    done.map(|outcome| match outcome {
        Ok(beat) => ShareGroupHeartbeatResponse::default()
            .with_member_id(Some(request.member_id))
            .with_member_epoch(beat.epoch)
            .with_heartbeat_interval_ms(beat.interval_ms)
            .with_assignment(beat.assignment.as_deref().map(assignment)),
        Err(refusal) => refuse(refusal),
    })
}

fn assignment(slices: &[Slice]) -> Assignment {
    let topic = |(id, partitions)| TopicPartitions::default().with_topic_id(id).with_partitions(partitions);
    Assignment::default().with_topic_partitions(by_topic(slices).map(topic).collect())
}
