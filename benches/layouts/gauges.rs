//! The kernel's view of this process, the disk and the page cache.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Advice, fadvise, major, minor, syncfs};

const SECTOR_BYTES: u64 = 512;
const SECTORS_WRITTEN_FIELD: usize = 6;

fn own_counter(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(Path::new("/proc/self").join(file)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// A line of `/proc/self/status`.
pub fn memory_bytes(name: &str) -> Option<u64> {
    own_counter("status", name).map(|kib| kib << 10)
}

pub fn disk_read_bytes() -> Option<u64> {
    own_counter("io", "read_bytes:")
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

pub fn sync_file_system(dir: &Path) -> io::Result<()> {
    Ok(syncfs(File::open(dir)?)?)
}

/// Drops the files under a directory from the page cache, but for pages that are dirty or mapped in.
/// Inodes stay cached, which favours the layouts with many files.
pub fn evict(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            evict(&path)?;
        } else {
            fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}
