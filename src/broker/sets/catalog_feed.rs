//! The first set's end of copying the catalog.
//!
//! A copier gets the records after its cursor just as they were written. If compaction has been there, a tombstone
//! may be gone, so it gets the whole catalog instead. Either way it comes to a state that was once committed here.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::CatalogMark;
use crate::batch::Offset;
use crate::broker::Broker;
use crate::broker::offline::EPOCH_LEAP;
use crate::catalog::{Cursor, is_copied};
use crate::cluster::link::Writer;
use crate::store::read::{self, MAX_READ_BYTES, Want, search};
use crate::store::{LogView, QueueId, QueueView};

const PAGE_BYTES: usize = 1 << 20;
/// A copier that lacks more gets the whole catalog, whose size does not depend on how long it was away.
const MAX_HISTORY_BYTES: usize = 64 << 20;
const HEARTBEAT: Duration = Duration::from_secs(1);

/// A record's key and value.
pub(super) type Entry = (Vec<u8>, Option<Vec<u8>>);

#[derive(Serialize, Deserialize)]
pub(super) enum Feed {
    Page(Vec<Entry>),
    /// The pages since the last of these lead to this cursor: from the one before it, or else from nothing.
    End {
        cursor: Cursor,
        is_whole: bool,
    },
    Heartbeat,
    /// The pages are the whole catalog, and it may lack what the copier has: its cursor is no moment of this log, or
    /// this log has since been repaired or restored.
    Diverged(Cursor),
}

/// The committed catalog queue at one moment. Reading it may wait for the disk.
pub(super) struct Snapshot {
    log: Arc<LogView>,
    queue: QueueView,
}

impl Snapshot {
    pub fn of(broker: &Broker) -> Self {
        broker.store.lock_then(|log| Self { log: log.log(), queue: log.queue(QueueId::CATALOG) })
    }

    /// Goes on while `each` returns true, and says whether it came to the end.
    fn visit(&self, mut from: Offset, mut each: impl FnMut(Offset, Entry) -> bool) -> io::Result<bool> {
        while from < self.queue.end() {
            let want = Want { queue: self.queue.clone(), from, max_bytes: MAX_READ_BYTES };
            let batches = read::read_one(&self.log, want).map_err(io::Error::other)?;
            for batch in batches.iter() {
                for record in batch.records().map_err(io::Error::other)?.iter() {
                    let record = record.map_err(io::Error::other)?;
                    let entry = (record.key.unwrap_or_default().to_vec(), record.value.map(<[u8]>::to_vec));
                    if record.offset >= from && !each(record.offset, entry) {
                        return Ok(false);
                    }
                }
            }
            from = batches.end().ok_or_else(|| io::Error::other("the catalog queue ends too soon"))?;
        }
        Ok(true)
    }

    /// The records to copy from an offset on, unless any is missing or they are too many.
    fn history(&self, from: Offset) -> io::Result<Option<Vec<Entry>>> {
        let (mut entries, mut next, mut bytes) = (Vec::new(), from, 0);
        let is_unbroken = self.visit(from, |offset, entry| {
            bytes += size_bytes(&entry);
            entries.extend(Some(entry).filter(|(key, _)| is_copied(key)));
            offset == std::mem::replace(&mut next, offset.next()) && bytes <= MAX_HISTORY_BYTES
        })?;
        Ok((is_unbroken && next == self.queue.end()).then_some(entries))
    }

    /// The latest record of each key that is copied and has a value, in the order of the log.
    pub fn whole(&self) -> io::Result<Vec<Entry>> {
        let mut latest = HashMap::default();
        self.visit(self.queue.start(), |offset, (key, value)| {
            match value.filter(|_| is_copied(&key)) {
                Some(value) => latest.insert(key, (offset, value)),
                None => latest.remove(&key),
            };
            true
        })?;
        let mut entries: Vec<_> = latest.into_iter().collect();
        entries.sort_unstable_by_key(|(_, (offset, _))| *offset);
        Ok(entries.into_iter().map(|(key, (_, value))| (key, Some(value))).collect())
    }

    /// Also says whether that is the whole.
    fn since(&self, cursor: Option<Cursor>) -> io::Result<(Vec<Entry>, bool)> {
        match cursor.map(|cursor| self.history(cursor.offset)).transpose()?.flatten() {
            Some(entries) => Ok((entries, false)),
            None => Ok((self.whole()?, true)),
        }
    }
}

fn size_bytes((key, value): &Entry) -> usize {
    key.len() + value.as_ref().map_or(0, Vec::len)
}

async fn send(out: &mut Writer, feed: Feed) -> io::Result<()> {
    out.send(&Some(feed), &[]).await
}

async fn send_pages(out: &mut Writer, entries: Vec<Entry>) -> io::Result<()> {
    let mut entries = entries.into_iter();
    while entries.len() > 0 {
        let mut bytes = 0;
        let page = std::iter::from_fn(|| {
            let entry = (bytes < PAGE_BYTES).then(|| entries.next())??;
            bytes += size_bytes(&entry);
            Some(entry)
        });
        send(out, Feed::Page(page.collect())).await?;
    }
    Ok(())
}

fn report(error: &io::Error) {
    tracing::error!("the catalog cannot be read for another set: {error}");
}

impl Broker {
    /// Goes on until the link fails.
    pub(super) async fn feed_catalog(&self, mut cursor: Option<Cursor>, out: &mut Writer) -> io::Result<()> {
        let epochs = self.store.lock().machine().catalog.epochs().all();
        let own = epochs.last().expect("a master has begun its epoch");
        let cursor_at =
            |snapshot: &Snapshot| Cursor { offset: snapshot.queue.end(), epoch: own.epoch, epoch_id: own.id };
        if let Some(cursor) = cursor {
            // The copier knows of a later master.
            if cursor.epoch > own.epoch {
                return out.send(&None::<Feed>, &[]).await;
            }
            let Snapshot { log, queue } = Snapshot::of(self);
            let end = Self::off_runtime(move || search::end_of_epoch(&log, &queue, cursor.epoch)).await;
            let is_known = epochs.iter().any(|it| (it.epoch, it.id) == (cursor.epoch, cursor.epoch_id));
            let has_leapt = epochs
                .windows(2)
                .any(|pair| pair[1].epoch > cursor.epoch && pair[1].epoch.0 - pair[0].epoch.0 >= EPOCH_LEAP);
            if !is_known || has_leapt || end.map_err(io::Error::other).inspect_err(report)? < cursor.offset {
                let snapshot = Snapshot::of(self);
                let next = cursor_at(&snapshot);
                send_pages(out, Self::off_runtime(move || snapshot.whole()).await.inspect_err(report)?)
                    .await?;
                return send(out, Feed::Diverged(next)).await;
            }
        }
        loop {
            let news = CatalogMark(cursor.map_or(Offset(0), |cursor| cursor.offset).next());
            while timeout(HEARTBEAT, self.catalog_reached(news)).await.is_err() {
                send(out, Feed::Heartbeat).await?;
            }
            let snapshot = Snapshot::of(self);
            let next = cursor_at(&snapshot);
            let (entries, is_whole) =
                Self::off_runtime(move || snapshot.since(cursor)).await.inspect_err(report)?;
            send_pages(out, entries).await?;
            send(out, Feed::End { cursor: next, is_whole }).await?;
            cursor = Some(next);
        }
    }
}
