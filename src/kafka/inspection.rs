//! A reply that is put together from many short reads of the state, so that the lock is never held long.

use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::reply::encode;
use super::{Call, Reply, Violation};
use crate::broker::Sequencer;
use crate::store::Position;

/// The memory that one reply may take. A small request can name something large any number of times.
const MAX_REPLY_BYTES: usize = 512 << 20;

pub(super) struct Inspection {
    pub call: Call,
    after: Position,
    size_bytes: usize,
}

impl Inspection {
    pub fn new(call: Call) -> Inspection {
        Inspection { call, after: Position(0), size_bytes: 0 }
    }

    /// `read` also gets the time.
    pub fn read<T>(&mut self, read: impl FnOnce(&Sequencer<'_>, i64) -> T) -> T {
        let found = self.call.broker().transact(|log, now_ms| read(log, now_ms));
        self.after = found.after;
        found.value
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
