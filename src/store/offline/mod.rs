//! What can be done with the files of a broker that is not running, besides a [repair](super::repair).
//!
//! A [`Stopped`] store can only be read: it keeps brokers out, but writes nothing, not even its lock.

mod read_only;
mod rebuild;
mod state;
mod verify;
mod walk;

use std::any::Any;
use std::sync::Arc;

pub(super) use self::read_only::ReadOnly;
pub use self::rebuild::remove_derived;
pub use self::state::StoredState;
pub use self::verify::{Finding, Severity, Verification};
pub use self::walk::{Met, Selection};
use super::directory;
use super::error::Result;
use super::files::Files;
use super::fs::{Access, Fs};
use crate::settings::StoreSettings;

/// Is told how far long work has got.
pub trait Progress {
    fn begin(&mut self, _task: &'static str, _total_bytes: u64) {}

    fn advance(&mut self, _bytes: u64) {}

    /// Needed only before work that reports by itself.
    fn end(&mut self) {}
}

impl Progress for () {}

pub struct Stopped {
    files: Files,
    settings: StoreSettings,
    _lock: Option<Box<dyn Any + Send + Sync>>,
}

impl Stopped {
    pub fn open(settings: &StoreSettings, fs: Arc<dyn Fs>) -> Result<Self> {
        let files = ReadOnly::files(fs);
        directory::require_store(&files, settings)?;
        // A broker makes this file before it touches any other, so without it none is running.
        let path = directory::lock_path(&settings.root);
        let _lock = files.open_if_exists(&path, Access::Read)?.map(|_| files.lock(&path)).transpose()?;
        Ok(Self { files, settings: settings.clone(), _lock })
    }
}
