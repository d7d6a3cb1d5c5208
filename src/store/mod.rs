//! The store: one CommitLog for all queues, the indexes into it, and the state derived from it.
//!
//! The log is the only truth. Appends go through the [`Sequencer`] and become durable in commit groups;
//! reads go through a [`LogView`] and need no lock. The store has no thread and no clock of its own: it
//! offers steps, which [`Threads`] takes in production and a seed takes in tests.

mod aborts;
pub mod backup;
mod block;
mod checkpoint;
pub mod cleaner;
mod commit;
mod commit_log;
mod consume_queue;
mod derived;
mod directory;
mod error;
mod files;
pub mod fs;
mod ids;
mod index;
mod machine;
mod meta;
pub mod offline;
mod outgoing;
mod purpose;
pub mod read;
mod recovery;
pub mod repair;
mod replica;
mod segments;
mod sequencer;
mod set_aside;
mod side_file;
mod space;
mod starts;
mod tail;
mod threads;
mod upkeep;
mod watch;
mod watermark;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::aborts::Aborted;
pub use self::consume_queue::lookup::QueueView;
pub use self::error::StoreError;
pub use self::ids::{EpochStart, Position, QueueId};
pub use self::index::keys::KeySearch;
pub use self::index::timers::{SeenTimers, Timer};
pub use self::machine::{Lens, Machine, QueueState, Record};
pub use self::meta::{Identity, LogId};
pub use self::outgoing::{Notes, Outgoing};
pub use self::purpose::Purpose;
pub use self::replica::{Inbound, Pledge, Sparing, Staging, Wound, detach};
pub use self::segments::LogView;
pub use self::sequencer::Sequencer;
pub use self::side_file::SideFile;
pub use self::threads::{Threads, stop_process};
pub use self::watch::Watch;
use crate::metrics::StoreMetrics;
use crate::settings::StoreSettings;

/// The most files that a store holds open while this many threads read from it.
pub const fn max_open_files(readers: usize) -> usize {
    // The unsealed segments, the checkpoint, `meta`, the lock, drafts, their directories, and the
    // cleaner's direct read.
    const OTHERS: usize = 16;
    commit_log::data_file::MAX_CACHED_FILES
        + readers * read::cold::MAX_OPEN_FILES
        + cleaner::MAX_OPEN_FILES
        + index::MAX_OPEN_FILES
        + backup::MAX_KEPT_FILES
        + OTHERS
}

/// Its locks are taken in this order: `cleaner`, `upkeep`, the writer in `commits`, `state`. None is taken under `meta`.
pub struct Store<M: Machine> {
    settings: StoreSettings,
    identity: Identity,
    files: files::Files,
    data_files: Arc<commit_log::data_file::DataFiles>,
    indexes: Arc<segments::Indexes>,
    record_indexes: index::RecordIndexes,
    cleaner: Mutex<cleaner::Cleaner>,
    eraser: cleaner::Eraser,
    findings: cleaner::Findings,
    snapshots: backup::Snapshots,
    upkeep: Mutex<checkpoint::Checkpointer>,
    meta: Mutex<meta::Meta>,
    sharing: replica::Sharing,
    commits: commit::Commits,
    state: Mutex<sequencer::State<M>>,
    allowance: space::Allowance,
    bells: threads::Bells,
    _claim: directory::Claim,
}

/// To be asked before a directory is opened for a broker.
pub fn refuse_bad_restore(fs: &Arc<dyn fs::Fs>, settings: &StoreSettings) -> Result<(), StoreError> {
    directory::refuse_bad_restore(&files::Files::new(fs.clone()), settings)
}

impl<M: Machine> Store<M> {
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn metrics(&self) -> &StoreMetrics {
        &self.data_files.metrics
    }
}
