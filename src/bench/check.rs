//! Checks that a partition holds each record that was written to it: once, in order and unchanged.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::content::{Content, Key};
use crate::batch::{BatchError, Record, take_batch};

/// A number of records for each of a partition's writers.
type Counts = SmallVec<[u64; 1]>;

/// What was written to each partition.
pub struct Ledger {
    pub(super) content: Arc<Content>,
    counts: Vec<Counts>,
}

impl Ledger {
    pub(super) fn new(content: Arc<Content>, partitions: u32) -> Ledger {
        Ledger { content, counts: vec![Counts::new(); partitions as usize] }
    }

    pub(super) fn set(&mut self, partition: u32, writer: u16, records: u64) {
        let (counts, writer) = (&mut self.counts[partition as usize], usize::from(writer));
        counts.resize(counts.len().max(writer + 1), 0);
        counts[writer] = records;
    }

    pub(super) fn records(&self, partition: u32) -> u64 {
        self.counts[partition as usize].iter().sum()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the batch at offset {offset} is unreadable: {error}")]
    Unreadable { offset: u64, error: BatchError },
    #[error("the batch at offset {0} fails its checksum")]
    Checksum(u64),
    #[error("offset {found} came where {expected} was due")]
    WrongOffset { expected: u64, found: i64 },
    #[error("the record at offset {0} was not written there by this run")]
    Foreign(u64),
    #[error("offset {offset} holds its producer's record {found}, where {expected} was due")]
    OutOfOrder { offset: u64, expected: u32, found: u32 },
    #[error("the value at offset {0} has changed")]
    WrongValue(u64),
    #[error("{written} records were written, and {read} came back")]
    WrongCount { written: u64, read: u64 },
    #[error("it should end at offset {0}, and the broker neither says so nor serves more")]
    Unserved(u64),
}

/// How far one partition has been checked, from its start.
pub struct Cursor {
    pub partition: u32,
    /// The next offset, which is also the number of records seen.
    pub offset: u64,
    /// The high watermark in the latest reply.
    pub end: Option<i64>,
    counts: Counts,
}

impl Cursor {
    pub fn new(partition: u32, ledger: &Ledger) -> Cursor {
        Cursor {
            partition,
            offset: 0,
            end: None,
            counts: smallvec![0; ledger.counts[partition as usize].len()],
        }
    }

    /// Checks the batches of a Fetch reply, and shows each record's key to `seen`.
    pub fn advance(
        &mut self,
        mut batches: &[u8],
        content: &Content,
        seen: &mut impl FnMut(Key),
    ) -> Result<(), Fault> {
        let asked = self.offset.cast_signed();
        while let Some(batch) = take_batch(&mut batches) {
            let offset = self.offset;
            let unreadable = |error| Fault::Unreadable { offset, error };
            let batch = batch.map_err(unreadable)?;
            if !batch.crc_is_valid() {
                return Err(Fault::Checksum(offset));
            }
            for record in batch.records().map_err(unreadable)?.iter() {
                let record = record.map_err(unreadable)?;
                // A reply may start before the offset that was asked for.
                if record.offset.0 >= asked || self.offset.cast_signed() > asked {
                    seen(self.step(&record, content)?);
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, record: &Record<'_>, content: &Content) -> Result<Key, Fault> {
        let offset = self.offset;
        if record.offset.0 != offset.cast_signed() {
            return Err(Fault::WrongOffset { expected: offset, found: record.offset.0 });
        }
        let key = record.key.and_then(Key::read).filter(|key| key.partition == self.partition);
        let key = key.ok_or(Fault::Foreign(offset))?;
        let count = self.counts.get_mut(usize::from(key.writer)).ok_or(Fault::Foreign(offset))?;
        if key.number != *count as u32 {
            return Err(Fault::OutOfOrder { offset, expected: *count as u32, found: key.number });
        }
        if record.value != Some(content.value(key.slot, *count).ok_or(Fault::Foreign(offset))?) {
            return Err(Fault::WrongValue(offset));
        }
        *count += 1;
        self.offset += 1;
        Ok(key)
    }

    /// Whether exactly what was written has been seen.
    pub fn settle(&self, ledger: &Ledger) -> Result<(), Fault> {
        let mut counts = ledger.counts[self.partition as usize].iter().zip(&self.counts);
        match counts.find(|(written, read)| written != read) {
            Some((&written, &read)) => Err(Fault::WrongCount { written, read }),
            None => Ok(()),
        }
    }
}
