//! What the requests that create, change and delete topics share.
//!
//! They answer once the change is committed and ignore their timeout, as no controller stands in between.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, TopicName};
use kafka_protocol::protocol::StrBytes;

use crate::acl::{Operation, Resource};
use crate::broker::{Broker, Pending};
use crate::catalog::{Catalog, Plan, Refusal};
use crate::kafka::Call;
use crate::settings::Role;

/// Producers wait while the store's lock is held, so a long request takes it several times.
pub const TOPICS_PER_UNIT: usize = 1000;

pub const UNKNOWN_PARTITION: (ResponseError, &str) =
    (ResponseError::UnknownTopicOrPartition, "The partition does not exist.");

/// Decides each item in turn, and makes the changes unless the request only validates.
pub fn decide_each<I, T>(
    broker: &Broker,
    items: &[I],
    validate_only: bool,
    mut decide: impl FnMut(&Catalog, &mut Plan<'_>, &I) -> T,
) -> Pending<Vec<T>> {
    let mut outcomes = Pending::now(Vec::with_capacity(items.len()));
    for items in items.chunks(TOPICS_PER_UNIT) {
        let decided = broker.plan_catalog(validate_only, |catalog, plan| {
            outcomes.value.extend(items.iter().map(|item| decide(catalog, plan, item)));
        });
        outcomes.after = decided.after;
    }
    outcomes
}

/// How many partitions the topic of each item has, which is none if it does not exist.
pub fn partition_counts<I>(broker: &Broker, items: &[I], name: fn(&I) -> &TopicName) -> Pending<Vec<i32>> {
    decide_each(broker, items, true, |catalog, _, item| {
        catalog.topic(name(item)).map_or(0, |topic| topic.partition_count())
    })
}

/// The first item of each key, with a refusal if there are more: Kafka answers those once and obeys none.
pub fn refuse_repeats<'a, I, K: Hash + Eq>(
    items: &'a [I],
    key: impl Fn(&'a I) -> K,
) -> Vec<(&'a I, Result<(), Refusal>)> {
    let repeated =
        || Refusal::new(ResponseError::InvalidRequest, "The request names this topic more than once.");
    let mut firsts = IndexMap::<_, _, RandomState>::default();
    for item in items {
        firsts
            .entry(key(item))
            .and_modify(|(_, verdict)| *verdict = Err(repeated()))
            .or_insert((item, Ok(())));
    }
    firsts.into_values().collect()
}

/// Checks the replicas that a client chose for a partition.
pub fn check_replicas(broker: &Broker, replicas: &[BrokerId]) -> Result<(), Refusal> {
    let node_id = broker.settings.node_id;
    if replicas == [BrokerId(node_id)] {
        return Ok(());
    }
    let message = format!("Each partition's replicas must be [{node_id}], the only broker of this cluster.");
    Err(Refusal::new(ResponseError::InvalidReplicaAssignment, message))
}

/// A view reads its source, and a delay topic writes its target, on behalf of whoever set it up.
pub fn authorize_link(call: &Call, role: &Role) -> Result<(), Refusal> {
    match role {
        Role::Plain => Ok(()),
        Role::View { source, .. } => call.require_telling(Operation::Read, Resource::Topic(source)),
        Role::Delay { target, .. } => call.require_telling(Operation::Write, Resource::Topic(target)),
    }
}

pub fn unknown_topic() -> Refusal {
    Refusal::new(ResponseError::UnknownTopicOrPartition, "The topic does not exist.")
}

/// An outcome as a response's error code and message.
pub fn code_and_message<T>(outcome: Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    match outcome {
        Ok(_) => (0, None),
        Err(Refusal { error, mut message }) => {
            // It may quote the client, and a string in a response has a limit.
            message.truncate(message.floor_char_boundary(i16::MAX as usize));
            (error.code(), Some(message.into()))
        }
    }
}
