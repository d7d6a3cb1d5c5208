//! The changes that a crash may still undo, and how many of them it may not.

use std::collections::VecDeque;

use trunkline::unstable::settings::FlushMode;
use trunkline::unstable::store::{Position, QueueId};

use super::expected::{Change, Model};

#[derive(Clone, Default)]
pub struct History {
    /// What must survive a power cut.
    durable: Model,
    /// The changes since, each with the position that its acknowledgement waits for.
    changes: VecDeque<(Change, Position)>,
    /// How many of those have been acknowledged, and so must survive a kill.
    acknowledged: usize,
    pub latest: Model,
}

impl History {
    pub fn starting_at(model: Model) -> History {
        History { durable: model.clone(), latest: model, ..History::default() }
    }

    pub fn push(&mut self, change: Change, after: Position) {
        self.latest.apply(&change);
        self.changes.push_back((change, after));
    }

    /// Notes the acknowledgements that the broker would have sent by now.
    pub fn acknowledge(&mut self, flush: FlushMode, is_committed: impl Fn(Position) -> bool) {
        while let Some((change, _)) =
            self.changes.get(self.acknowledged).filter(|(_, after)| is_committed(*after))
        {
            self.acknowledged += 1;
            if flush == FlushMode::Sync || change.is_always_synced() {
                self.synced();
            }
        }
    }

    /// All that is acknowledged is on disk.
    pub fn synced(&mut self) {
        for (change, _) in self.changes.drain(..std::mem::take(&mut self.acknowledged)) {
            self.durable.apply(&change);
        }
    }

    /// The page cache is gone. Returns how many acknowledged changes were in it.
    pub fn lose_power(&mut self) -> usize {
        std::mem::take(&mut self.acknowledged)
    }

    pub fn unacknowledged(&self) -> impl Iterator<Item = &Change> {
        self.changes.range(self.acknowledged..).map(|(change, _)| change)
    }

    /// The end of what consumers may see.
    pub fn committed_end(&self, id: QueueId) -> i64 {
        let first_hidden = self.unacknowledged().find_map(|change| match change {
            Change::Append { queue, batch } if *queue == id => Some(batch.base),
            Change::Mark { markers } => markers.iter().find(|(queue, _)| *queue == id).map(|(_, it)| it.base),
            _ => None,
        });
        first_hidden.unwrap_or_else(|| self.latest.queues[&id].end())
    }

    /// The least that a recovery may find.
    pub fn acknowledged(&self) -> Model {
        let mut model = self.durable.clone();
        self.changes.range(..self.acknowledged).for_each(|(change, _)| model.apply(change));
        model
    }
}
