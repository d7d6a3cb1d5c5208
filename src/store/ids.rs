//! How the store names a place in the log and a queue.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::batch::Epoch;

/// Whether a position, an offset or a generation that was read from a file can have been reached by counting.
/// Sums of such numbers do not overflow.
pub fn is_possible_count(count: u64) -> bool {
    count < 1 << 62
}

/// An entry's address in the CommitLog: the bytes of all entries ever appended before it.
/// It stays the entry's name when the cleaner moves its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position(pub u64);

impl Position {
    pub fn plus(self, bytes: u64) -> Position {
        Position(self.0 + bytes)
    }

    /// The bytes from `earlier` to here; zero if it is not earlier.
    pub fn since(self, earlier: Position) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Where a master began to write. Two logs that have the same one are the same up to there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochStart {
    pub epoch: Epoch,
    /// Random, so that two masters who took the same number are told apart.
    pub id: u128,
    pub position: Position,
}

/// The ConsumeQueue of one partition. An id is never reused.
///
/// Internal queues have fixed ids, so a record can be applied without asking the catalog what it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u64);

impl QueueId {
    /// Topics, their configs, id counters and the epoch table.
    pub const CATALOG: QueueId = QueueId(0);
    /// The log start offsets of other queues.
    pub const STARTS: QueueId = QueueId(1);
    /// How far delayed records have been delivered.
    pub const DELAYS: QueueId = QueueId(2);
    /// The latest epochs in which other sets have given this one orders.
    pub const FENCES: QueueId = QueueId(3);
    /// The first partition of `__consumer_offsets`.
    pub const FIRST_GROUP: QueueId = QueueId(1 << 16);
    /// The first queue of transaction state.
    pub const FIRST_TRANSACTION: QueueId = QueueId(2 << 16);
    /// The first queue of share groups. There are as many as there are group queues.
    pub const FIRST_SHARE: QueueId = QueueId(3 << 16);
    /// The most queues that one kind of coordinator may have.
    pub const MAX_COORDINATOR_QUEUES: u32 = 1 << 16;
    /// Everything below is internal or reserved.
    pub const FIRST_USER: QueueId = QueueId(1 << 20);
    /// An envelope holds 48 bits of an id. The highest of them marks the queues of aborts.
    pub const LIMIT: QueueId = QueueId(1 << 47);

    pub fn plus(self, count: u64) -> QueueId {
        QueueId(self.0 + count)
    }

    /// The queue that notes this one's aborted transactions.
    pub fn aborts(self) -> QueueId {
        QueueId(self.0 | Self::LIMIT.0)
    }

    /// The queue whose aborts this one notes, or else itself.
    pub fn owner(self) -> QueueId {
        QueueId(self.0 & !Self::LIMIT.0)
    }

    /// Whether an envelope can hold it.
    pub fn is_storable(self) -> bool {
        self.owner() < Self::LIMIT
    }

    pub fn is_aborts(self) -> bool {
        self >= Self::LIMIT
    }

    pub fn is_internal(self) -> bool {
        self < Self::FIRST_USER
    }

    pub fn is_group(self) -> bool {
        self.is_among(Self::FIRST_GROUP)
    }

    pub fn is_transaction(self) -> bool {
        self.is_among(Self::FIRST_TRANSACTION)
    }

    pub fn is_share(self) -> bool {
        self.is_among(Self::FIRST_SHARE)
    }

    fn is_among(self, first: QueueId) -> bool {
        (first..first.plus(Self::MAX_COORDINATOR_QUEUES.into())).contains(&self)
    }
}

impl fmt::Display for QueueId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
