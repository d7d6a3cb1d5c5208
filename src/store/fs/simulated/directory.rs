//! One directory's names: those that show, those on the disk, and the changes in between.

use std::collections::BTreeMap;

use fastrand::Rng;

/// A file or a directory, apart from any name for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Inode(pub u64);

type Names = BTreeMap<String, Inode>;

#[derive(Clone, Default)]
pub struct Directory {
    cached: Names,
    durable: Names,
    /// Oldest first.
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    /// A creation or a rename: from now on this is the inode's only name.
    Name(String, Inode),
    Remove(String, Inode),
}

impl Change {
    fn apply(&self, names: &mut Names) {
        match self {
            Change::Name(name, inode) => {
                names.retain(|_, named| named != inode);
                names.insert(name.clone(), *inode);
            }
            Change::Remove(name, inode) => names.retain(|other, named| (other, &*named) != (name, inode)),
        }
    }
}

impl Directory {
    pub fn names(&self) -> &Names {
        &self.cached
    }

    /// Every inode that has a name now, or could have one after a power cut.
    pub fn inodes(&self) -> impl Iterator<Item = Inode> {
        let unsynced = self.unsynced.iter().map(|(Change::Name(_, inode) | Change::Remove(_, inode))| inode);
        self.durable.values().chain(unsynced).copied()
    }

    pub fn name(&mut self, name: &str, inode: Inode) {
        self.change(Change::Name(name.to_owned(), inode));
    }

    pub fn remove(&mut self, name: &str, inode: Inode) {
        self.change(Change::Remove(name.to_owned(), inode));
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
        self.durable.clone_from(&self.cached);
    }

    /// Loses the page cache. Each change survives or not, whatever became of the others.
    pub fn settle(&mut self, rng: &mut Rng) {
        for change in self.unsynced.drain(..).filter(|_| rng.bool()) {
            change.apply(&mut self.durable);
        }
        self.cached.clone_from(&self.durable);
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }
}
