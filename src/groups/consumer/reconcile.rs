//! Bringing one member's holding to its target: it first gives up what it loses, then gets what is free.

use super::member::Member;
use super::{Consumer, Holding, Progress, Step};
use crate::groups::Partitions;
use crate::groups::record::Key;
use crate::groups::timers::{Event, Timers};

impl Consumer {
    /// Takes the member one step on, given what it says it owns. Returns whether its assignment changed.
    pub(super) fn reconcile(
        &mut self,
        id: &str,
        has_resubscribed: bool,
        owned: Option<&Partitions>,
        step: &mut Step<'_>,
    ) -> bool {
        let member = self.member(id);
        let holding = &member.holding;
        let in_subscription = |partitions: &Partitions| {
            partitions
                .in_topics(|topic| step.topics.name(topic).is_some_and(|name| self.subscribes(member, name)))
        };
        let stays = holding.has_reached(self.assignment_epoch())
            || holding.progress == Progress::Revoking && may_own(owned, &holding.revoking);
        let next = match stays {
            true if has_resubscribed => trim(holding, &in_subscription(&holding.assigned), owned),
            true => return false,
            false => self.approach(member, &in_subscription(&member.target), owned),
        };
        if next == *holding {
            return false;
        }
        self.write(Key::Holding(id), &next, step);
        let has_changed = next.assigned != holding.assigned;
        // A classic member's deadlines follow its joins and syncs.
        if member.terms.classic.is_none() {
            self.watch_revocation(id, next.progress, step.now.steady_ms, step.timers);
        }
        has_changed
    }

    fn approach(&self, member: &Member, target: &Partitions, owned: Option<&Partitions>) -> Holding {
        let (holding, previous_epoch) = (&member.holding, member.holding.epoch);
        let (kept, lost) = holding.assigned.split(target);
        if !lost.is_empty() && may_own(owned, &lost) {
            let progress = Progress::Revoking;
            return Holding {
                epoch: holding.epoch,
                previous_epoch,
                progress,
                assigned: kept,
                revoking: lost,
            };
        }
        let (given_back, wanted) = target.without(&kept).split(&holding.revoking);
        let free = self.members.held.free_among(&wanted);
        let epoch = self.assignment_epoch();
        Holding {
            epoch,
            previous_epoch,
            progress: if free == wanted { Progress::Stable } else { Progress::Awaiting },
            assigned: kept.union(&free.union(&given_back).with_epoch(epoch)),
            revoking: Partitions::default(),
        }
    }

    /// Whether something in the member's target is still held by another.
    pub(super) fn is_kept_waiting(&self, member: &Member) -> bool {
        let wanted = member.target.without(&member.holding.assigned);
        self.members.held.free_among(&wanted) != wanted
    }

    pub(super) fn watch_revocation(
        &mut self,
        id: &str,
        progress: Progress,
        now_ms: i64,
        timers: &mut Timers,
    ) {
        let member = self.member(id);
        let (deadline_ms, event) =
            (now_ms + i64::from(member.terms.rebalance_timeout_ms), Event::Overdue(member.id.clone()));
        let Some(watch) = self.members.watch(id) else { return };
        match progress {
            Progress::Revoking => timers.set(&mut watch.rebalance, deadline_ms, &self.id, event),
            Progress::Stable | Progress::Awaiting => timers.cancel(&mut watch.rebalance),
        }
    }
}

/// A member that does not say what it owns still owns what it did.
fn may_own(owned: Option<&Partitions>, partitions: &Partitions) -> bool {
    owned.is_none_or(|owned| owned.overlaps(partitions))
}

/// Takes away what a member no longer subscribes to, without waiting for a new target.
fn trim(holding: &Holding, subscribed: &Partitions, owned: Option<&Partitions>) -> Holding {
    let (assigned, lost) = holding.assigned.split(subscribed);
    if lost.is_empty() {
        return holding.clone();
    }
    let next = Holding { previous_epoch: holding.epoch, assigned, ..holding.clone() };
    let revoking = holding.revoking.union(&lost);
    if may_own(owned, &revoking) { Holding { progress: Progress::Revoking, revoking, ..next } } else { next }
}
