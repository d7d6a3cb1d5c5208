//! The limit: one file, written and read in order, with no partitions and no index to keep.

use std::io;

use parking_lot::Mutex;
use trunkline::unstable::store::fs::Buffers;
use trunkline::unstable::store::read::MAX_READ_BYTES;

use super::direct_file::DirectFile;
use super::log_file::{LogFile, MAX_RESERVE_BYTES};
use super::mapped_file::MappedFile;
use super::pipeline::Rival;
use super::{Deliver, Group, Start, Want, stamp, verify};
use crate::case::Kind;
use crate::child::Job;
use crate::writing::max_batches;

pub struct RawDisk {
    log: LogFile,
    way: Way,
    batch_bytes: usize,
}

enum Way {
    Buffered,
    /// For reads and writes.
    Direct(Mutex<DirectFile>, Buffers),
    /// For writes.
    Mapped(Mutex<MappedFile>),
}

impl RawDisk {
    pub fn open(job @ Job { case, dir, .. }: &Job, start: Start) -> io::Result<Self> {
        let (path, batch_bytes) = (dir.join("log"), case.shape.batch_bytes);
        let log = LogFile::open(&path, start, case.shape.mode, true)?;
        // Its recovery is not measured, and needs only the end.
        let last_place = log.file.size()?.saturating_sub(2 * MAX_RESERVE_BYTES);
        log.recover(last_place - last_place % batch_bytes as u64, batch_bytes, |_, _| {})?;
        let way = match case.layout {
            Kind::RawDirect => Way::Direct(DirectFile::open(&path, &log)?.into(), Buffers::default()),
            Kind::RawMapped => {
                Way::Mapped(MappedFile::open(&path, &log, max_batches(job) * batch_bytes as u64)?.into())
            }
            _ => Way::Buffered,
        };
        Ok(Self { log, way, batch_bytes })
    }
}

impl Rival for RawDisk {
    fn write(&self, group: &mut Group) -> io::Result<()> {
        (self.end(0)?..).zip(group.batches()).for_each(|(offset, (_, batch))| stamp(batch, 0, offset));
        match &self.way {
            Way::Buffered => self.log.append(&group.bytes)?,
            Way::Direct(direct, _) => direct.lock().append(&self.log, &group.bytes)?,
            Way::Mapped(mapped) => mapped.lock().append(&group.bytes),
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.log.file.sync()
    }

    fn end(&self, _: u32) -> io::Result<u64> {
        let bytes = match &self.way {
            Way::Buffered => self.log.end(),
            Way::Direct(direct, _) => direct.lock().end,
            Way::Mapped(mapped) => mapped.lock().end,
        };
        Ok(bytes / self.batch_bytes as u64)
    }

    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        let (want, place) = (wants[0], |offset: u64| offset * self.batch_bytes as u64);
        if let Way::Direct(_, buffers) = &self.way {
            // Nothing reads ahead for it, so it takes as much as a whole fetch may.
            let end = want.end.min(want.from + (MAX_READ_BYTES / self.batch_bytes) as u64);
            self.log
                .read_direct(place(want.from)..place(end), self.batch_bytes, buffers)?
                .iter()
                .for_each(|part| deliver(0, part));
        } else {
            let places =
                place(want.from)..place(want.from + want.batches(self.batch_bytes, usize::MAX) as u64);
            deliver(0, verify(&self.log.read(places)?, self.batch_bytes)?);
        }
        Ok(())
    }
}
