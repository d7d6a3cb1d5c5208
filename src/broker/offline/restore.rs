//! Making a copy of the log fit to be started in place of its origin.
//!
//! The origin goes on after the copy is taken, and clients remember what it gives them: its epochs and its producer
//! ids. A restored broker that gave out the same ones again would be taken for stale, or take a new producer's
//! batches for an old one's retries. So the copy begins an epoch far ahead, and skips as many ids.

use std::sync::Arc;

use uuid::Uuid;

use super::open_store;
use super::repair::{EPOCH_LEAP, PRODUCER_ID_LEAP};
use crate::batch::Epoch;
use crate::broker::catalog::to_record;
use crate::broker::transactions::ids_of_set;
use crate::catalog::CatalogRecord;
use crate::settings::Settings;
use crate::store::backup::Copy;
use crate::store::fs::Fs;
use crate::store::offline::Progress;
use crate::store::{Identity, LogId, Position, StoreError};

/// Verifies a copy that is written up to `end`, builds its indexes and its checkpoint, and marks it as whole.
pub fn finish_backup(
    settings: &Settings,
    fs: Arc<dyn Fs>,
    copy: Copy,
    (log, end): (LogId, Position),
    progress: &mut dyn Progress,
) -> Result<(), StoreError> {
    let first_id = ids_of_set(log.set).start;
    let identity = Identity { log, node_id: settings.node_id, disk_id: Uuid::new_v4().as_u128() };
    copy.finish(identity, end, || {
        let store = open_store(settings, fs)?;
        let mut log = store.lock();
        let catalog = &log.machine().catalog;
        let epoch = Epoch(catalog.epoch().unwrap_or_default().0.saturating_add(EPOCH_LEAP));
        // By chance, so that two backups of one origin that are restored in turn do not share their ids.
        let leap = PRODUCER_ID_LEAP * fastrand::i64(1..=1 << 16);
        let reserved_end = catalog.producer_ids_reserved_end().max(first_id).saturating_add(leap);
        let records = [
            CatalogRecord::EpochStart { epoch, id: Uuid::new_v4().as_u128(), position: log.end() },
            CatalogRecord::ProducerIds { reserved_end },
        ];
        log.begin_epoch(epoch);
        // At the time of the last entry, since this machine's clock is not the broker's.
        log.append_records(records.iter().map(to_record), 0);
        drop(log);
        store.checkpoint()?;
        store.index_and_close(progress)
    })
}
