//! The kernel's view of this process and the disk.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{major, minor};

use crate::system::proc_number;

const SECTOR_BYTES: u64 = 512;
const SECTORS_WRITTEN_FIELD: usize = 6;

/// A line of `/proc/self/status`.
pub fn memory_bytes(name: &str) -> Option<u64> {
    proc_number("/proc/self/status", name).ok().map(|kib| kib << 10)
}

pub fn disk_read_bytes() -> Option<u64> {
    proc_number("/proc/self/io", "read_bytes:").ok()
}

pub fn open_files_under(dir: &Path) -> io::Result<usize> {
    let targets = fs::read_dir("/proc/self/fd")?.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    Ok(targets.filter(|target| target.starts_with(dir)).count())
}

pub fn mappings_under(dir: &Path) -> io::Result<usize> {
    Ok(fs::read_to_string("/proc/self/maps")?.matches(&*dir.to_string_lossy()).count())
}

/// All that was written to the directory's block device, if it has one. Unlike a process's own counter,
/// this includes the file system's journal and metadata, which are much of what many files cost.
pub fn device_written_bytes(dir: &Path) -> Option<u64> {
    let device = dir.metadata().ok()?.dev();
    let text = fs::read_to_string(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device))).ok()?;
    Some(text.split_whitespace().nth(SECTORS_WRITTEN_FIELD)?.parse::<u64>().ok()? * SECTOR_BYTES)
}
