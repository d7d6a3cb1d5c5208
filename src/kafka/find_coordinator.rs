//! FindCoordinator. This broker coordinates every group, transaction and share partition.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::Call;
use crate::broker::Pending;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 6 };

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
const FIRST_WITH_MANY_KEYS: i16 = 4;
const FIRST_WITH_SHARES: i16 = 6;

pub fn handle(call: &Call, request: FindCoordinatorRequest) -> Pending<FindCoordinatorResponse> {
    let ready =
        if request.key_type == GROUP { call.broker().ensure_offsets_topic() } else { Pending::now(()) };
    ready.map(|()| {
        let response = FindCoordinatorResponse::default();
        if call.version >= FIRST_WITH_MANY_KEYS {
            let keys = request.coordinator_keys.into_iter();
            return response
                .with_coordinators(keys.map(|key| coordinator(call, request.key_type, key)).collect());
        }
        let found = coordinator(call, request.key_type, request.key);
        response
            .with_error_code(found.error_code)
            .with_error_message(found.error_message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port)
    })
}

fn coordinator(call: &Call, key_type: i8, key: StrBytes) -> Coordinator {
    let refusal = match key_type {
        GROUP | TRANSACTION => None,
        SHARE if call.version >= FIRST_WITH_SHARES => {
            (!names_share_partition(&key)).then_some("A share partition's key is GROUP:TOPIC_ID:PARTITION.")
        }
        _ => Some("There is no such kind of coordinator."),
    };
    let answer = Coordinator::default().with_key(key);
    match refusal {
        None => answer
            .with_node_id(BrokerId(call.broker().settings.node_id))
            .with_host(call.client.advertised_host.clone())
            .with_port(call.client.advertised_port.into()),
        Some(message) => answer
            .with_node_id(BrokerId(-1))
            .with_port(-1)
            .with_error_code(ResponseError::InvalidRequest.code())
            .with_error_message(Some(StrBytes::from_static_str(message))),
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
