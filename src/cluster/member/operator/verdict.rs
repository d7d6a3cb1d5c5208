//! Whether a candidate in a set without a controller is sure to hold all that was committed.

use std::collections::BTreeMap;

use crate::batch::Epoch;
use crate::cluster::member::letter::Standing;
use crate::settings::Addresses;

/// Each member takes its epochs from one residue of this, so no two ever take the same.
const STRIDE: i32 = 16;
/// A promotion that accepts a loss leaps this far. An old master that it could not fence may go on starting epochs,
/// and must lose when the two meet.
const LEAP: i32 = 64 * STRIDE;

/// By node, with the candidate's own.
pub(super) type Answers = BTreeMap<i32, Standing>;

fn residue(members: &Addresses, node: i32) -> i32 {
    members.range(..node).count() as i32
}

pub(super) fn next_epoch(members: &Addresses, candidate: i32, answers: &Answers, is_lossy: bool) -> Epoch {
    let latest = answers.values().map(|it| it.ballot.fence.max(it.ballot.last_epoch)).max().flatten();
    let base = latest.map_or(0, |it| (it.0 / STRIDE + 1).saturating_mul(STRIDE));
    Epoch(base.saturating_add(residue(members, candidate) + if is_lossy { LEAP } else { 0 }))
}

/// The member that was the last master, if the answers prove that nobody was promoted after it: a promotion that
/// lost nothing has fenced one of any quorum that commits.
pub(super) fn last_master(members: &Addresses, answers: &Answers) -> Option<i32> {
    let witnesses = answers.values().filter(|it| it.was_current).count();
    let (&node, _) = answers.iter().find(|(node, chosen)| {
        let is_rival = |fence: Epoch| {
            Some(fence) > chosen.ballot.last_epoch && fence.0 % STRIDE != residue(members, **node)
        };
        chosen.is_chosen && !answers.values().any(|it| it.ballot.fence.is_some_and(is_rival))
    })?;
    answers.values().all(|it| witnesses >= it.quorum_size.max(1).into()).then_some(node)
}

/// The error says what may be lost, in words for the operator.
pub(super) fn judge(members: &Addresses, candidate: i32, answers: &Answers) -> Result<(), String> {
    let last_master = last_master(members, answers);
    if last_master == Some(candidate) {
        return Ok(());
    }
    let longest = answers.iter().max_by_key(|(node, it)| (it.ballot.length(), **node == candidate));
    if let Some((node, _)) = longest.filter(|(node, _)| **node != candidate) {
        return Err(format!("node {node} has a longer log than node {candidate}, and is the one to promote"));
    }
    // A member with a new disk has forgotten what it acknowledged, and proves nothing.
    let witnesses = answers.values().filter(|it| it.was_current).count();
    let quorum_size = answers.values().map(|it| usize::from(it.quorum_size)).filter(|size| *size > 0).min();
    let silent: Vec<_> = members.keys().filter(|it| !answers.contains_key(it)).map(i32::to_string).collect();
    let blank = answers.iter().filter(|(_, it)| it.ballot.last_epoch.is_none());
    let blank: Vec<_> = blank.map(|(node, _)| node.to_string()).collect();
    let were_quorum = quorum_size.is_some_and(|it| blank.len() >= it);
    if silent.is_empty() && last_master.is_none() && witnesses > 0 && were_quorum {
        return Err(format!("node {} has an empty log, and may alone have held committed writes", blank[0]));
    }
    if silent.is_empty()
        || last_master.is_some()
        || quorum_size.is_some_and(|it| witnesses + it > members.len())
    {
        return Ok(());
    }
    Err(format!(
        "there is no answer from node {}, which may alone hold committed writes",
        silent.join(" or ")
    ))
}
