//! The simulated disk and kernel: the tree of inodes, and the faults that strike operations on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use fastrand::Rng;

use super::contents::Contents;
use super::directory::{Directory, Inode};
use crate::store::Purpose;
use crate::store::fs::{Access, Space};

const ROOT: Inode = Inode(0);
pub const DEFAULT_CAPACITY_BYTES: u64 = 1 << 40;

#[derive(Clone)]
pub struct Machine {
    directories: BTreeMap<Inode, Directory>,
    files: BTreeMap<Inode, Contents>,
    last_inode: Inode,
    /// How many handles each open file has.
    handles: BTreeMap<Inode, usize>,
    pub locked: BTreeSet<Inode>,

    pub fault_rng: Rng,
    /// Answers reads, so that their number and order have no say in the faults.
    pub read_rng: Rng,
    pub is_off: bool,
    pub operations: u64,
    pub cut_power_at: Option<u64>,
    pub syncs: u64,
    pub fail_sync_at: Option<u64>,
    pub writes: u64,
    pub fail_write_at: Option<u64>,
    pub has_failed_write: bool,
    pub omitted: Option<Purpose>,
    pub capacity_bytes: u64,
}

impl Machine {
    pub fn new(seed: u64) -> Machine {
        let mut fault_rng = Rng::with_seed(seed);
        Machine {
            directories: BTreeMap::from([(ROOT, Directory::default())]),
            files: BTreeMap::new(),
            last_inode: ROOT,
            handles: BTreeMap::new(),
            locked: BTreeSet::new(),
            read_rng: fault_rng.fork(),
            fault_rng,
            is_off: false,
            operations: 0,
            cut_power_at: None,
            syncs: 0,
            fail_sync_at: None,
            writes: 0,
            fail_write_at: None,
            has_failed_write: false,
            omitted: None,
            capacity_bytes: DEFAULT_CAPACITY_BYTES,
        }
    }

    pub fn without_process(&self) -> Machine {
        let mut copy = Machine { handles: BTreeMap::new(), locked: BTreeSet::new(), ..self.clone() };
        copy.forget_unreachable();
        copy
    }

    pub fn forget_faults(&mut self) {
        (self.cut_power_at, self.fail_sync_at, self.fail_write_at) = (None, None, None);
        self.has_failed_write = false;
    }

    fn run_out_of_space(&mut self) -> io::Result<()> {
        self.has_failed_write = true;
        Err(ErrorKind::StorageFull.into())
    }

    /// Decides what a power cut leaves on the disk.
    pub fn settle(&mut self) {
        self.directories.values_mut().for_each(|directory| directory.settle(&mut self.fault_rng));
        self.forget_unreachable();
        self.files.values_mut().for_each(|contents| contents.settle(&mut self.fault_rng));
    }

    pub fn check_power(&self) -> io::Result<()> {
        if self.is_off { Err(io::Error::other("simulated power cut")) } else { Ok(()) }
    }

    /// Counts an operation and runs it. If the power goes during it, `is_off` is already set for it to see.
    fn operate<T>(&mut self, operation: impl FnOnce(&mut Machine) -> io::Result<T>) -> io::Result<T> {
        self.check_power()?;
        self.operations += 1;
        self.is_off = self.cut_power_at == Some(self.operations);
        let result = operation(self);
        self.check_power().and(result)
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        self.operate(|machine| {
            if machine.find(path).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            let inode = machine.create(path)?;
            machine.directories.insert(inode, Directory::default());
            Ok(())
        })
    }

    pub fn list(&mut self, dir: &Path) -> io::Result<Vec<String>> {
        self.check_power()?;
        let mut names: Vec<String> = self.directory(self.find(dir)?)?.names().keys().cloned().collect();
        // The order steers what the caller does next, so it must not depend on earlier reads.
        Rng::with_seed(self.fault_rng.get_seed() ^ self.operations).shuffle(&mut names);
        Ok(names)
    }

    pub fn open(&mut self, path: &Path, access: Access) -> io::Result<Inode> {
        self.check_power()?;
        if access != Access::Create {
            return self.find_file(path);
        }
        self.operate(|machine| {
            let inode = match machine.find_file(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => machine.create(path)?,
                found => found?,
            };
            machine.files.entry(inode).or_default().resize(0);
            Ok(inode)
        })
    }

    pub fn lock(&mut self, path: &Path) -> io::Result<Inode> {
        let inode = self.open(path, Access::Write).or_else(|_| self.open(path, Access::Create))?;
        if self.locked.insert(inode) { Ok(inode) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "a rename stays within one directory");
        self.operate(|machine| {
            let inode = machine.find(from)?;
            if machine.find(to).is_ok_and(|replaced| machine.directories.contains_key(&replaced)) {
                return Err(ErrorKind::IsADirectory.into());
            }
            machine.parent(to).map(|(directory, name)| directory.name(name, inode))
        })
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.operate(|machine| {
            let inode = machine.find_file(path)?;
            machine.parent(path).map(|(directory, name)| directory.remove(name, inode))
        })
    }

    pub fn sync_dir(&mut self, dir: &Path) -> io::Result<()> {
        self.check_power()?;
        self.sync(self.find(dir)?)
    }

    pub fn space(&self, dir: &Path) -> io::Result<Space> {
        self.check_power()?;
        self.find(dir)?;
        Ok(Space { total_bytes: self.capacity_bytes, free_bytes: self.free_bytes() })
    }

