//! DeleteTopics, by name or, from version 6, by id.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use kafka_protocol::protocol::{StrBytes, VersionRange};
use uuid::Uuid;

use super::topic_changes::{TOPICS_PER_UNIT, decide_each, refuse_repeats, unknown_topic};
use crate::acl::Operation::{self, Delete, Describe};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::{Catalog, Plan, Refusal, Topic};
use crate::kafka::fields::code_and_message;
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 6 };
pub const CHECK: Check = Check(&[(Delete, Kind::Topic), (Describe, Kind::Topic), (Delete, Kind::Cluster)]);

/// A topic as a request or a response names it. No id is a nil one.
type Target = (Option<TopicName>, Uuid);

pub fn handle(call: Call, request: DeleteTopicsRequest) -> Result<Reply, Violation> {
    Ok(Reply::Writing(Box::pin(async move {
        let response = call.settle(respond(&call, request).await).await;
        encode(&response, call.version, call.correlation_id)
    })))
}

async fn respond(call: &Call, request: DeleteTopicsRequest) -> Pending<DeleteTopicsResponse> {
    let named = request.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
    let targets: Vec<_> = named.chain(request.topics.into_iter().map(|it| (it.name, it.topic_id))).collect();
    let results = if call.broker().settings.delete_topic_enable {
        delete_all(call, &targets).await
    } else {
        let error = match call.version {
            3.. => ResponseError::TopicDeletionDisabled,
            _ => ResponseError::InvalidRequest,
        };
        let refusal = Refusal::new(error, "This broker runs with delete.topic.enable=false.");
        Pending::now(targets.into_iter().map(|target| result(target, Err(refusal.clone()))).collect())
    };
    results.map(|results| DeleteTopicsResponse::default().with_responses(results))
}

async fn delete_all(call: &Call, targets: &[Target]) -> Pending<Vec<DeletableTopicResult>> {
    let targets = refuse_repeats(targets, |target| target);
    // A view or a delay topic may come in one request with the topic that it needs, and goes first.
    let links = decide_each(call.broker(), &targets, true, |catalog, _, (target, _)| {
        find(catalog, target).map_or(1, |topic| catalog.chain(topic).count())
    });
    let mut ranked: Vec<_> = links.value.into_iter().zip(targets).collect();
    ranked.sort_by_key(|(links, _)| Reverse(*links));
    let targets: Vec<_> = ranked.into_iter().map(|(_, target)| target).collect();
    let distinct: HashSet<&Target> = targets.iter().map(|(target, _)| *target).collect();
    let decide = |targets: &[(&Target, Result<(), Refusal>)], validate_only| {
        let results =
            decide_each(call.broker(), targets, validate_only, |catalog, plan, (target, verdict)| {
                match verdict.clone().and_then(|()| find_visible(call, catalog, target)) {
                    Ok(topic) => match authorize(call, Delete, &topic.name) {
                        Ok(()) => delete(plan, topic, target, &distinct),
                        Err(refusal) => Some(result((Some(name_of(topic)), target.1), Err(refusal))),
                    },
                    Err(refusal) => Some(result((*target).clone(), Err(refusal))),
                }
            });
        results.map(|results| results.into_iter().flatten())
    };
    let mut results = Pending::now(Vec::new());
    for targets in targets.chunks(TOPICS_PER_UNIT) {
        let doomed = decide(targets, true).value.filter(|result| result.error_code == 0);
        let doomed: Vec<_> = doomed.map(|result| result.topic_id).collect();
        call.broker().shed_offsets(&doomed).await;
        let deleted = decide(targets, false);
        results.value.extend(deleted.value);
        results.after = deleted.after;
    }
    results
}

fn find<'a>(catalog: &'a Catalog, (name, id): &Target) -> Result<&'a Arc<Topic>, Refusal> {
    match (name, id.is_nil()) {
        (Some(name), true) => catalog.topic(name).ok_or_else(unknown_topic),
        (None, false) => catalog
            .topic_by_id(*id)
            .ok_or_else(|| Refusal::new(ResponseError::UnknownTopicId, "No topic has this id.")),
        _ => Err(Refusal::new(ResponseError::InvalidRequest, "Give either a topic's name or its id.")),
    }
}

fn authorize(call: &Call, operation: Operation, name: &str) -> Result<(), Refusal> {
    if call.has_right(Delete, Resource::Cluster) {
        return Ok(());
    }
    // The message must not name a topic that the client knows only by its id.
    let message = || format!("{} may not {operation:?} this topic.", call.client.principal());
    call.require(operation, Resource::Topic(name)).map_err(|error| call.explain(error, message))
}

/// Like `find`, but a name that the client may not describe is denied whether or not a topic has it.
fn find_visible<'a>(call: &Call, catalog: &'a Catalog, target: &Target) -> Result<&'a Arc<Topic>, Refusal> {
    let found = find(catalog, target);
    match (&found, target) {
        (Ok(topic), _) => authorize(call, Describe, &topic.name)?,
        (_, (Some(name), id)) if id.is_nil() => authorize(call, Describe, name)?,
        _ => {}
    }
    found
}

fn name_of(topic: &Topic) -> TopicName {
    TopicName(StrBytes::from_string(topic.name.to_string()))
}

/// A topic that is asked for both by name and by id is refused, and only under its name.
fn delete(
    plan: &mut Plan<'_>,
    topic: &Topic,
    asked: &Target,
    all: &HashSet<&Target>,
) -> Option<DeletableTopicResult> {
    let name = Some(name_of(topic));
    let outcome = if !(all.contains(&(name.clone(), Uuid::nil())) && all.contains(&(None, topic.id))) {
        plan.delete_topic(topic)
    } else if asked.0.is_some() {
        Err(Refusal::new(ResponseError::InvalidRequest, "The request has both this topic's name and its id."))
    } else {
        return None;
    };
    Some(result((name, topic.id), outcome))
}

fn result((name, id): Target, outcome: Result<(), Refusal>) -> DeletableTopicResult {
    let mut result = DeletableTopicResult::default().with_name(name).with_topic_id(id);
    (result.error_code, result.error_message) = code_and_message(outcome);
    result
}
