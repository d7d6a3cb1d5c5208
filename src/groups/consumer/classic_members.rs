//! Members that speak the classic protocol inside a consumer group, as during a rolling upgrade.
//!
//! Such a member is never the leader, and its generation is its member epoch. A join takes it one step towards
//! its target, a sync fetches its assignment, and a heartbeat tells it to join when there is a step to take.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;

use super::enrol::Enrolment;
use super::member::Member;
use super::{ClassicTerms, Consumer, Progress, Step, Terms};
use crate::groups::embedded::{self, CONSUMER_PROTOCOL};
use crate::groups::timers::Event;
use crate::groups::{Assigned, Caller, Identity, Join, JoinRefused, Joined, Partitions, Sync, Visit};

struct Admission {
    enrolment: Enrolment,
    owned: Partitions,
    /// It replaces the last member that spoke the consumer protocol.
    ends_migration: bool,
}

impl Visit<'_> {
    pub(in crate::groups) fn join_consumer_group(&mut self, join: Join) -> Result<Joined, JoinRefused> {
        let id: Arc<str> = match &*join.member_id {
            "" => URL_SAFE_NO_PAD.encode(join.nonce).into(),
            _ => join.member_id.clone(),
        };
        let epoch_before = self.step(|group, _| group.stamp().epoch);
        let Admission { enrolment, owned, ends_migration } =
            self.step(|group, step| group.admit_classic(&id, &join, step)).map_err(|error| {
                let tells_id = error == ResponseError::MemberIdRequired;
                JoinRefused { error, member_id: if tells_id { id.clone() } else { Arc::default() } }
            })?;
        self.follow_topics(enrolment.has_advanced);
        if !ends_migration {
            self.step(Consumer::assign);
        }
        let is_behind = self.step(|group, _| group.assignment_epoch() < group.stamp().epoch);
        if !(ends_migration && is_behind) {
            self.step(|group, step| group.reconcile(&id, enrolment.has_resubscribed, Some(&owned), step));
        }
        let generation = self.step(|group, step| group.await_sync(&id, step));
        if ends_migration {
            self.downgrade(&[], epoch_before, is_behind);
        }
        Ok(Joined {
            generation,
            protocol_type: join.protocol_type,
            protocol: join.protocols[0].name.clone(),
            leader: Arc::default(),
            member_id: id,
            members: Vec::new(),
            skip_assignment: false,
        })
    }

    pub(in crate::groups) fn heartbeat_in_consumer_group(
        &mut self,
        caller: Caller<'_>,
    ) -> Result<(), ResponseError> {
        self.step(|group, _| group.authenticate(caller).map(drop))?;
        // A group that may not be downgraded can be left with no other heartbeats to keep its targets up to date.
        if self.step(|group, _| group.members.classic_count == group.members.len()) {
            self.follow_topics(false);
            self.step(Consumer::assign);
        }
        self.step(|group, step| group.classic_heartbeat(caller.identity.member_id, step))
    }

    /// LeaveGroup removes members of either protocol, since administrators use it too.
    pub(in crate::groups) fn leave_consumer_group(
        &mut self,
        leavers: &[Identity<'_>],
    ) -> Vec<Result<(), ResponseError>> {
        let found: Vec<_> = self.step(|group, _| {
            let find = |&leaver: &Identity<'_>| match leaver {
                Identity { member_id: "", instance_id } => {
                    group.members.of_instance(instance_id).ok_or(ResponseError::UnknownMemberId)
                }
                _ => group.members.identify(leaver),
            };
            leavers.iter().map(find).map(|member| member.map(|member| member.id.clone())).collect()
        });
        let mut ids: Vec<_> = found.iter().flatten().cloned().collect();
        ids.sort();
        ids.dedup();
        self.remove_members(&ids);
        found.into_iter().map(|outcome| outcome.map(drop)).collect()
    }
}

