//! Recording a member's terms, whichever protocol it stated them in.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Consumer, Holding, Refusal, Step, Terms, keys_of_member};
use crate::groups::record::Key;
use crate::groups::{Identity, MAX_GROUP_BYTES};

/// Every new topic is run through each pattern.
const MAX_PATTERNS: usize = 1000;

#[derive(Default)]
pub(super) struct Enrolment {
    /// The group's epoch has moved.
    pub has_advanced: bool,
    pub has_resubscribed: bool,
}

pub(super) fn full(limit: String) -> Refusal {
    Refusal::new(ResponseError::GroupMaxSizeReached, format!("The group has reached its limit of {limit}."))
}

pub(super) fn too_large() -> Refusal {
    full(format!("{} MiB of subscriptions", MAX_GROUP_BYTES >> 20))
}

/// What the group's id takes in the keys of so many members, which one unit may have to write.
pub(super) fn key_bytes(group: &str, members: usize) -> usize {
    members * keys_of_member("").len() * group.len()
}

impl Consumer {
    pub(super) fn size_bytes(&self) -> usize {
        self.members.size_bytes + self.matches_bytes + key_bytes(&self.id, self.members.len())
    }

    pub(super) fn check_room(&self, identity: Identity<'_>, step: &Step<'_>) -> Result<(), Refusal> {
        let max_size = step.settings.consumer.max_size;
        let has_seat =
            self.members.of_instance(identity.instance_id).or(self.members.get(identity.member_id)).is_some();
        if has_seat {
            Ok(())
        } else if self.members.len() >= max_size {
            Err(full(format!("{max_size} members")))
        } else if step.timers.sessions() >= step.settings.max_members {
            Err(Refusal::new(ResponseError::GroupMaxSizeReached, "The broker has reached max.group.members."))
        } else {
            Ok(())
        }
    }

    /// With `takes_over`, the member inherits the place of whoever has its instance id.
    pub(super) fn enrol(
        &mut self,
        id: &Arc<str>,
        terms: Terms,
        takes_over: bool,
        step: &mut Step<'_>,
    ) -> Result<Enrolment, Refusal> {
        let predecessor = self.members.of_instance(terms.instance_id.as_deref()).filter(|_| takes_over);
        let nothing = Terms::default();
        let old = predecessor.or(self.members.get(id)).map_or(&nothing, |member| &member.terms);
        if predecessor.is_none() && self.members.get(id).is_some() && terms == *old {
            return Ok(Enrolment::default());
        }
        self.check_size(old, &terms)?;
        let has_new_pattern = terms.pattern != old.pattern;
        let has_resubscribed = has_new_pattern || terms.topics != old.topics;
        // A pattern that has yet to be searched for moves the epoch when its topics are known.
        let mut advances = terms.topics != old.topics
            || has_new_pattern && (!old.pattern.is_empty() || self.matches.contains_key(&terms.pattern))
            || self.assignor(None, step.settings) != self.assignor(Some((old, &terms)), step.settings);

        // The id may be that of a second member, whose partitions then need a new owner.
        let displaced = self.members.get(id).filter(|_| predecessor.is_some_and(|old| old.id != *id));
        let given_up = [&old.pattern, &displaced.map_or(&nothing, |member| &member.terms).pattern];

        if let Some(predecessor) = predecessor {
            advances |= displaced.is_some();
            step.records.extend(keys_of_member(&predecessor.id).map(|key| key.tombstone(&self.id)));
            self.write(Key::Terms(id), &terms, step);
            self.write(Key::Target(id), &predecessor.target, step);
            let holding = Holding { epoch: 0, previous_epoch: 0, ..predecessor.holding.clone() };
            self.write(Key::Holding(id), &holding, step);
        } else {
            self.write(Key::Terms(id), &terms, step);
        }
        for pattern in given_up.into_iter().filter(|&pattern| *pattern != terms.pattern) {
            if self.members.patterns.count(pattern) == given_up.iter().filter(|&&it| it == pattern).count() {
                step.records.push(Key::Matches(pattern).tombstone(&self.id));
            }
        }
        if old.classic.is_some() != terms.classic.is_some()
            && let Some(watch) = self.members.watch(id)
        {
            watch.cancel(step.timers);
        }
        if advances {
            self.advance(step);
        }
        Ok(Enrolment { has_advanced: advances, has_resubscribed })
    }

    fn check_size(&self, old: &Terms, new: &Terms) -> Result<(), Refusal> {
        if self.size_bytes() + self.members.growth_bytes(new) > MAX_GROUP_BYTES + old.size_bytes() {
            return Err(too_large());
        }
        let patterns = &self.members.patterns;
        if !new.pattern.is_empty()
            && patterns.count(&new.pattern) == 0
            && patterns.iter().len() >= MAX_PATTERNS
        {
            return Err(full(format!("{MAX_PATTERNS} different patterns")));
        }
        Ok(())
    }
}
