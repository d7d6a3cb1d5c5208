//! A member that leads, for one epoch: it ships its log, says how far that is committed, and in the end hands over.

mod feed;
mod quorum;

use self::feed::{Feed, Round};
use self::quorum::{Feeds, Quorum};
use super::letter::{Attempt, Down, Up};
use super::post::Post;
use super::{Host, Result};
use crate::batch::Epoch;
use crate::cluster::{Mastery, MemberId, Node, Roster, Stance};
use crate::store::{Pledge, Position};

pub(super) struct Master {
    pub epoch: Epoch,
    phase: Phase,
    quorum: Quorum,
    feeds: Feeds,
    offer: Down,
    /// How many feeds it has opened.
    opened: u64,
    /// Whom it was asked to hand over to by letter.
    heir: Option<i32>,
    /// How far it had flushed when it was last seen to make progress, or to have none to make.
    flushed: (Position, i64),
    /// When its commits last waited for nobody who has fallen behind.
    unhindered_ms: i64,
    can_commit: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It serves nobody until the log is committed up to the end of the record that starts its epoch.
    Starting(Position),
    Serving,
    /// It takes no new request, and answers those that it has.
    Draining {
        until_ms: i64,
    },
    /// Its log has ended, and its replicas get the rest, so that any of them can win the election.
    Parting {
        end: Position,
        until_ms: i64,
    },
}

impl Master {
    /// Begins the epoch of the member's fence.
    pub fn begin<H: Host>(post: &mut Post<H>, epoch: Epoch, roster: Roster) -> Result<Self> {
        assert_eq!(post.pledge().fence, Some(epoch), "a master has voted in its own election");
        post.store().limit_commits(post.store().committed_position());
        let (ack, quorum_size) = (roster.rules.ack, roster.quorum_size() as u8);
        post.promise(Pledge { ack: Some(ack), quorum_size, ..post.pledge() })?;
        post.host.begin_epoch(epoch)?;
        let start = post.store().lock().end();
        tracing::info!(%epoch, position = %start, "this node leads set {}", post.profile.node.set);
        let mut master = Self {
            epoch,
            phase: Phase::Starting(start),
            quorum: Quorum::new(post.profile.id, start, roster),
            feeds: Feeds::new(),
            offer: Down::Offer { epochs: post.host.epochs(), ack, quorum_size },
            opened: 0,
            heir: None,
            flushed: (start, post.now_ms),
            unhindered_ms: post.now_ms,
            can_commit: true,
        };
        master.follow_view(post);
        Ok(master)
    }

    /// Takes in a new view.
    pub fn follow_view<H: Host>(&mut self, post: &mut Post<H>) {
        let view = post.view.clone();
        let Some(set) = view.sets.get(&post.profile.node.set).filter(|set| set.epoch == self.epoch) else {
            return;
        };
        self.quorum.learn(&set.roster);
        let mut fed = &set.wanted | &set.roster.members;
        fed.retain(|it| *it != post.profile.id && view.knows(*it));
        self.feeds.retain(|id, _| fed.contains(id));
        for id in fed {
            let feed = self.feeds.entry(id).or_insert_with(|| {
                // A node that comes back must not take the new feed's letters for old ones.
                self.opened += 1;
                let attempt = Attempt { epoch: self.epoch, number: self.opened << 32 };
                Feed::new(post, id.node, attempt, set.roster.in_sync.contains(&id))
            });
            if feed.lacks_view(post) {
                feed.send_view(post);
            }
        }
    }

    pub fn take<H: Host>(&mut self, post: &mut Post<H>, from: MemberId, attempt: Attempt, up: Up) {
        if let Some(feed) = self.feeds.get_mut(&from) {
            feed.take(post, attempt, up);
        }
    }

    pub fn lose(&mut self, node: i32) {
        self.feeds.iter_mut().filter(|(id, _)| id.node == node).for_each(|(_, feed)| feed.lose());
    }

    pub fn hand_over_to(&mut self, node: i32) {
        self.heir = self.feeds.iter().any(|(id, feed)| id.node == node && feed.keeps_up).then_some(node);
    }

    /// Commits and ships what it can. Returns when to come again.
    pub fn step<H: Host>(&mut self, post: &mut Post<H>) -> Result<i64> {
        post.store().limit_commits(self.quorum.limit(&self.feeds));
        let spared = self
            .feeds
            .values()
            .map(|feed| feed.wanted)
            .fold(post.store().committed_position(), Position::min);
        post.store().spare_from(spared);
        post.store().pin_from(self.feeds.values().filter_map(Feed::pinned).min());
        let mut round = Round { offer: &self.offer, spared, piece: None };
        self.feeds
            .values_mut()
            .try_fold(i64::MAX, |wake_ms, feed| Ok(wake_ms.min(feed.pump(post, &mut round)?)))
    }

    /// Whether it is waiting for something that the next step may bring.
    pub fn is_in_flux(&self) -> bool {
        self.phase != Phase::Serving || self.quorum.has_draft()
    }

    pub fn is_handing_over(&self) -> bool {
        matches!(self.phase, Phase::Draining { .. } | Phase::Parting { .. })
    }

