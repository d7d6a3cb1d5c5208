//! A sector of the log that the disk cannot read costs what lies in it, and nothing else.

use std::any::Any;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use trunkline::unstable::batch::Offset;
use trunkline::unstable::store::fs::{Access, Advice, Buffers, File, Fs, Mapping, SimulatedFs, Space};
use trunkline::unstable::store::repair::LostOffsets;

use super::rig::{self, Rig, SETTINGS, START_MS};

/// Fails reads of one byte of one file, until another file takes its name.
#[derive(Clone)]
struct Scratched {
    disk: SimulatedFs,
    path: PathBuf,
    original: Arc<dyn File>,
    place: u64,
}

struct ScratchedFile(Box<dyn File>, u64);

impl Fs for Scratched {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let file = self.disk.open(path, access)?;
        let is_scratched = path == self.path && self.original.has_name()?;
        Ok(if is_scratched { Box::new(ScratchedFile(file, self.place)) } else { file })
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.disk.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.disk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(dir)
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        self.disk.lock(path)
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.disk.space(dir)
    }
}

impl File for ScratchedFile {
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        if (at..at + buffer.len() as u64).contains(&self.1) {
            return Err(rustix::io::Errno::IO.into());
        }
        self.0.read_at(buffer, at)
    }

    fn read_direct(&self, _: &[Range<u64>], _: usize, _: &Buffers, _: &mut dyn FnMut(usize, Bytes)) {}

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn has_name(&self) -> io::Result<bool> {
        self.0.has_name()
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.0.write_at(bytes, at)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_size(size)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        self.0.allocate(range)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    fn advise(&self, _: Range<u64>, _: Advice) {}

    fn map(&self, size: u64) -> io::Result<Arc<dyn Mapping>> {
        self.0.map(size)
    }
}

/// Three delayed records in a sealed segment, with a bad sector in the middle of the second.
fn scratched() -> Scratched {
    let disk = SimulatedFs::new(0);
    let rig = Rig::open(&disk, START_MS).unwrap();
    rig.create("target", 1, &[]);
    rig.create("later", 1, &[("delay.target", "target"), ("delay.ms", "60000")]);
    for value in ["first".to_owned(), "second".repeat(500), "third".to_owned()] {
        rig.write("later", 0, &format!("k={value}"));
    }
    let queue = rig.queue("later", 0);
    rig.roll();
    rig.close();
    let bad = rig::entries(&disk).into_iter().find(|it| (it.queue, it.offset) == (queue, Offset(1))).unwrap();
    let original = disk.open(&bad.path, Access::Read).unwrap().into();
    Scratched { disk, path: bad.path, original, place: bad.places.start + 1500 }
}

#[test]
fn a_bad_sector_does_not_hold_up_the_other_delayed_records() {
    for has_timer_index in [true, false] {
        let fs = scratched();
        if !has_timer_index {
            fs.remove(&Path::new("/data/index/timers").join(fs.path.file_name().unwrap())).unwrap();
        }
        let rig = Rig::open_with(&SETTINGS, Arc::new(fs), START_MS + 100).unwrap();
        assert_eq!(rig.deliver_all(), if has_timer_index { 2 } else { 0 });
        assert_eq!(rig.committed(rig.queue("target", 0)).unwrap(), ["first", "third"]);
    }
}

#[test]
fn a_repair_gives_up_only_the_entry_with_a_bad_sector() {
    let fs = scratched();
    assert_eq!(rig::verify(&fs).log.damage.len(), 1);
    let report = rig::repair(&fs).unwrap();
    let rig = Rig::open_with(&SETTINGS, Arc::new(fs), START_MS + 100).unwrap();
    let queue = rig.queue("later", 0);
    assert_eq!(report.lost_offsets, [LostOffsets { queue, offsets: Offset(1)..Offset(2) }]);
    assert_eq!(rig.committed(queue).unwrap(), ["first", "third"]);
}
