//! Reads that run while their thread does something else, through Linux's `io_submit`.
//!
//! Containers commonly allow these calls, and forbid `io_uring`.

use std::os::fd::AsRawFd;
use std::{fs, io, ptr};

use libc::{c_long, c_ulong};

use super::buffers::Buffer;

const MAX_READS: usize = 64;

/// The kernel's `struct iocb`. With all else zero, it is a plain read.
#[repr(C)]
#[derive(Default)]
struct Request {
    data: u64,
    key_and_flags: [u32; 2],
    operation_and_priority: [u16; 2],
    descriptor: u32,
    address: u64,
    size: u64,
    place: u64,
    unused: [u64; 2],
}

/// The kernel's `struct io_event`.
#[repr(C)]
#[derive(Default)]
struct Event {
    data: u64,
    request: u64,
    result: i64,
    unused: i64,
}

pub struct ReadQueue {
    context: c_ulong,
    /// The buffers that the kernel may be writing to, each with its tag.
    running: Vec<(usize, Buffer)>,
}

fn checked(status: c_long) -> io::Result<c_long> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

impl ReadQueue {
    pub fn new() -> io::Result<Self> {
        let mut context: c_ulong = 0;
        // SAFETY: the call writes to `context` and nowhere else.
        checked(unsafe { libc::syscall(libc::SYS_io_setup, MAX_READS, &raw mut context) })?;
        Ok(Self { context, running: Vec::with_capacity(MAX_READS) })
    }

    /// Whether a read of this size may start. A lone one always may.
    pub fn has_room(&self, bytes: usize, max_bytes: usize) -> bool {
        let running_bytes: usize = self.running.iter().map(|(_, buffer)| buffer.size()).sum();
        self.running.is_empty() || self.running.len() < MAX_READS && running_bytes + bytes <= max_bytes
    }

    pub fn start(&mut self, tag: usize, file: &fs::File, place: u64, buffer: Buffer) -> io::Result<()> {
        assert!(buffer.size() > 0, "a read is known by its address, which an empty buffer shares");
        let (address, size) = (buffer.address() as u64, buffer.size() as u64);
        let descriptor = file.as_raw_fd().cast_unsigned();
        let mut request = Request { data: address, descriptor, address, size, place, ..Request::default() };
        let requests = [&raw mut request];
        // SAFETY: the kernel is done with the request when the call returns, and takes its own hold on the
        // file. It goes on to write to the buffer, which stays in `running` until it has said that it is done.
        checked(unsafe {
            libc::syscall(libc::SYS_io_submit, self.context, requests.len(), requests.as_ptr())
        })?;
        self.running.push((tag, buffer));
        Ok(())
    }

    /// Waits for any one read, and returns its tag with what it got.
    pub fn finish(&mut self) -> io::Result<Option<(usize, io::Result<Buffer>)>> {
        while !self.running.is_empty() {
            let (mut event, count, no_timeout) = (Event::default(), 1usize, ptr::null::<libc::timespec>());
            // SAFETY: the call writes at most one event, to `event`.
            let status = unsafe {
                libc::syscall(libc::SYS_io_getevents, self.context, count, count, &raw mut event, no_timeout)
            };
            match checked(status) {
                Ok(0) => continue,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
            let number = self.running.iter().position(|(_, buffer)| buffer.address() as u64 == event.data);
            let (tag, mut buffer) = self.running.swap_remove(number.expect("a read ends once"));
            let filled = match usize::try_from(event.result) {
                Ok(bytes) => Ok(buffer.split_to(bytes).expect("a read stays within its buffer")),
                Err(_) => Err(io::Error::from_raw_os_error(-event.result as i32)),
            };
            return Ok(Some((tag, filled)));
        }
        Ok(None)
    }
}

impl Drop for ReadQueue {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer. It waits for the reads that still run.
        if unsafe { libc::syscall(libc::SYS_io_destroy, self.context) } != 0 {
            std::mem::forget(std::mem::take(&mut self.running));
        }
    }
}
