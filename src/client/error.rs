//! Why a call to a cluster failed.

use std::io;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

/// Addresses and messages come from the peer, so they are printed escaped.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect to {address:?}: {source}")]
    Connect { address: String, source: io::Error },
    #[error("{bootstrap:?} answers, but the cluster advertises an address that does not work: {why}")]
    Advertised { bootstrap: String, why: String },
    #[error("the connection to {address:?} failed: {source}")]
    Connection { address: String, source: io::Error },
    #[error("{address:?} sent a bad reply: {}", .reason.escape_debug())]
    BadReply { address: String, reason: String },
    #[error("{address:?} serves no version of {request} that this client can send")]
    Unsupported { address: String, request: &'static str },
    #[error("cannot {action}: {error:?} (error {}){}", .error.code(), quoted(.message))]
    Refused { action: String, error: ResponseError, message: Option<String> },
}

impl ClientError {
    /// Turns a reply's error code into a result. `action` completes "cannot".
    pub fn check(code: i16, message: Option<&StrBytes>, action: impl FnOnce() -> String) -> Result<(), Self> {
        match ResponseError::try_from_code(code) {
            None => Ok(()),
            Some(error) => {
                Err(Self::Refused { action: action(), error, message: message.map(ToString::to_string) })
            }
        }
    }

    pub fn refused(action: String, error: ResponseError) -> Self {
        Self::Refused { action, error, message: None }
    }
}

fn quoted(message: &Option<String>) -> String {
    message.as_ref().map(|message| format!(": {message:?}")).unwrap_or_default()
}
