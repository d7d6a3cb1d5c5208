//! Listing the groups of every kind.

use std::ops::Bound;
use std::sync::Arc;

use crate::broker::{Broker, Pending, State};
use crate::groups::Listing;

/// The lock is held for so many groups at a time.
const SLICE: usize = 1024;

impl Broker {
    /// A group that comes or goes meanwhile may be listed or not.
    pub fn list_groups(&self) -> Pending<Vec<Listing>> {
        let mut all = self.in_slices(|state, first| state.groups.list_from(first).take(SLICE).collect());
        let share = Arc::<str>::from("share");
        let listing = |(group, state)| Listing { group, kind: "share", protocol_type: share.clone(), state };
        all.extend(self.in_slices(|state, first| {
            let is_own =
                |(group, _): &(Arc<str>, _)| self.other_share_coordinator(&state.catalog, group).is_none();
            state.shares.list_from(first).filter(is_own).take(SLICE).map(listing).collect()
        }));
        Pending { value: all, after: self.store.lock().end() }
    }

    fn in_slices(&self, slice: impl Fn(&State, Bound<&str>) -> Vec<Listing>) -> Vec<Listing> {
        let mut all: Vec<Listing> = Vec::new();
        loop {
            let first = all.last().map_or(Bound::Unbounded, |last| Bound::Excluded(&*last.group));
            let more = self.store.lock_then(|log| slice(log.machine(), first));
            let is_last = more.len() < SLICE;
            all.extend(more);
            if is_last {
                return all;
            }
        }
    }

    /// What [`Broker::list_groups`] says of one group, without a look at the others.
    pub fn listing_of(&self, group: &str) -> Pending<Option<Listing>> {
        let log = self.store.lock();
        let State { groups, shares, catalog, .. } = log.machine();
        let classic = groups.describe(group).map(|it| ("classic", it.protocol_type, it.state.name()));
        let consumer = groups.describe_consumers(group).map(|it| ("consumer", "consumer".into(), it.state));
        let share = shares.describe(group).filter(|_| self.other_share_coordinator(catalog, group).is_none());
        let found = classic.or(consumer).or(share.map(|it| ("share", "share".into(), it.state)));
        let listing =
            |(kind, protocol_type, state)| Listing { group: group.into(), kind, protocol_type, state };
        Pending { value: found.map(listing), after: log.end() }
    }
}
