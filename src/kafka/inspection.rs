//! A reply that is put together from many short reads of the state, so that the lock is never held long.

use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::reply::encode;
use super::{Call, Reply, Violation};
use crate::broker::{Pending, Sequencer};
use crate::groups::Groups;
use crate::store::Position;

/// The memory that one reply may take: twice the offsets of 1,000,000 topics. A small request can name
/// something large any number of times.
const MAX_REPLY_BYTES: usize = 512 << 20;

pub(super) struct Inspection {
    pub call: Call,
    pub after: Position,
    size_bytes: usize,
}

impl Inspection {
    pub fn new(call: Call) -> Inspection {
        Inspection { call, after: Position(0), size_bytes: 0 }
    }

    /// `read` also gets the time.
    pub fn read<T>(&mut self, read: impl FnOnce(&Sequencer<'_>, i64) -> T) -> T {
        let found = self.call.broker().transact(|log, now_ms| read(log, now_ms));
        self.include(found)
    }

    /// Makes the reply wait for this group's records only.
    pub fn read_group<T>(&mut self, group: &str, read: impl FnOnce(&Groups) -> T) -> T {
        let found = self.call.broker().read_group(group, read);
        self.include(found)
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
        // It is held once as structures, and once encoded.
        self.call.afford_reply(self.size_bytes + self.size_bytes / 2)
    }

    pub fn reply(self, response: &(impl Encodable + HeaderVersion)) -> Result<Reply, Violation> {
        Ok(Reply::After(self.after, encode(response, self.call.version, self.call.correlation_id)?))
    }
}
