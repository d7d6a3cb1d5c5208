//! Giving the space of replaced files back, a piece at a time.
//!
//! A file system frees all of a file's blocks when its last handle closes, and where it discards them too,
//! every commit waits meanwhile: about half a second for a gigabyte. So the cleaner keeps the last handle,
//! and shortens the file once nobody reads it. Nothing here matters to correctness: dropping a handle at
//! any point frees the rest at once.

use std::path::Path;
use std::sync::Weak;

use parking_lot::Mutex;

use super::Pace;
use crate::store::Store;
use crate::store::error::Result;
use crate::store::files::NamedFile;
use crate::store::fs::{Access, Mapping};
use crate::store::machine::Machine;

const PIECE_BYTES: u64 = 1 << 20;
/// Each takes a descriptor. Further files are freed whole.
pub const MAX_FILES: usize = 32;

/// A file that is about to lose its name, or has.
pub struct Replaced {
    file: NamedFile,
    /// Whoever can still read the file holds one of these.
    mappings: Vec<Weak<dyn Mapping>>,
}

#[derive(Default)]
pub struct Eraser(Mutex<Vec<Replaced>>);

impl Eraser {
    /// The files' names must be durably gone, or a crash could bring back a part of one.
    pub fn take_over(&self, files: Vec<Replaced>) {
        self.0.lock().extend(files);
    }

    /// How many more files it can take.
    pub fn room(&self) -> usize {
        MAX_FILES - self.0.lock().len()
    }

    /// Whether it holds files that readers have yet to let go of.
    pub fn is_waiting(&self) -> bool {
        !self.0.lock().is_empty()
    }
}

impl<M: Machine> Store<M> {
    fn erase_piece_bytes(&self) -> u64 {
        PIECE_BYTES.min(self.settings.segment_bytes / 16)
    }

    /// `None` if the file is not worth it, or cannot be opened for writing.
    pub(super) fn hold_for_erasing(&self, path: &Path, mappings: Vec<Weak<dyn Mapping>>) -> Option<Replaced> {
        let file = self.files.open(path, Access::Write).ok()?;
        (file.size().ok()? > self.erase_piece_bytes()).then_some(Replaced { file, mappings })
    }

    /// Frees the replaced files that nobody reads any more, and lets producers have their space.
    pub(super) fn erase(&self, pace: &mut dyn Pace) -> Result<()> {
        let is_unread = |it: &mut Replaced| it.mappings.iter().all(|mapping| mapping.strong_count() == 0);
        let unread: Vec<_> = self.eraser.0.lock().extract_if(.., is_unread).collect();
        if unread.is_empty() {
            return Ok(());
        }
        for Replaced { file, .. } in unread {
            // Someone's backup may be a hard link to it.
            if !file.has_name()? {
                self.shorten(&file, pace)?;
            }
        }
        self.measure_space()
    }

    fn shorten(&self, file: &NamedFile, pace: &mut dyn Pace) -> Result<()> {
        let (mut size, mut written) = (file.size()?, self.commits.written());
        while size > 0 {
            pace.rest()?;
            // Space has to come back faster than producers take it.
            let taken_bytes = self.commits.written().since(written);
            written = written.plus(taken_bytes);
            size = size.saturating_sub(self.erase_piece_bytes().max(2 * taken_bytes));
            file.set_size(size)?;
        }
        Ok(())
    }
}
