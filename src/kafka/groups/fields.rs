//! Fields that several requests about groups have.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::acl::{Operation, Resource};
use crate::groups::{Identity, MAX_STRING_BYTES};
use crate::kafka::Call;

/// Subscribing to topics, or describing a group that is assigned them, needs the right to know of them all.
pub fn require_describing(
    call: &Call,
    mut topics: impl Iterator<Item = impl AsRef<str>>,
) -> Result<(), ResponseError> {
    topics.try_for_each(|topic| call.require(Operation::Describe, Resource::Topic(topic.as_ref())))
}

/// Tools expect the slash with which Java prints an address.
pub fn client_host(call: &Call) -> Arc<str> {
    format!("/{}", call.client.address.ip().to_canonical()).into()
}

pub(super) fn identity<'a>(member_id: &'a StrBytes, instance_id: &'a Option<StrBytes>) -> Identity<'a> {
    Identity { member_id: clip(member_id), instance_id: instance_id.as_deref().map(clip) }
}

/// Cuts an id or name that is too long to exist down to one that still is. A request is served in parts, and each
/// part would otherwise copy and hash up to 100 MiB of it.
pub(super) fn clip(name: &str) -> &str {
    &name[..name.ceil_char_boundary(MAX_STRING_BYTES + 1)]
}

pub(super) fn error_code(outcome: Result<(), ResponseError>) -> i16 {
    outcome.err().map_or(0, |error| error.code())
}
