//! ConsumerGroupHeartbeat: all that a member of the consumer protocol ever sends to its group.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};
use uuid::Uuid;

use super::fields::{client_host, require_describing};
use crate::acl::Operation::{Describe, Read};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::groups::{Heartbeat, MAX_STRING_BYTES, Partitions, Pattern, Refusal};
use crate::kafka::fields::text;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Describe, Kind::Topic)]);

const UNCHANGED_TIMEOUT: i32 = -1;

pub fn handle(
    call: &Call,
    request: ConsumerGroupHeartbeatRequest,
) -> Pending<ConsumerGroupHeartbeatResponse> {
    let refuse = |refusal: Refusal| {
        ConsumerGroupHeartbeatResponse::default()
            .with_error_code(refusal.error.code())
            .with_error_message(Some(refusal.message.into()))
    };
    if let Err(refusal) = check(call, &request) {
        return Pending::now(refuse(refusal));
    }
    let heartbeat = heartbeat(call, &request);
    call.broker().consumer_heartbeat(&request.group_id, &heartbeat).map(|outcome| {
        outcome.map_or_else(refuse, |beat| {
            ConsumerGroupHeartbeatResponse::default()
                .with_member_id(Some(text(&heartbeat.member_id)))
                .with_member_epoch(beat.epoch)
                .with_heartbeat_interval_ms(beat.interval_ms)
                .with_assignment(beat.assignment.as_ref().map(assignment))
        })
    })
}

fn check(call: &Call, request: &ConsumerGroupHeartbeatRequest) -> Result<(), Refusal> {
    let names = request.subscribed_topic_names.iter().flatten().map(|name| name.as_str());
    call.require(Read, Resource::Group(&request.group_id))
        .and_then(|()| require_describing(call, names))
        .map_err(|error| {
            let denial = || "A member needs Read on its group, and Describe on its topics.".to_owned();
            Refusal::new(error, call.explain(error, denial).message)
        })?;
    if let Some(flaw) = flaw(call.version, request) {
        return Err(Refusal::new(ResponseError::InvalidRequest, flaw));
    }
    let assignors = &call.broker().settings.groups.consumer.assignors;
    if request.server_assignor.as_ref().is_some_and(|name| !assignors.contains(&name.as_str())) {
        let message = format!("This broker has no such assignor. It has: {}.", assignors.join(", "));
        return Err(Refusal::new(ResponseError::UnsupportedAssignor, message));
    }
    Ok(())
}

fn flaw(version: i16, request: &ConsumerGroupHeartbeatRequest) -> Option<&'static str> {
    let is_blank = |text: &StrBytes| text.bytes().all(|byte| byte <= b' ');
    let optional =
        [&request.instance_id, &request.rack_id, &request.subscribed_topic_regex].into_iter().flatten();
    let names = request.subscribed_topic_names.iter().flatten().map(|name| &name.0);
    let mut texts = [&request.group_id.0, &request.member_id].into_iter().chain(optional).chain(names);
    let needs_id = version >= 1 || request.member_epoch > 0 || request.member_epoch == -1;
    Some(match request.member_epoch {
        _ if needs_id && is_blank(&request.member_id) => "The member id is empty.",
        _ if is_blank(&request.group_id) => "The group id is empty.",
        _ if request.instance_id.as_ref().is_some_and(is_blank) => "The instance id is empty.",
        _ if request.rack_id.as_ref().is_some_and(is_blank) => "The rack id is empty.",
        _ if texts.any(|text| text.len() > MAX_STRING_BYTES) => {
            "An id, name or pattern is over 32,767 bytes long."
        }
        0 if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT => {
            "A member that joins must give its rebalance timeout."
        }
        0 if request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()) => {
            "A member that joins must give an empty list of partitions."
        }
        0 if request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none() => {
            "A member that joins must give topic names or a regular expression."
        }
        -2 if request.instance_id.is_none() => "Only a member with an instance id can leave for a while.",
        ..-2 => "The member epoch is below -2.",
        _ => return None,
    })
}

/// Copies all that the group keeps, and does here whatever need not be done under the store's lock.
fn heartbeat(call: &Call, request: &ConsumerGroupHeartbeatRequest) -> Heartbeat {
    let owned = request.topic_partitions.as_ref().map(|topics| {
        Partitions::of(
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index))),
        )
    });
    let names = request.subscribed_topic_names.as_ref();
    Heartbeat {
        member_id: match request.member_id.as_str() {
            "" => URL_SAFE_NO_PAD.encode(Uuid::new_v4()).into(),
            chosen => chosen.into(),
        },
        epoch: request.member_epoch,
        instance_id: request.instance_id.as_deref().map(Arc::from),
        rack_id: request.rack_id.as_deref().map(Arc::from),
        client_id: call.client_id.as_str().into(),
        client_host: client_host(call),
        rebalance_timeout_ms: Some(request.rebalance_timeout_ms).filter(|ms| *ms != UNCHANGED_TIMEOUT),
        topics: names.map(|names| names.iter().map(|name| name.as_str().into()).collect()),
        pattern: request.subscribed_topic_regex.as_deref().map(Pattern::compile),
        assignor: request.server_assignor.as_deref().map(Arc::from),
        owned,
        rights: Some(call.client.rights().clone()),
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = partitions
        .topics()
        .map(|(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes.collect()));
    Assignment::default().with_topic_partitions(topics.collect())
}
