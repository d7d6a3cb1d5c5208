//! Which partitions the members hold.
//!
//! It only adds and subtracts, so records may come in any order, even one in which two members seem for a moment
//! to hold the same partition.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use uuid::Uuid;

use crate::groups::Partitions;
use crate::groups::partitions::Run;

/// The runs that members hold, by topic, start and end.
#[derive(Default)]
pub(super) struct Held(BTreeMap<(Uuid, i32, i32), u32>);

impl Held {
    pub fn add(&mut self, partitions: &Partitions) {
        for run in partitions.runs() {
            *self.0.entry((run.topic, run.start, run.end)).or_default() += 1;
        }
    }

    pub fn subtract(&mut self, partitions: &Partitions) {
        for run in partitions.runs() {
            match self.0.entry((run.topic, run.start, run.end)) {
                Entry::Occupied(mut count) if *count.get() > 1 => *count.get_mut() -= 1,
                Entry::Occupied(count) => drop(count.remove()),
                Entry::Vacant(_) => {}
            }
        }
    }

    /// Those of the partitions that nobody holds.
    pub fn free_among(&self, partitions: &Partitions) -> Partitions {
        let mut free = Vec::new();
        for run @ Run { topic, start, end, .. } in partitions.runs() {
            let before = self.0.range((topic, 0, 0)..(topic, start, 0)).next_back();
            let within = self.0.range((topic, start, 0)..(topic, end, 0));
            let covers = before.into_iter().chain(within).map(|(&(_, start, end), _)| start..end);
            run.cut(covers, |piece, is_held| free.extend((!is_held).then_some(piece)));
        }
        Partitions::from_iter(free)
    }
}
