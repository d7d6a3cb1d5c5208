//! What a plan must check of the links between topics.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Plan, Refusal, Usage};
use crate::catalog::links::MAX_LINKS;
use crate::catalog::name::Folded;
use crate::catalog::{Topic, check_topic_name};
use crate::settings::Role;
use crate::store::QueueId;

fn invalid<T>(message: String) -> Result<T, Refusal> {
    Err(Refusal::new(ResponseError::InvalidConfig, message))
}

impl Plan<'_> {
    /// Checks the link that a topic of this name would have, and returns the topic at its other end.
    pub(super) fn check_link(&self, name: &str, role: &Role) -> Result<Option<&Arc<Topic>>, Refusal> {
        let Some(other) = role.link() else { return Ok(None) };
        let key = if role.is_view() { "view.source" } else { "delay.target" };
        check_topic_name(other).or_else(|why| invalid(format!("{key} must name a topic. {why}")))?;
        let onward = std::iter::successors(Some(other), |name| self.topic(name)?.config.role.link());
        let onward: Vec<&str> = onward.take(MAX_LINKS + 1).map(|name| &**name).collect();
        if let Some(last) = onward.iter().position(|other| *other == name) {
            return invalid(format!("{key} would make a cycle: {name} -> {}.", onward[..=last].join(" -> ")));
        }
        if onward.len() + self.delays_before(name, MAX_LINKS) > MAX_LINKS {
            return invalid(format!("At most {MAX_LINKS} views and delay topics may follow one another."));
        }
        let takes_records = |name: &&str| self.topic(name).is_some_and(|topic| !topic.config.role.is_view());
        match self.topic(other) {
            None => invalid(format!("{key} names the topic '{other}', which does not exist.")),
            Some(topic) if topic.is_internal() => {
                invalid(format!("{key} cannot be the internal topic '{other}'."))
            }
            Some(topic) if topic.config.role.is_view() && !role.is_view() => {
                invalid(format!("{key} cannot be '{other}': that is a view, which takes no records."))
            }
            Some(_) if !role.is_view() && !onward.iter().all(takes_records) => invalid(format!(
                "{key} cannot be '{other}': the target of that delay topic is gone, or a view."
            )),
            found => Ok(found),
        }
    }

    /// The most delay topics in a row that lead to a name, up to a limit.
    fn delays_before(&self, name: &str, limit: usize) -> usize {
        let before = self.dependants(name).filter(|topic| limit > 0 && !topic.config.role.is_view());
        before.map(|topic| 1 + self.delays_before(&topic.name, limit - 1)).max().unwrap_or(0)
    }

    /// Returns how many partitions the topic must gain.
    pub(super) fn check_new_role(&self, topic: &Topic, role: &Role) -> Result<u32, Refusal> {
        let (name, old) = (&topic.name, &topic.config.role);
        if (old.link(), old.is_view()) == (role.link(), role.is_view()) {
            return Ok(0);
        }
        match self.check_link(name, role)? {
            _ if old.is_view() => {
                invalid(format!("Topic '{name}' is a view, and its view.source cannot change."))
            }
            _ if topic.is_internal() => {
                invalid(format!("The internal topic '{name}' cannot be linked to another."))
            }
            Some(source) if role.is_view() => self.check_new_view(topic, source),
            None if self.usage_of(topic) == Usage::Pending => invalid(format!(
                "Topic '{name}' has records that are not yet due, so it must keep a delay.target."
            )),
            None if self.usage_of(topic) == Usage::Unknown => invalid(format!(
                "Topic '{name}' has partitions on other replica sets than the first, which may hold records that \
                 are not yet due. So it must keep a delay.target."
            )),
            _ => self.check_place(topic, role).map(|()| 0),
        }
    }

    /// `kafka-topics.sh` refuses configs that it does not know, so its users make a view in two steps.
    fn check_new_view(&self, topic: &Topic, source: &Topic) -> Result<u32, Refusal> {
        let refuse = |why| invalid(format!("Topic '{}' cannot become a view: {why}.", topic.name));
        match self.usage_of(topic) {
            Usage::Unwritten => {}
            Usage::Unknown => {
                return refuse("it has partitions on other replica sets than the first; create it as one");
            }
            _ => return refuse("it has been written to"),
        }
        if self.dependants(&topic.name).next().is_some() {
            return refuse("a view or a delay topic depends on it");
        }
        let added = u32::try_from(source.partition_count() - topic.partition_count());
        added.or_else(|_| refuse("it has more partitions than its source"))
    }

    fn usage_of(&self, topic: &Topic) -> Usage {
        let queues = topic.queue_ranges().flat_map(|queues| queues.start.0..queues.end.0);
        queues.map(|id| (self.usage)(QueueId(id))).max().unwrap_or(Usage::Unwritten)
    }

    /// A topic's own pending records do not keep it: to delete it is the order to drop them.
    pub(super) fn check_unneeded(&self, topic: &Topic) -> Result<(), Refusal> {
        let name = &topic.name;
        let refuse = |message| Err(Refusal::new(ResponseError::PolicyViolation, message));
        if let Some(view) = self.dependants(name).find(|it| it.config.role.is_view()) {
            return refuse(format!(
                "Topic '{name}' is the source of the view '{}'. Delete that first.",
                view.name
            ));
        }
        match self.upstream(topic, false).into_iter().find(|it| self.usage_of(it) >= Usage::Pending) {
            Some(delay) if self.usage_of(&delay) == Usage::Unknown => refuse(format!(
                "The delay topic '{}' may hold records for '{name}' on another replica set. Delete that topic first.",
                delay.name
            )),
            Some(delay) => refuse(format!(
                "Records in the delay topic '{}' are still to be delivered to '{name}'. Wait for them, or delete \
                 that topic first.",
                delay.name
            )),
            None => Ok(()),
        }
    }

    /// The views that lead to a topic, or else the delay topics, by any number of links.
    pub(super) fn upstream(&self, topic: &Topic, of_views: bool) -> Vec<Arc<Topic>> {
        let mut found: Vec<Arc<Topic>> = Vec::new();
        let mut next = Some(topic);
        for number in 0.. {
            let Some(reached) = next else { break };
            let direct = self
                .dependants(&reached.name)
                .filter(|it| it.config.role.is_view() == of_views && it.id != topic.id);
            let direct: Vec<_> = direct.cloned().collect();
            found.extend(direct);
            next = found.get(number).map(|it| &**it);
        }
        found
    }

    /// As they will be.
    pub(super) fn dependants<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Topic>> {
        let present =
            self.catalog.dependants(name).filter(|it| !self.changed.contains_key(&Folded(&*it.name)));
        present.chain(
            self.linked.iter().filter(move |it| it.config.role.link().is_some_and(|other| **other == *name)),
        )
    }
}
