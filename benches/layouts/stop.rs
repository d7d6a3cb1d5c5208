//! Why a case did not finish: a limit of the system, or a failure.

use std::fs;
use std::io::{self, ErrorKind};

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    #[error("ran out of open files (ulimit -n is {0})")]
    OpenFiles(u64),
    #[error("ran out of open files (fs.file-max)")]
    SystemFiles,
    #[error("ran out of mappings (vm.max_map_count is {0})")]
    Mappings(u64),
    #[error("ran out of memory")]
    Memory,
    #[error("ran out of disk space or inodes")]
    Disk,
    #[error("ran out of time ({0} s)")]
    Time(u64),
    #[error("needs O_DIRECT, which the file system lacks")]
    NoDirectIo,
    #[error("failed: {0:?}")]
    Failure(String),
}

impl Stop {
    pub fn of(error: &io::Error) -> Self {
        match (Errno::from_io_error(error), error.kind()) {
            (Some(Errno::MFILE), _) => {
                Self::OpenFiles(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX))
            }
            (Some(Errno::NFILE), _) => Self::SystemFiles,
            (_, ErrorKind::OutOfMemory) => Self::Memory,
            (_, ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Self::Disk,
            _ => error
                .get_ref()
                .and_then(|inner| inner.downcast_ref())
                .cloned()
                .unwrap_or(Self::Failure(error.to_string())),
        }
    }

    /// The kernel answers "out of memory" to one mapping too many.
    pub fn of_mapping(error: io::Error, mappings: u64) -> io::Error {
        let limit =
            fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok());
        // The process has some mappings of its own.
        match limit.filter(|&limit| error.kind() == ErrorKind::OutOfMemory && mappings + 1000 > limit) {
            Some(limit) => io::Error::other(Self::Mappings(limit)),
            None => error,
        }
    }

    /// For a table's cell.
    pub fn label(&self) -> &'static str {
        match self {
            Self::OpenFiles(_) | Self::SystemFiles => "file limit",
            Self::Mappings(_) => "mapping limit",
            Self::Memory => "memory limit",
            Self::Disk => "disk full",
            Self::Time(_) => "time limit",
            Self::NoDirectIo => "no O_DIRECT",
            Self::Failure(_) => "FAILED",
        }
    }
}
