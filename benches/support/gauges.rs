//! Watching a broker from outside: its log lines, the kernel's counters, and its files.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::harness::system::{evict, files_under, proc_number, sync_file_system};
use crate::harness::{Broker, wait_for, wait_until};

/// Several times the longest pause that any benchmark sets for the cleaner.
const IDLE_AFTER: Duration = Duration::from_millis(1500);

/// A virtual machine hands freed memory back to its host every two seconds, and its disk stalls meanwhile.
const STEADY_AFTER: Duration = Duration::from_millis(2500);
const STALL: Duration = Duration::from_millis(10);
const MAX_SETTLING: Duration = Duration::from_secs(20);

/// One `cleaned` line of the broker's log.
pub struct Rewrite {
    pub reason: String,
    pub old_bytes: u64,
    pub written_bytes: u64,
}

/// The rewrites since the broker's latest start.
pub fn rewrites(broker: &Broker) -> Vec<Rewrite> {
    let log = broker.log();
    let lines = log.split_inclusive('\n').filter(|line| line.contains(" cleaned ") && line.ends_with('\n'));
    let rewrite = |line: &str| {
        let field = |name| line.split_whitespace().find_map(|word| word.strip_prefix(name)).unwrap();
        Rewrite {
            reason: field("reason=").to_owned(),
            old_bytes: field("old_bytes=").parse().unwrap(),
            written_bytes: field("written_bytes=").parse().unwrap(),
        }
    };
    lines.map(rewrite).collect()
}

/// The counters of a process or a thread.
pub struct Task(PathBuf);

impl Task {
    pub fn process(broker: &Broker) -> Task {
        Task(format!("/proc/{}", broker.process_id()).into())
    }

    pub fn cleaner(broker: &Broker) -> Task {
        Task::thread(broker, "log-clean")
    }

    pub fn thread(broker: &Broker, name: &str) -> Task {
        // A new thread names itself, which may be after the broker is ready.
        wait_for("a thread of the broker", || {
            let is_named =
                |path: &PathBuf| fs::read_to_string(path.join("comm")).is_ok_and(|it| it.trim_end() == name);
            let tasks = fs::read_dir(Task::process(broker).0.join("task")).unwrap();
            tasks.map(|task| task.unwrap().path()).find(is_named).map(Task)
        })
    }

    /// Anonymous and resident.
    pub fn memory_bytes(&self) -> u64 {
        proc_number(self.0.join("status"), "RssAnon:").unwrap() * 1024
    }

    /// In user and kernel mode, to the 10 ms.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(self.0.join("stat")).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
    }

    /// Waits until a thread has stopped working, and returns when it was last seen at work.
    pub fn wait_for_rest(&self) -> Instant {
        let (mut done, mut worked_at) = (self.done(), Instant::now());
        wait_until("a thread to finish its work", || {
            if std::mem::replace(&mut done, self.done()) != done || self.is_waiting_for_disk() {
                worked_at = Instant::now();
            }
            worked_at.elapsed() >= IDLE_AFTER
        });
        worked_at
    }

    fn done(&self) -> [u64; 2] {
        [self.written_bytes(), proc_number(self.0.join("io"), "rchar:").unwrap()]
    }

    /// What it has passed to write calls.
    pub fn written_bytes(&self) -> u64 {
        proc_number(self.0.join("io"), "wchar:").unwrap()
    }

    /// What it has made the disk write.
    pub fn disk_written_bytes(&self) -> u64 {
        proc_number(self.0.join("io"), "write_bytes:").unwrap()
    }

    pub fn disk_read_bytes(&self) -> u64 {
        proc_number(self.0.join("io"), "read_bytes:").unwrap()
    }

    fn is_waiting_for_disk(&self) -> bool {
        fs::read_to_string(self.0.join("status")).unwrap().contains("State:\tD")
    }
}

/// Waits until the cleaner has stopped working, and returns when it was last seen at work.
pub fn wait_for_idle_cleaner(broker: &Broker) -> Instant {
    Task::cleaner(broker).wait_for_rest()
}

/// The disk space of the files at or under a path, with what is reserved ahead in them.
pub fn allocated_bytes(path: &Path) -> u64 {
    files_under(path).unwrap().iter().map(|file| file.metadata().unwrap().blocks() * 512).sum()
}

/// Restarts the broker with none of its files in the page cache. A running one's mappings would pin them.
pub fn restart_cold(broker: &mut Broker) {
    broker.stop();
    sync_file_system(broker.data_dir()).and_then(|()| evict(&broker.data_dir())).unwrap();
    broker.restart();
}

/// Waits until the disk has got over what was just deleted or evicted. A baseline full of its stalls would
/// hide whatever a rival does.
pub fn wait_for_steady_disk(broker: &Broker) {
    let probe = tempfile::tempfile_in(broker.data_dir().parent().unwrap()).unwrap();
    let start = Instant::now();
    let mut stalled_at = start;
    while stalled_at.elapsed() < STEADY_AFTER && start.elapsed() < MAX_SETTLING {
        let before = Instant::now();
        probe.write_all_at(&[0; 4096], 0).and_then(|()| probe.sync_data()).unwrap();
        if before.elapsed() > STALL {
            stalled_at = Instant::now();
        }
    }
}
