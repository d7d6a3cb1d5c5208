//! What groups need to know of the catalog, and how they learn that it changed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use crate::settings::GroupConfig;

/// A group that has missed more changes than this looks at all of its topics again.
const KEPT_CHANGES: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicShape {
    pub id: Uuid,
    pub partitions: i32,
}

pub trait Topics {
    fn shape(&self, name: &str) -> Option<TopicShape>;
    fn name(&self, id: Uuid) -> Option<&Arc<str>>;
    fn count(&self) -> usize;
    /// The names in these places of a list in which a topic only ever moves towards the front.
    fn names(&self, places: Range<usize>) -> Vec<&Arc<str>>;
    fn config_of_group(&self, group: &str) -> GroupConfig;
}

/// The names of the topics that were lately created, grown or deleted. A group catches up at its next
/// heartbeat, so a change costs nothing per group, and a heartbeat nothing per topic.
#[derive(Default)]
pub struct Changes {
    latest: VecDeque<Arc<str>>,
    count: u64,
}

impl Changes {
    pub fn push(&mut self, name: Arc<str>) {
        if self.latest.len() == KEPT_CHANGES {
            self.latest.pop_front();
        }
        self.latest.push_back(name);
        self.count += 1;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Those after the first `seen`, unless some are forgotten.
    pub fn since(&self, seen: u64) -> Option<impl Iterator<Item = &Arc<str>>> {
        let first = self.latest.len().checked_sub(usize::try_from(self.count - seen).ok()?)?;
        Some(self.latest.range(first..))
    }
}
