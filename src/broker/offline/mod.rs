//! The store's tools, with what the broker knows of the records in it. No broker runs on the directory.

mod export;
mod repair;
mod restore;

use std::ops::ControlFlow;
use std::sync::Arc;

pub use self::export::export;
pub(super) use self::repair::EPOCH_LEAP;
pub use self::repair::{Outlook, plan_repair, verify};
pub use self::restore::finish_backup;
use super::{State, start};
use crate::catalog::Catalog;
use crate::settings::Settings;
use crate::store::fs::Fs;
use crate::store::offline::{self, Met, Progress, Selection, Stopped};
use crate::store::{Store, StoreError};

/// Makes the checkpoint and every index again from the log, which must be whole.
pub fn rebuild(settings: &Settings, fs: Arc<dyn Fs>, progress: &mut dyn Progress) -> Result<(), StoreError> {
    offline::remove_derived(&settings.store, fs.clone(), start::identity(settings, None)?, progress)?;
    progress.end();
    open_store(settings, fs)?.index_and_close(progress)
}

/// Whatever node the directory belongs to, and without starting an epoch.
fn open_store(settings: &Settings, fs: Arc<dyn Fs>) -> Result<Store<State>, StoreError> {
    let absent = || StoreError::Absent { path: settings.store.root.clone() };
    Store::open(fs, &settings.store, |found| found.cloned().ok_or_else(absent), State::new(settings))
}

/// The catalog that a start would find, or if the log is too damaged for one, that a repair would leave.
pub fn catalog(
    settings: &Settings,
    store: &Stopped,
    progress: &mut dyn Progress,
) -> Result<Catalog, StoreError> {
    match store.load(State::new(settings), progress) {
        Ok(state) => Ok(state.into_machine().catalog),
        Err(error) if error.is_damage() => {
            verify(settings, store, progress).map(|(_, outlook)| outlook.catalog)
        }
        Err(error) => Err(error),
    }
}

/// See [`Stopped::walk`].
pub fn walk(
    settings: &Settings,
    store: &Stopped,
    selection: &Selection,
    progress: &mut dyn Progress,
    each: impl FnMut(Met<'_>) -> ControlFlow<()>,
) -> Result<(), StoreError> {
    store.walk(selection, start::identity(settings, None)?, progress, each)
}
