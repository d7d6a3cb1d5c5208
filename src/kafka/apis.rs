//! The tables of requests that this broker serves. ApiVersions advertises exactly these.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{self, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, VersionRange};

use super::cluster::{self, Venue};
use super::costs::{cover_reply, decode_body};
use super::reply::encode;
use super::{
    Call, Check, Client, Reply, Violation, access, admin, api_versions, groups, login, shares, transactions,
};
use crate::broker::{Pending, Routing};
use crate::decode::decode_within;
use crate::memory::{FREE_BYTES, PASSING_BYTES};

/// A request's key, version and correlation id.
pub const MIN_REQUEST_BYTES: usize = 8;

pub(super) struct Api {
    pub key: i16,
    pub versions: VersionRange,
    pub effect: Effect,
    pub venue: Venue,
    pub serve: fn(Arc<Client>, Bytes, Terms) -> Result<Reply, Violation>,
}

/// What a request is served under. See the fields of [`Call`].
pub(super) struct Terms {
    pub routing: Routing,
    pub refusal: Option<ResponseError>,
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

    pub fn run(&self, client: &Arc<Client>, frame: Bytes, terms: Terms) -> Result<Reply, Violation> {
        let is_refused = terms.refusal.is_some();
        let reply = (self.serve)(client.clone(), frame, terms)?;
        let reply = if self.is_repeatable() { cover_reply(client, reply)? } else { reply };
        Ok(if is_refused { reply } else { access::after_acls(client, reply) })
    }
}

/// Makes a module's table. A row names the request's module, its key and type, how its handler is called, its
/// effect, and where in a cluster it is served. The module must have `VERSIONS`, `CHECK` and `handle`.
/// A type is one of the generated messages, unless the calling module imports its own of that name.
macro_rules! apis {
    ($($module:ident: $key:ident, $request:ident, $style:ident, $effect:ident, $venue:ident;)*) => {
        #[allow(unused_imports, reason = "a table may name only its own types")]
        use kafka_protocol::messages::*;
        pub(in crate::kafka) const APIS: &[$crate::kafka::apis::Api] = &[$($crate::kafka::apis::Api {
            key: ApiKey::$key as i16,
            versions: $module::VERSIONS,
            effect: $crate::kafka::apis::Effect::$effect,
            venue: $crate::kafka::cluster::Venue::$venue,
            serve: |client, frame, terms| {
                let declared = ($module::CHECK, $crate::kafka::cluster::Venue::$venue);
                let (call, request) = $crate::kafka::apis::open::<$request>(client, frame, declared, terms)?;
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
    (check, venue): (Check, Venue),
    Terms { routing, refusal }: Terms,
) -> Result<(Call, Q), Violation> {
    let version = (&frame[2..]).get_i16();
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
            venue,
            routing,
            refusal,
            frame_bytes,
            cost_bytes,
        },
        request,
    ))
}

pub(super) fn find(key: i16) -> Option<&'static Api> {
    all().find(|api| api.key == key)
}

/// Whether a request, given without its length, must wait while the log's buffers are full.
pub fn needs_room(mut frame: &[u8]) -> bool {
    frame.try_get_i16().ok().and_then(find).is_some_and(|api| api.effect == Effect::Appends)
}

/// Serves a request of at least [`MIN_REQUEST_BYTES`], given without its length.
pub fn dispatch(client: &Arc<Client>, frame: Bytes) -> Result<Reply, Violation> {
    let mut start = &frame[..];
    let (key, version, correlation_id) = (start.get_i16(), start.get_i16(), start.get_i32());
    client.session.permit(key, &*client.service.broker.clock)?;
    match find(key) {
        Some(api) if (api.versions.min..=api.versions.max).contains(&version) => {
            match client.service.broker.routing() {
                routing if routing.is_alone() => api.run(client, frame, Terms { routing, refusal: None }),
                routing => cluster::route(api, client, frame, routing),
            }
        }
        _ if key == messages::ApiKey::ApiVersions as i16 => api_versions::refuse(correlation_id),
        _ => Err(Violation::Unsupported { key, version }),
    }
}
