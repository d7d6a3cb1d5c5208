//! Who may commit and fetch a consumer group's offsets.

use kafka_protocol::ResponseError;

use super::Consumer;
use super::member::Member;
use crate::groups::{Caller, Commit, CommitKind};

impl Consumer {
    pub fn admit_commit(&self, caller: Caller<'_>, commit: &Commit<'_>) -> Result<(), ResponseError> {
        let is_transactional = commit.kind == CommitKind::Transactional;
        if caller.generation < 0 && self.is_empty()
            || is_transactional && caller.generation == -1 && caller.is_anonymous()
        {
            return Ok(());
        }
        let member = self.members.get(caller.identity.member_id).ok_or(ResponseError::UnknownMemberId)?;
        if commit.kind == CommitKind::ByGeneration && member.terms.classic.is_none() {
            return Err(ResponseError::UnsupportedVersion);
        }
        // A commit may cross a heartbeat that raises the epoch. It is good for what the member has held since.
        let holding = &member.holding;
        let has_held = |&(topic, partition): &_| {
            let since =
                holding.assigned.epoch_of(topic, partition).or(holding.revoking.epoch_of(topic, partition));
            since.is_some_and(|epoch| epoch <= caller.generation)
        };
        if caller.generation == holding.epoch
            || caller.generation < holding.epoch && commit.partitions.iter().all(has_held)
        {
            return Ok(());
        }
        Err(if is_transactional { ResponseError::IllegalGeneration } else { stale(member) })
    }

    pub fn admit_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ResponseError> {
        let Some(member_id) = member_id else {
            // This is how Kafka answers an epoch that comes without a member.
            return if epoch < 0 { Ok(()) } else { Err(ResponseError::UnknownServerError) };
        };
        let member = self.members.get(member_id).ok_or(ResponseError::UnknownMemberId)?;
        if epoch == member.holding.epoch { Ok(()) } else { Err(stale(member)) }
    }
}

fn stale(member: &Member) -> ResponseError {
    if member.terms.classic.is_some() {
        ResponseError::IllegalGeneration
    } else {
        ResponseError::StaleMemberEpoch
    }
}
