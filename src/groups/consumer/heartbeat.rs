//! The one request of the consumer protocol, with which a member joins, reports, learns its partitions and leaves.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::enrol::Enrolment;
use super::member::{AWAY_EPOCH, Member};
use super::{Consumer, Names, Pattern, Step, Terms};
use crate::acl::Rights;
use crate::groups::{Identity, Partitions, Visit};

const JOINING_EPOCH: i32 = 0;
const LEAVING_EPOCH: i32 = -1;

/// A field that is `None` has not changed since the member's last heartbeat.
#[derive(Clone, Default)]
pub struct Heartbeat {
    pub member_id: Arc<str>,
    pub epoch: i32,
    pub instance_id: Option<Arc<str>>,
    pub rack_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub rebalance_timeout_ms: Option<i32>,
    pub topics: Option<Names>,
    pub pattern: Option<Pattern>,
    pub assignor: Option<Arc<str>>,
    pub owned: Option<Partitions>,
    /// Its pattern matches only the topics that these let it describe.
    pub rights: Option<Rights>,
}

/// The reply to a heartbeat.
#[derive(Debug, PartialEq, Eq)]
pub struct Beat {
    pub epoch: i32,
    pub interval_ms: i32,
    /// Left out if the member knows it.
    pub assignment: Option<Partitions>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub error: ResponseError,
    pub message: String,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl Into<String>) -> Refusal {
        Refusal { error, message: message.into() }
    }

    pub(super) fn no_group(message: &str) -> Refusal {
        Refusal::new(ResponseError::GroupIdNotFound, message)
    }

    fn stranger(error: ResponseError) -> Refusal {
        match error {
            ResponseError::FencedInstanceId => {
                Refusal::new(error, "Another member has taken over this instance id.")
            }
            _ => Refusal::new(error, "The group has no such member."),
        }
    }
}

impl Heartbeat {
    pub fn is_joining(&self) -> bool {
        self.epoch == JOINING_EPOCH
    }

    pub(super) fn identity(&self) -> Identity<'_> {
        Identity { member_id: &self.member_id, instance_id: self.instance_id.as_deref() }
    }

    pub(super) fn check_pattern(&self) -> Result<(), Refusal> {
        self.pattern.as_ref().map_or(Ok(()), Pattern::check)
    }

    /// A member sends everything when it joins, and after an error or a lost reply.
    fn is_full(&self) -> bool {
        self.rebalance_timeout_ms.is_some()
            && (self.topics.is_some() || self.pattern.is_some())
            && self.owned.is_some()
    }

    fn restate(&self, old: &Terms) -> Terms {
        Terms {
            instance_id: self.instance_id.clone().or_else(|| old.instance_id.clone()),
            rack_id: self.rack_id.clone().or_else(|| old.rack_id.clone()),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            topics: self.topics.as_ref().unwrap_or(&old.topics).clone(),
            pattern: self.pattern.as_ref().map_or(&old.pattern, Pattern::text).clone(),
            rebalance_timeout_ms: self.rebalance_timeout_ms.unwrap_or(old.rebalance_timeout_ms),
            assignor: self.assignor.clone().or_else(|| old.assignor.clone()),
            classic: None,
        }
    }
}

impl Visit<'_> {
    /// The request's form has been checked, and its strings fit into a record's key.
    pub fn consumer_heartbeat(&mut self, request: &Heartbeat) -> Result<Beat, Refusal> {
        if self.consumer().is_none() {
            if !request.is_joining() || self.ledger.is_taken(self.id) {
                return Err(Refusal::no_group("There is no consumer group of this name."));
            }
            let (id, groups) = (self.id, self.groups());
            if !(groups.has_room_for(id) && groups.has_room_for_member()) {
                let message = "The broker has reached max.groups or max.group.members.";
                return Err(Refusal::new(ResponseError::GroupMaxSizeReached, message));
            }
            self.found_or_upgrade(request)?;
        }
        let id = &request.member_id;
        if let LEAVING_EPOCH | AWAY_EPOCH = request.epoch {
            self.step(|group, _| group.members.identify(request.identity()).map(drop))
                .map_err(Refusal::stranger)?;
            if request.epoch == AWAY_EPOCH {
                self.step(|group, step| group.keep_seat(id, step));
            } else {
                self.remove_members(std::slice::from_ref(id));
            }
            return Ok(Beat { epoch: request.epoch, interval_ms: 0, assignment: None });
        }

        let Enrolment { has_advanced, has_resubscribed } =
            self.step(|group, step| group.admit(request, step))?;
        self.follow_topics(has_advanced);
        self.step(Consumer::assign);
        let has_changed =
            self.step(|group, step| group.reconcile(id, has_resubscribed, request.owned.as_ref(), step));
        Ok(self.step(|group, step| {
            group.search_for(id, request.rights.as_ref(), step);
            group.renew_session(id, step);
            let holding = &group.member(id).holding;
            let configured = step.topics.config_of_group(&group.id).consumer_heartbeat_interval_ms;
            Beat {
                epoch: holding.epoch,
                interval_ms: configured.unwrap_or(step.settings.consumer.heartbeat_interval_ms),
                assignment: (has_changed || request.is_full()).then(|| holding.assigned.clone()),
            }
        }))
    }
}

impl Consumer {
    /// For a member that an earlier step has seen or written.
    pub(super) fn member(&self, id: &str) -> &Member {
        self.members.get(id).expect("the caller has seen the member")
    }

    fn admit(&mut self, request: &Heartbeat, step: &mut Step<'_>) -> Result<Enrolment, Refusal> {
        self.check_room(request.identity(), step)?;
        let known = if request.is_joining() {
            let predecessor = self.members.of_instance(request.instance_id.as_deref());
            if predecessor.is_some_and(|old| old.terms.classic.is_none() && old.holding.epoch != AWAY_EPOCH) {
                let message = "The member that has this instance id has not left yet.";
                return Err(Refusal::new(ResponseError::UnreleasedInstanceId, message));
            }
            predecessor.or(self.members.get(&request.member_id))
        } else {
            let member = self.members.identify(request.identity()).map_err(Refusal::stranger)?;
            check_epoch(member, request)?;
            Some(member)
        };
        request.check_pattern()?;
        let terms = request.restate(known.map_or(&Terms::default(), |member| &member.terms));
        self.enrol(&request.member_id, terms, request.is_joining() && request.instance_id.is_some(), step)
    }
}

fn check_epoch(member: &Member, request: &Heartbeat) -> Result<(), Refusal> {
    let holding = &member.holding;
    let has_missed_a_reply = || {
        request.epoch < holding.epoch
            && request.epoch == holding.previous_epoch
            && request.owned.as_ref().is_some_and(|owned| owned.without(&holding.assigned).is_empty())
    };
    if request.epoch == holding.epoch || has_missed_a_reply() {
        return Ok(());
    }
    let message = format!(
        "The member's epoch is {}, not {}. It must give up its partitions and join again.",
        holding.epoch, request.epoch
    );
    Err(Refusal::new(ResponseError::FencedMemberEpoch, message))
}
