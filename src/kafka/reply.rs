//! What a request leads to: a frame to send once the log is committed, a wait, or a closed connection.

use std::pin::Pin;

use bytes::{BufMut, Bytes};
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use smallvec::{SmallVec, smallvec};

use super::Call;
use crate::decode::DecodeError;
use crate::security::TLS_HANDSHAKE;
use crate::store::Position;

/// A response with its length prefix, in parts that are written one after the other.
pub type Frame = SmallVec<[Bytes; 1]>;

pub(super) type Work = Pin<Box<dyn Future<Output = Result<Frame, Violation>> + Send>>;

pub enum Reply {
    /// The request has had its effect, so the next may start at once. The frame is empty for `acks=0`.
    After(Position, Frame),
    /// The request starts when this is first polled, and no later one may start before it ends.
    Later(Work),
    /// Like `Later`, for a write that waits for no other client. It is finished even if its own has gone.
    Writing(Work),
}

impl Reply {
    /// A response that need not wait for the log.
    pub(super) fn now<R: Encodable + HeaderVersion>(call: &Call, response: &R) -> Result<Reply, Violation> {
        Ok(Reply::After(Position(0), encode(response, call.version, call.correlation_id)?))
    }
}

/// Why a connection is closed.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("a request of {found} bytes, where 8 to {limit} (socket.request.max.bytes) are allowed{}", tls_hint(*found))]
    FrameSize { found: i32, limit: usize },
    #[error("request {key} came without a login; the client needs a security.protocol with SASL")]
    NotLoggedIn { key: i16 },
    #[error("its login has expired, and it did not log in again")]
    SessionExpired,
    #[error("it failed to log in again")]
    LoginFailed,
    #[error("request {key} at version {version} is not supported")]
    Unsupported { key: i16, version: i16 },
    #[error("a malformed request: {0}")]
    Malformed(#[from] DecodeError),
    #[error("an ACL request has 0 for a type or an operation")]
    UnknownAclCode,
    /// Closing is the only way to tell a producer that asked for no answer.
    #[error("a produce request with acks=0 failed with error {0}")]
    UnansweredFailure(i16),
    #[error("more than {0} refused batches are waiting to be sent again")]
    TooManyRefusals(usize),
    #[error(
        "a request that, decoded and with its reply, takes over {0} bytes, a quarter of buffered.max.bytes"
    )]
    TooCostly(usize),
    /// Not the end: the connection waits for so many bytes, and starts the request again.
    #[error("there is no memory for a request that takes {0} bytes")]
    ShortOfMemory(usize),
    #[error("the response could not be encoded: {0:?}")]
    Unencodable(String),
}

/// For a length that is too large, and may be the start of a TLS handshake.
pub fn tls_hint(length: i32) -> &'static str {
    match length.to_be_bytes() {
        [TLS_HANDSHAKE, 3, ..] => "; the client speaks TLS, and this listener does not",
        _ => "",
    }
}

/// Starts a frame. Its length is filled in by [`set_length`].
pub(super) fn put_header(out: &mut impl BufMut, correlation_id: i32, header_version: i16) {
    out.put_i32(0);
    out.put_i32(correlation_id);
    if header_version >= 1 {
        out.put_u8(0);
    }
}

pub(super) fn set_length(start: &mut [u8], frame_bytes: usize) -> Result<(), Violation> {
    let length =
        i32::try_from(frame_bytes - 4).map_err(|_| Violation::Unencodable("it is over 2 GiB".into()))?;
    start[..4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

pub(super) fn encode<R: Encodable + HeaderVersion>(
    response: &R,
    version: i16,
    correlation_id: i32,
) -> Result<Frame, Violation> {
    let mut bytes = Vec::with_capacity(128);
    put_header(&mut bytes, correlation_id, R::header_version(version));
    response.encode(&mut bytes, version).map_err(|error| Violation::Unencodable(error.to_string()))?;
    let frame_bytes = bytes.len();
    set_length(&mut bytes, frame_bytes)?;
    Ok(smallvec![bytes.into()])
}
