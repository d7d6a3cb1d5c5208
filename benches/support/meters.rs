//! Watching a process from outside, and the disk under it.

use std::fs;
use std::io::{self, Write};
use std::time::Instant;

use rustix::fs::{FallocateFlags, fallocate};

use crate::Outcome;
use crate::harness::system::{proc_number, sync_file_system};

/// The unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;
const PROBE_WRITE_BYTES: u64 = 4 << 20;

/// Anonymous and resident, so the page cache and mapped files do not count.
pub fn memory_megabytes(process_id: u32) -> Outcome<f64> {
    Ok(proc_number(format!("/proc/{process_id}/status"), "RssAnon:")? as f64 * 1024.0 / 1e6)
}

pub fn disk_read_bytes(process_id: u32) -> Outcome<f64> {
    Ok(proc_number(format!("/proc/{process_id}/io"), "read_bytes:")? as f64)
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
    sync_file_system(env!("CARGO_TARGET_TMPDIR"))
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
