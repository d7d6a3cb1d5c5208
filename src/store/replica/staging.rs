//! A copy of a master's files, for a member that cannot go on from its own log.
//!
//! The files grow beside that log under other names, and are verified as they come. The log stays whole, and its
//! member may vote with it, until one durable order puts the copy in its place.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::{Membership, Order, change};
use crate::store::backup::Listed;
use crate::store::commit_log::envelope::Fault;
use crate::store::commit_log::header::FIRST_PLACE;
use crate::store::commit_log::scan::Scanner;
use crate::store::error::Result;
use crate::store::files::{Appender, Files, NamedFile, segment_base};
use crate::store::fs::{Access, Advice};
use crate::store::purpose::Purpose;
use crate::store::recovery::survey::read_header;
use crate::store::{Machine, Position, Store};

const SUFFIX: &str = ".copy";
/// This much is verified at a time, while it is still in the page cache.
const VERIFIED_BYTES: u64 = 8 << 20;

pub(super) fn staged_path(dir: &Path, base: Position) -> PathBuf {
    dir.join(format!("{:020}{SUFFIX}", base.0))
}

pub(super) fn staged_bases(files: &Files, dir: &Path) -> Result<Vec<Position>> {
    Ok(files.list(dir)?.iter().filter_map(|name| segment_base(name.strip_suffix(SUFFIX)?)).collect())
}

struct Growing {
    file: NamedFile,
    appender: Appender,
    verified_place: u64,
}

/// Dropping it unfinished removes its files.
pub struct Staging {
    files: Files,
    dir: PathBuf,
    unwritten: VecDeque<Listed>,
    growing: Option<Growing>,
    written_bytes: u64,
    is_ordered: bool,
}

impl Staging {
    /// `None` if the disk cannot hold the copy beside the log.
    pub fn begin<M: Machine>(store: &Store<M>, listed: Vec<Listed>) -> Result<Option<Self>> {
        let (files, dir) = (store.files.clone(), store.settings.commit_log_dir.clone());
        let total_bytes = listed.iter().fold(0, |sum: u64, it| sum.saturating_add(it.bytes));
        let unwritten = listed.into();
        let staging = Self { files, dir, unwritten, growing: None, written_bytes: 0, is_ordered: false };
        staging.clear()?;
        Ok((total_bytes <= store.rewrite_space()?).then_some(staging))
    }

    fn clear(&self) -> Result<()> {
        let mut bases = staged_bases(&self.files, &self.dir)?.into_iter();
        bases.try_for_each(|base| self.files.remove(&staged_path(&self.dir, base)).map(drop))
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    pub fn is_whole(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Takes the next bytes of the master's snapshot.
    pub fn write<M: Machine>(&mut self, store: &Store<M>, mut bytes: &[u8]) -> Result<()> {
        while let Some(listed) = self.unwritten.front().copied().filter(|_| !bytes.is_empty()) {
            let growing = match &mut self.growing {
                Some(growing) => growing,
                none => none.insert(Growing {
                    file: self.files.open(&staged_path(&self.dir, listed.base), Access::Create)?,
                    appender: Appender::at(0),
                    verified_place: FIRST_PLACE,
                }),
            };
            let piece;
            (piece, bytes) =
                bytes.split_at((listed.bytes - growing.appender.place()).min(bytes.len() as u64) as usize);
            growing.appender.append(&growing.file, piece)?;
            self.written_bytes += piece.len() as u64;
            let is_whole = growing.appender.place() == listed.bytes;
            if is_whole || growing.appender.place() >= growing.verified_place + VERIFIED_BYTES {
                growing.verify(store, listed)?;
            }
            if is_whole {
                growing.file.sync(Purpose::StagedBytes)?;
                growing.file.advise(0..listed.bytes, Advice::Done);
                self.growing = None;
                self.unwritten.pop_front();
            }
        }
        Ok(())
    }

    /// Orders the next start to take the whole copy, which ends at `end`, for the log. The master's rewrites rest on
    /// what lies before `relied`.
    pub fn order_switch<M: Machine>(
        mut self,
        store: &Store<M>,
        end: Position,
        relied: Position,
    ) -> Result<()> {
        self.files.sync_dir(&self.dir, Purpose::StagedNames)?;
        // Even an order that failed may be found by the next start.
        self.is_ordered = true;
        let order = Some(Order::Clear(end));
        change(&mut store.meta.lock(), |it| Membership { relied: relied.min(end), order, ..it })
    }
}

impl Growing {
    fn verify<M: Machine>(&mut self, store: &Store<M>, listed: Listed) -> Result<()> {
        self.appender.flush(&self.file)?;
        let data = store.data_files.name(read_header(&self.file, &store.identity.log, listed.base)?);
        let end_place = self.appender.place();
        let stop = Scanner::new(&data, &self.file, end_place).scan(self.verified_place, |_| Ok(()))?;
        self.verified_place = stop.place;
        match stop.fault {
            None => Ok(()),
            Some(Fault::Short) if end_place < listed.bytes => Ok(()),
            Some(fault) => Err(data.damage(stop.place, fault)),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.is_ordered {
            // If this fails, the next start removes them.
            let _ = self.clear();
        }
    }
}
