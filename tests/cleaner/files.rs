//! What a broker has on disk. The cleaner may replace any file while these look at it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::harness::system::files_under;
use crate::harness::{Broker, wait_until};

impl Broker {
    pub(super) fn disk_bytes(&self) -> u64 {
        let files = files_under(&self.data_dir()).unwrap();
        files.iter().filter_map(|path| path.metadata().ok()).map(|file| file.blocks() * 512).sum()
    }

    /// A file without a name keeps its bytes and its space for as long as it is open or mapped.
    fn holds_removed_files(&self) -> bool {
        let process = PathBuf::from(format!("/proc/{}", self.process_id()));
        let maps = fs::read_to_string(process.join("maps")).unwrap();
        let open = fs::read_dir(process.join("fd")).unwrap().flatten().flat_map(|it| it.path().read_link());
        let data_dir = self.data_dir().display().to_string();
        let mut names = open.map(|path| path.display().to_string()).chain(maps.lines().map(String::from));
        names.any(|name| name.contains(&data_dir) && name.ends_with("(deleted)"))
    }

    #[track_caller]
    pub fn await_disk_bytes_below(&self, limit_bytes: u64) {
        wait_until("space to be given back", || {
            self.disk_bytes() < limit_bytes && !self.holds_removed_files()
        });
    }

    /// The contents of the CommitLog's files.
    pub(super) fn segments(&self) -> Vec<String> {
        texts(&self.data_dir().join("commitlog"))
    }

    pub(super) fn has_on_disk(&self, marker: &str) -> bool {
        texts(&self.data_dir()).iter().any(|text| text.contains(marker))
    }

    /// Waits until no file holds `marker`, and checks that again after a kill, when none is moving.
    #[track_caller]
    pub fn await_erasure(&mut self, marker: &str) {
        wait_until("the marker to leave the disk", || {
            !self.has_on_disk(marker) && !self.holds_removed_files()
        });
        self.kill();
        assert!(!self.has_on_disk(marker));
        self.restart();
    }
}

fn texts(dir: &Path) -> Vec<String> {
    let contents = files_under(dir).unwrap().into_iter().flat_map(fs::read);
    contents.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}
