//! The join phase of a rebalance: when it starts, whom it waits for, and the generation that comes of it.

use kafka_protocol::ResponseError;

use super::{Classic, Phase};
use crate::groups::Turn;

const MIN_RETRY_MS: i64 = 1000;

impl Classic {
    /// Reacts to a change of membership: starts a rebalance, or moves on the one in progress.
    pub(super) fn rebalance(&mut self, turn: &mut Turn<'_>) {
        let now_ms = turn.now.steady_ms;
        match self.phase {
            Phase::Empty if self.members.is_empty() => {}
            Phase::Empty => match i64::from(turn.settings.initial_rebalance_delay_ms) {
                0 => self.end_joining(turn),
                delay_ms => {
                    self.phase =
                        Phase::Gathering { limit_ms: self.rebalance_deadline_ms(now_ms), grew: false };
                    self.end_phase_at(now_ms + delay_ms, turn.timers);
                }
            },
            Phase::Gathering { .. } | Phase::Joining => self.end_joining_if_complete(turn),
            Phase::Syncing | Phase::Stable => {
                let was_syncing = self.phase == Phase::Syncing;
                self.members.update_all(|member| {
                    member.owes_sync = false;
                    if was_syncing {
                        member.assignment.clear();
                    }
                    if let Some(ticket) = member.parked_sync.take() {
                        turn.effects.syncs.push((ticket, Err(ResponseError::RebalanceInProgress)));
                        member.renew_session(&self.id, now_ms, turn.timers);
                    }
                });
                self.phase = Phase::Joining;
                self.end_phase_at(self.rebalance_deadline_ms(now_ms), turn.timers);
                self.end_joining_if_complete(turn);
            }
        }
    }

    pub(super) fn end_gathering(&mut self, limit_ms: i64, grew: bool, turn: &mut Turn<'_>) {
        let now_ms = turn.now.steady_ms;
        if !grew || now_ms >= limit_ms {
            return self.end_joining(turn);
        }
        self.phase = Phase::Gathering { limit_ms, grew: false };
        self.end_phase_at(
            limit_ms.min(now_ms + i64::from(turn.settings.initial_rebalance_delay_ms)),
            turn.timers,
        );
    }

    pub(super) fn end_joining_if_complete(&mut self, turn: &mut Turn<'_>) {
        let all_joined = self.members.joined() == self.members.len() && self.reserved_ids.is_empty();
        if self.phase == Phase::Joining && all_joined {
            self.end_joining(turn);
        }
    }

    /// Starts the next generation with those who have joined. Static members stay in it even if they have not.
    pub(super) fn end_joining(&mut self, turn: &mut Turn<'_>) {
        for id in
            self.members.ids_where(|member| member.parked_join.is_none() && member.instance_id.is_none())
        {
            self.expel(&id, turn);
        }
        if self.members.is_empty() {
            self.next_generation(Phase::Empty);
            turn.timers.cancel(&mut self.phase_timer);
            return turn.effects.records.push(self.record(turn.now.wall_ms, |_| &[]));
        }

        let now_ms = turn.now.steady_ms;
        let deadline_ms = self.rebalance_deadline_ms(now_ms);
        let incumbent = self.leader.as_ref().and_then(|id| self.members.get(id));
        let Some(leader) = incumbent.into_iter().chain(self.members.iter()).find(|m| m.parked_join.is_some())
        else {
            // Only absent static members are left. Wait until one returns or their sessions end, and do not
            // spin if their rebalance timeout is zero.
            self.phase = Phase::Joining;
            return self.end_phase_at(deadline_ms.max(now_ms + MIN_RETRY_MS), turn.timers);
        };
        self.leader = Some(leader.id.clone());
        self.next_generation(Phase::Syncing);
        self.end_phase_at(deadline_ms, turn.timers);

        let replies = self.members.iter().filter_map(|m| Some((m.parked_join?, Ok(self.joined(&m.id)))));
        turn.effects.joins.extend(replies);
        self.members.update_all(|member| {
            member.parked_join = None;
            member.is_new = false;
            member.owes_sync = true;
            member.renew_session(&self.id, now_ms, turn.timers);
        });
    }

    fn next_generation(&mut self, phase: Phase) {
        // A negative generation means "not a member" in a commit.
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.members.elect_protocol();
        self.phase = phase;
        tracing::info!(
            group = &*self.id,
            generation = self.generation,
            members = self.members.len(),
            "group rebalanced"
        );
    }
}
