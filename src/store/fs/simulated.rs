//! A file system in memory whose power can be cut, for tests.
//!
//! It keeps the promises listed in the parent module and, by a seed's choice, breaks every other. The same
//! seed and the same calls give the same outcome. Relative paths start at the root, and no file is sparse.

mod contents;
mod directory;
mod handle;
mod machine;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use self::handle::{Handle, Lock, SimulatedFile};
use self::machine::{DEFAULT_CAPACITY_BYTES, Machine};
use super::{Access, File, Fs, Space};
use crate::store::Purpose;

/// The machine as one process knows it. When the process ends, its handles are left with a dead copy.
type Process = Arc<Mutex<Machine>>;

/// Clones share one disk.
#[derive(Clone)]
pub struct SimulatedFs {
    process: Arc<Mutex<Process>>,
}

impl SimulatedFs {
    /// An empty disk with only `/` on it.
    pub fn new(seed: u64) -> SimulatedFs {
        SimulatedFs::on(Machine::new(seed))
    }

    /// An independent copy, with the same unsynced state and faults to come, but no handles or locks.
    pub fn fork(&self) -> SimulatedFs {
        SimulatedFs::on(self.with(|machine| machine.without_process()))
    }

    /// Gives the faults to come another fate, which a fork would otherwise share with its origin.
    pub fn reseed(&self, seed: u64) {
        self.with(|machine| {
            machine.fault_rng = fastrand::Rng::with_seed(machine.fault_rng.get_seed() ^ seed)
        });
    }

    /// How many changes and syncs have been attempted while the power was on. Reads do not count.
    pub fn operations(&self) -> u64 {
        self.with(|machine| machine.operations)
    }

    /// The total size of the files that have a name or are still open.
    pub fn bytes_used(&self) -> u64 {
        self.with(|machine| machine.bytes_used())
    }

    /// Makes the `n`th next operation happen in part and fail, and every call after it fail.
    /// Zero cuts the power now.
    pub fn cut_power_after(&self, n: u64) {
        self.with(|machine| {
            machine.cut_power_at = Some(machine.operations.saturating_add(n));
            machine.is_off |= n == 0;
        });
    }

    pub fn is_off(&self) -> bool {
        self.with(|machine| machine.is_off)
    }

    /// Cuts the power if it is still on, settles what survives of everything unsynced, and starts again.
    /// Old handles and locks are dead, and a cut or failure that has not happened yet is called off.
    pub fn power_on(&self) {
        self.restart(Machine::settle);
    }

    /// Like [`SimulatedFs::power_on`], but the page cache stays, still unsynced. After a cut, the cut
    /// becomes the moment of the kill, which is how a test kills the process at a chosen operation.
    pub fn kill_process(&self) {
        self.restart(|_| {});
    }

    /// Makes the `n`th next sync, of a file or a directory, fail. As on Linux, what a file failed to write
    /// still reads back but counts as clean, so only writing it again can make it durable.
    pub fn fail_sync_after(&self, n: u64) {
        self.with(|machine| machine.fail_sync_at = Some(machine.syncs.saturating_add(n)));
    }

    /// Whether the failure that [`SimulatedFs::fail_sync_after`] ordered has happened.
    pub fn has_failed_sync(&self) -> bool {
        self.with(|machine| machine.fail_sync_at.is_some_and(|at| machine.syncs >= at))
    }

    /// Makes the `n`th next write fail with `StorageFull` after some of its bytes, whatever room there is.
    pub fn fail_write_after(&self, n: u64) {
        self.with(|machine| machine.fail_write_at = Some(machine.writes.saturating_add(n)));
    }

    /// Whether anything has failed with `StorageFull`.
    pub fn has_failed_write(&self) -> bool {
        self.with(|machine| machine.has_failed_write)
    }

    /// Forgets the faults that were ordered, and lifts the limit on capacity. Power that is off stays off.
    pub fn call_off_faults(&self) {
        self.with(|machine| {
            machine.forget_faults();
            machine.capacity_bytes = DEFAULT_CAPACITY_BYTES;
        });
    }

    /// Has the store leave out one of its syncs, so that a test can prove that it would notice.
    pub fn omit(&self, purpose: Purpose) {
        self.with(|machine| machine.omitted = Some(purpose));
    }

    /// Makes growth beyond this total fail with `StorageFull`.
    pub fn set_capacity(&self, bytes: u64) {
        self.with(|machine| machine.capacity_bytes = bytes);
    }

    /// Damages a byte on the disk and in the page cache alike. Panics if there is no such byte.
    pub fn flip_bit(&self, path: impl AsRef<Path>, at: u64, bit: u8) {
        self.with(|machine| {
            let file = machine.find_file(path.as_ref()).expect("the file to damage exists");
            machine.contents(file).flip_bit(at as usize, bit);
        });
    }

    fn on(machine: Machine) -> SimulatedFs {
        SimulatedFs { process: Arc::new(Mutex::new(Arc::new(Mutex::new(machine)))) }
    }

    fn with<T>(&self, action: impl FnOnce(&mut Machine) -> T) -> T {
        action(&mut self.process.lock().lock())
    }

    fn restart(&self, meanwhile: impl FnOnce(&mut Machine)) {
        let mut process = self.process.lock();
        let mut next = {
            let mut old = process.lock();
            old.is_off = true;
            old.without_process()
        };
        next.is_off = false;
        next.forget_faults();
        meanwhile(&mut next);
        *process = Arc::new(Mutex::new(next));
    }
}

impl Fs for SimulatedFs {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.with(|machine| machine.create_dir(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.with(|machine| machine.list(dir))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let handle = Handle::open(&self.process.lock(), |machine| machine.open(path, access))?;
        Ok(Box::new(SimulatedFile { handle, is_writable: access != Access::Read }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.with(|machine| machine.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.with(|machine| machine.remove(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.with(|machine| machine.sync_dir(dir))
    }

    fn omits(&self, purpose: Purpose) -> bool {
        self.with(|machine| machine.omitted == Some(purpose))
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(Lock(Handle::open(&self.process.lock(), |machine| machine.lock(path))?)))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.with(|machine| machine.space(dir))
    }
}
