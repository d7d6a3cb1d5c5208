//! How much memory this process may use.

use std::fs;
use std::path::Path;

/// The machine's memory, or the lowest limit of the control groups that the process is in.
pub fn usable_bytes() -> usize {
    let machine = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit_bytes = lowest_limit(Path::new("/sys/fs/cgroup"), &groups).unwrap_or(usize::MAX);
    limit_bytes.min((machine.totalram as usize).saturating_mul(machine.mem_unit as usize))
}

/// A container sees its own group as the root, whatever path `groups` gives it, so a missing file is no fault.
pub(super) fn lowest_limit(root: &Path, groups: &str) -> Option<usize> {
    let places = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", group) => Some((root.to_owned(), group, "memory.max")),
        ("memory", group) => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = places.flat_map(|(mount, group, name)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| mount.join(group).join(name))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}
