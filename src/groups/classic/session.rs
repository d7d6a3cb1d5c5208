//! How members stay and go: heartbeats and commits keep a session alive; leaving or silence ends it.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::members::Member;
use super::{Classic, JoinRefused, Phase};
use crate::groups::timers::Timers;
use crate::groups::{Caller, Identity, Turn};

impl Classic {
    pub fn resume(&mut self, now_ms: i64, timers: &mut Timers) {
        self.members.update_all(|member| member.renew_session(&self.id, now_ms, timers));
    }

    pub fn heartbeat(
        &mut self,
        caller: Caller<'_>,
        now_ms: i64,
        timers: &mut Timers,
    ) -> Result<(), ResponseError> {
        self.renew(caller, now_ms, timers)?;
        if self.is_collecting_joins() { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub fn admit_commit(
        &mut self,
        caller: Caller<'_>,
        now_ms: i64,
        timers: &mut Timers,
    ) -> Result<(), ResponseError> {
        match self.phase {
            // Tools, and consumers that assign partitions themselves, commit from outside the group.
            Phase::Empty if caller.generation < 0 => Ok(()),
            // The member knows the new generation, but not yet which partitions are its own.
            Phase::Syncing => self.authenticate(caller).and(Err(ResponseError::RebalanceInProgress)),
            // That includes the join phase, in which members commit as they give partitions up.
            _ => self.renew(caller, now_ms, timers),
        }
    }

    /// A producer may leave out who its consumer is, and commits in any phase.
    pub fn admit_transactional_commit(&self, caller: Caller<'_>) -> Result<(), ResponseError> {
        if caller.is_anonymous() || self.phase == Phase::Empty && caller.generation < 0 {
            return Ok(());
        }
        self.authenticate(caller).map(drop)
    }

    fn renew(&mut self, caller: Caller<'_>, now_ms: i64, timers: &mut Timers) -> Result<(), ResponseError> {
        self.authenticate(caller)?;
        self.members
            .update(caller.identity.member_id, |member| member.renew_session(&self.id, now_ms, timers));
        Ok(())
    }

    pub fn leave(&mut self, leavers: &[Identity<'_>], turn: &mut Turn<'_>) -> Vec<Result<(), ResponseError>> {
        let outcomes: Vec<_> = leavers.iter().map(|&leaver| self.release(leaver, turn)).collect();
        if outcomes.iter().any(Result::is_ok) {
            self.rebalance(turn);
        }
        outcomes
    }

    fn release(&mut self, leaver: Identity<'_>, turn: &mut Turn<'_>) -> Result<(), ResponseError> {
        if self.cancel_reservation(leaver.member_id, turn) {
            return Ok(());
        }
        let id = match leaver {
            // An administrator removes a static member by its instance id alone.
            Identity { member_id: "", instance_id: Some(instance_id) } => {
                self.members.id_of_instance(instance_id).ok_or(ResponseError::UnknownMemberId)?
            }
            _ => &self.members.identify(leaver)?.id,
        };
        self.expel(&id.clone(), turn);
        Ok(())
    }

    pub(super) fn end_session(&mut self, id: &str, turn: &mut Turn<'_>) {
        if self.cancel_reservation(id, turn) {
            return self.end_joining_if_complete(turn);
        }
        let is_silent = self.members.update(id, |member| {
            turn.timers.cancel(&mut member.session.timer);
            if member.session.ends_ms > turn.now.steady_ms {
                member.end_session_at(&self.id, member.session.ends_ms, turn.timers);
                return false;
            }
            // A member that waits for us cannot heartbeat. Its session starts again with our reply.
            member.is_new || member.parked_join.is_none() && member.parked_sync.is_none()
        });
        if is_silent == Some(true) {
            tracing::info!(group = &*self.id, member = id, "group member timed out");
            self.expel(id, turn);
            self.rebalance(turn);
        }
    }

    /// Whether the id was reserved.
    pub(super) fn cancel_reservation(&mut self, id: &str, turn: &mut Turn<'_>) -> bool {
        self.reserved_ids.remove(id).map(|mut timer| turn.timers.cancel(&mut timer)).is_some()
    }

    /// Whether there was such a member. The caller sees to the rebalance.
    pub(super) fn expel(&mut self, id: &str, turn: &mut Turn<'_>) -> bool {
        let Some(member) = self.members.remove(id, turn.timers) else { return false };
        Self::dismiss(&member, ResponseError::UnknownMemberId, Arc::default(), turn);
        if self.is_leader(id) {
            self.leader = self.members.iter().next().map(|successor| successor.id.clone());
        }
        true
    }

    /// Fails whatever a departed member had parked.
    pub(super) fn dismiss(member: &Member, error: ResponseError, member_id: Arc<str>, turn: &mut Turn<'_>) {
        turn.effects
            .joins
            .extend(member.parked_join.map(|ticket| (ticket, Err(JoinRefused { error, member_id }))));
        turn.effects.syncs.extend(member.parked_sync.map(|ticket| (ticket, Err(error))));
    }
}
