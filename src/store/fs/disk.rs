//! The operating system's file system.
//!
//! Writes go through `pwrite` and never through a mapping, which would dirty far more than was written.

#![expect(clippy::disallowed_methods, reason = "this is the door to the disk")]

use std::any::Any;
use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Once};

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::fs::FallocateFlags;
use rustix::io::{Errno, retry_on_intr};

use super::kernel::{self, DiskMapping};
use super::{Access, Advice, Buffers, File, Fs, Mapping, Space};

#[derive(Clone, Copy, Debug, Default)]
pub struct DiskFs;

impl Fs for DiskFs {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn is_same_dir(&self, one: &Path, other: &Path) -> bool {
        matches!([one, other].map(fs::canonicalize), [Ok(one), Ok(other)] if one == other)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let (write, create) = (access != Access::Read, access == Access::Create);
        let file = OpenOptions::new().read(true).write(write).create(create).truncate(create).open(path)?;
        Ok(Box::new(DiskFile(file)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn lock_shared(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let file = fs::File::open(path)?;
        file.try_lock_shared()?;
        Ok(Box::new(file))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(dir)?;
        Ok(Space {
            total_bytes: stats.f_blocks.saturating_mul(stats.f_frsize),
            free_bytes: stats.f_bavail.saturating_mul(stats.f_frsize),
        })
    }
}

struct DiskFile(fs::File);

impl File for DiskFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn has_name(&self) -> io::Result<bool> {
        Ok(self.0.metadata()?.nlink() > 0)
    }

    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, at)
    }

    /// Without clearing the buffer first, which costs as much as the copy.
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let size = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(size);
        while bytes.len() < size {
            let at = range.start + bytes.len() as u64;
            if retry_on_intr(|| rustix::io::pread(&self.0, spare_capacity(&mut bytes), at))? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        bytes.truncate(size);
        Ok(bytes)
    }

    fn read_direct(
        &self,
        ranges: &[Range<u64>],
        max_running_bytes: usize,
        buffers: &Buffers,
        each: &mut dyn FnMut(usize, Bytes),
    ) {
        #[cfg(target_os = "linux")]
        if let Err(error) = super::direct::read(&self.0, ranges, max_running_bytes, buffers, each) {
            static REPORTED: Once = Once::new();
            REPORTED.call_once(|| {
                tracing::info!("a direct read failed, and went through the page cache: {error}")
            });
        }
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, at)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let size = range.end - range.start;
        match retry_on_intr(|| rustix::fs::fallocate(&self.0, FallocateFlags::empty(), range.start, size)) {
            // Some network and copy-on-write file systems cannot reserve space. The file still has to grow.
            Err(Errno::OPNOTSUPP) => self.set_size(self.size()?.max(range.end)),
            result => Ok(result?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn advise(&self, range: Range<u64>, advice: Advice) {
        kernel::advise(&self.0, range, advice);
    }

    fn map(&self, size: u64) -> io::Result<Arc<dyn Mapping>> {
        Ok(Arc::new(DiskMapping::new(&self.0, size)?))
    }
}
