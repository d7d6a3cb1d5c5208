//! The tables of requests that this broker serves. ApiVersions advertises exactly these.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{self, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, VersionRange};

use super::costs::{cover_reply, decode_body};
use super::reply::encode;
use super::{
    Call, Check, Client, Reply, Violation, access, admin, api_versions, groups, login, shares, transactions,
};
use crate::broker::Pending;
use crate::decode::decode_within;
use crate::memory::{FREE_BYTES, PASSING_BYTES};

pub(super) struct Api {
    pub key: i16,
    pub versions: VersionRange,
    pub effect: Effect,
    pub serve: fn(Arc<Client>, Bytes, i16) -> Result<Reply, Violation>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    /// It may append to the log, so it is held back while the log's buffers are full.
    Appends,
    /// It appends seldom and little, and clients need it most when the log is full, so it is never held.
    Urgent,
}

impl Api {
    /// Whether serving a request twice is as good as once. Metadata creates only the topics that are missing.
    fn is_repeatable(&self) -> bool {
        self.effect == Effect::Reads || self.key == messages::ApiKey::Metadata as i16
    }
}

/// Makes a module's table. A row names the request's module, its key and type, how its handler is called, and
/// its effect. The module must have `VERSIONS`, `CHECK` and `handle`.
/// A type is one of the generated messages, unless the calling module imports its own of that name.
macro_rules! apis {
    ($($module:ident: $key:ident, $request:ident, $style:ident, $effect:ident;)*) => {
        #[allow(unused_imports, reason = "a table may name only its own types")]
        use kafka_protocol::messages::*;
        pub(in crate::kafka) const APIS: &[$crate::kafka::apis::Api] = &[$($crate::kafka::apis::Api {
            key: ApiKey::$key as i16,
            versions: $module::VERSIONS,
            effect: $crate::kafka::apis::Effect::$effect,
            serve: |client, frame, version| {
                let (call, request) = $crate::kafka::apis::open::<$request>(client, frame, version, $module::CHECK)?;
                $crate::kafka::apis::$style(call, request, $module::handle)
            },
        }),*];
    };
}
pub(super) use apis;

/// Every request, those of the data path first.
pub(super) fn all() -> impl Iterator<Item = &'static Api> {
    [super::APIS, groups::APIS, transactions::APIS, shares::APIS, admin::APIS, login::APIS]
        .into_iter()
        .flatten()
}

/// For a handler that decides at once. Its connection goes on reading while the reply waits for the log.
pub(super) fn immediate<Q, R>(
    call: Call,
    request: Q,
    handle: fn(&Call, Q) -> Pending<R>,
) -> Result<Reply, Violation>
where
    R: Encodable + HeaderVersion,
{
    let Pending { value, after } = handle(&call, request);
    Ok(Reply::After(after, encode(&value, call.version, call.correlation_id)?))
}

/// For a handler that waits for other clients or for the disk. It must itself wait until what it tells is
/// committed, and it is dropped if its connection closes.
pub(super) fn waiting<Q, R, F>(call: Call, request: Q, handle: fn(Call, Q) -> F) -> Result<Reply, Violation>
where
    R: Encodable + HeaderVersion,
    F: Future<Output = R> + Send + 'static,
{
    let (version, correlation_id) = (call.version, call.correlation_id);
    let response = handle(call, request);
    Ok(Reply::Later(Box::pin(async move { encode(&response.await, version, correlation_id) })))
}

/// For a handler that makes its own frame.
pub(super) fn custom<Q>(
    call: Call,
    request: Q,
    handle: fn(Call, Q) -> Result<Reply, Violation>,
) -> Result<Reply, Violation> {
    handle(call, request)
}

pub(super) fn open<Q: Decodable + HeaderVersion>(
    client: Arc<Client>,
    mut frame: Bytes,
    version: i16,
    check: Check,
) -> Result<(Call, Q), Violation> {
    let header_version = Q::header_version(version);
    let (flexible, frame_bytes) = (header_version >= 2, frame.len());
    let (header, _): (RequestHeader, _) =
        decode_within(&mut frame, (header_version, flexible), PASSING_BYTES, &mut |_| None)?;
    let is_produce = header.request_api_key == messages::ApiKey::Produce as i16;
    let mut client_id = header.client_id.unwrap_or_default();
    if frame_bytes > FREE_BYTES && !is_produce {
        // The call may outlast the request, and must not keep its frame's share of memory.
        client_id = client_id.to_string().into();
    }
    let (request, cost_bytes) = if client.session.is_logging_in() {
        // A login has few fields, and strangers must not take the memory of those who are in.
        decode_within(&mut frame, (version, flexible), FREE_BYTES, &mut |_| None)?
    } else {
        decode_body(&client, &mut frame, (version, flexible), is_produce)?
    };
    Ok((
        Call {
            client,
            version,
            correlation_id: header.correlation_id,
            client_id,
            check,
            frame_bytes,
            cost_bytes,
        },
        request,
    ))
}

fn find(key: i16) -> Option<&'static Api> {
    all().find(|api| api.key == key)
}

/// Whether a request, given without its length, must wait while the log's buffers are full.
pub fn needs_room(mut frame: &[u8]) -> bool {
    frame.try_get_i16().ok().and_then(find).is_some_and(|api| api.effect == Effect::Appends)
}

/// Serves a request of at least 8 bytes, given without its length.
pub fn dispatch(client: &Arc<Client>, frame: Bytes) -> Result<Reply, Violation> {
    let mut start = &frame[..];
    let (key, version, correlation_id) = (start.get_i16(), start.get_i16(), start.get_i32());
    client.session.permit(key, &*client.service.broker.clock)?;
    match find(key) {
        Some(api) if (api.versions.min..=api.versions.max).contains(&version) => {
            (api.serve)(client.clone(), frame, version)
                .and_then(|reply| if api.is_repeatable() { cover_reply(client, reply) } else { Ok(reply) })
                .map(|reply| access::after_acls(client, reply))
        }
        _ if key == messages::ApiKey::ApiVersions as i16 => api_versions::refuse(correlation_id),
        _ => Err(Violation::Unsupported { key, version }),
    }
}
