//! The assignors of the consumer protocol. Each gives every partition of every subscribed topic to one member that
//! subscribes to it. They work on counts and runs, so their cost follows topics and members, not partitions.

mod level;
#[cfg(test)]
mod tests;
mod uniform;

use foldhash::HashMap;

use super::partitions::Run;
use super::{Partitions, TopicShape};
pub(super) use uniform::uniform;

/// A member. Targets come back in the order of the candidates.
pub(super) struct Candidate<'a> {
    /// Its place among the subscriptions, each of which is a list of topics in the order of their ids.
    pub subscription: usize,
    /// What the last assignment gave it.
    pub target: &'a Partitions,
}

/// Cuts each topic into consecutive ranges in the order of its subscribers, so that topics of one size are
/// co-partitioned.
pub(super) fn range(subscriptions: &[Vec<TopicShape>], candidates: &[Candidate<'_>]) -> Vec<Partitions> {
    let mut targets = vec![Vec::new(); candidates.len()];
    for pool in pools(subscriptions, candidates) {
        let members = pool.members.len() as i32;
        for topic in pool.topics {
            let (share, extra) = (topic.partitions / members, topic.partitions % members);
            let start = |place: i32| place * share + place.min(extra);
            for (place, &member) in (0..topic.partitions).zip(&pool.members) {
                targets[member].push(Run::new(topic.id, start(place)..start(place + 1)));
            }
        }
    }
    targets.into_iter().map(Partitions::from_iter).collect()
}

/// Topics that have the same subscribers. A group whose members agree has one pool.
struct Pool {
    /// In the order of their ids.
    topics: Vec<TopicShape>,
    /// In order.
    members: Vec<usize>,
}

fn pools(subscriptions: &[Vec<TopicShape>], candidates: &[Candidate<'_>]) -> Vec<Pool> {
    let mut subscribers = vec![Vec::new(); subscriptions.len()];
    for (member, candidate) in candidates.iter().enumerate() {
        subscribers[candidate.subscription].push(member);
    }
    let numbered = subscriptions.iter().enumerate().filter(|(number, _)| !subscribers[*number].is_empty());
    let mut pairs: Vec<_> =
        numbered.flat_map(|(number, topics)| topics.iter().map(move |t| (*t, number))).collect();
    pairs.sort();
    let (mut pools, mut pool_of) = (Vec::new(), HashMap::<Vec<usize>, usize>::default());
    for pairs in pairs.chunk_by(|one, next| one.0 == next.0) {
        let pool = pool_of.entry(pairs.iter().map(|pair| pair.1).collect()).or_insert_with_key(|numbers| {
            let mut members: Vec<_> =
                numbers.iter().flat_map(|&number| &subscribers[number]).copied().collect();
            members.sort_unstable();
            pools.push(Pool { topics: Vec::new(), members });
            pools.len() - 1
        });
        pools[*pool].topics.push(pairs[0].0);
    }
    pools
}
