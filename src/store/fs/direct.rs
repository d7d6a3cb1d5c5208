//! Reading past the page cache, with `O_DIRECT`.

#![expect(clippy::disallowed_methods, reason = "this is part of the door to the disk")]

use std::cell::Cell;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::{fs, io};

use bytes::Bytes;

use super::kernel::{Buffer, Buffers, ReadQueue, SLAB_BYTES};

/// Places, sizes and addresses must be multiples of the device's block, which is seldom larger.
const BLOCK_BYTES: u64 = 4096;

thread_local! {
    /// Closing one takes the kernel tens of milliseconds.
    static IDLE_QUEUE: Cell<Option<ReadQueue>> = const { Cell::new(None) };
}

/// See [`super::File::read_direct`].
pub fn read(
    file: &fs::File,
    ranges: &[Range<u64>],
    max_running_bytes: usize,
    buffers: &Buffers,
    each: &mut dyn FnMut(usize, Bytes),
) -> io::Result<()> {
    // The flag belongs to an open file, and this one's name may have passed to another.
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let file = fs::File::options().read(true).custom_flags(libc::O_DIRECT).open(path)?;
    let mut queue = IDLE_QUEUE.take().map_or_else(ReadQueue::new, Ok)?;
    let blocks = |(number, range): (usize, &Range<u64>)| {
        let start = range.start - range.start % BLOCK_BYTES;
        (number, start, (range.end.next_multiple_of(BLOCK_BYTES) - start) as usize)
    };
    let waiting =
        ranges.iter().enumerate().map(blocks).filter(|&(.., bytes)| (1..=SLAB_BYTES).contains(&bytes));
    let (mut waiting, mut slab, mut outcome) = (waiting.peekable(), None, Ok(()));
    loop {
        while let Some((number, place, bytes)) =
            waiting.next_if(|&(.., bytes)| queue.has_room(bytes, max_running_bytes))
        {
            if let Some(buffer) = cut(&mut slab, bytes, buffers) {
                outcome = outcome.and(queue.start(number, &file, place, buffer));
            }
        }
        let Some((number, filled)) = queue.finish()? else { break };
        let Ok(filled) = filled.map_err(|error| outcome = Err(error)) else { continue };
        let Range { start, end } = ranges[number];
        let wanted = (start % BLOCK_BYTES) as usize..(start % BLOCK_BYTES + end - start) as usize;
        if wanted.end <= filled.size() {
            each(number, Bytes::from_owner(filled).slice(wanted));
        }
    }
    IDLE_QUEUE.set(Some(queue));
    outcome
}

/// The next bytes of what is left of a slab, or the first of another.
fn cut(slab: &mut Option<Buffer>, bytes: usize, buffers: &Buffers) -> Option<Buffer> {
    if slab.as_ref().is_none_or(|slab| slab.size() < bytes) {
        *slab = buffers.take();
    }
    slab.as_mut()?.split_to(bytes)
}
