//! A broker in a memory control group of its own, of either version, which is removed afterwards.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::figures::{Ratio, Target, megabytes, show};
use crate::harness::system::proc_number;
use crate::harness::{Broker, Launch};

const ROOT: &str = "/sys/fs/cgroup";
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

pub struct Capped {
    /// It is dropped first, since only an empty group can be removed.
    pub broker: Broker,
    group: Option<Group>,
    cap_bytes: u64,
}

struct Group {
    path: PathBuf,
    is_first_version: bool,
}

impl Group {
    fn make(cap_bytes: u64) -> std::io::Result<Group> {
        let groups = fs::read_to_string("/proc/self/cgroup")?;
        // The second version has no memory limits below a group that has processes of its own.
        let own = groups.lines().find_map(|line| line.split_once(":memory:/")).map(|(_, path)| path);
        let parent = own.map_or(ROOT.into(), |own| Path::new(ROOT).join("memory").join(own));
        let path = parent.join(format!("trunkline-bench-{}", std::process::id()));
        fs::create_dir(&path)?;
        let (group, cap) = (Group { path, is_first_version: own.is_some() }, cap_bytes.to_string());
        let set = |name: &str, value: &str| fs::write(group.path.join(name), value);
        if group.is_first_version {
            set("memory.limit_in_bytes", &cap)?;
            set("memory.swappiness", "0")?;
            // Sockets are counted apart, and only once they have a limit.
            set("memory.kmem.tcp.limit_in_bytes", &cap)?;
        } else {
            set("memory.max", &cap)?;
            // A kernel without swap lacks the file.
            let _ = set("memory.swap.max", "0");
        }
        Ok(group)
    }

    fn socket_bytes(&self) -> u64 {
        let (file, name) = if self.is_first_version {
            ("memory.kmem.tcp.usage_in_bytes", "")
        } else {
            ("memory.stat", "sock ")
        };
        proc_number(self.path.join(file), name).unwrap()
    }

    fn kills(&self) -> u64 {
        let file = if self.is_first_version { "memory.oom_control" } else { "memory.events" };
        proc_number(self.path.join(file), "oom_kill ").unwrap()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.path) {
            eprintln!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// Sets a flag when it is dropped, so that a panic too ends the threads that watch it.
pub struct Ending<'a>(pub &'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Capped {
    /// Where no group can be made, as in most containers, the broker is told its memory and only watched.
    pub fn start(cap_bytes: u64) -> Capped {
        let group = Group::make(cap_bytes).inspect_err(|error| show("no control group", error)).ok();
        let launch = match &group {
            Some(group) => Launch::new().control_group(&group.path),
            None => Launch::new().set(&format!("buffered.max.bytes={}", cap_bytes / 2)),
        };
        show("cap", megabytes(cap_bytes));
        Capped { broker: launch.start(), group, cap_bytes }
    }

    /// Runs a load, and returns the most of the cap that was ever beyond the kernel's power to take back.
    pub fn watch<T>(&self, load: impl FnOnce() -> T) -> (T, Ratio) {
        let (has_ended, status) =
            (AtomicBool::new(false), format!("/proc/{}/status", self.broker.process_id()));
        let (result, peaks) = thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                let mut peaks = [0; 3];
                while !has_ended.load(Relaxed) {
                    let heap_bytes = proc_number(&status, "RssAnon:").expect("the broker has died") * 1024;
                    let socket_bytes = self.group.as_ref().map_or(0, Group::socket_bytes);
                    let sample = [heap_bytes, socket_bytes, heap_bytes + socket_bytes];
                    peaks = std::array::from_fn(|number| sample[number].max(peaks[number]));
                    thread::sleep(SAMPLE_INTERVAL);
                }
                peaks
            });
            let ending = Ending(&has_ended);
            let result = load();
            drop(ending);
            (result, sampler.join().unwrap())
        });
        let [heap_bytes, socket_bytes, both_bytes] = peaks;
        show("peak of anonymous memory", megabytes(heap_bytes));
        show("peak of socket buffers", megabytes(socket_bytes));
        assert_eq!(self.group.as_ref().map_or(0, Group::kills), 0, "the kernel killed the broker");
        assert!(both_bytes < self.cap_bytes, "the broker went beyond the cap");
        let ratio = Ratio {
            name: "peak of both / cap",
            value: both_bytes as f64 / self.cap_bytes as f64,
            target: Target::AtMost(0.9),
            flaw: self.group.is_none().then_some("NO CONTROL GROUP"),
        };
        (result, ratio)
    }
}
