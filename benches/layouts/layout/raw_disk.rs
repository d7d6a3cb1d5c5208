//! The limit: one file, written and read in order, with no partitions and no index to keep.

use std::io;

use parking_lot::Mutex;
use trunkline::unstable::store::read::MAX_READ_BYTES;

use super::direct_file::DirectFile;
use super::log_file::{LogFile, MAX_RESERVE_BYTES};
use super::pipeline::Rival;
use super::{Deliver, Group, Start, Want, stamp, verify};
use crate::case::{Kind, Mode};
use crate::child::Job;

pub struct RawDisk {
    log: LogFile,
    /// Where there is one, all reads and writes go through it.
    direct: Option<Mutex<DirectFile>>,
    batch_bytes: usize,
}

impl RawDisk {
    pub fn open(Job { case, dir, .. }: &Job, start: Start) -> io::Result<Self> {
        let (path, batch_bytes) = (dir.join("log"), case.shape.batch_bytes);
        let log = LogFile::open(&path, start, case.shape.mode == Mode::Sync)?;
        // Its recovery is not measured, and needs only the end.
        let last_place = log.file.size()?.saturating_sub(2 * MAX_RESERVE_BYTES);
        log.recover(last_place - last_place % batch_bytes as u64, batch_bytes, |_, _| {})?;
        let direct = (case.layout == Kind::RawDirect).then(|| DirectFile::open(&path, &log).map(Mutex::new));
        Ok(Self { log, direct: direct.transpose()?, batch_bytes })
    }
}

impl Rival for RawDisk {
    fn write(&self, group: &mut Group) -> io::Result<()> {
        (self.end(0)?..).zip(group.batches()).for_each(|(offset, (_, batch))| stamp(batch, 0, offset));
        match &self.direct {
            Some(direct) => direct.lock().append(&self.log, &group.bytes),
            None => self.log.append(&group.bytes),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.log.file.sync()
    }

    fn end(&self, _: u32) -> io::Result<u64> {
        let bytes = self.direct.as_ref().map_or_else(|| self.log.end(), |direct| direct.lock().end);
        Ok(bytes / self.batch_bytes as u64)
    }

    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        let (want, place) = (wants[0], |offset: u64| offset * self.batch_bytes as u64);
        if let Some(direct) = &self.direct {
            // Nothing reads ahead for it, so it takes as much as a whole fetch may.
            let end = want.end.min(want.from + (MAX_READ_BYTES / self.batch_bytes) as u64);
            deliver(0, verify(direct.lock().read(place(want.from)..place(end))?, self.batch_bytes)?);
        } else {
            let places =
                place(want.from)..place(want.from + want.batches(self.batch_bytes, usize::MAX) as u64);
            deliver(0, verify(&self.log.read(places)?, self.batch_bytes)?);
        }
        Ok(())
    }
}
