//! Choosing the replica sets of new partitions.
//!
//! A delayed record is delivered within one log. So a delay topic and its target either lie on one set, or have
//! the same partitions on the same sets; then each record goes to the partition of its own number.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Plan, Refusal, Usage};
use crate::catalog::Topic;
use crate::catalog::links::MAX_LINKS;
use crate::catalog::placement::FIRST_SET;
use crate::catalog::topic::QueueRanges;
use crate::settings::Role;
use crate::store::QueueId;

/// Sets, each with how many consecutive partitions it gets.
pub(super) type Runs = Vec<(u32, u32)>;

/// With neighbours on one set joined, so that equal layouts are equal.
fn layout(ranges: &QueueRanges) -> Runs {
    let mut runs = Runs::new();
    for (set, count) in ranges.runs() {
        match runs.last_mut() {
            Some((last, total)) if *last == set => *total += count,
            _ => runs.push((set, count)),
        }
    }
    runs
}

fn only_set(topic: &Topic) -> Option<u32> {
    match layout(&topic.ranges)[..] {
        [(set, _)] => Some(set),
        _ => None,
    }
}

fn can_deliver(from: &[(u32, u32)], to: &[(u32, u32)]) -> bool {
    from == to || matches!((from, to), ([(one, _)], [(other, _)]) if one == other)
}

/// A view's own queues hold nothing.
pub(super) fn of_view(count: u32) -> Runs {
    vec![(FIRST_SET, count)]
}

impl Plan<'_> {
    /// Gives each set as many as any other, and what is left over to those that hold the fewest.
    fn spread(&self, count: u32) -> Runs {
        let mut sets = self.sets.to_vec();
        sets.sort_by_key(|set| (self.load.of(*set), *set));
        let (each, more) = (count / sets.len() as u32, count % sets.len() as u32);
        let shares = sets.into_iter().zip(0..).map(|(set, rank)| (set, each + u32::from(rank < more)));
        let mut runs: Runs = shares.filter(|(_, share)| *share > 0).collect();
        runs.sort_unstable();
        runs
    }

    /// A topic with a delay topic before or after it follows that, in its number of partitions too if need be.
    pub(super) fn place_new(&self, name: &str, role: &Role, count: u32) -> Result<Runs, Refusal> {
        if role.is_view() {
            return Ok(of_view(count));
        }
        let target = role.link().and_then(|target| self.topic(target));
        let runs = match target.or_else(|| self.delays_into(name).next()) {
            None => self.spread(count),
            Some(other) => only_set(other).map_or_else(|| layout(&other.ranges), |set| vec![(set, count)]),
        };
        self.check_deliveries(name, role, &runs).map(|()| runs)
    }

    /// Where a topic's further partitions go, and the delay topics that must get the same.
    pub(super) fn place_more(&self, topic: &Topic, count: u32) -> Result<(Runs, Vec<Arc<Topic>>), Refusal> {
        let onward = std::iter::successors(Some(topic), |it| Some(self.topic(it.config.role.link()?)?));
        let last = onward.take(MAX_LINKS + 1).last().unwrap_or(topic);
        let is_linked = topic.config.role.link().is_some() || self.delays_into(&topic.name).next().is_some();
        match only_set(topic) {
            Some(set) if is_linked => Ok((vec![(set, count)], Vec::new())),
            _ if last.id == topic.id => Ok((self.spread(count), self.upstream(topic, false))),
            _ => {
                let message = format!(
                    "Topic '{}' delivers to '{}', which is on several replica sets, and grows with it.",
                    topic.name, last.name
                );
                Err(Refusal::new(ResponseError::InvalidRequest, message))
            }
        }
    }

    /// Coordinators that have been at work stay where their records are.
    pub(super) fn place_coordinators(&self) -> Runs {
        let (groups, transactions) = (self.catalog.group_queues(), self.catalog.transaction_queues());
        let kinds = [
            (QueueId::FIRST_GROUP, groups),
            (QueueId::FIRST_SHARE, groups),
            (QueueId::FIRST_TRANSACTION, transactions),
        ];
        let mut queues =
            kinds.into_iter().flat_map(|(first, count)| (0..count).map(move |it| first.plus(it.into())));
        if self.sets.len() > 1 && queues.all(|queue| (self.usage)(queue) == Usage::Unwritten) {
            self.spread(groups)
        } else {
            vec![(FIRST_SET, groups)]
        }
    }

    /// Checks that an existing topic lies where its new role needs it.
    pub(super) fn check_place(&self, topic: &Topic, role: &Role) -> Result<(), Refusal> {
        if role.is_view() { Ok(()) } else { self.check_deliveries(&topic.name, role, &layout(&topic.ranges)) }
    }

    fn check_deliveries(&self, name: &str, role: &Role, runs: &[(u32, u32)]) -> Result<(), Refusal> {
        let target = role.link().and_then(|target| self.topic(target));
        let mut others = target.into_iter().chain(self.delays_into(name));
        match others.find(|other| !can_deliver(runs, &layout(&other.ranges))) {
            None => Ok(()),
            Some(other) => Err(Refusal::new(
                ResponseError::InvalidConfig,
                format!(
                    "'{name}' and '{}' are not on the same replica sets, so neither can deliver to the other. A \
                     topic that is created with a delay.target is placed with that.",
                    other.name
                ),
            )),
        }
    }

    fn delays_into<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Topic>> {
        self.dependants(name).filter(|it| !it.config.role.is_view())
    }
}
