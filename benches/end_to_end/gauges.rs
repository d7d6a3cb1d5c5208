//! Watching a process from outside, and the disk under it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Instant;

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate, syncfs};

use crate::Outcome;

/// The unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;
const PROBE_WRITE_BYTES: u64 = 4 << 20;

/// The first word after a name at the start of a line.
pub fn proc_number(path: &str, name: &str) -> Outcome<f64> {
    let text = fs::read_to_string(path)?;
    let word = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(word.ok_or_else(|| format!("{path} has no {name}"))?.parse()?)
}

/// Anonymous and resident, so the page cache and mapped files do not count.
pub fn memory_megabytes(process_id: u32) -> Outcome<f64> {
    Ok(proc_number(&format!("/proc/{process_id}/status"), "RssAnon:")? * 1024.0 / 1e6)
}

pub fn disk_read_bytes(process_id: u32) -> Outcome<f64> {
    proc_number(&format!("/proc/{process_id}/io"), "read_bytes:")
}

/// The processor time that a process takes from now on, in the kernel too.
pub struct CpuMeter {
    process_id: u32,
    start: Instant,
    start_seconds: f64,
}

pub struct CpuUse {
    pub seconds: f64,
    /// Of one core.
    pub percent: f64,
}

impl CpuMeter {
    pub fn start(process_id: u32) -> Outcome<CpuMeter> {
        Ok(CpuMeter { process_id, start: Instant::now(), start_seconds: cpu_seconds(process_id)? })
    }

    pub fn read(&self) -> Outcome<CpuUse> {
        let seconds = cpu_seconds(self.process_id)? - self.start_seconds;
        Ok(CpuUse { seconds, percent: 100.0 * seconds / self.start.elapsed().as_secs_f64() })
    }
}

fn cpu_seconds(process_id: u32) -> Outcome<f64> {
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
    // The name may hold spaces. The user and the system time are the 12th and 13th fields after it.
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// Waits until the disk has all that was written to its file system.
pub fn sync_disk() -> io::Result<()> {
    Ok(syncfs(File::open(env!("CARGO_TARGET_TMPDIR"))?)?)
}

/// What the disk takes in large writes to one preallocated file, with a sync after each.
pub fn disk_megabytes_per_second(size_bytes: u64) -> io::Result<f64> {
    sync_disk()?;
    let mut block = vec![0; PROBE_WRITE_BYTES as usize];
    fastrand::fill(&mut block);
    let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR"))?;
    fallocate(&file, FallocateFlags::empty(), 0, size_bytes)?;
    let start = Instant::now();
    for _ in 0..size_bytes / PROBE_WRITE_BYTES {
        file.write_all(&block)?;
        file.sync_data()?;
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(file);
    sync_disk()?;
    Ok(size_bytes as f64 / 1e6 / seconds)
}

/// Drops the files under a directory from the page cache, but for the pages that a process has mapped in.
pub fn evict(directory: &Path) -> io::Result<()> {
    // Dirty pages would stay.
    sync_disk()?;
    let mut paths = vec![directory.to_owned()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
            continue;
        }
        match File::open(path) {
            // The broker is running.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => fadvise(file?, 0, None, Advice::DontNeed)?,
        }
    }
    Ok(())
}
