//! Applying committed changes to the view. It lives in memory, and a restart begins from the last snapshot.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use tokio::sync::watch;

use super::{LogId, Snapshot, SnapshotMeta, StateFile, Types};
use crate::cluster::View;

#[derive(Clone)]
pub struct Machine {
    file: StateFile,
    applied: SnapshotMeta,
    view: watch::Sender<Arc<View>>,
}

pub struct Builder {
    file: StateFile,
    snapshot: Snapshot,
}

impl Machine {
    pub fn new(file: StateFile) -> Self {
        let (applied, view) =
            file.state().snapshot.clone().map(|it| (it.meta, it.snapshot)).unwrap_or_default();
        Self { file, applied, view: watch::Sender::new(Arc::new(view)) }
    }

    /// Each is committed, but only a leader's is sure to be the latest.
    pub fn views(&self) -> watch::Receiver<Arc<View>> {
        self.view.subscribe()
    }
}

impl StateFile {
    /// One that was being built while a later one was installed must not replace it.
    async fn save_snapshot(&self, snapshot: &Snapshot) -> io::Result<()> {
        {
            let kept = &mut self.state().snapshot;
            if kept.as_ref().is_none_or(|kept| kept.meta.last_log_id <= snapshot.meta.last_log_id) {
                *kept = Some(snapshot.clone());
            }
        }
        self.save().await
    }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = View;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.file.save_snapshot(&self.snapshot).await.map(|()| self.snapshot.clone())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = View;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            let had_effect = match entry.payload {
                EntryPayload::Blank => true,
                EntryPayload::Normal(change) => {
                    self.view.send_if_modified(|view| Arc::make_mut(view).apply(change))
                }
                EntryPayload::Membership(membership) => {
                    self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership);
                    true
                }
            };
            if let Some(responder) = responder {
                responder.send(had_effect);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        let snapshot = Snapshot { meta: self.applied.clone(), snapshot: View::clone(&self.view.borrow()) };
        Builder { file: self.file.clone(), snapshot }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, view: View) -> io::Result<()> {
        let snapshot = Snapshot { meta: meta.clone(), snapshot: view };
        self.file.save_snapshot(&snapshot).await?;
        self.applied = snapshot.meta;
        self.view.send_replace(Arc::new(snapshot.snapshot));
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.file.state().snapshot.clone())
    }
}
