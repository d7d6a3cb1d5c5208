//! The latest offset of each key, within a fixed amount of memory.

use std::hash::{BuildHasher, RandomState};

use foldhash::HashMap;

use crate::batch::Offset;
use crate::store::QueueId;

/// A key is known by 128 bits of keyed SipHash, so two collide neither by chance nor by design.
type Digest = [u64; 2];

/// An entry and its control byte.
const BUCKET_BYTES: u64 = size_of::<(Digest, u64)>() as u64 + 1;

pub struct Latest {
    pub offset: Offset,
    /// The key was deleted so long ago that its earlier values must now leave the disk.
    pub is_overdue: bool,
}

pub struct KeyMap {
    /// An offset, above a bit for [`Latest::is_overdue`].
    latest: HashMap<Digest, u64>,
    max_keys: usize,
    hashers: [RandomState; 2],
}

impl KeyMap {
    /// There will be no more keys than `records`.
    pub fn new(max_bytes: u64, records: u64) -> Self {
        // The table has a power of two of buckets, and fills seven eighths of them.
        let buckets = 1 << (max_bytes / BUCKET_BYTES).max(8).ilog2();
        let max_keys = buckets / 8 * 7;
        let latest = HashMap::with_capacity_and_hasher(max_keys.min(records as usize), Default::default());
        Self { latest, max_keys, hashers: Default::default() }
    }

    /// An empty map takes a batch of any size, so that compaction always gets on.
    pub fn has_room_for(&self, keys: usize) -> bool {
        self.latest.is_empty() || self.latest.len() + keys <= self.max_keys
    }

    fn digest(&self, queue: QueueId, key: &[u8]) -> Digest {
        self.hashers.each_ref().map(|hasher| hasher.hash_one((queue, key)))
    }

    /// A queue's records must come in order.
    pub fn put(&mut self, queue: QueueId, key: &[u8], offset: Offset, is_overdue: bool) {
        let latest = self.latest.entry(self.digest(queue, key)).or_default();
        *latest = (offset.0 as u64) << 1 | *latest & 1 | u64::from(is_overdue);
    }

    pub fn latest(&self, queue: QueueId, key: &[u8]) -> Option<Latest> {
        let latest = self.latest.get(&self.digest(queue, key))?;
        Some(Latest { offset: Offset((latest >> 1) as i64), is_overdue: latest & 1 != 0 })
    }
}