impl Consumer {
    fn admit_classic(
        &mut self,
        id: &Arc<str>,
        join: &Join,
        step: &mut Step<'_>,
    ) -> Result<Admission, ResponseError> {
        let identity = Identity { member_id: id, instance_id: join.instance_id.as_deref() };
        if !step.settings.consumer.can_upgrade && !step.settings.consumer.can_downgrade {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        self.check_room(identity, step).map_err(|refusal| refusal.error)?;
        let members = &self.members;
        if &*join.protocol_type != CONSUMER_PROTOCOL
            || !join
                .protocols
                .iter()
                .any(|protocol| members.offers.count(&protocol.name) == members.classic_count)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if join.names_hidden_topic {
            return Err(ResponseError::TopicAuthorizationFailed);
        }
        let is_first = join.member_id.is_empty();
        let known = match identity.instance_id {
            None if is_first && join.can_reserve_id => return Err(ResponseError::MemberIdRequired),
            None => members.get(id),
            Some(_) if is_first => members.of_instance(identity.instance_id),
            Some(_) => Some(members.identify(identity)?),
        };
        let subscription = embedded::subscription(&join.protocols[0].metadata, step.topics)
            .map_err(|_| ResponseError::InconsistentGroupProtocol)?;
        let ends_migration = identity.instance_id.is_some()
            && known.is_some_and(|old| {
                self.can_downgrade_without(&[old], 0, step.settings) && old.terms.classic.is_none()
            });
        let old = known.map(|member| member.terms.clone()).unwrap_or_default();
        let terms = Terms {
            instance_id: join.instance_id.clone().or(old.instance_id),
            rack_id: subscription.rack.map(Arc::from).or(old.rack_id),
            client_id: join.client_id.clone(),
            client_host: join.client_host.clone(),
            topics: subscription.topics.into_iter().map(Arc::from).collect(),
            pattern: Arc::default(),
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            assignor: old.assignor,
            classic: Some(ClassicTerms {
                session_timeout_ms: join.session_timeout_ms,
                protocols: join.protocols.clone(),
            }),
        };
        let enrolment = self.enrol(id, terms, is_first, step).map_err(|refusal| refusal.error)?;
        Ok(Admission { enrolment, owned: subscription.owned, ends_migration })
    }

    /// The member has joined. Returns its generation.
    fn await_sync(&mut self, id: &Arc<str>, step: &mut Step<'_>) -> i32 {
        self.renew_session(id, step);
        let deadline_ms = step.now.steady_ms + i64::from(self.member(id).terms.rebalance_timeout_ms);
        if let Some(watch) = self.members.watch(id) {
            step.timers.cancel(&mut watch.rebalance);
            step.timers.set(&mut watch.sync, deadline_ms, &self.id, Event::Overdue(id.clone()));
        }
        self.member(id).holding.epoch
    }

    pub fn sync(
        &mut self,
        caller: Caller<'_>,
        sync: &Sync<'_>,
        step: &mut Step<'_>,
    ) -> Result<Assigned, ResponseError> {
        let member = self.authenticate(caller)?;
        let (id, protocol) = (member.id.clone(), &member.terms.protocols()[0]);
        if sync.protocol_type.is_some_and(|name| name != CONSUMER_PROTOCOL)
            || sync.protocol.is_some_and(|name| name != &*protocol.name)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if member.holding.epoch < self.assignment_epoch() && member.holding.progress != Progress::Revoking {
            return Err(self.ask_to_join(&id, step));
        }
        let assigned = Assigned {
            protocol_type: CONSUMER_PROTOCOL.into(),
            protocol: protocol.name.clone(),
            assignment: embedded::encode_assignment(
                &member.holding.assigned,
                &protocol.metadata,
                step.topics,
            )
            .into(),
        };
        self.renew_session(&id, step);
        if let Some(watch) = self.members.watch(&id) {
            step.timers.cancel(&mut watch.sync);
        }
        Ok(assigned)
    }

    fn classic_heartbeat(&mut self, id: &str, step: &mut Step<'_>) -> Result<(), ResponseError> {
        let member = self.member(id);
        let has_a_step_to_take = member.holding.epoch < self.assignment_epoch()
            || match member.holding.progress {
                Progress::Stable => false,
                Progress::Revoking => true,
                Progress::Awaiting => !self.is_kept_waiting(member),
            };
        let id = member.id.clone();
        self.renew_session(&id, step);
        if has_a_step_to_take { Err(self.ask_to_join(&id, step)) } else { Ok(()) }
    }

    fn authenticate(&self, caller: Caller<'_>) -> Result<&Member, ResponseError> {
        let member = self.members.identify(caller.identity)?;
        if member.terms.classic.is_none() {
            return Err(ResponseError::UnknownMemberId);
        }
        (caller.generation == member.holding.epoch).then_some(member).ok_or(ResponseError::IllegalGeneration)
    }

    /// The member's time to join runs from when it is first asked.
    fn ask_to_join(&mut self, id: &Arc<str>, step: &mut Step<'_>) -> ResponseError {
        let deadline_ms = step.now.steady_ms + i64::from(self.member(id).terms.rebalance_timeout_ms);
        if let Some(watch) = self.members.watch(id).filter(|watch| !watch.rebalance.fires_by(deadline_ms)) {
            step.timers.set(&mut watch.rebalance, deadline_ms, &self.id, Event::Overdue(id.clone()));
        }
        ResponseError::RebalanceInProgress
    }
}