    /// The slower part of its work. Returns why its epoch is over, if it is.
    pub fn review<H: Host>(&mut self, post: &mut Post<H>, is_leaving: bool) -> Result<Option<&'static str>> {
        for feed in self.feeds.values_mut() {
            feed.review(post);
            if feed.lacks_view(post) && feed.is_in_touch(post) && self.phase == Phase::Serving {
                feed.send_view(post);
            }
        }
        if let Some(set) = post.set() {
            self.quorum.draft(&self.feeds, &set.wanted, post.profile.rules(post.pledge()));
            post.store().limit_commits(self.quorum.limit(&self.feeds));
            self.quorum.propose(&self.feeds, post.store().committed_position());
        }
        self.review_outlook(post);
        if self.is_disk_stalled(post) && post.profile.has_controller() && self.has_heir(post, |_| true) {
            return Ok(Some("its disk has stalled"));
        }
        let (must_end, until_ms) =
            (is_leaving || self.is_replaced(post), post.now_ms + post.profile.session_ms() / 2);
        match self.phase {
            Phase::Starting(_) if is_leaving => self.end_log(post, until_ms),
            Phase::Starting(start) if post.store().is_committed(start) => {
                post.become_current()?;
                self.phase = Phase::Serving;
            }
            Phase::Serving if must_end => self.phase = Phase::Draining { until_ms },
            Phase::Draining { until_ms: last_ms } if post.host.is_drained() || post.now_ms >= last_ms => {
                self.end_log(post, until_ms);
            }
            Phase::Parting { end, until_ms } => {
                let is_shipped = self.feeds.values().all(|feed| !feed.keeps_up || feed.held >= end);
                return Ok((is_shipped || post.now_ms >= until_ms).then_some("it hands over"));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Only the controller can take a member out of the in-sync set, and it may be down.
    fn review_outlook<H: Host>(&mut self, post: &Post<H>) {
        let keeping = self.quorum.keeping(&self.feeds);
        if !self.quorum.awaits_other_than(&keeping) {
            self.unhindered_ms = post.now_ms;
        }
        self.can_commit = self.quorum.roster.can_commit_with(&keeping)
            && post.now_ms - self.unhindered_ms < post.profile.session_ms();
        post.store().set_stalled(!self.can_commit);
    }

    fn end_log<H: Host>(&mut self, post: &mut Post<H>, until_ms: i64) {
        post.host.stop_serving();
        self.phase = Phase::Parting { end: post.store().stop_leading(), until_ms };
    }

    fn is_disk_stalled<H: Host>(&mut self, post: &Post<H>) -> bool {
        let flushed = post.store().flushed_position();
        if flushed > self.flushed.0 || flushed >= post.store().written_position() {
            self.flushed = (flushed, post.now_ms);
        }
        post.now_ms - self.flushed.1 > post.profile.settings.max_lag_ms.max(5 * post.profile.session_ms())
    }

    /// Whether another master is called for, by an operator or by damage to this log, and is ready.
    fn is_replaced<H: Host>(&self, post: &Post<H>) -> bool {
        let Some(set) = post.set() else { return false };
        let named = self.heir.or(set.successor);
        let is_damaged = post.store().needs_copy() && post.profile.has_controller();
        // An heir that is damaged would lose the election to this node, again and again.
        let is_sound = |heir| self.feeds.get(&heir).is_some_and(Feed::is_sound);
        self.has_heir(post, |heir| Some(heir.node) == named)
            || (is_damaged || !set.wanted.contains(&post.profile.id)) && self.has_heir(post, is_sound)
    }

    /// Whether the election that follows its stepping down can be won by another who `will_do`.
    pub fn has_heir<H: Host>(&self, post: &Post<H>, will_do: impl Fn(MemberId) -> bool) -> bool {
        let (keeping, roster) = (self.quorum.keeping(&self.feeds), &self.quorum.roster);
        let is_heir = |it: &MemberId| {
            *it != post.profile.id && will_do(*it) && post.set().is_some_and(|set| set.wanted.contains(it))
        };
        roster.can_commit_with(&keeping) && roster.in_sync.intersection(&keeping).any(is_heir)
    }

    pub fn mastery(&self) -> Option<Mastery> {
        let (keeping, roster) = (self.quorum.keeping(&self.feeds), &self.quorum.roster);
        (self.phase == Phase::Serving).then(|| Mastery {
            epoch: self.epoch,
            in_sync: roster.members.intersection(&keeping).map(|it| it.node).collect(),
            can_commit: self.can_commit,
        })
    }

    pub fn proposal(&self) -> Option<&Roster> {
        self.quorum.proposal()
    }

    /// Each replica that has answered, as it describes itself. A silent one takes no clients.
    pub fn replicas<H: Host>(&self, post: &Post<H>) -> impl Iterator<Item = (i32, Node)> {
        self.feeds.iter().filter_map(|(id, feed)| {
            let node = feed.described.clone()?;
            Some((id.node, Node { is_serving: node.is_serving && feed.is_in_touch(post), ..node }))
        })
    }

    pub fn stance<H: Host>(&self, post: &Post<H>) -> Stance {
        let in_touch = self.feeds.iter().filter(|(_, feed)| feed.is_in_touch(post));
        Stance::Master {
            proposal: self.proposal().cloned(),
            committed: post.store().committed_position(),
            replicas: in_touch.map(|(id, feed)| (id.node, feed.held)).collect(),
        }
    }
}
