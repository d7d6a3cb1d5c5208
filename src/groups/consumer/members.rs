//! The members of a consumer group, with their indexes and tallies.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError;

use super::held::Held;
use super::member::{Holding, Member, Names, Terms, Watch};
use crate::groups::tally::Tally;
use crate::groups::timers::Timers;
use crate::groups::{Identity, Partitions};

/// Only records change a member, through the `set` methods, which keep the rest true.
#[derive(Default)]
pub(super) struct Members {
    by_id: BTreeMap<Arc<str>, Member>,
    id_of_instance: HashMap<Arc<str>, Arc<str>>,
    /// Members mostly have the same list of topics, which is then kept and counted once.
    lists: Tally<Names>,
    /// The topics that members name.
    pub named: Tally<Arc<str>>,
    pub patterns: Tally<Arc<str>>,
    pub assignors: Tally<Arc<str>>,
    /// The protocols of classic members.
    pub offers: Tally<Arc<str>>,
    pub classic_count: usize,
    pub held: Held,
    pub size_bytes: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.by_id.values()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn of_instance(&self, instance_id: Option<&str>) -> Option<&Member> {
        self.get(self.id_of_instance.get(instance_id?)?)
    }

    pub fn identify(&self, identity: Identity<'_>) -> Result<&Member, ResponseError> {
        if identity.instance_id.is_none() {
            return self.get(identity.member_id).ok_or(ResponseError::UnknownMemberId);
        }
        let holder = self.of_instance(identity.instance_id).ok_or(ResponseError::UnknownMemberId)?;
        (&*holder.id == identity.member_id).then_some(holder).ok_or(ResponseError::FencedInstanceId)
    }

    pub fn watch(&mut self, id: &str) -> Option<&mut Watch> {
        self.by_id.get_mut(id).map(|member| &mut member.watch)
    }

    /// What these terms would add to the group, if no member gave up others for them.
    pub fn growth_bytes(&self, terms: &Terms) -> usize {
        terms.size_bytes() + if self.lists.count(&terms.topics) == 0 { terms.topics.size_bytes() } else { 0 }
    }

    pub fn set_terms(&mut self, id: &str, terms: Option<Terms>, timers: &mut Timers) {
        let mut member = self.take(id);
        let old = mem::take(&mut member.terms);
        if mem::replace(&mut member.recorded[0], terms.is_some()) {
            self.subtract(id, &old);
        }
        if let Some(terms) = terms {
            member.terms = Terms { topics: self.lists.shared(terms.topics), ..terms };
            self.add(&member.id, &member.terms);
        }
        self.put_back(member, timers);
    }

    pub fn set_target(&mut self, id: &str, target: Option<Partitions>, timers: &mut Timers) {
        let mut member = self.take(id);
        member.recorded[1] = target.is_some();
        member.target = target.unwrap_or_default();
        self.put_back(member, timers);
    }

    pub fn set_holding(&mut self, id: &str, holding: Option<Holding>, timers: &mut Timers) {
        let mut member = self.take(id);
        member.recorded[2] = holding.is_some();
        let old = mem::replace(&mut member.holding, holding.unwrap_or_default());
        for (old, new) in
            [(&old.assigned, &member.holding.assigned), (&old.revoking, &member.holding.revoking)]
        {
            if old != new {
                self.held.subtract(old);
                self.held.add(new);
            }
        }
        self.put_back(member, timers);
    }

    fn take(&mut self, id: &str) -> Member {
        self.by_id.remove(id).unwrap_or_else(|| Member { id: id.into(), ..Member::default() })
    }

    fn put_back(&mut self, mut member: Member, timers: &mut Timers) {
        if member.recorded.contains(&true) {
            self.by_id.insert(member.id.clone(), member);
        } else {
            member.watch.cancel(timers);
        }
    }

    fn add(&mut self, id: &Arc<str>, terms: &Terms) {
        self.size_bytes += terms.size_bytes() + id.len();
        self.classic_count += usize::from(terms.classic.is_some());
        if self.lists.add(&terms.topics) {
            self.size_bytes += terms.topics.size_bytes();
            terms.topics.iter().for_each(|name| _ = self.named.add(name));
        }
        if !terms.pattern.is_empty() {
            self.patterns.add(&terms.pattern);
        }
        terms.assignor.iter().for_each(|name| _ = self.assignors.add(name));
        terms.protocols().iter().for_each(|protocol| _ = self.offers.add(&protocol.name));
        self.id_of_instance.extend(terms.instance_id.clone().map(|instance_id| (instance_id, id.clone())));
    }

    fn subtract(&mut self, id: &str, terms: &Terms) {
        self.size_bytes -= terms.size_bytes() + id.len();
        self.classic_count -= usize::from(terms.classic.is_some());
        if self.lists.subtract(&terms.topics) {
            self.size_bytes -= terms.topics.size_bytes();
            terms.topics.iter().for_each(|name| _ = self.named.subtract(name));
        }
        self.patterns.subtract(&terms.pattern);
        terms.assignor.iter().for_each(|name| _ = self.assignors.subtract(name));
        terms.protocols().iter().for_each(|protocol| _ = self.offers.subtract(&protocol.name));
        // Compaction may have left a predecessor's tombstone behind its successor's record.
        if let Some(instance_id) = &terms.instance_id
            && self.id_of_instance.get(instance_id).is_some_and(|holder| &**holder == id)
        {
            self.id_of_instance.remove(instance_id);
        }
    }
}
