//! SaslAuthenticate: one step of a login.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use kafka_protocol::protocol::VersionRange;

use super::session::{Answer, advance};
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check::NONE;

pub async fn handle(call: Call, request: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    let response = SaslAuthenticateResponse::default();
    let (error, message) = match advance(&call.client, &request.auth_bytes).await {
        Some(Ok(Answer { message, lifetime_ms })) => {
            let lifetime_ms = if call.version >= 1 { lifetime_ms } else { 0 };
            return response.with_auth_bytes(message).with_session_lifetime_ms(lifetime_ms);
        }
        Some(Err(denial)) => (ResponseError::SaslAuthenticationFailed, denial.for_client()),
        None => (ResponseError::IllegalSaslState, "No login is under way on this connection.".to_owned()),
    };
    response.with_error_code(error.code()).with_error_message(Some(message.into()))
}
