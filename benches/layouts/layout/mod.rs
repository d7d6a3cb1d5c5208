//! The layouts, behind one interface.
//!
//! The rivals are bare storage engines, built to win: they get Trunkline's way of group commit and its
//! checkpoint interval, and they never roll a segment, wrap a batch in an envelope or track a producer. Like
//! Trunkline, each assigns offsets, recovers from a kill, and verifies every batch that it serves.

mod btree;
mod direct_file;
mod log_file;
mod mapped_file;
mod mapped_queues;
mod per_partition;
mod pipeline;
mod raw_disk;
mod scattered;
mod store;

use std::io;
use std::slice::ChunksExactMut;

use trunkline::unstable::batch::{Batch, Epoch, Offset, Stamp};

use self::btree::Btree;
use self::mapped_queues::MappedQueues;
use self::per_partition::PerPartition;
use self::pipeline::Pipeline;
use self::raw_disk::RawDisk;
use self::store::Trunkline;
pub use self::store::cluster;
use crate::case::Kind;
use crate::child::Job;

/// The Java consumer's default.
const MAX_PARTITION_FETCH_BYTES: usize = 1 << 20;

/// Batches of one size, back to back, and the partition of each.
#[derive(Default)]
pub struct Group {
    pub partitions: Vec<u32>,
    pub bytes: Vec<u8>,
}

impl Group {
    pub fn clear(&mut self) {
        self.partitions.clear();
        self.bytes.clear();
    }

    fn batch_bytes(&self) -> usize {
        self.bytes.len() / self.partitions.len()
    }

    fn batches(&mut self) -> std::iter::Zip<std::slice::Iter<'_, u32>, ChunksExactMut<'_, u8>> {
        let batch_bytes = self.batch_bytes();
        self.partitions.iter().zip(self.bytes.chunks_exact_mut(batch_bytes))
    }

    /// Each partition's batches stay in their order.
    fn by_partition(&mut self) -> Vec<(u32, &mut [u8])> {
        let mut batches: Vec<_> = self.batches().map(|(&partition, batch)| (partition, batch)).collect();
        batches.sort_by_key(|(partition, _)| *partition);
        batches
    }
}

/// Committed offsets of one partition.
#[derive(Clone, Copy)]
pub struct Want {
    pub partition: u32,
    pub from: u64,
    pub end: u64,
}

impl Want {
    /// How many batches one fetch returns of it, given so many bytes.
    fn batches(&self, batch_bytes: usize, max_bytes: usize) -> usize {
        (max_bytes.min(MAX_PARTITION_FETCH_BYTES) / batch_bytes).clamp(1, (self.end - self.from) as usize)
    }
}

/// Takes the number of a [`Want`], and its next whole batches.
pub type Deliver<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// Dropping one closes it cleanly.
pub trait Layout: Sync {
    /// Returns a ticket, without waiting for the disk.
    fn append(&self, group: &Group) -> io::Result<u64>;
    /// Waits until the group may be acknowledged under the flush mode.
    fn wait(&self, ticket: u64);
    /// Makes all that was appended durable.
    fn flush(&self) -> io::Result<()>;
    fn end(&self, partition: u32) -> io::Result<u64>;
    /// One fetch, of about 8 MiB at most. Each layout shares that among the wants as suits it best.
    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Create,
    Recover,
}

pub fn start(job: &Job, start: Start) -> io::Result<Box<dyn Layout>> {
    Ok(match job.case.layout {
        Kind::Trunkline | Kind::Clustered => Box::new(Trunkline::open(job, start)?),
        Kind::RawBuffered | Kind::RawDirect | Kind::RawMapped => {
            Pipeline::start(job, RawDisk::open(job, start)?)
        }
        Kind::PartitionFdatasync | Kind::PartitionSyncfs | Kind::PartitionDirect => {
            Pipeline::start(job, PerPartition::open(job, start)?)
        }
        Kind::MappedQueues => Pipeline::start(job, MappedQueues::open(job, start)?),
        Kind::Btree => Pipeline::start(job, Btree::open(job, start)?),
    })
}

/// Rivals keep the partition in the batch's epoch field, which spares a shared log an envelope and a copy.
fn stamp(batch: &mut [u8], partition: u32, offset: u64) {
    Stamp { base_offset: Offset(offset as i64), epoch: Epoch(partition as i32) }.apply(batch);
}

fn verify(batches: &[u8], batch_bytes: usize) -> io::Result<&[u8]> {
    let is_valid = |batch| Batch::parse(batch).is_ok_and(|batch| batch.crc_is_valid());
    let are_valid = batches.chunks(batch_bytes).all(is_valid);
    are_valid.then_some(batches).ok_or_else(|| io::Error::other("a batch fails its checksum"))
}
