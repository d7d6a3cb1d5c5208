//! Waiting until this node's catalog has what the first set's had at some moment.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Sender;
use crate::batch::Offset;
use crate::broker::{Broker, Sequencer};
use crate::cluster::FIRST_SET;
use crate::store::{QueueId, Watch};

/// How long a letter waits for the catalog that its sender has.
const PATIENCE: Duration = Duration::from_secs(1);

/// An end of the first set's catalog queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CatalogMark(pub(super) Offset);

struct Watching<'a>(&'a Broker, Arc<Watch>);

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.0.store.lock().unwatch(QueueId::CATALOG, &self.1);
    }
}

impl Broker {
    /// How much of the catalog this node has, as far as that is committed.
    pub fn catalog_mark(&self) -> CatalogMark {
        let log = self.store.lock();
        match self.own_set() {
            FIRST_SET => CatalogMark(log.queue(QueueId::CATALOG).end()),
            _ => copied(&log),
        }
    }

    /// Waits for as long as it takes, and may be cancelled.
    pub async fn catalog_reached(&self, mark: CatalogMark) {
        if self.catalog_mark() >= mark {
            return;
        }
        let watching = Watching(self, Arc::default());
        self.store.lock().watch(QueueId::CATALOG, &watching.1);
        while self.catalog_mark() < mark {
            watching.1.changed().await;
            watching.1.take_changed();
        }
    }

    /// Whether this node has the catalog that the sender of a letter had, after a short wait if need be.
    pub(in crate::broker) async fn catches_up_with(&self, sender: Sender) -> bool {
        timeout(PATIENCE, self.catalog_reached(sender.catalog)).await.is_ok()
    }
}

/// All of it is committed on the first set, whether or not the copy is on this one.
fn copied(log: &Sequencer<'_>) -> CatalogMark {
    CatalogMark(log.machine().catalog.copied().map_or(Offset(0), |cursor| cursor.offset))
}
