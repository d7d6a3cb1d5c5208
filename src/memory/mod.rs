//! The bound on what is buffered for clients: requests, their decoded forms, and replies.
//!
//! A connection has [`FREE_BYTES`] of each kind to itself. For more it takes a [`Share`] of a [`Pool`], before it
//! allocates, and waits if there is none. It asks in the order frames, work, records, and never waits for a pool
//! that it has a share of, so no two connections wait for each other.
//!
//! Nobody is closed while memory is plentiful. Once others wait for a lane, those who hold a share of it must keep
//! moving: see [`Progress`].

mod holding;
mod lane;
mod machine;
mod progress;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::holding::{Holding, Records};
use self::lane::Lane;
pub use self::lane::Share;
pub use self::machine::usable_bytes;
pub use self::progress::{Patience, Progress, TICK};

/// Heartbeats, commits and the like fit, so they never wait for memory.
pub const FREE_BYTES: usize = 8 << 10;
/// A request may take this much without asking while it keeps its thread, since threads are few.
pub const PASSING_BYTES: usize = 2 << 20;
/// Above what clients send, and ask for, with their default settings.
const ORDINARY_BYTES: usize = 2 << 20;
const ORDINARY_RECORDS_BYTES: usize = 16 << 20;
/// About what a fetch session or a share session keeps for a partition.
const SESSION_PARTITION_BYTES: usize = 400;
/// Four groups on a million partitions.
const MAX_SESSION_PARTITIONS: usize = 4_000_000;
const SEARCHERS: usize = 4;

pub struct Budget {
    /// Requests as they arrive.
    pub frames: Pool,
    /// Decoded requests, what handlers make of them, and replies other than records.
    pub work: Pool,
    /// The replies to fetches.
    pub records: Pool,
    /// One for each request that may decompress off the runtime. That leaves threads for reading the disk.
    pub decompressors: Semaphore,
    /// The same, for those that search the log's batches for a time.
    pub searchers: Semaphore,
    total_bytes: usize,
}

impl Budget {
    pub fn new(total_bytes: usize, max_large_frames_bytes: usize) -> Self {
        let parts = |count: usize| total_bytes / 32 * count;
        let large_frames_bytes = parts(6).min(max_large_frames_bytes);
        Self {
            frames: Pool::new([parts(2), parts(2), large_frames_bytes], ORDINARY_BYTES),
            work: Pool::new([parts(2), parts(1), parts(8)], ORDINARY_BYTES),
            records: Pool::new([parts(4), parts(2), parts(1)], ORDINARY_RECORDS_BYTES),
            decompressors: Semaphore::new((total_bytes >> 28).clamp(2, 8)),
            searchers: Semaphore::new(SEARCHERS),
            total_bytes,
        }
    }

    /// The most that one request may take once it is decoded, with its reply.
    pub fn max_work_bytes(&self) -> usize {
        self.work.large.limit_bytes()
    }

    /// The most that a new batch may decompress to. The codec's window and a copy may take as much again, each.
    pub fn max_decompressed_bytes(&self) -> usize {
        self.total_bytes / 16
    }

    /// Over all fetch sessions, and again over all share sessions.
    pub fn max_session_partitions(&self) -> usize {
        MAX_SESSION_PARTITIONS.min(self.total_bytes / 8 / SESSION_PARTITION_BYTES)
    }
}

/// The memory of one kind, in three lanes that never lend to each other. So a crowd of clients that connect and
/// stall, or that ask for a great deal, waits among itself.
#[derive(Clone)]
pub struct Pool {
    /// For a connection that has already seen through half as much as it asks for.
    proven: Arc<Lane>,
    unproven: Arc<Lane>,
    large: Arc<Lane>,
    ordinary_bytes: usize,
}

impl Pool {
    fn new([proven_bytes, unproven_bytes, large_bytes]: [usize; 3], ordinary_bytes: usize) -> Self {
        Self {
            proven: Lane::new(proven_bytes, Patience::PROVEN),
            unproven: Lane::new(unproven_bytes, Patience::UNPROVEN),
            large: Lane::new(large_bytes, Patience::LARGE),
            ordinary_bytes,
        }
    }

    fn lane(&self, bytes: usize, finished_bytes: usize) -> &Arc<Lane> {
        if self.is_large(bytes) {
            &self.large
        } else if bytes / 2 <= finished_bytes {
            &self.proven
        } else {
            &self.unproven
        }
    }

    /// Waits for a share, for a connection that has seen `finished_bytes` of this kind through.
    pub fn take(&self, bytes: usize, finished_bytes: usize) -> impl Future<Output = Share> + use<> {
        self.lane(bytes, finished_bytes).clone().take(bytes)
    }

    pub fn is_large(&self, bytes: usize) -> bool {
        bytes > self.ordinary_bytes
    }

    /// Whether a share is one that must not be kept for later use.
    pub fn wants_back(&self, share: &Share) -> bool {
        self.is_large(share.bytes()) || share.lane().is_tight()
    }

    /// Whether memory had better not be spent on mere speed.
    pub fn is_tight(&self) -> bool {
        self.proven.is_tight() || self.unproven.is_tight()
    }
}
