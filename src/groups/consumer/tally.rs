//! Counts that follow the members, so that no request has to visit them all.
//!
//! They only add and subtract, so records may come in any order, even one in which two members seem for a moment
//! to hold the same partition.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;
use uuid::Uuid;

use crate::groups::Partitions;
use crate::groups::partitions::Run;

/// Holds no key with a count of zero.
pub(super) struct Tally<K>(HashMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Tally(HashMap::default())
    }
}

impl<K: Clone + Eq + Hash> Tally<K> {
    /// Whether the key is new.
    pub fn add(&mut self, key: &K) -> bool {
        let count = self.0.entry(key.clone()).or_default();
        *count += 1;
        *count == 1
    }

    /// Whether the key is gone.
    pub fn subtract(&mut self, key: &K) -> bool {
        match self.0.get_mut(key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => return self.0.remove(key).is_some(),
        }
        false
    }

    pub fn count<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// The tally's own copy of the key, if it has one.
    pub fn shared(&self, key: K) -> K {
        self.0.get_key_value(&key).map_or(key, |(own, _)| own.clone())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, usize)> {
        self.0.iter().map(|(key, count)| (key, *count))
    }
}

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
