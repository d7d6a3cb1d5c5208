//! A file that is appended to through a mapping, as RocketMQ writes its CommitLog.

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::MmapMut;

use super::log_file::LogFile;

pub struct MappedFile {
    map: MmapMut,
    pub end: u64,
}

impl MappedFile {
    /// Reserves all its space at once, in a log that is empty.
    pub fn open(path: &Path, log: &LogFile, max_bytes: u64) -> io::Result<Self> {
        log.file.allocate(0..max_bytes)?;
        let file = File::options().read(true).write(true).open(path)?;
        #[allow(unsafe_code)]
        // SAFETY: the file is in this case's own directory, and is mapped once and never resized after that.
        Ok(Self { map: unsafe { MmapMut::map_mut(&file)? }, end: 0 })
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.map[self.end as usize..][..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len() as u64;
    }
}
