//! DeleteShareGroupOffsets: makes an empty share group forget topics.

use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse, TopicName};
use kafka_protocol::protocol::VersionRange;
use uuid::Uuid;

use super::rights::require;
use crate::acl::Operation::{Delete, Read};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::access::among_denials;
use crate::kafka::fields::text;
use crate::kafka::{Call, Check};
use crate::shares::Refusal;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Delete, Kind::Group), (Read, Kind::Topic)]);

pub async fn handle(call: Call, request: DeleteShareGroupOffsetsRequest) -> DeleteShareGroupOffsetsResponse {
    call.settle(respond(&call, request).await).await
}

async fn respond(
    call: &Call,
    request: DeleteShareGroupOffsetsRequest,
) -> Pending<DeleteShareGroupOffsetsResponse> {
    let names: IndexSet<_> = request.topics.iter().map(|topic| topic.topic_name.as_str()).collect();
    let names: Vec<_> = names.into_iter().collect();
    let verdicts: Vec<_> = names.iter().map(|name| require(call, Read, Resource::Topic(name))).collect();
    let allowed: Vec<_> =
        names.iter().zip(&verdicts).filter(|(_, it)| it.is_ok()).map(|(&name, _)| name).collect();
    let done = if let Err(refusal) = require(call, Delete, Resource::Group(&request.group_id)) {
        Pending::now(Err(refusal))
    } else if request.group_id.is_empty() {
        Pending::now(Err(Refusal(ResponseError::InvalidGroupId, "The group id is empty.")))
    } else {
        call.broker().forget_shared_topics_everywhere(&request.group_id, &allowed).await
    };
    let response = DeleteShareGroupOffsetsResponse::default();
    done.map(|outcome| match outcome {
        Ok(outcomes) => response
            .with_responses(names.into_iter().zip(among_denials(verdicts, outcomes)).map(answer).collect()),
        Err(Refusal(error, reason)) => {
            response.with_error_code(error.code()).with_error_message(Some(reason.into()))
        }
    })
}

fn answer((name, outcome): (&str, Result<Uuid, Refusal>)) -> DeleteShareGroupOffsetsResponseTopic {
    let topic = DeleteShareGroupOffsetsResponseTopic::default().with_topic_name(TopicName(text(name)));
    match outcome {
        Ok(id) => topic.with_topic_id(id),
        Err(Refusal(error, reason)) => {
            topic.with_error_code(error.code()).with_error_message(Some(reason.into()))
        }
    }
}
