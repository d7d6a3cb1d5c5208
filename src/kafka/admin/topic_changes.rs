//! What the requests that create, change and delete topics share.
//!
//! They answer once the change is committed, and ignore their timeout.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, TopicName};

use crate::acl::{Operation, Resource};
use crate::broker::{Broker, Pending, Routing};
use crate::catalog::{Catalog, Plan, Refusal, Topic};
use crate::kafka::Call;
use crate::kafka::cluster::Leaders;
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

/// The topic of each item, and who leads their partitions.
pub fn led_topics<I>(
    call: &Call,
    items: &[I],
    name: fn(&I) -> &TopicName,
) -> Pending<(Vec<Option<Arc<Topic>>>, Leaders)> {
    let topics =
        decide_each(call.broker(), items, true, |catalog, _, item| catalog.topic(name(item)).cloned()).value;
    let leaders = call.broker().read_catalog(|catalog| Leaders::read(call, catalog, topics.iter().flatten()));
    leaders.map(|leaders| (topics, leaders))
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

/// Checks the replicas that a client chose for a new partition. It gets all of its set's, as with a low factor.
pub fn check_replicas(routing: &Routing, chosen: &[BrokerId]) -> Result<(), Refusal> {
    let members = routing.replicas(routing.set());
    let named = members.iter().filter(|&&id| chosen.contains(&BrokerId(id))).count();
    let message = if routing.sets().len() > 1 {
        "A cluster of several replica sets places partitions itself. Give their number instead.".to_owned()
    } else if named > 0 && named == chosen.len() {
        return Ok(());
    } else if routing.is_alone() {
        format!("Each partition's replicas must be {members:?}, the only broker of this cluster.")
    } else {
        format!("Each partition's replicas must be among {members:?}, with none named twice.")
    };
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
