//! A log file and a sparse index for each partition, as Kafka keeps them.
//!
//! It does better than Kafka where it can. A commit makes one write to each partition that it touches.
//! The index is in memory and reaches its file only at a checkpoint, so that a sync has no index page to
//! write. Only entries for synced bytes are saved, which makes the last one the recovery point.
//! A partition holds one descriptor and no mapping, and all cores share the recovery. A commit is synced by
//! 64 threads that call `fdatasync`, or by one `syncfs`: both are run, and the better figure counts. So are
//! reads through the page cache and past it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};
use trunkline::unstable::store::fs::{Advice, Buffers};
use trunkline::unstable::store::read::MAX_READ_BYTES;

use super::log_file::LogFile;
use super::pipeline::Rival;
use super::{Deliver, Group, Start, Want, stamp, verify};
use crate::case::{Case, Kind, Shape};
use crate::child::Job;

/// Kafka's default.
const INDEX_INTERVAL_BYTES: u64 = 4096;
/// Enough at once that the file system folds their journal commits and cache flushes together.
const SYNC_THREADS: usize = 64;

#[derive(Default)]
struct Index {
    /// Offsets and their places in the log. That offset 0 is at place 0 goes without saying.
    entries: Vec<(u64, u64)>,
    saved_entries: usize,
    end: u64,
    synced_bytes: u64,
}

impl Index {
    fn last(&self) -> (u64, u64) {
        self.entries.last().copied().unwrap_or_default()
    }

    fn add_batch(&mut self, place: u64) {
        if place >= self.last().1 + INDEX_INTERVAL_BYTES {
            self.entries.push((self.end, place));
        }
        self.end += 1;
    }

    fn at_or_before(&self, offset: u64) -> (u64, u64) {
        let earlier = &self.entries[..self.entries.partition_point(|entry| entry.0 <= offset)];
        earlier.last().copied().unwrap_or_default()
    }
}

struct Partition {
    log: LogFile,
    index: Mutex<Index>,
}

fn index_path(dir: &Path, number: usize) -> PathBuf {
    dir.join(format!("{number}.index"))
}

impl Partition {
    fn open(shape: &Shape, dir: &Path, number: usize, start: Start) -> io::Result<Arc<Self>> {
        let log =
            LogFile::open(&dir.join(format!("{number}.log")), start, shape.mode, shape.partitions == 1)?;
        let mut index = Index::default();
        if start == Start::Recover {
            let saved = match fs::read(index_path(dir, number)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                other => other?,
            };
            let entries = saved.as_chunks().0.iter().map(|&bytes| u128::from_le_bytes(bytes));
            index.entries = entries.map(|entry| ((entry >> 64) as u64, entry as u64)).collect();
            (index.saved_entries, index.end) = (index.entries.len(), index.last().0);
            log.recover(index.last().1, shape.batch_bytes, |place, _| index.add_batch(place))?;
            index.synced_bytes = log.end();
        }
        Ok(Arc::new(Self { log, index: Mutex::new(index) }))
    }
}

pub struct PerPartition {
    dir: PathBuf,
    open_dir: File,
    partitions: Vec<Arc<Partition>>,
    /// The partitions written since the last sync began, and their sizes.
    dirty: Mutex<HashMap<u32, u64>>,
    /// The threads that call `fdatasync`. Without them, a sync is one `syncfs`.
    pool: Option<Runtime>,
    /// Where there are some, reads go past the page cache.
    direct_buffers: Option<Buffers>,
    batch_bytes: usize,
}

