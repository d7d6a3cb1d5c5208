//! A file that is appended to with `O_DIRECT`, which takes whole pages at aligned addresses.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::log_file::{LogFile, MAX_RESERVE_BYTES, PAGE_BYTES};
use crate::stop::Stop;

pub struct DirectFile {
    file: File,
    pub end: u64,
    reserved: u64,
    /// What the last page holds, since it must be written again.
    last_page: Vec<u8>,
    buffer: Vec<u8>,
}

fn pages(buffer: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    let (page_bytes, bytes) = (PAGE_BYTES as usize, bytes.next_multiple_of(PAGE_BYTES as usize));
    buffer.resize(buffer.len().max(bytes + page_bytes), 0);
    let start = buffer.as_ptr().align_offset(page_bytes);
    &mut buffer[start..][..bytes]
}

impl DirectFile {
    /// Continues a log that has been recovered.
    pub fn open(path: &Path, log: &LogFile) -> io::Result<Self> {
        let file = match File::options().read(true).write(true).custom_flags(libc::O_DIRECT).open(path) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => Err(io::Error::other(Stop::NoDirectIo)),
            other => other,
        };
        let end = log.end();
        let last_page = log.read(end - end % PAGE_BYTES..end)?;
        Ok(Self { file: file?, end, reserved: end, last_page, buffer: Vec::new() })
    }

    pub fn append(&mut self, log: &LogFile, bytes: &[u8]) -> io::Result<()> {
        let (kept, end) = (self.last_page.len(), self.end + bytes.len() as u64);
        if end + PAGE_BYTES > self.reserved {
            self.reserved = end + MAX_RESERVE_BYTES;
            log.file.allocate(self.end..self.reserved)?;
        }
        let (pages, used) = (pages(&mut self.buffer, kept + bytes.len()), kept + bytes.len());
        pages[..kept].copy_from_slice(&self.last_page);
        pages[kept..used].copy_from_slice(bytes);
        pages[used..].fill(0);
        self.file.write_all_at(pages, self.end - kept as u64)?;
        (self.last_page, self.end) = (pages[used - (end % PAGE_BYTES) as usize..used].to_vec(), end);
        Ok(())
    }
}
