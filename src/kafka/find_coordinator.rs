//! FindCoordinator. A group or a transactional id is coordinated by the leader of the queue that holds its records.
//!
//! In a cluster those queues are placed when the offsets topic is made, so no coordinator is named before that.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::cluster::Address;
use super::reply::encode;
use super::{Call, Check, Reply, Violation};
use crate::acl::Operation::{ClusterAction, Describe};
use crate::acl::{Kind, Resource};
use crate::broker::Coordinated;
use crate::catalog::{Catalog, OFFSETS_TOPIC, Refusal};
use crate::store::Position;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 6 };
pub const CHECK: Check =
    Check(&[(Describe, Kind::Group), (Describe, Kind::TransactionalId), (ClusterAction, Kind::Cluster)]);

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
const FIRST_WITH_MANY_KEYS: i16 = 4;
const FIRST_WITH_SHARES: i16 = 6;

pub fn handle(call: Call, request: FindCoordinatorRequest) -> Result<Reply, Violation> {
    let keys = match call.version {
        FIRST_WITH_MANY_KEYS.. => &request.coordinator_keys[..],
        _ => std::slice::from_ref(&request.key),
    };
    let checked: Vec<_> = keys.iter().map(|key| (key.clone(), check(&call, request.key_type, key))).collect();
    let (broker, key_type) = (call.broker(), request.key_type);
    let needs_topic =
        (key_type == GROUP || !call.routing.is_alone()) && checked.iter().any(|it| it.1.is_ok());
    if needs_topic && broker.read_catalog(|catalog| catalog.topic(OFFSETS_TOPIC).is_none()).value {
        if !call.routing.leads_catalog() {
            return call.after_master(&request, move |call, _| respond(call, key_type, checked));
        }
        if call.routing.can_commit() {
            // The reply reads the catalog again, and waits for that.
            let _ = broker.ensure_offsets_topic();
        }
    }
    respond(&call, key_type, checked)
}

fn respond(
    call: &Call,
    key_type: i8,
    checked: Vec<(StrBytes, Result<(), Refusal>)>,
) -> Result<Reply, Violation> {
    let mut after = Position(0);
    let found = checked.into_iter().map(|(key, verdict)| {
        let address = verdict.and_then(|()| {
            let found = call.broker().read_catalog(|catalog| locate(call, catalog, key_type, &key));
            after = found.after;
            let message = "The coordinator's replica set has no master at present.";
            found.value.ok_or_else(|| Refusal::new(ResponseError::CoordinatorNotAvailable, message))
        });
        coordinator(key, address)
    });
    let mut found: Vec<_> = found.collect();
    let response = match found.pop_if(|_| call.version < FIRST_WITH_MANY_KEYS) {
        None => FindCoordinatorResponse::default().with_coordinators(found),
        Some(found) => FindCoordinatorResponse::default()
            .with_error_code(found.error_code)
            .with_error_message(found.error_message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port),
    };
    Ok(Reply::After(after, encode(&response, call.version, call.correlation_id)?))
}

fn locate(call: &Call, catalog: &Catalog, key_type: i8, key: &str) -> Option<Address> {
    if call.routing.is_alone() {
        return call.address_of(call.routing.node());
    }
    catalog.topic(OFFSETS_TOPIC)?;
    let what = match key_type {
        GROUP => Coordinated::Group(key),
        TRANSACTION => Coordinated::Transaction(key),
        _ => Coordinated::Group(key.rsplitn(3, ':').last()?),
    };
    call.leader_of(catalog, what.queue(catalog)).map(|(address, _)| address)
}

fn check(call: &Call, key_type: i8, key: &str) -> Result<(), Refusal> {
    let invalid = |message| Err(Refusal::new(ResponseError::InvalidRequest, message));
    match key_type {
        GROUP => call.require_telling(Describe, Resource::Group(key)),
        TRANSACTION => call.require_telling(Describe, Resource::TransactionalId(key)),
        SHARE if call.version >= FIRST_WITH_SHARES => {
            call.require_telling(ClusterAction, Resource::Cluster)?;
            if names_share_partition(key) {
                Ok(())
            } else {
                invalid("A share partition's key is GROUP:TOPIC_ID:PARTITION.")
            }
        }
        _ => invalid("There is no such kind of coordinator."),
    }
}

fn coordinator(key: StrBytes, address: Result<Address, Refusal>) -> Coordinator {
    let answer = Coordinator::default().with_key(key);
    match address {
        Ok(Address { id, host, port, .. }) => answer.with_node_id(id).with_host(host).with_port(port),
        Err(Refusal { error, message }) => answer
            .with_node_id(BrokerId(-1))
            .with_port(-1)
            .with_error_code(error.code())
            .with_error_message(Some(message.into())),
    }
}

fn names_share_partition(key: &str) -> bool {
    let mut parts = key.rsplitn(3, ':');
    parts.next().is_some_and(|partition| partition.parse::<i32>().is_ok())
        && parts
            .next()
            .is_some_and(|topic_id| URL_SAFE_NO_PAD.decode(topic_id).is_ok_and(|id| id.len() == 16))
        && parts.next().is_some_and(|group| !group.trim().is_empty())
}
