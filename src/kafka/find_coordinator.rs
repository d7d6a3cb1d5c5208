//! FindCoordinator. This broker coordinates every group, and nothing else.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::Call;
use crate::broker::Pending;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 6 };

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub fn handle(call: &Call, request: FindCoordinatorRequest) -> Pending<FindCoordinatorResponse> {
    coordinator(call, request.key_type).map(|found| {
        let response = FindCoordinatorResponse::default();
        if call.version >= 4 {
            let keys = request.coordinator_keys.into_iter();
            return response.with_coordinators(keys.map(|key| found.clone().with_key(key)).collect());
        }
        response
            .with_error_code(found.error_code)
            .with_error_message(found.error_message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port)
    })
}

fn coordinator(call: &Call, key_type: i8) -> Pending<Coordinator> {
    if key_type == GROUP {
        let this = Coordinator::default()
            .with_node_id(BrokerId(call.broker().settings.node_id))
            .with_host(call.client.advertised_host.clone())
            .with_port(call.client.advertised_port.into());
        return call.broker().ensure_offsets_topic().map(|()| this);
    }
    let message = match key_type {
        TRANSACTION => "This broker does not support transactions.",
        _ => "This broker coordinates only groups.",
    };
    // Clients would retry COORDINATOR_NOT_AVAILABLE until they time out, and never show the reason.
    let nobody = Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1);
    let nobody = nobody.with_error_code(ResponseError::InvalidRequest.code());
    Pending::now(nobody.with_error_message(Some(StrBytes::from_static_str(message))))
}
