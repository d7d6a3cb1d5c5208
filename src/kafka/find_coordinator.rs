//! FindCoordinator. This broker coordinates every group, transaction and share partition.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::{Call, Check};
use crate::acl::Operation::{ClusterAction, Describe};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::Refusal;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 6 };
pub const CHECK: Check =
    Check(&[(Describe, Kind::Group), (Describe, Kind::TransactionalId), (ClusterAction, Kind::Cluster)]);

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
const FIRST_WITH_MANY_KEYS: i16 = 4;
const FIRST_WITH_SHARES: i16 = 6;

pub fn handle(call: &Call, request: FindCoordinatorRequest) -> Pending<FindCoordinatorResponse> {
    let has_many = call.version >= FIRST_WITH_MANY_KEYS;
    let keys = if has_many { request.coordinator_keys } else { vec![request.key] };
    let mut found: Vec<_> = keys.into_iter().map(|key| coordinator(call, request.key_type, key)).collect();
    let is_for_group = request.key_type == GROUP && found.iter().any(|it| it.error_code == 0);
    let ready = if is_for_group { call.broker().ensure_offsets_topic() } else { Pending::now(()) };
    ready.map(|()| match found.pop_if(|_| !has_many) {
        None => FindCoordinatorResponse::default().with_coordinators(found),
        Some(found) => FindCoordinatorResponse::default()
            .with_error_code(found.error_code)
            .with_error_message(found.error_message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port),
    })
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

fn coordinator(call: &Call, key_type: i8, key: StrBytes) -> Coordinator {
    let verdict = check(call, key_type, &key);
    let answer = Coordinator::default().with_key(key);
    match verdict {
        Ok(()) => answer
            .with_node_id(BrokerId(call.broker().settings.node_id))
            .with_host(call.client.advertised_host.clone())
            .with_port(call.client.advertised_port.into()),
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
