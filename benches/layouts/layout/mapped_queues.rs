//! One shared log, and a mapped index file for each queue, as classic RocketMQ keeps them.
//!
//! It does better than RocketMQ where it can. The log is written with `pwrite` and not through a mapping,
//! an index entry is only a place, a queue's file is no larger than the run needs, and it holds no
//! descriptor. A commit syncs the log alone; the indexes are synced at a checkpoint, all by one `syncfs`.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;
use trunkline::unstable::store::read::MAX_READ_BYTES;

use super::log_file::LogFile;
use super::pipeline::Rival;
use super::scattered::{Piece, Scattered};
use super::{Deliver, Group, Start, Want, stamp};
use crate::case::Case;
use crate::child::Job;
use crate::stop::Stop;
use crate::writing::max_batches;

const MIN_SHARE_BYTES: usize = 4 << 10;
/// A fetch up to this size would leave the disk idle until the next one.
const MAX_SHALLOW_BYTES: usize = 2 << 20;

/// The place in the log at which a batch ends, so zero is no batch.
type Entry = [u8; size_of::<u64>()];

struct Queue {
    map: MmapMut,
    end: usize,
}

impl Queue {
    /// Trusts the entries up to the checkpoint, and forgets the rest.
    fn open(path: &Path, start: Start, capacity: u64, checkpoint: u64) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create_new(start == Start::Create).open(path)?;
        if start == Start::Create {
            file.set_len(capacity * size_of::<Entry>() as u64)?;
        }
        #[allow(unsafe_code)]
        // SAFETY: the file is in this case's own directory, and is mapped once and never resized after that.
        let mut queue = Self { map: unsafe { MmapMut::map_mut(&file)? }, end: 0 };
        // Or a first write would read a whole window of holes around it.
        queue.map.advise(memmap2::Advice::Random)?;
        if checkpoint > 0 {
            let is_trusted = |entry: &Entry| (1..=checkpoint).contains(&u64::from_le_bytes(*entry));
            queue.end = queue.map.as_chunks().0.partition_point(is_trusted);
        }
        Ok(queue)
    }

    fn push(&mut self, batch_end: u64) {
        let entry: &mut Entry = &mut self.map.as_chunks_mut().0[self.end];
        // Recovery finds most entries in place, and must not dirty their pages.
        if *entry != batch_end.to_le_bytes() {
            *entry = batch_end.to_le_bytes();
        }
        self.end += 1;
    }
}

pub struct MappedQueues {
    log: Arc<LogFile>,
    reader: Scattered,
    queues: Vec<Mutex<Queue>>,
    /// Every batch before this place is in the log and in its queue.
    indexed: Mutex<u64>,
    checkpoint: File,
    batch_bytes: usize,
}

impl MappedQueues {
    pub fn open(job: &Job, start: Start) -> io::Result<Self> {
        let Job { case: Case { shape, .. }, dir, .. } = job;
        let log = Arc::new(LogFile::open(&dir.join("log"), start, shape.mode, true)?);
        let max_log_bytes = max_batches(job) * shape.batch_bytes as u64;
        let reader = Scattered::new(log.clone(), max_log_bytes, shape.batch_bytes)?;
        // The file's length is the place, which makes an update atomic. It is all hole.
        let checkpoint = File::options().append(true).create(true).open(dir.join("checkpoint"))?;
        let from = checkpoint.metadata()?.len();
        let capacity = max_batches(job).div_ceil(shape.partitions.into());
        // Up front, because an allocation can fail too once the mappings have run out.
        let mut queues = Vec::with_capacity(shape.partitions as usize);
        for number in 0..shape.partitions {
            let queue = Queue::open(&dir.join(format!("{number}.queue")), start, capacity, from);
            queues.push(Mutex::new(queue.map_err(|error| Stop::of_mapping(error, number.into()))?));
        }
        log.recover(from, shape.batch_bytes, |place, batch| {
            queues[batch.epoch().0 as usize].get_mut().push(place + shape.batch_bytes as u64);
        })?;
        log.file.sync()?;
        let indexed = Mutex::new(log.end());
        Ok(Self { log, reader, queues, indexed, checkpoint, batch_bytes: shape.batch_bytes })
    }

    /// A little of many queues, since those lie together. In the order of the log.
    fn plan(&self, wants: &[Want]) -> io::Result<Vec<Piece>> {
        let share_bytes = (MAX_READ_BYTES / wants.len()).max(MIN_SHARE_BYTES);
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for want in wants {
            let (from, count) = (want.from as usize, want.batches(self.batch_bytes, share_bytes));
            let queue = &self.queues[want.partition as usize];
            // A few entries lie in one page, which is not worth a call.
            if count > 64 {
                let (at, size) = (from * size_of::<Entry>(), count * size_of::<Entry>());
                queue.lock().map.advise_range(memmap2::Advice::WillNeed, at, size)?;
            }
            taken.push((queue, from..from + count));
            bytes += count * self.batch_bytes;
            if bytes >= MAX_READ_BYTES {
                break;
            }
        }
        let mut pieces = Vec::new();
        for (number, (queue, offsets)) in taken.into_iter().enumerate() {
            let place = |entry: &Entry| u64::from_le_bytes(*entry) - self.batch_bytes as u64;
            pieces.extend(queue.lock().map.as_chunks().0[offsets].iter().map(|entry| (place(entry), number)));
        }
        pieces.sort_unstable();
        Ok(pieces)
    }
}

impl Rival for MappedQueues {
    fn write(&self, group: &mut Group) -> io::Result<()> {
        let mut end = self.log.end();
        for (&partition, batch) in group.batches() {
            let mut queue = self.queues[partition as usize].lock();
            stamp(batch, partition, queue.end as u64);
            end += batch.len() as u64;
            queue.push(end);
        }
        self.log.append(&group.bytes)?;
        *self.indexed.lock() = end;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.log.file.sync()
    }

    fn checkpoint(&self) -> io::Result<()> {
        let indexed = *self.indexed.lock();
        rustix::fs::syncfs(&self.checkpoint)?;
        self.checkpoint.set_len(indexed)?;
        self.checkpoint.sync_data()
    }

    fn end(&self, partition: u32) -> io::Result<u64> {
        Ok(self.queues[partition as usize].lock().end as u64)
    }

    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        let pieces = self.plan(wants)?;
        if self.reader.read(&pieces, deliver)? && pieces.len() * self.batch_bytes <= MAX_SHALLOW_BYTES {
            let mut left = wants.to_vec();
            pieces.iter().for_each(|&(_, number)| left[number].from += 1);
            left.retain(|want| want.from < want.end);
            if !left.is_empty() {
                self.reader.read_ahead(&self.plan(&left)?);
            }
        }
        Ok(())
    }
}
