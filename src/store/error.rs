//! What can go wrong with stored data. Each message is one line that names the file.

use std::io;
use std::path::{Path, PathBuf};

use super::Position;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {path:?}: {source}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    #[error(
        "{path:?} is damaged{}: {reason}. Restore it from a copy, or run `trunkline store repair` with the \
         same settings to set the damaged part aside",
        .position.map(|position| format!(" at position {position}")).unwrap_or_default()
    )]
    Damaged { path: PathBuf, position: Option<Position>, reason: String },

    #[error("{path:?} was written by a newer Trunkline ({what}); run that version or a later one")]
    Newer { path: PathBuf, what: String },

    #[error(
        "the data directory {path:?} is locked by another process; stop it, or choose another --data-dir"
    )]
    Locked { path: PathBuf },

    #[error("{path:?} belongs to {owner}, whose files Trunkline cannot use; choose an empty --data-dir")]
    Foreign { path: PathBuf, owner: &'static str },

    #[error("{path:?} belongs to {what} {found:?}, not {expected:?}")]
    Identity { path: PathBuf, what: &'static str, found: String, expected: String },

    #[error("{path:?} holds no Trunkline data; name the broker's settings or its --data-dir")]
    Absent { path: PathBuf },

    #[error("{path:?} cannot be repaired, and was left as it is: {reason}")]
    BeyondRepair { path: PathBuf, reason: String },

    #[error("{path:?} holds a backup that was never finished; use another, or take it again")]
    Unfinished { path: PathBuf },

    #[error("{path:?} is not empty; a backup goes into a new or empty directory")]
    Occupied { path: PathBuf },

    #[error(
        "{own:?} holds a log, but storePathCommitLog names {named:?}; move the log there, or drop the setting, or \
         remove the log that is not wanted"
    )]
    TwoLogs { own: PathBuf, named: PathBuf },

    #[error(
        "the broker's disk is nearly full, and it needs the space of segments that the backup has yet to copy"
    )]
    SnapshotEnded,

    #[error(
        "{path:?} belongs to a member of a replica set. Start it with that set's settings; or, to take its log out of \
         the set for good, run `trunkline store detach`"
    )]
    Member { path: PathBuf },

    #[error(
        "{path:?} was stopped while it changed its log to follow a master; start the broker, which finishes that"
    )]
    Unsettled { path: PathBuf },

    #[error("an earlier write or sync of the log failed")]
    Poisoned,

    /// Background work was given up, and left nothing of it behind.
    #[error("the work was interrupted")]
    Interrupted,

    /// The commit of a rewrite or an order failed midway. Only recovery can tell which files now make up the log.
    #[error(transparent)]
    Undecided(Box<StoreError>),
}

impl StoreError {
    pub(super) fn damaged(path: &Path, position: Option<Position>, reason: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), position, reason: reason.into() }
    }

    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    pub fn is_bad_sector(&self) -> bool {
        matches!(self, Self::Io { action: "read", source, .. } if super::fs::is_bad_sector(source))
    }

    /// Damage, or a sector that the disk cannot read.
    pub(super) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Io { action: "read", .. })
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Damaged { path, .. } | Self::Io { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Whether it is no longer known what the disk holds, so that the process must stop.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Poisoned | Self::Undecided(_) | Self::Io { action: "sync", .. })
    }

    pub(super) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == kind)
    }
}