impl PerPartition {
    pub fn open(Job { case: Case { layout, shape, .. }, dir, .. }: &Job, start: Start) -> io::Result<Self> {
        let open_dir = File::open(dir)?;
        let numbers: Vec<_> = (0..shape.partitions as usize).collect();
        let open = |numbers: &[usize]| -> io::Result<Vec<_>> {
            numbers.iter().map(|&number| Partition::open(shape, dir, number, start)).collect()
        };
        let shares = numbers.chunks(numbers.len().div_ceil(thread::available_parallelism()?.get()));
        let shares = thread::scope(|scope| {
            let threads: Vec<_> = shares.map(|share| scope.spawn(|| open(share))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<io::Result<Vec<_>>>()
        })?;
        rustix::fs::syncfs(&open_dir)?;
        let pool = (*layout == Kind::PartitionFdatasync)
            .then(|| runtime::Builder::new_current_thread().max_blocking_threads(SYNC_THREADS).build());
        Ok(Self {
            dir: dir.to_owned(),
            open_dir,
            partitions: shares.into_iter().flatten().collect(),
            dirty: Mutex::default(),
            pool: pool.transpose()?,
            direct_buffers: (*layout == Kind::PartitionDirect).then(Buffers::default),
            batch_bytes: shape.batch_bytes,
        })
    }
}

impl Rival for PerPartition {
    fn write(&self, group: &mut Group) -> io::Result<()> {
        let mut bytes = Vec::new();
        for batches in group.by_partition().chunk_by_mut(|one, next| one.0 == next.0) {
            let number = batches[0].0;
            let Partition { log, index } = &*self.partitions[number as usize];
            let (mut index, start) = (index.lock(), log.end());
            bytes.clear();
            bytes.reserve(batches.len() * self.batch_bytes);
            for (_, batch) in batches {
                stamp(batch, number, index.end);
                index.add_batch(start + bytes.len() as u64);
                bytes.extend_from_slice(batch);
            }
            drop(index);
            log.append(&bytes)?;
            self.dirty.lock().insert(number, log.end());
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let dirty = std::mem::take(&mut *self.dirty.lock());
        let mut partitions = dirty.keys().map(|&number| self.partitions[number as usize].clone());
        if let Some(pool) = &self.pool {
            // This thread takes one itself, so that a lone partition costs no hand-over.
            let own = partitions.next();
            let calls: Vec<_> =
                partitions.map(|it| pool.spawn_blocking(move || it.log.file.sync())).collect();
            own.map_or(Ok(()), |it| it.log.file.sync())?;
            calls.into_iter().try_for_each(|call| pool.block_on(call)?)?;
        } else {
            rustix::fs::syncfs(&self.open_dir)?;
        }
        for (number, size) in dirty {
            self.partitions[number as usize].index.lock().synced_bytes = size;
        }
        Ok(())
    }

    fn checkpoint(&self) -> io::Result<()> {
        for (number, partition) in self.partitions.iter().enumerate() {
            let mut index = partition.index.lock();
            let synced_entries = index.entries.partition_point(|entry| entry.1 <= index.synced_bytes);
            let encode =
                |&(offset, place): &(u64, u64)| (u128::from(offset) << 64 | u128::from(place)).to_le_bytes();
            let bytes: Vec<_> =
                index.entries[index.saved_entries..synced_entries].iter().flat_map(encode).collect();
            index.saved_entries = synced_entries;
            drop(index);
            if !bytes.is_empty() {
                File::options()
                    .append(true)
                    .create(true)
                    .open(index_path(&self.dir, number))?
                    .write_all(&bytes)?;
            }
        }
        Ok(())
    }

    fn end(&self, partition: u32) -> io::Result<u64> {
        Ok(self.partitions[partition as usize].index.lock().end)
    }

    /// Much of a few partitions, since each is contiguous.
    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        let (mut plan, mut planned_bytes) = (Vec::new(), 0);
        for want in wants {
            let Partition { log, index } = &*self.partitions[want.partition as usize];
            let (offset, place) = index.lock().at_or_before(want.from);
            let skipped_bytes = (want.from - offset) as usize * self.batch_bytes;
            let bytes = want.batches(self.batch_bytes, usize::MAX) * self.batch_bytes;
            let places = place..place + (skipped_bytes + bytes) as u64;
            // Advice gets many short partitions into the disk's queue at once. For a long one the kernel's
            // own read-ahead is twice as fast, and what follows an earlier read is in the cache.
            let is_whole = want.from == 0 && want.end as usize * self.batch_bytes == bytes;
            if wants.len() > 1 && is_whole && self.direct_buffers.is_none() {
                log.file.advise(places.clone(), Advice::WillRead);
            }
            plan.push((log, places, skipped_bytes));
            planned_bytes += bytes;
            if planned_bytes >= MAX_READ_BYTES {
                break;
            }
        }
        for (number, (log, places, skipped_bytes)) in plan.into_iter().enumerate() {
            if let Some(buffers) = &self.direct_buffers {
                let parts = log.read_direct(
                    places.start + skipped_bytes as u64..places.end,
                    self.batch_bytes,
                    buffers,
                )?;
                parts.iter().for_each(|part| deliver(number, part));
            } else {
                deliver(number, verify(&log.read(places)?[skipped_bytes..], self.batch_bytes)?);
            }
        }
        Ok(())
    }
}
