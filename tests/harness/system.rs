//! The kernel's counters and its page cache, from outside the broker.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, fadvise, syncfs};

/// The number after a name at the start of a line, in a file of `/proc`.
pub fn proc_number(path: impl AsRef<Path>, name: &str) -> io::Result<u64> {
    let text = fs::read_to_string(&path)?;
    let word = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    let number = word.and_then(|word| word.parse().ok());
    number.ok_or_else(|| io::Error::other(format!("{:?} has no {name}", path.as_ref())))
}

/// The files at or under a path.
pub fn files_under(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let found: io::Result<Vec<_>> = fs::read_dir(path)?.map(|entry| files_under(&entry?.path())).collect();
    Ok(found?.concat())
}

/// Waits until the disk has all that was written to the directory's file system.
pub fn sync_file_system(dir: impl AsRef<Path>) -> io::Result<()> {
    Ok(syncfs(File::open(dir)?)?)
}

/// Drops the files under a directory from the page cache, but for pages that are dirty or mapped in.
/// Inodes stay cached, which favours a store with many files.
pub fn evict(dir: &Path) -> io::Result<()> {
    for path in files_under(dir)? {
        match File::open(path) {
            // A running broker has removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => fadvise(file?, 0, None, Advice::DontNeed)?,
        }
    }
    Ok(())
}
