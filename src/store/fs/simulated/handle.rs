//! What a process holds of the simulated disk: open files, mappings and locks.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Process;
use super::directory::Inode;
use super::machine::Machine;
use crate::store::fs::{Advice, Buffers, File, Mapping};

/// Keeps a file alive, with or without a name.
pub struct Handle {
    process: Process,
    file: Inode,
}

impl Handle {
    pub fn open(
        process: &Process,
        find: impl FnOnce(&mut Machine) -> io::Result<Inode>,
    ) -> io::Result<Handle> {
        let mut machine = process.lock();
        let file = find(&mut machine)?;
        machine.add_handle(file);
        Ok(Handle { process: Arc::clone(process), file })
    }

    fn with<T>(&self, action: impl FnOnce(&mut Machine, Inode) -> io::Result<T>) -> io::Result<T> {
        let mut machine = self.process.lock();
        machine.check_power()?;
        action(&mut machine, self.file)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.process.lock().drop_handle(self.file);
    }
}

pub struct Lock(pub Handle);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.process.lock().locked.remove(&self.0.file);
    }
}

pub struct SimulatedFile {
    pub handle: Handle,
    pub is_writable: bool,
}

impl SimulatedFile {
    fn change(&self, action: impl FnOnce(&mut Machine, Inode) -> io::Result<()>) -> io::Result<()> {
        if self.is_writable { self.handle.with(action) } else { Err(ErrorKind::PermissionDenied.into()) }
    }
}

impl File for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        self.handle.with(|machine, file| Ok(machine.contents(file).bytes().len() as u64))
    }

    fn has_name(&self) -> io::Result<bool> {
        self.handle.with(|machine, file| Ok(machine.path_of(file).is_some()))
    }

    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        self.handle.with(|machine, file| {
            let rest = machine.contents(file).bytes().get(at as usize..).unwrap_or_default();
            buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }

    /// Out of order, and with some left out.
    fn read_direct(&self, ranges: &[Range<u64>], _: usize, _: &Buffers, each: &mut dyn FnMut(usize, Bytes)) {
        for (number, range) in ranges.iter().enumerate().rev() {
            let is_left_out = self.handle.process.lock().read_rng.u8(..4) == 0;
            if !is_left_out && let Ok(bytes) = self.read(range.clone()) {
                each(number, bytes.into());
            }
        }
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.change(|machine, file| machine.write(file, bytes, at))
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.change(|machine, file| machine.resize(file, size))
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        self.change(|machine, file| {
            let size = machine.contents(file).bytes().len() as u64;
            machine.resize(file, if range.is_empty() { size } else { size.max(range.end) })
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.with(Machine::sync)
    }

    fn advise(&self, _: Range<u64>, _: Advice) {}

    fn map(&self, size: u64) -> io::Result<Arc<dyn Mapping>> {
        let handle =
            Handle::open(&self.handle.process, |machine| machine.check_power().map(|()| self.handle.file))?;
        Ok(Arc::new(SimulatedMapping { handle, size }))
    }
}

/// Has no way to report a power cut, so it goes on showing the bytes of that moment.
struct SimulatedMapping {
    handle: Handle,
    size: u64,
}

impl Mapping for SimulatedMapping {
    fn view(&self, range: Range<u64>) -> Cow<'_, [u8]> {
        assert!(range.end <= self.size, "{range:?} is outside a mapping of {} bytes", self.size);
        let mut machine = self.handle.process.lock();
        let bytes = machine.contents(self.handle.file).bytes();
        assert!(
            range.end <= bytes.len() as u64,
            "{range:?} of a file of {} bytes is a bus error",
            bytes.len()
        );
        Cow::Owned(bytes[range.start as usize..range.end as usize].to_vec())
    }

    fn share(self: Arc<Self>, range: Range<u64>) -> Bytes {
        Bytes::from_owner(SharedCopy { bytes: self.view(range).into_owned(), _mapping: self })
    }

    fn is_resident(&self, _: Range<u64>) -> bool {
        self.handle.process.lock().read_rng.u8(..4) > 0
    }

    fn will_read(&self, range: Range<u64>) {
        assert!(range.end <= self.size, "{range:?} is outside a mapping of {} bytes", self.size);
    }
}

/// Holds on to its mapping as real shared bytes do, for code that waits until a file has no readers.
struct SharedCopy {
    bytes: Vec<u8>,
    _mapping: Arc<SimulatedMapping>,
}

impl AsRef<[u8]> for SharedCopy {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
