//! A copy-on-write B+ tree (redb), keyed by partition and offset. A commit is one transaction.
//!
//! A key is one integer, a commit's keys are inserted in order, partitions' ends are kept in memory, and
//! the tree has redb's cache of 1 GiB. Synchronous commits take the fast way, one sync each. The rare syncs
//! of asynchronous flushing also save the allocator's state, so the recovery that is measured need not walk
//! the tree. redb cannot read ahead, so cold reads get only what the kernel guesses.

use std::io;

use parking_lot::Mutex;
use redb::{Database, Durability, ReadableDatabase, ReadableTable, TableDefinition};
use trunkline::unstable::store::read::MAX_READ_BYTES;

use super::pipeline::Rival;
use super::{Deliver, Group, Start, Want, stamp, verify};
use crate::case::{Case, Mode};
use crate::child::Job;

const BATCHES: TableDefinition<u64, &[u8]> = TableDefinition::new("batches");
const OFFSET_BITS: u32 = 40;

pub struct Btree {
    database: Database,
    /// After a recovery, each is looked up when it is first needed.
    ends: Mutex<Vec<Option<u64>>>,
    mode: Mode,
    batch_bytes: usize,
}

fn key(partition: u32, offset: u64) -> u64 {
    u64::from(partition) << OFFSET_BITS | offset
}

fn to_io(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) => error,
        other => io::Error::other(other),
    }
}

impl Btree {
    pub fn open(Job { case: Case { shape, .. }, dir, .. }: &Job, start: Start) -> io::Result<Self> {
        let database = Database::create(dir.join("tree")).map_err(to_io)?;
        let ends = vec![(start == Start::Create).then_some(0); shape.partitions as usize];
        Ok(Self { database, ends: Mutex::new(ends), mode: shape.mode, batch_bytes: shape.batch_bytes })
    }
}

impl Rival for Btree {
    /// It has one writer, which is also who syncs.
    const WRITES_AHEAD: bool = false;

    fn write(&self, group: &mut Group) -> io::Result<()> {
        let mut transaction = self.database.begin_write().map_err(to_io)?;
        if self.mode == Mode::Async {
            transaction.set_durability(Durability::None).map_err(to_io)?;
        }
        let mut table = transaction.open_table(BATCHES).map_err(to_io)?;
        for (partition, batch) in group.by_partition() {
            let offset = self.end(partition)?;
            self.ends.lock()[partition as usize] = Some(offset + 1);
            stamp(batch, partition, offset);
            table.insert(key(partition, offset), &*batch).map_err(to_io)?;
        }
        drop(table);
        transaction.commit().map_err(to_io)
    }

    fn sync(&self) -> io::Result<()> {
        if self.mode == Mode::Sync {
            return Ok(());
        }
        let mut transaction = self.database.begin_write().map_err(to_io)?;
        transaction.set_quick_repair(true);
        transaction.commit().map_err(to_io)
    }

    fn end(&self, partition: u32) -> io::Result<u64> {
        if let Some(end) = self.ends.lock()[partition as usize] {
            return Ok(end);
        }
        let table = self.database.begin_read().map_err(to_io)?.open_table(BATCHES).map_err(to_io)?;
        let last = table.range(key(partition, 0)..key(partition + 1, 0)).map_err(to_io)?.next_back();
        Ok(last.transpose().map_err(to_io)?.map_or(0, |(last, _)| last.value() - key(partition, 0) + 1))
    }

    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        let table = self.database.begin_read().map_err(to_io)?.open_table(BATCHES).map_err(to_io)?;
        let mut bytes = 0;
        for (number, want) in wants.iter().enumerate() {
            let (first, count) = (key(want.partition, want.from), want.batches(self.batch_bytes, usize::MAX));
            for found in table.range(first..first + count as u64).map_err(to_io)? {
                deliver(number, verify(found.map_err(to_io)?.1.value(), self.batch_bytes)?);
            }
            bytes += count * self.batch_bytes;
            if bytes >= MAX_READ_BYTES {
                break;
            }
        }
        Ok(())
    }
}
