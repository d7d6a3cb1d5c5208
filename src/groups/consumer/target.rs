//! Keeping the group's epoch in step with its topics, and the members' targets with that epoch.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::member::Member;
use super::{Consumer, FIRST, Names, Stamp, Step, Terms};
use crate::groups::assign::{self, Candidate};
use crate::groups::record::Key;
use crate::groups::{TopicShape, Topics, Visit};
use crate::settings::GroupSettings;

impl Visit<'_> {
    /// Takes in what has happened to topics. One request moves the group's epoch only once.
    pub(super) fn follow_topics(&mut self, has_advanced: bool) {
        self.step(|group, step| {
            let seen = std::mem::replace(&mut group.changes_seen, step.changes.count());
            let changed = step.changes.since(seen);
            group.needs_digest |=
                changed.is_none_or(|mut names| names.any(|name| group.is_subscribed_to(name)));
            group.update_digest(has_advanced, step);
        });
    }
}

impl Consumer {
    pub(super) fn update_digest(&mut self, has_advanced: bool, step: &mut Step<'_>) {
        if !std::mem::take(&mut self.needs_digest) {
            return;
        }
        let (stamp, mark) = (self.stamp(), self.digest(step.topics));
        if mark != stamp.mark {
            let epoch = stamp.epoch.saturating_add((!has_advanced).into());
            self.write(Key::GroupEpoch, &Stamp { epoch, mark }, step);
        }
    }

    /// Sums up the ids and sizes of the subscribed topics. It is stored, so it may never depend on the process.
    fn digest(&self, topics: &dyn Topics) -> i64 {
        let names = self
            .members
            .named
            .iter()
            .map(|(name, _)| name)
            .chain(self.matches.values().flat_map(Names::iter));
        let mix = |bits: u64| (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let digest = shapes(names, topics).into_iter().fold(0, |digest, topic| {
            let (high, low) = topic.id.as_u64_pair();
            mix(mix(mix(digest ^ high) ^ low) ^ topic.partitions as u64)
        });
        digest.cast_signed()
    }

    /// The assignor that most members ask for, counting one member's change of terms.
    pub(super) fn assignor(
        &self,
        change: Option<(&Terms, &Terms)>,
        settings: &GroupSettings,
    ) -> &'static str {
        let votes = |name: &str| {
            let asks = |terms: &Terms| usize::from(terms.assignor.as_deref() == Some(name));
            let (lost, won) = change.map_or((0, 0), |(old, new)| (asks(old), asks(new)));
            self.members.assignors.count(name) + won - lost
        };
        let names = settings.consumer.assignors.iter().copied();
        names.min_by_key(|name| Reverse(votes(name))).expect("the settings name an assignor")
    }

    /// Computes the targets, if they are behind the group and the last ones are old enough.
    pub(super) fn assign(&mut self, step: &mut Step<'_>) {
        let (epoch, last) = (self.stamp().epoch, self.assignment_stamp.unwrap_or(FIRST));
        if last.epoch >= epoch || self.must_wait_after(last.mark, step) {
            return;
        }
        let (mut subscriptions, mut numbers) = (Vec::new(), HashMap::default());
        let mut number_of = |member: &Member| {
            *numbers.entry((member.terms.topics.address(), member.terms.pattern.clone())).or_insert_with(
                || {
                    let matched = self.matches.get(&member.terms.pattern).into_iter().flat_map(Names::iter);
                    subscriptions.push(shapes(member.terms.topics.iter().chain(matched), step.topics));
                    subscriptions.len() - 1
                },
            )
        };
        // Static members come first and by instance, so that a restart does not move their ranges.
        let mut members: Vec<&Member> = self.members.iter().collect();
        members.sort_by_key(|member| (member.terms.instance_id.is_none(), &member.terms.instance_id));
        let candidates: Vec<_> = members
            .iter()
            .map(|member| Candidate { subscription: number_of(member), target: &member.target })
            .collect();
        let targets = match self.assignor(None, step.settings) {
            "range" => assign::range(&subscriptions, &candidates),
            _ => assign::uniform(&subscriptions, &candidates),
        };
        for (member, target) in
            members.into_iter().zip(targets).filter(|(member, target)| member.target != *target)
        {
            self.write(Key::Target(&member.id), &target, step);
        }
        self.write(Key::AssignmentEpoch, &Stamp { epoch, mark: step.now.wall_ms }, step);
        tracing::info!(group = &*self.id, epoch, members = self.members.len(), "group assigned");
    }

    fn must_wait_after(&self, assigned_ms: i64, step: &Step<'_>) -> bool {
        let configured = step.topics.config_of_group(&self.id).consumer_assignment_interval_ms;
        let interval_ms = configured.unwrap_or(step.settings.consumer.assignment_interval_ms);
        // A clock that was set back must not hold assignments up.
        (0..interval_ms.into()).contains(&step.now.wall_ms.saturating_sub(assigned_ms))
    }

    pub(super) fn subscribes(&self, member: &Member, topic: &str) -> bool {
        member.terms.topics.contains(topic)
            || self.matches.get(&member.terms.pattern).is_some_and(|names| names.contains(topic))
    }
}

/// Those of the topics that exist, in the order of their ids and each once.
fn shapes<'a>(names: impl Iterator<Item = &'a Arc<str>>, topics: &dyn Topics) -> Vec<TopicShape> {
    let mut shapes: Vec<_> = names.filter_map(|name| topics.shape(name)).collect();
    shapes.sort_unstable();
    shapes.dedup();
    shapes
}
