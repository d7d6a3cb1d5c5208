//! A disk as the tools that inspect it have it: nothing can be changed, and a bad sector reads as filler.
//!
//! The filler fails whatever checksum covers it, so a bad sector is damage like any other, and costs only what
//! lies in it.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use crate::store::files::Files;
use crate::store::fs::{Access, Advice, Buffers, File, Fs, Mapping, SECTOR_BYTES, Space, is_bad_sector};

const FILLER: &[u8] = b"(unreadable sector) ";

fn refuse<T>() -> io::Result<T> {
    Err(ErrorKind::ReadOnlyFilesystem.into())
}

pub struct ReadOnly(Arc<dyn Fs>);

impl ReadOnly {
    pub fn files(fs: Arc<dyn Fs>) -> Files {
        Files::new(Arc::new(Self(fs)))
    }
}

impl Fs for ReadOnly {
    fn create_dir(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }

    fn is_same_dir(&self, one: &Path, other: &Path) -> bool {
        self.0.is_same_dir(one, other)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        if access == Access::Create {
            return refuse();
        }
        Ok(Box::new(Salvaged { file: self.0.open(path, Access::Read)?, path: path.to_owned() }))
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        self.0.lock_shared(path)
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.0.space(dir)
    }
}

struct Salvaged {
    file: Box<dyn File>,
    path: PathBuf,
}

impl File for Salvaged {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn has_name(&self) -> io::Result<bool> {
        self.file.has_name()
    }

    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        match self.file.read_at(buffer, at) {
            Err(error) if is_bad_sector(&error) => {}
            other => return other,
        }
        let first_bytes = buffer.len().min(SECTOR_BYTES - (at % SECTOR_BYTES as u64) as usize);
        let (first, rest) = buffer.split_at_mut(first_bytes);
        let (mut place, mut first_bad) = (at, None);
        for sector in std::iter::once(first).chain(rest.chunks_mut(SECTOR_BYTES)) {
            match self.file.read_at(sector, place) {
                Err(error) if is_bad_sector(&error) => {
                    sector.iter_mut().zip(FILLER.iter().cycle()).for_each(|(byte, filler)| *byte = *filler);
                    first_bad.get_or_insert(place);
                }
                other => other?,
            }
            place += sector.len() as u64;
        }
        if let Some(byte) = first_bad {
            tracing::warn!(
                path = self.path.to_str(),
                byte,
                "the disk cannot read a sector, which counts as damaged"
            );
        }
        Ok(())
    }

    fn read_direct(&self, _: &[Range<u64>], _: usize, _: &Buffers, _: &mut dyn FnMut(usize, Bytes)) {}

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        refuse()
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        refuse()
    }

    fn allocate(&self, _: Range<u64>) -> io::Result<()> {
        refuse()
    }

    fn sync(&self) -> io::Result<()> {
        refuse()
    }

    fn advise(&self, range: Range<u64>, advice: Advice) {
        self.file.advise(range, advice);
    }

    fn map(&self, size: u64) -> io::Result<Arc<dyn Mapping>> {
        self.file.map(size)
    }
}
