//! One file's bytes: what the page cache shows, what the disk holds, and the changes in between.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use fastrand::Rng;

use crate::store::fs::SECTOR_BYTES;

#[derive(Clone, Default)]
pub struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// Oldest first.
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    Write { at: usize, bytes: Vec<u8> },
    Resize { from: usize, to: usize },
}

impl Change {
    /// The bytes that get a new version. For a truncation that version is zeros.
    fn range(&self) -> Range<usize> {
        match *self {
            Change::Write { at, ref bytes } => at..at + bytes.len(),
            Change::Resize { from, to } => to.min(from)..from,
        }
    }

    fn apply_part(&self, part: Range<usize>, disk: &mut [u8]) {
        let new = match self {
            Change::Write { at, bytes } => &bytes[part.start - at..part.end - at],
            Change::Resize { .. } => &[0; SECTOR_BYTES][..part.len()],
        };
        disk[part].copy_from_slice(new);
    }
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        &self.cached
    }

    pub fn write(&mut self, bytes: &[u8], at: usize) {
        if bytes.is_empty() {
            return;
        }
        self.resize(self.cached.len().max(at + bytes.len()));
        self.cached[at..at + bytes.len()].copy_from_slice(bytes);
        self.unsynced.push(Change::Write { at, bytes: bytes.to_vec() });
    }

    pub fn resize(&mut self, size: usize) {
        if size != self.cached.len() {
            self.unsynced.push(Change::Resize { from: self.cached.len(), to: size });
            resize(&mut self.cached, size);
        }
    }

    pub fn sync(&mut self) {
        for change in mem::take(&mut self.unsynced) {
            match change {
                Change::Write { at, bytes } => self.durable[at..at + bytes.len()].copy_from_slice(&bytes),
                Change::Resize { to, .. } => resize(&mut self.durable, to),
            }
        }
    }

    /// Writes some of the dirty sectors, or none, and forgets that the others were dirty.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        let writes_some = rng.bool();
        let mut is_written = BTreeMap::new();
        for change in mem::take(&mut self.unsynced) {
            if let Change::Resize { to, .. } = change {
                resize(&mut self.durable, to);
                continue;
            }
            for (sector, part) in sectors(change.range()) {
                if *is_written.entry(sector).or_insert_with(|| writes_some && rng.bool()) {
                    change.apply_part(part, &mut self.durable);
                }
            }
        }
    }

    /// Loses the page cache. Each sector keeps any one of its versions, and the file any one of its sizes.
    pub fn settle(&mut self, rng: &mut Rng) {
        // A fair coin for each sector would almost never lose all of a long write, or just one sector of it.
        match rng.u8(..6) {
            0 => self.unsynced.clear(),
            1 => self.sync(),
            2 | 3 => self.settle_sectors(0.95, rng),
            _ => self.settle_sectors(0.0, rng),
        }
        self.cached.clone_from(&self.durable);
    }

    fn settle_sectors(&mut self, chance_of_latest: f64, rng: &mut Rng) {
        let changes = mem::take(&mut self.unsynced);
        let mut sizes = vec![self.durable.len()];
        let mut versions = BTreeMap::<usize, Vec<(&Change, Range<usize>)>>::new();
        for change in &changes {
            if let Change::Resize { to, .. } = change {
                sizes.push(*to);
            }
            for (sector, part) in sectors(change.range()) {
                versions.entry(sector).or_default().push((change, part));
            }
        }

        resize(&mut self.durable, sizes.iter().copied().fold(0, usize::max));
        for mut versions in versions.into_values() {
            if rng.f64() >= chance_of_latest {
                versions.truncate(rng.usize(..=versions.len()));
                if let Some((_, part)) = versions.last_mut().filter(|_| rng.u8(..4) == 0) {
                    let tear = rng.usize(part.clone());
                    *part = if rng.bool() { part.start..tear } else { tear..part.end };
                }
            }
            for (change, part) in versions {
                change.apply_part(part, &mut self.durable);
            }
        }
        let size =
            if rng.f64() < chance_of_latest { self.cached.len() } else { sizes[rng.usize(..sizes.len())] };
        self.durable.truncate(size);
    }

    pub fn flip_bit(&mut self, at: usize, bit: u8) {
        self.cached[at] ^= 1 << bit;
        let unsynced = self.unsynced.iter_mut().filter_map(|change| match change {
            Change::Write { at: start, bytes } => bytes.get_mut(at.checked_sub(*start)?),
            Change::Resize { .. } => None,
        });
        unsynced.chain(self.durable.get_mut(at)).for_each(|byte| *byte ^= 1 << bit);
    }
}

/// Each sector that the range touches, with its share of the range.
fn sectors(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / SECTOR_BYTES..range.end.div_ceil(SECTOR_BYTES))
        .map(move |sector| {
            (sector, range.start.max(sector * SECTOR_BYTES)..range.end.min((sector + 1) * SECTOR_BYTES))
        })
        .filter(|(_, part)| !part.is_empty())
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.extend_from_slice(&vec![0; size - bytes.len()]);
}