    pub fn write(&mut self, file: Inode, bytes: &[u8], at: u64) -> io::Result<()> {
        self.operate(|machine| {
            let end = machine.largest_size(file, at + bytes.len() as u64);
            let mut written = end.saturating_sub(at) as usize;
            machine.writes += 1;
            if machine.fail_write_at == Some(machine.writes) {
                written = machine.fault_rng.usize(..written.max(1));
            } else if machine.is_off && machine.fault_rng.bool() {
                written = machine.fault_rng.usize(..=written);
            }
            machine.contents(file).write(&bytes[..written], at as usize);
            if written < bytes.len() { machine.run_out_of_space() } else { Ok(()) }
        })
    }

    pub fn resize(&mut self, file: Inode, size: u64) -> io::Result<()> {
        self.operate(|machine| {
            if machine.largest_size(file, size) < size {
                return machine.run_out_of_space();
            }
            machine.contents(file).resize(size as usize);
            Ok(())
        })
    }

    pub fn sync(&mut self, inode: Inode) -> io::Result<()> {
        self.operate(|machine| {
            machine.syncs += 1;
            if machine.fail_sync_at == Some(machine.syncs) {
                if let Some(contents) = machine.files.get_mut(&inode) {
                    contents.fail_sync(&mut machine.fault_rng);
                }
                return Err(io::Error::other("simulated sync failure"));
            }
            let is_cut_short = machine.is_off && machine.fault_rng.u8(..4) > 0;
            if is_cut_short {
                return Ok(());
            }
            if let Some(directory) = machine.directories.get_mut(&inode) {
                directory.sync();
                machine.forget_unreachable();
            } else {
                machine.contents(inode).sync();
            }
            Ok(())
        })
    }

    pub fn add_handle(&mut self, file: Inode) {
        *self.handles.entry(file).or_default() += 1;
    }

    pub fn drop_handle(&mut self, file: Inode) {
        if let Some(count @ 2..) = self.handles.remove(&file) {
            self.handles.insert(file, count - 1);
        }
    }

    pub fn contents(&mut self, file: Inode) -> &mut Contents {
        self.files.get_mut(&file).expect("a file lasts while it has a name or a handle")
    }

    pub fn bytes_used(&self) -> u64 {
        let named = self.directories.values().flat_map(|directory| directory.names().values());
        let live: BTreeSet<&Inode> = named.chain(self.handles.keys()).collect();
        live.into_iter().filter_map(|inode| self.files.get(inode)).map(|file| file.bytes().len() as u64).sum()
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.bytes_used())
    }

    /// The wanted size, or as much of it as the disk has room for.
    fn largest_size(&mut self, file: Inode, wanted: u64) -> u64 {
        let size = self.contents(file).bytes().len() as u64;
        let fits = wanted <= size || self.capacity_bytes == DEFAULT_CAPACITY_BYTES;
        if fits { wanted } else { wanted.min(size.saturating_add(self.free_bytes())) }
    }

    pub fn find_file(&self, path: &Path) -> io::Result<Inode> {
        let inode = self.find(path)?;
        if self.files.contains_key(&inode) { Ok(inode) } else { Err(ErrorKind::IsADirectory.into()) }
    }

    fn find(&self, path: &Path) -> io::Result<Inode> {
        path.components().try_fold(ROOT, |inode, component| match component {
            Component::RootDir | Component::CurDir => Ok(inode),
            name => {
                let found = self.directory(inode)?.names().get(&*name.as_os_str().to_string_lossy());
                found.copied().ok_or_else(|| ErrorKind::NotFound.into())
            }
        })
    }

    fn directory(&self, inode: Inode) -> io::Result<&Directory> {
        self.directories.get(&inode).ok_or_else(|| ErrorKind::NotADirectory.into())
    }

    /// The directory that a path's last name belongs in, and that name.
    fn parent<'a>(&mut self, path: &'a Path) -> io::Result<(&mut Directory, &'a str)> {
        let name = path.file_name().and_then(|name| name.to_str());
        let (parent, name) = path.parent().zip(name).ok_or(ErrorKind::InvalidFilename)?;
        let inode = self.find(parent)?;
        Ok((self.directories.get_mut(&inode).ok_or(ErrorKind::NotADirectory)?, name))
    }

    fn create(&mut self, path: &Path) -> io::Result<Inode> {
        self.last_inode.0 += 1;
        let inode = self.last_inode;
        self.parent(path).map(|(directory, name)| directory.name(name, inode))?;
        Ok(inode)
    }

    pub fn path_of(&self, inode: Inode) -> Option<PathBuf> {
        if inode == ROOT {
            return Some("/".into());
        }
        self.directories.iter().find_map(|(parent, directory)| {
            let (name, _) = directory.names().iter().find(|(_, named)| **named == inode)?;
            Some(self.path_of(*parent)?.join(name))
        })
    }

    /// Frees the inodes that nothing can lead to any more, not even a power cut.
    fn forget_unreachable(&mut self) {
        let mut reachable = BTreeSet::new();
        let mut found: Vec<Inode> = self.handles.keys().copied().chain([ROOT]).collect();
        while let Some(inode) = found.pop() {
            if reachable.insert(inode) {
                found.extend(self.directories.get(&inode).into_iter().flat_map(Directory::inodes));
            }
        }
        self.directories.retain(|inode, _| reachable.contains(inode));
        self.files.retain(|inode, _| reachable.contains(inode));
    }
}
