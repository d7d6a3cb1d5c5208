//! Copying the first set's catalog into this set's log.
//!
//! Each step is one unit that ends with its cursor. So this log always holds a catalog that the first set once
//! committed, and a new master goes on where the last one left off.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::sleep;

use super::asking::RETRY_PAUSE;
use super::catalog_feed::{Entry, Feed, Snapshot};
use super::{Question, Unreachable};
use crate::broker::Broker;
use crate::broker::catalog::to_record;
use crate::catalog::{CatalogRecord, Cursor, RecordError};
use crate::cluster::FIRST_SET;
use crate::store::{QueueId, Record};

/// The first set may be reading a large catalog from a slow disk.
const PATIENCE: Duration = Duration::from_secs(30);
const FAULT_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error(
        "its log has lost the topic {0:?}, as after a repair or a restore. This set keeps the catalog that it has, so \
         that none of its data is taken for deleted"
    )]
    Lost(Arc<str>),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error(transparent)]
    Read(#[from] io::Error),
}

/// The records that turn one whole catalog into another. Tombstones come first, since they free names.
fn difference(present: Vec<Entry>, mut wanted: Vec<Entry>) -> Vec<Entry> {
    let kept: HashSet<&[u8]> = wanted.iter().map(|(key, _)| &key[..]).collect();
    let gone = present.iter().filter(|(key, _)| !kept.contains(&key[..]));
    let tombstones: Vec<_> = gone.map(|(key, _)| (key.clone(), None)).collect();
    let present: HashMap<_, _> = present.into_iter().collect();
    wanted.retain(|(key, value)| present.get(key) != Some(value));
    [tombstones, wanted].into_iter().flatten().collect()
}

impl Broker {
    pub(super) async fn copy_catalog(self: Arc<Self>) {
        loop {
            match self.follow_catalog().await {
                Ok(()) | Err(Halt::Unreachable(_)) => sleep(RETRY_PAUSE).await,
                Err(fault) => {
                    tracing::error!("the catalog cannot be copied from the first set: {fault}");
                    sleep(FAULT_PAUSE).await;
                }
            }
        }
    }

    async fn follow_catalog(&self) -> Result<(), Halt> {
        let cursor = self.store.lock().machine().catalog.copied();
        let mut answers = self.ask_for_many(FIRST_SET, &Question::Catalog(cursor)).await?;
        let mut entries = Vec::new();
        loop {
            match self.next_answer(&mut answers, PATIENCE).await? {
                Feed::Page(page) => entries.extend(page),
                Feed::End { cursor, is_whole: false } => {
                    self.append_copies(std::mem::take(&mut entries), cursor).await?;
                }
                Feed::End { cursor, is_whole: true } => {
                    self.append_copies(self.steps_to(std::mem::take(&mut entries)).await?, cursor).await?;
                }
                Feed::Heartbeat => {}
                Feed::Diverged(cursor) => return self.adopt_diverged(entries, cursor).await,
            }
        }
    }

    async fn steps_to(&self, whole: Vec<Entry>) -> io::Result<Vec<Entry>> {
        self.settle(self.read_catalog(|_| ())).await;
        let own = Snapshot::of(self);
        Self::off_runtime(move || own.whole().map(|it| difference(it, whole))).await
    }

    /// Takes a catalog that has lost records, unless a topic is among them.
    async fn adopt_diverged(&self, whole: Vec<Entry>, cursor: Cursor) -> Result<(), Halt> {
        let steps = self.steps_to(whole).await?;
        for (key, _) in steps.iter().filter(|(_, value)| value.is_none()) {
            if let Ok(Some(CatalogRecord::TopicDeleted { id })) = CatalogRecord::decode(key, None)
                && let Some(topic) = self.read_catalog(|catalog| catalog.topic_by_id(id).cloned()).value
            {
                return Err(Halt::Lost(topic.name.clone()));
            }
        }
        let changes = steps.len();
        self.append_copies(steps, cursor).await?;
        tracing::warn!(
            changes,
            "the first set's log was repaired or restored, and its catalog is taken as it is"
        );
        Ok(())
    }

    async fn append_copies(&self, entries: Vec<Entry>, cursor: Cursor) -> Result<(), RecordError> {
        let (mut known, mut doomed) = (Vec::new(), Vec::new());
        for (key, value) in &entries {
            let record = CatalogRecord::decode(key, value.as_deref())?;
            if let Some(CatalogRecord::TopicDeleted { id }) = record {
                doomed.push(id);
            }
            known.extend(record);
        }
        self.read_catalog(|catalog| catalog.check_copies(&known)).value?;
        self.shed_offsets(&doomed).await;
        let copies = entries.into_iter().map(|(key, value)| Record { queue: QueueId::CATALOG, key, value });
        let records = copies.chain([to_record(&CatalogRecord::Copied(cursor))]).collect();
        self.append_to_catalog(&mut self.store.lock(), &known, records);
        Ok(())
    }
}
