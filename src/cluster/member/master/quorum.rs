//! How far a master may commit, and how it brings its roster to what is wanted.
//!
//! An election goes by the roster that the controller has recorded, so a commit must satisfy every roster that it may
//! have. A change is first a **draft**, which commits already obey and which can be withdrawn. Once its quorum holds all
//! that was committed, it is **proposed**, and binds until the controller is seen to have granted it.

use std::collections::BTreeMap;

use super::feed::Feed;
use crate::cluster::{MemberId, Members, Roster, Rules};
use crate::settings::Ack;
use crate::store::Position;

pub(super) type Feeds = BTreeMap<MemberId, Feed>;

pub(super) struct Quorum {
    master: MemberId,
    /// The end of the record that starts the epoch. A later election may prefer a log with a later last epoch to a
    /// longer one, so what was inherited is safe only on replicas that hold this too.
    start: Position,
    pub roster: Roster,
    change: Option<Change>,
}

enum Change {
    Draft(Roster),
    Proposed(Roster),
}

impl Quorum {
    pub fn new(master: MemberId, start: Position, roster: Roster) -> Self {
        Self { master, start, roster, change: None }
    }

    pub fn proposal(&self) -> Option<&Roster> {
        if let Some(Change::Proposed(roster)) = &self.change { Some(roster) } else { None }
    }

    pub fn has_draft(&self) -> bool {
        matches!(self.change, Some(Change::Draft(_)))
    }

    /// Takes the roster that is recorded for this epoch.
    pub fn learn(&mut self, recorded: &Roster) {
        if recorded.version > self.roster.version {
            (self.roster, self.change) = (recorded.clone(), None);
        }
    }

    fn held(&self, feeds: &Feeds, member: MemberId) -> Position {
        if member == self.master {
            Position(u64::MAX)
        } else {
            feeds.get(&member).map_or(Position(0), |it| it.held)
        }
    }

    pub fn limit(&self, feeds: &Feeds) -> Position {
        let changed = self.change.as_ref().map(|(Change::Draft(roster) | Change::Proposed(roster))| roster);
        let ends =
            changed.into_iter().chain([&self.roster]).map(|it| it.held_up_to(|it| self.held(feeds, it)));
        ends.min().filter(|end| *end >= self.start).unwrap_or(Position(0))
    }

    /// The master, and the replicas that keep up with it.
    pub fn keeping(&self, feeds: &Feeds) -> Members {
        feeds.iter().filter(|(_, feed)| feed.keeps_up).map(|(id, _)| *id).chain([self.master]).collect()
    }

    /// Whether a roster that binds needs a copy on some other member than these.
    pub fn awaits_other_than(&self, members: &Members) -> bool {
        let mut binding = self.proposal().into_iter().chain([&self.roster]);
        binding.any(|it| it.rules.ack == Ack::InSync && !it.in_sync.is_subset(members))
    }

    /// Drafts the next change, or withdraws a draft that is no longer called for.
    pub fn draft(&mut self, feeds: &Feeds, wanted: &Members, rules: Rules) {
        if self.proposal().is_none() {
            let keeping = self.keeping(feeds);
            let with = |members, rules| {
                let mut roster =
                    Roster { version: self.roster.version + 1, rules, members, in_sync: Members::new() };
                roster.in_sync = self.in_sync_of(&roster, &keeping, feeds);
                roster
            };
            let next = Some(with(self.next_members(feeds, wanted, &keeping), rules))
                .filter(|next| next.can_commit_with(&keeping) || !self.roster.can_commit_with(&keeping))
                .unwrap_or_else(|| with(self.roster.members.clone(), self.roster.rules));
            let is_change = next != Roster { version: next.version, ..self.roster.clone() };
            self.change = is_change.then_some(Change::Draft(next));
        }
    }

    /// Proposes the draft if it is ripe. `committed` must have been read after the store was given [`Self::limit`].
    pub fn propose(&mut self, feeds: &Feeds, committed: Position) {
        if let Some(Change::Draft(draft)) = &self.change
            && draft.held_up_to(|it| self.held(feeds, it)) >= committed.max(self.start)
        {
            self.change = Some(Change::Proposed(draft.clone()));
        }
    }

    /// One node at a time. Newcomers go first, so that a set in which a node is replaced never gets smaller.
    fn next_members(&self, feeds: &Feeds, wanted: &Members, keeping: &Members) -> Members {
        let mut members = self.roster.members.clone();
        if let Some(&newcomer) = wanted.difference(&self.roster.members).find(|it| keeping.contains(it)) {
            members.retain(|it| it.node != newcomer.node);
            members.insert(newcomer);
        } else if members.len() > wanted.len() {
            let unwanted = self.roster.members.difference(wanted).filter(|it| **it != self.master);
            unwanted.min_by_key(|it| self.held(feeds, **it)).inspect(|it| _ = members.remove(it));
        }
        members
    }

    fn in_sync_of(&self, roster: &Roster, keeping: &Members, feeds: &Feeds) -> Members {
        let mut in_sync = &roster.members & keeping;
        if roster.rules.ack == Ack::InSync {
            let mut others: Vec<_> = roster.members.difference(keeping).copied().collect();
            others.sort_by_key(|it| (self.roster.in_sync.contains(it), self.held(feeds, *it)));
            let missing = roster.quorum_size().saturating_sub(in_sync.len());
            in_sync.extend(others.into_iter().rev().take(missing));
        }
        in_sync
    }
}
