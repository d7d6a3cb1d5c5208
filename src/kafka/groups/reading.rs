//! What the requests about groups share.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};

use crate::broker::Pending;
use crate::groups::{Groups, Identity};
use crate::kafka::reply::encode;
use crate::kafka::{Call, Reply, Violation};
use crate::store::Position;

/// The memory that one reply may take: twice the offsets of 1,000,000 topics. A small request can name a
/// large group any number of times.
const MAX_REPLY_BYTES: usize = 512 << 20;

/// With no authorizer, all that apply to a group: Read, Delete, Describe, DescribeConfigs and AlterConfigs.
pub(super) const OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

/// Tools expect the slash with which Java prints an address.
pub(super) fn client_host(call: &Call) -> Arc<str> {
    format!("/{}", call.client.address.ip().to_canonical()).into()
}

pub(super) fn identity<'a>(member_id: &'a StrBytes, instance_id: &'a Option<StrBytes>) -> Identity<'a> {
    Identity { member_id, instance_id: instance_id.as_deref() }
}

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(super) fn error_code(outcome: Result<(), ResponseError>) -> i16 {
    outcome.err().map_or(0, |error| error.code())
}

/// A reply that is put together from many short reads of the groups, so that the lock is never held long.
pub(super) struct Reading {
    pub call: Call,
    after: Position,
    size_bytes: usize,
}

impl Reading {
    pub fn new(call: Call) -> Reading {
        Reading { call, after: Position(0), size_bytes: 0 }
    }

    pub fn read<T>(&mut self, group: &str, read: impl FnOnce(&Groups) -> T) -> T {
        let pending = self.call.broker().read_group(group, read);
        self.include(pending)
    }

    /// Takes in something that was read, so that the reply waits for it.
    pub fn include<T>(&mut self, Pending { value, after }: Pending<T>) -> T {
        self.after = self.after.max(after);
        value
    }

    /// Accounts for a part of the reply.
    pub fn grow(&mut self, bytes: usize) -> Result<(), Violation> {
        self.size_bytes += bytes;
        if self.size_bytes > MAX_REPLY_BYTES {
            return Err(Violation::Unencodable(format!("it would take over {} MiB", MAX_REPLY_BYTES >> 20)));
        }
        Ok(())
    }

    pub fn reply(self, response: &(impl Encodable + HeaderVersion)) -> Result<Reply, Violation> {
        Ok(Reply::After(self.after, encode(response, self.call.version, self.call.correlation_id)?))
    }
}
