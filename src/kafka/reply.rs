//! What a request leads to: a frame to send once the log is committed, a wait, or a closed connection.

use std::pin::Pin;

use bytes::{BufMut, Bytes};
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use smallvec::{SmallVec, smallvec};

use super::Call;
use crate::broker::State;
use crate::decode::DecodeError;
use crate::store::{Position, Store};
use crate::tls::TLS_HANDSHAKE;

/// A response with its length prefix, in parts that are written one after the other.
pub type Frame = SmallVec<[Bytes; 1]>;

pub(super) type Work = Pin<Box<dyn Future<Output = Result<Frame, Violation>> + Send>>;

pub enum Reply {
    /// The request has had its effect, so the next may start at once. The frame is empty for `acks=0`.
    After(Position, Frame),
    /// Like `After`, in a replica set, where a commit may never come.
    Awaiting(Awaiting),
    /// The request starts when this is first polled, and no later one may start before it ends.
    Later(Work),
    /// Like `Later`, for a write that waits for no other client. It is finished even if its own has gone.
    Writing(Work),
}

pub struct Awaiting {
    /// How far this node must have the log, and how far its set.
    pub(super) flushed: Position,
    pub(super) committed: Position,
    pub(super) frame: Frame,
    /// If this ends first, it is the reply instead. It is first polled once the earlier replies have left.
    pub(super) late: Work,
}

impl Reply {
    /// The frame, if it has been made.
    pub fn frame(&self) -> Option<&Frame> {
        match self {
            Self::After(_, frame) | Self::Awaiting(Awaiting { frame, .. }) => Some(frame),
            Self::Later(_) | Self::Writing(_) => None,
        }
    }

    pub fn into_frame(self) -> Option<Frame> {
        match self {
            Self::After(_, frame) | Self::Awaiting(Awaiting { frame, .. }) => Some(frame),
            Self::Later(_) | Self::Writing(_) => None,
        }
    }

    /// Whether its frame may leave.
    pub fn is_free(&self, store: &Store<State>) -> bool {
        match self {
            Self::After(position, _) => store.is_committed(*position),
            Self::Awaiting(it) => it.flushed <= store.flushed_position() && store.is_committed(it.committed),
            Self::Later(_) | Self::Writing(_) => false,
        }
    }

    /// Waits until it is free, or returns what is to be sent in its place. It may be cancelled.
    pub async fn wait(&mut self, store: &Store<State>) -> Option<Result<Frame, Violation>> {
        match self {
            Self::After(position, _) => store.committed(*position).await,
            Self::Awaiting(Awaiting { flushed, committed, late, .. }) => tokio::select! {
                biased;
                () = async { store.flushed(*flushed).await; store.committed(*committed).await } => {}
                frame = late => return Some(frame),
            },
            Self::Later(work) | Self::Writing(work) => return Some(work.await),
        }
        None
    }

    /// Waits until there is something to send.
    pub async fn finish(mut self, store: &Store<State>) -> Result<Frame, Violation> {
        self.wait(store).await.unwrap_or_else(|| Ok(self.into_frame().expect("a free reply has its frame")))
    }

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
    #[error("its request waits for a commit, and the replica set has no master or too few replicas")]
    Uncommitted,
    #[error("its request is for the first set's master, and this node is stepping down or stopping")]
    SteppingDown,
    #[error("the first set's master says: {0}")]
    AtMaster(String),
    /// Not the end: the node that passed the request on looks for the master again.
    #[error("this node is not the first set's master")]
    NotMaster,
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
