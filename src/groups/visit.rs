//! One request or deadline at work on one group, whichever protocol the group speaks.
//!
//! A consumer group handles a request in steps, each of which reads what the one before has written. A step's
//! records are one unit and leave a group that can carry on, so a crash may come between any two.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::classic::Classic;
use super::consumer::{Consumer, Step};
use super::{
    Caller, Effects, GroupRecord, Groups, Identity, Join, JoinRefused, Now, Sync, Ticket, Topics, Turn,
    check_id,
};

/// The log that the groups live in.
pub trait Ledger {
    fn state(&mut self) -> (&mut Groups, &dyn Topics);
    /// Appends the records as one unit, and passes each to [`Groups::apply`].
    fn write(&mut self, records: Vec<GroupRecord>);
    /// Whether a group of another kind has this id.
    fn is_taken(&self, group: &str) -> bool;
}

pub struct Visit<'a> {
    pub(super) ledger: &'a mut dyn Ledger,
    pub(super) id: &'a str,
    pub(super) now: Now,
    pub(super) replies: Effects,
}

/// Handles the earliest deadline that has passed, if any has, and names its group.
pub fn expire(ledger: &mut dyn Ledger, now: Now) -> Option<(Arc<str>, Effects)> {
    let timer = ledger.state().0.timers.pop_due(now.steady_ms)?;
    let mut visit = Visit::new(ledger, &timer.group, now);
    if visit.consumer().is_some() {
        visit.expire_in_consumer_group(timer.event);
    } else {
        visit.classic(|group, turn| group.expire(timer.event, turn));
    }
    let replies = visit.finish();
    Some((timer.group, replies))
}

impl<'a> Visit<'a> {
    pub fn new(ledger: &'a mut dyn Ledger, group: &'a str, now: Now) -> Visit<'a> {
        Visit { ledger, id: group, now, replies: Effects::default() }
    }

    /// The replies to joins and syncs. All records have been written.
    pub fn finish(self) -> Effects {
        self.replies
    }

    pub fn join(&mut self, join: Join, ticket: Ticket) {
        let member_id = join.member_id.clone();
        if let Err(error) = self.route_join(join, ticket) {
            let is_nameless = error == ResponseError::InconsistentGroupProtocol;
            let member_id = if is_nameless { Arc::default() } else { member_id };
            self.replies.joins.push((ticket, Err(JoinRefused { error, member_id })));
        }
    }

    fn route_join(&mut self, mut join: Join, ticket: Ticket) -> Result<(), ResponseError> {
        check_id(self.id)?;
        join.check(&self.groups().settings)?;
        join.drop_repeated_protocols();
        if self.ledger.is_taken(self.id) {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        let (id, groups) = (self.id, self.groups());
        if join.member_id.is_empty() && !(groups.has_room_for(id) && groups.has_room_for_member()) {
            return Err(ResponseError::GroupMaxSizeReached);
        }
        match self.consumer().map(Consumer::is_empty) {
            Some(false) => {
                let reply = self.join_consumer_group(join);
                self.replies.joins.push((ticket, reply));
                return Ok(());
            }
            Some(true) if join.member_id.is_empty() => self.downgrade_empty(),
            _ => {}
        }
        if join.member_id.is_empty() {
            self.groups().create(id);
        } else if self.consumer().is_some() {
            return Err(ResponseError::UnknownMemberId);
        }
        self.classic(|group, turn| group.join(join, ticket, turn)).ok_or(ResponseError::UnknownMemberId)
    }

    pub fn sync(&mut self, caller: Caller<'_>, sync: &Sync<'_>, ticket: Ticket) {
        let reply = if let Err(error) = check_id(self.id) {
            Err(error)
        } else if self.consumer().is_some() {
            self.step(|group, step| group.sync(caller, sync, step))
        } else {
            match self.classic(|group, turn| group.sync(caller, sync, ticket, turn)) {
                Some(Ok(())) => return,
                Some(Err(error)) => Err(error),
                None => Err(ResponseError::UnknownMemberId),
            }
        };
        self.replies.syncs.push((ticket, reply));
    }

    pub fn heartbeat(&mut self, caller: Caller<'_>) -> Result<(), ResponseError> {
        check_id(self.id)?;
        if self.consumer().is_some() {
            return self.heartbeat_in_consumer_group(caller);
        }
        self.classic(|group, turn| group.heartbeat(caller, turn.now.steady_ms, turn.timers))
            .unwrap_or(Err(ResponseError::UnknownMemberId))
    }

    /// Removes members, and says how it went for each.
    pub fn leave(
        &mut self,
        leavers: &[Identity<'_>],
    ) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
        check_id(self.id)?;
        if self.consumer().is_some() {
            return Ok(self.leave_consumer_group(leavers));
        }
        let outcomes = self.classic(|group, turn| group.leave(leavers, turn));
        Ok(outcomes.unwrap_or_else(|| vec![Err(ResponseError::UnknownMemberId); leavers.len()]))
    }

    pub(super) fn groups(&mut self) -> &mut Groups {
        self.ledger.state().0
    }

    pub(super) fn consumer(&mut self) -> Option<&Consumer> {
        self.ledger.state().0.groups.get(self.id)?.consumer.as_deref()
    }

    pub(super) fn write(&mut self, records: Vec<GroupRecord>) {
        if !records.is_empty() {
            self.ledger.write(records);
        }
    }

    /// Lets the classic side of the group act, if there is such a group, and writes what it decides.
    pub(super) fn classic<T>(&mut self, act: impl FnOnce(&mut Classic, &mut Turn<'_>) -> T) -> Option<T> {
        let Groups { settings, groups, timers, .. } = self.ledger.state().0;
        let mut turn = Turn { settings, timers, effects: &mut self.replies, now: self.now };
        let result = act(&mut groups.get_mut(self.id)?.classic, &mut turn);
        let (id, records) = (self.id, std::mem::take(&mut self.replies.records));
        self.write(records);
        self.groups().drop_if_vacant(id);
        Some(result)
    }

    /// Takes one step in a group that is known to be a consumer group.
    pub(super) fn step<T>(&mut self, act: impl FnOnce(&mut Consumer, &mut Step<'_>) -> T) -> T {
        let (Groups { settings, groups, timers, changes, .. }, topics) = self.ledger.state();
        let group = groups.get_mut(self.id).and_then(|group| group.consumer.as_mut());
        let mut step = Step { settings, timers, topics, changes, now: self.now, records: Vec::new() };
        let result = act(group.expect("the caller has seen the group"), &mut step);
        let records = step.records;
        self.write(records);
        result
    }
}
