//! Counts that follow the members, so that no request has to visit them all.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::Protocol;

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

/// Each member votes for its favourite among the protocols that all offer. A tie goes to the first name, so that it
/// does not depend on the order of the members. `offers` counts the names in their `lists`.
pub(super) fn elect_protocol<'a>(
    offers: &Tally<Arc<str>>,
    lists: impl ExactSizeIterator<Item = &'a [Protocol]>,
) -> Option<Arc<str>> {
    let (members, mut votes) = (lists.len(), Tally::default());
    for favourite in lists.filter_map(|list| list.iter().find(|it| offers.count(&it.name) == members)) {
        votes.add(&&favourite.name);
    }
    votes.iter().max_by_key(|&(name, count)| (count, Reverse(name))).map(|(&name, _)| name.clone())
}
