//! Direct dealings with the kernel: mappings, residency, hints and direct reads. All `unsafe` code is here.
//!
//! A mapping may reach past the end of a growing file and over bytes that are being written, so no slice
//! ever covers the whole of it: only a range that the caller has promised exists and will not change.

#![allow(unsafe_code)]

mod buffers;
#[cfg(target_os = "linux")]
mod read_queue;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, slice};

use bytes::Bytes;
use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

pub use self::buffers::{Buffer, Buffers, SLAB_BYTES};
#[cfg(target_os = "linux")]
pub use self::read_queue::ReadQueue;
use super::{Advice, Mapping};

/// How many pages one `mincore` call asks about.
const RESIDENCY_PAGES: usize = 1024;

pub struct DiskMapping {
    map: MmapRaw,
    page_bytes: usize,
}

impl DiskMapping {
    pub fn new(file: &fs::File, size: u64) -> io::Result<DiskMapping> {
        let size = usize::try_from(size).map_err(io::Error::other)?;
        // SAFETY: `sysconf` takes no pointer and changes nothing.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
        let page_bytes = usize::try_from(page_bytes).map_err(io::Error::other)?;
        Ok(DiskMapping { map: MmapOptions::new().len(size).map_raw_read_only(file)?, page_bytes })
    }

    fn checked(&self, range: Range<u64>) -> Range<usize> {
        let size = self.map.len() as u64;
        assert!(
            range.start <= range.end && range.end <= size,
            "{range:?} is outside a mapping of {size} bytes"
        );
        range.start as usize..range.end as usize
    }

    fn slice(&self, range: Range<u64>) -> &[u8] {
        let range = self.checked(range);
        // SAFETY: the range lies within the mapping, which lives as long as the borrow of `self`. The
        // store asks only for bytes that exist and that it will not write again, and its lock on the data
        // directory keeps other brokers from changing them.
        unsafe { slice::from_raw_parts(self.map.as_ptr().add(range.start), range.len()) }
    }
}

impl Mapping for DiskMapping {
    fn view(&self, range: Range<u64>) -> Cow<'_, [u8]> {
        Cow::Borrowed(self.slice(range))
    }

    #[cfg(target_os = "linux")]
    fn copy(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        let places = at..at + buffer.len() as u64;
        let range = self.checked(places.clone());
        // This fails where a fault would raise SIGBUS. Linux before 5.14 does not know it.
        match self.map.advise_range(memmap2::Advice::PopulateRead, range.start, range.len()) {
            Err(error) if error.kind() != io::ErrorKind::InvalidInput => return Err(error),
            _ => buffer.copy_from_slice(self.slice(places)),
        }
        Ok(())
    }

    fn share(self: Arc<Self>, range: Range<u64>) -> Bytes {
        Bytes::from_owner(SharedRange { mapping: self, range })
    }

    fn is_resident(&self, range: Range<u64>) -> bool {
        let range = self.checked(range);
        let first_page = range.start - range.start % self.page_bytes;
        let step_bytes = RESIDENCY_PAGES * self.page_bytes;
        let mut pages = [0u8; RESIDENCY_PAGES];
        range.is_empty()
            || (first_page..range.end).step_by(step_bytes).all(|start| {
                let size_bytes = step_bytes.min(range.end - start);
                let address = self.map.as_mut_ptr().wrapping_add(start);
                // SAFETY: the call reads no mapped byte, and writes one byte for each page that
                // `size_bytes` touches, which `step_bytes` keeps within the length of `pages`.
                let status = unsafe { libc::mincore(address.cast(), size_bytes, pages.as_mut_ptr().cast()) };
                status == 0 && pages[..size_bytes.div_ceil(self.page_bytes)].iter().all(|page| page & 1 == 1)
            })
    }

    fn will_read(&self, range: Range<u64>) {
        let range = self.checked(range);
        let _ = self.map.advise_range(memmap2::Advice::WillNeed, range.start, range.len());
    }

    fn let_go(&self, range: Range<u64>) {
        let range = self.checked(range);
        // SAFETY: the mapping is shared and read-only, so whoever reads on gets the same bytes from the file.
        let _ =
            unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
    }
}

struct SharedRange {
    mapping: Arc<DiskMapping>,
    range: Range<u64>,
}

impl AsRef<[u8]> for SharedRange {
    fn as_ref(&self) -> &[u8] {
        self.mapping.slice(self.range.clone())
    }
}

#[cfg(target_os = "linux")]
pub fn advise(file: &fs::File, range: Range<u64>, advice: Advice) {
    use std::num::NonZeroU64;
    use std::os::fd::AsRawFd;

    // To the kernel, a length of zero means the rest of the file.
    let Some(size) = NonZeroU64::new(range.end.saturating_sub(range.start)) else { return };
    let fadvise = |advice| _ = rustix::fs::fadvise(file, range.start, Some(size), advice);
    match advice {
        Advice::WillRead => fadvise(rustix::fs::Advice::WillNeed),
        Advice::Done => fadvise(rustix::fs::Advice::DontNeed),
        Advice::WillSync => {
            let (start, size) = (range.start.cast_signed(), size.get().cast_signed());
            // SAFETY: the call takes no pointer, and `file` keeps the descriptor open. Without a flag that
            // waits, it does not consume a write error that the next sync has to report.
            unsafe { libc::sync_file_range(file.as_raw_fd(), start, size, libc::SYNC_FILE_RANGE_WRITE) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn advise(_: &fs::File, _: Range<u64>, _: Advice) {}

/// How soon a thread should get a processor when it wakes. Neither kind changes its share of the time, so
/// no holder of a lock is starved.
#[derive(Clone, Copy)]
pub enum Urgency {
    /// It runs in short turns, and so need not sit out another's. Linux before 6.12 takes no notice.
    Awaited,
    /// It interrupts no other thread.
    Background,
}

impl Urgency {
    /// Applies to the calling thread, unless the operator has chosen a scheduling policy.
    #[cfg(target_os = "linux")]
    pub fn adopt(self) {
        const SHORT_TURN_NS: u64 = 100_000;

        let size = size_of::<libc::sched_attr>();
        // SAFETY: `sched_attr` is all integers, and the calls touch only the `size` bytes of it.
        unsafe {
            let mut attributes: libc::sched_attr = std::mem::zeroed();
            if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
                && attributes.sched_policy == libc::SCHED_OTHER as u32
            {
                match self {
                    Self::Awaited => attributes.sched_runtime = SHORT_TURN_NS,
                    Self::Background => attributes.sched_policy = libc::SCHED_BATCH as u32,
                }
                libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn adopt(self) {}
}

/// Has the allocator return to the kernel every freed block of this size or more. By itself glibc comes to keep up
/// to 64 MiB for each thread that has once handled something large.
pub fn return_freed_blocks(min_bytes: usize) {
    // From 32 MiB up it does so anyway.
    #[cfg(target_env = "gnu")]
    if let Ok(min_bytes @ ..0x200_0000) = i32::try_from(min_bytes) {
        // SAFETY: the calls take only numbers, and lock the allocator.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, min_bytes);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * min_bytes);
        }
    }
}

/// The processor time that the calling thread has had.
pub fn thread_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)
        .try_into()
        .expect("it is never negative")
}
