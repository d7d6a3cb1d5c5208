//! How members stay and go: heartbeats keep a session alive; leaving, silence or a missed deadline ends it.

use std::sync::Arc;

use super::member::AWAY_EPOCH;
use super::{Consumer, Holding, Stamp, Step, keys_of_member};
use crate::groups::record::Key;
use crate::groups::tally::Tally;
use crate::groups::timers::{Event, Timers};
use crate::groups::{Partitions, Visit};

impl Visit<'_> {
    pub(in crate::groups) fn expire_in_consumer_group(&mut self, event: Event) {
        match event {
            Event::SessionEnded(id) => {
                if self.step(|group, step| group.is_silent(&id, step)) {
                    tracing::info!(group = self.id, member = &*id, "group member timed out");
                    self.remove_members(&[id]);
                }
            }
            Event::Overdue(id) => {
                tracing::info!(group = self.id, member = &*id, "group member missed its rebalance timeout");
                self.remove_members(&[id]);
            }
            Event::PhaseEnded => {}
        }
    }

    /// Each id is that of a different member. The group may be a classic one afterwards.
    pub(super) fn remove_members(&mut self, ids: &[Arc<str>]) {
        if ids.is_empty() || self.downgrade_without(ids) {
            return;
        }
        self.step(|group, step| group.remove(ids, step));
        self.step(|group, step| group.update_digest(true, step));
    }
}

impl Consumer {
    /// Every session starts again. A timer that fires at once looks up how long it lasts.
    pub fn resume(&mut self, now_ms: i64, timers: &mut Timers) {
        let members: Vec<_> =
            self.members.iter().map(|member| (member.id.clone(), member.holding.clone())).collect();
        for (id, holding) in members {
            if holding.epoch != AWAY_EPOCH {
                self.watch_revocation(&id, holding.progress, now_ms, timers);
            }
            if let Some(watch) = self.members.watch(&id) {
                watch.heard_ms = now_ms;
                timers.set(&mut watch.session, now_ms, &self.id, Event::SessionEnded(id));
            }
        }
        self.restart_searches(timers);
    }

    pub(super) fn renew_session(&mut self, id: &str, step: &mut Step<'_>) {
        self.watch_session(id, step.now.steady_ms, step);
    }

    fn is_silent(&mut self, id: &str, step: &mut Step<'_>) -> bool {
        let Some(watch) = self.members.watch(id) else { return false };
        step.timers.cancel(&mut watch.session);
        let heard_ms = watch.heard_ms;
        self.watch_session(id, heard_ms, step) <= step.now.steady_ms
    }

    /// Returns when the session ends.
    fn watch_session(&mut self, id: &str, heard_ms: i64, step: &mut Step<'_>) -> i64 {
        let member = self.member(id);
        let timeout_ms = (member.terms.classic.as_ref().map(|classic| classic.session_timeout_ms))
            .or_else(|| step.topics.config_of_group(&self.id).consumer_session_timeout_ms)
            .unwrap_or(step.settings.consumer.session_timeout_ms);
        let (ends_ms, event) = (heard_ms + i64::from(timeout_ms), Event::SessionEnded(member.id.clone()));
        if let Some(watch) = self.members.watch(id) {
            watch.heard_ms = heard_ms;
            if !watch.session.fires_by(ends_ms) {
                step.timers.set(&mut watch.session, ends_ms, &self.id, event);
            }
        }
        ends_ms
    }

    /// A static member is away. What it was assigned waits for it until its session ends.
    pub(super) fn keep_seat(&mut self, id: &str, step: &mut Step<'_>) {
        let holding = &self.member(id).holding;
        let assigned = holding.assigned.with_epoch(0);
        let away =
            Holding { epoch: AWAY_EPOCH, assigned, revoking: Partitions::default(), ..holding.clone() };
        self.write(Key::Holding(id), &away, step);
        if let Some(watch) = self.members.watch(id) {
            step.timers.cancel(&mut watch.rebalance);
        }
    }

    fn remove(&mut self, ids: &[Arc<str>], step: &mut Step<'_>) {
        let mut patterns = Tally::default();
        for id in ids {
            step.records.extend(keys_of_member(id).map(|key| key.tombstone(&self.id)));
            patterns.add(&self.member(id).terms.pattern);
        }
        let unused =
            patterns.iter().filter(|&(pattern, leavers)| self.members.patterns.count(pattern) == leavers);
        step.records.extend(unused.map(|(pattern, _)| Key::Matches(pattern).tombstone(&self.id)));
        self.advance(step);
        if ids.len() == self.members.len() {
            self.write(
                Key::AssignmentEpoch,
                &Stamp { epoch: self.stamp().epoch.saturating_add(1), mark: 0 },
                step,
            );
        }
    }
}
