//! The store's only door to the disk.
//!
//! Every file operation goes through these traits, so that tests can run the real store on a disk that
//! loses, tears and reorders whatever was not synced. The store assumes no more than this:
//!
//! - A file's bytes and length are durable after [`File::sync`], and not before.
//! - A directory's names are durable after [`Fs::sync_dir`], and not before. A rename is atomic.
//! - A power cut harms no sector of 512 bytes that was not being written, and in one that was,
//!   no byte that the write left alone.

#[cfg(target_os = "linux")]
mod direct;
mod disk;
mod kernel;
#[cfg(feature = "unstable")]
mod simulated;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub use disk::DiskFs;
pub use kernel::{Buffers, Urgency, return_freed_blocks, thread_time};
#[cfg(feature = "unstable")]
pub use simulated::SimulatedFs;

pub const SECTOR_BYTES: usize = 512;

/// Whether a read failed because the disk cannot give those bytes.
pub fn is_bad_sector(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EIO)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write a new, empty file, or an existing one cut to nothing.
    Create,
}

/// The size of a file system, and what is left of it for this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

pub trait Fs: Send + Sync + 'static {
    /// Creates one directory whose parent exists. Fails with `AlreadyExists` if the name is taken.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in no order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Whether two paths lead to one directory. Without links, that takes equal paths.
    fn is_same_dir(&self, one: &Path, other: &Path) -> bool {
        one == other
    }
    /// An open file outlives the removal or replacement of its name.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;
    /// Renames within one directory, replacing what has the new name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Whether a test wants this sync left out.
    #[cfg(feature = "unstable")]
    fn omits(&self, _: super::Purpose) -> bool {
        false
    }
    /// Creates the file if need be and locks it until the result is dropped or the process dies.
    /// Fails with `WouldBlock` if someone else holds it.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>>;
    /// Locks a file that exists, without writing to it. Others who lock it in this way may be let in too.
    fn lock_shared(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        self.lock(path)
    }
    fn space(&self, dir: &Path) -> io::Result<Space>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Whether any directory still lists it.
    fn has_name(&self) -> io::Result<bool>;
    /// Fills the whole buffer, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()>;
    /// The same into a new buffer.
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(&mut bytes, range.start).map(|()| bytes)
    }
    /// Reads ranges past the page cache, several at once, and gives `each` their numbers and bytes in any order.
    ///
    /// It leaves out those that it cannot read: with no buffer free, on a file system that cannot do this, or
    /// on an error. [`File::read`] then gets them, or says what is wrong.
    fn read_direct(
        &self,
        ranges: &[Range<u64>],
        max_running_bytes: usize,
        buffers: &Buffers,
        each: &mut dyn FnMut(usize, Bytes),
    );
    /// Writes all the bytes, and grows the file if need be.
    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Reserves disk space so that writes to the range cannot run out of it. The file grows to cover
    /// the range, and new bytes read as zero.
    fn allocate(&self, range: Range<u64>) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Passes on a hint. It promises nothing, and so cannot fail.
    fn advise(&self, range: Range<u64>, advice: Advice);
    /// Maps the first `size` bytes for reading. They need not exist yet: later writes show through.
    fn map(&self, size: u64) -> io::Result<Arc<dyn Mapping>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Start reading the range into the page cache.
    WillRead,
    /// Start writing the range to the disk, so that the next sync has less to do.
    WillSync,
    /// The range will not be read soon.
    Done,
}

/// A read-only view of a file. Callers ask only for bytes that exist and will not change.
pub trait Mapping: Send + Sync {
    fn view(&self, range: Range<u64>) -> Cow<'_, [u8]>;
    /// Fills the buffer from a place on. Unlike a view, it survives a sector that the disk cannot read.
    fn copy(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        buffer.copy_from_slice(&self.view(at..at + buffer.len() as u64));
        Ok(())
    }
    /// The same bytes, in a handle that keeps the mapping alive.
    fn share(self: Arc<Self>, range: Range<u64>) -> Bytes;
    /// Whether the range can be read without waiting for the disk.
    fn is_resident(&self, range: Range<u64>) -> bool;
    /// Starts reading the range into the page cache. A fault would read far around it instead.
    fn will_read(&self, range: Range<u64>);
    /// Unmaps the range's pages, until it is next read.
    fn let_go(&self, _: Range<u64>) {}
}
