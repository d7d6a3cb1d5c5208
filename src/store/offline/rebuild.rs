//! Throwing away all that is derived from the log, and making it again.

use std::sync::Arc;

use super::{Progress, ReadOnly};
use crate::settings::StoreSettings;
use crate::store::error::{Result, StoreError};
use crate::store::files::Files;
use crate::store::fs::Fs;
use crate::store::meta::Meta;
use crate::store::repair::inspection::Inspection;
use crate::store::{Identity, Machine, Store, directory};

/// Removes the checkpoint and the indexes, unless the log is damaged: a repair salvages from them.
/// `new_identity` stands in for a lost one.
pub fn remove_derived(
    settings: &StoreSettings,
    fs: Arc<dyn Fs>,
    new_identity: Identity,
    progress: &mut dyn Progress,
) -> Result<()> {
    let files = Files::new(fs.clone());
    let _claim = directory::claim_existing(&files, settings)?;
    let inspection = Inspection::of(&ReadOnly::files(fs), settings, new_identity, &mut (), progress)?;
    if let Some(it) = inspection.tiles.iter().chain(&inspection.strays).flat_map(|tile| tile.damage()).next()
    {
        return Err(StoreError::damaged(&it.path, Some(it.positions.start), it.reason));
    }
    let mut meta = Meta::open_existing(&files, &settings.root)?;
    // The checkpoint may be all that says how far the log was synced.
    meta.settle()?;
    meta.advance_mark(inspection.mark.unwrap_or_default())?;
    meta.mend_slots()?;

    files.remove(&settings.checkpoint_path)?;
    directory::index_dirs(settings).iter().try_for_each(|dir| files.remove_segments(dir, |_| true))
}

impl<M: Machine> Store<M> {
    /// Writes every index that a sealed segment lacks, and closes the store. No thread may be driving it.
    pub fn index_and_close(self, progress: &mut dyn Progress) -> Result<()> {
        let sealed = self.lock().log().sealed.clone();
        let keyed = sealed.iter().filter(|segment| segment.summary().contents.has_keys);
        let mut sizes = keyed.map(|segment| segment.seal.end_place);
        progress.begin("Indexing keys and timers", sizes.clone().sum());
        loop {
            match self.update_indexes(&mut ()) {
                Ok(true) => progress.advance(sizes.next().unwrap_or(0)),
                Ok(false) => break,
                Err(StoreError::Interrupted) => {
                    tracing::warn!("the disk has no room for some indexes; a broker builds them once it has");
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        self.close()
    }
}
