//! SyncGroup: the leader's assignment goes into the log, and from there to every member.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use kafka_protocol::ResponseError;

use super::{Classic, Phase};
use crate::groups::{Caller, MAX_GROUP_BYTES, Ticket, Turn};

/// A request for an assignment.
#[derive(Debug, Default)]
pub struct Sync<'a> {
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id; only the leader's count.
    pub assignments: HashMap<&'a str, &'a [u8]>,
}

#[derive(Debug)]
pub struct Assigned {
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub assignment: Bytes,
}

impl Classic {
    /// On an error the ticket is left for the caller to answer.
    pub fn sync(
        &mut self,
        caller: Caller<'_>,
        sync: &Sync<'_>,
        ticket: Ticket,
        turn: &mut Turn<'_>,
    ) -> Result<(), ResponseError> {
        let assignment = self.authenticate(caller)?.assignment.clone();
        let differs =
            |theirs: Option<&str>, ours: Option<&str>| theirs.zip(ours).is_some_and(|(a, b)| a != b);
        if differs(sync.protocol_type, Some(&self.protocol_type))
            || differs(sync.protocol, self.protocol.as_deref())
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if sync.assignments.values().map(|share| share.len()).sum::<usize>() > MAX_GROUP_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        if self.is_collecting_joins() {
            return Err(ResponseError::RebalanceInProgress);
        }

        let member_id = caller.identity.member_id;
        self.members.update(member_id, |member| member.owes_sync = false);
        if self.phase == Phase::Stable {
            turn.effects.syncs.push((ticket, Ok(self.assigned(assignment))));
            if self.members.owing_sync() == 0 {
                turn.timers.cancel(&mut self.phase_timer);
            }
            return Ok(());
        }
        if let Some(Some(superseded)) =
            self.members.update(member_id, |member| member.parked_sync.replace(ticket))
        {
            turn.effects.syncs.push((superseded, Err(ResponseError::RebalanceInProgress)));
        }
        if self.is_leader(member_id) {
            self.distribute(&sync.assignments, turn);
        }
        Ok(())
    }

    /// Answers the parked syncs. The group becomes stable when the record is applied.
    fn distribute(&mut self, assignments: &HashMap<&str, &[u8]>, turn: &mut Turn<'_>) {
        let share_of = |member_id: &str| assignments.get(member_id).copied().unwrap_or_default();
        turn.effects.records.push(self.record(turn.now.wall_ms, |member| share_of(&member.id)));
        turn.effects.syncs.extend(self.members.iter().filter_map(|member| {
            Some((member.parked_sync?, Ok(self.assigned(Bytes::copy_from_slice(share_of(&member.id))))))
        }));
        self.members.update_all(|member| {
            if member.parked_sync.take().is_some() {
                member.renew_session(&self.id, turn.now.steady_ms, turn.timers);
            }
        });
    }

    /// Members that heartbeat but never ask for their assignment would leave its work undone for ever.
    pub(super) fn end_syncing(&mut self, turn: &mut Turn<'_>) {
        for id in self.members.ids_where(|member| member.owes_sync) {
            self.expel(&id, turn);
        }
        self.rebalance(turn);
    }

    fn assigned(&self, assignment: Bytes) -> Assigned {
        let protocol = self.protocol.clone().unwrap_or_default();
        Assigned { protocol_type: self.protocol_type.clone(), protocol, assignment }
    }
}
