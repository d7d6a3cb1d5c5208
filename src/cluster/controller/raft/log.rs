//! The vote and the log, as openraft asks for them.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};

use super::{Entry, LogId, StateFile, Types, Vote};

impl RaftLogReader<Types> for StateFile {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        Ok(self.state().entries.values().filter(|it| range.contains(&it.log_id.index)).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state().vote)
    }
}

impl RaftLogStorage<Types> for StateFile {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.state();
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: state.last_log_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.state().vote = Some(*vote);
        self.is_voting.send_replace(true);
        let saved = self.save().await;
        self.is_voting.send_replace(false);
        saved
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        flushed: IOFlushed<Types>,
    ) -> io::Result<()> {
        self.state().entries.extend(entries.into_iter().map(|it| (it.log_id.index, it)));
        self.save_then(|result| flushed.io_completed(result))
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.state().entries.retain(|index, _| last.is_some_and(|last| *index <= last.index));
        self.save().await
    }

    /// It reaches the disk with the next write. Until then, a restart merely finds more entries.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let mut state = self.state();
        state.entries.retain(|index, _| *index > last.index);
        state.purged = Some(last);
        Ok(())
    }
}
