//! SaslHandshake: a client chooses a mechanism.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::session::report_failure;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check::NONE;

const MAX_LOGGED_NAME_CHARS: usize = 40;

pub async fn handle(call: Call, request: SaslHandshakeRequest) -> SaslHandshakeResponse {
    let (session, is_bare) = (&call.client.session, call.version == 0);
    let mut response = SaslHandshakeResponse::default();
    if !session.can_begin(is_bare) {
        return response.with_error_code(ResponseError::IllegalSaslState.code());
    }
    response.mechanisms = session.mechanisms().map(|it| StrBytes::from_static_str(it.name())).collect();
    if !session.begin(&request.mechanism, is_bare) {
        let name = String::from_iter(request.mechanism.chars().take(MAX_LOGGED_NAME_CHARS));
        report_failure(&call.client, format!("it cannot use the mechanism {name:?}")).await;
        response.error_code = ResponseError::UnsupportedSaslMechanism.code();
    }
    response
}
