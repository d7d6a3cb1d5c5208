//! The uniform assignor: as even as the subscriptions allow, and otherwise as it was.
//!
//! It first decides how many partitions of each pool each member gets, and only then which. In the end no member
//! has a partition that a subscriber with two fewer could take.

use std::collections::VecDeque;

use super::level::pour;
use super::{Candidate, Pool, pools};
use crate::groups::partitions::Run;
use crate::groups::{Partitions, TopicShape};

/// Long chains of overlapping subscriptions even out slowly. After this many visits to a pool's member the
/// assignment stands as it is, and the next one carries on from there.
const MAX_VISITS: usize = 4_000_000;

/// The members of one pool, in its order.
struct Shares {
    /// What each had of the pool.
    had: Vec<Vec<Run>>,
    /// How many each is to have.
    counts: Vec<u64>,
    size: u64,
}

pub fn uniform(subscriptions: &[Vec<TopicShape>], candidates: &[Candidate<'_>]) -> Vec<Partitions> {
    let mut pools = pools(subscriptions, candidates);
    // Those with the least choice go first.
    pools.sort_by_key(|pool| pool.members.len());
    let mut shares = previous_shares(&pools, candidates);
    let mut loads = vec![0; candidates.len()];
    for (pool, shares) in pools.iter().zip(&shares) {
        pool.members.iter().zip(&shares.counts).for_each(|(&member, count)| loads[member] += count);
    }
    for (pool, shares) in pools.iter().zip(&mut shares) {
        place_unowned(pool, shares, &mut loads);
    }
    let visits_per_round = pools.iter().map(|pool| pool.members.len()).sum::<usize>();
    for _ in 0..=MAX_VISITS / visits_per_round.max(1) {
        let changed = pools.iter().zip(&mut shares).map(|(pool, shares)| even_out(pool, shares, &mut loads));
        if changed.filter(|has_changed| *has_changed).count() == 0 {
            break;
        }
    }
    let mut targets = vec![Vec::new(); candidates.len()];
    for (pool, shares) in pools.iter().zip(shares) {
        hand_out(pool, shares, &mut targets);
    }
    targets.into_iter().map(Partitions::from_iter).collect()
}

/// What members may keep: their partitions that still exist, in topics that they still subscribe to.
fn previous_shares(pools: &[Pool], candidates: &[Candidate<'_>]) -> Vec<Shares> {
    let numbered = pools
        .iter()
        .enumerate()
        .flat_map(|(number, pool)| pool.topics.iter().map(move |t| (t.id, (number, t.partitions))));
    let topics: foldhash::HashMap<_, _> = numbered.collect();
    let empty = |pool: &Pool| Shares {
        had: vec![Vec::new(); pool.members.len()],
        counts: vec![0; pool.members.len()],
        size: pool.topics.iter().map(|topic| topic.partitions as u64).sum(),
    };
    let mut shares: Vec<_> = pools.iter().map(empty).collect();
    for (member, candidate) in candidates.iter().enumerate() {
        for run in candidate.target.runs() {
            if let Some(&(number, partitions)) = topics.get(&run.topic)
                && let Ok(place) = pools[number].members.binary_search(&member)
            {
                let run = Run { end: run.end.min(partitions), ..run };
                shares[number].counts[place] += run.count();
                shares[number].had[place].push(run);
            }
        }
    }
    shares
}

fn place_unowned(pool: &Pool, shares: &mut Shares, loads: &mut [u64]) {
    let floors: Vec<_> = pool.members.iter().map(|&member| loads[member]).collect();
    let unowned = shares.size.saturating_sub(shares.counts.iter().sum());
    for (place, more) in pour(unowned, &floors, &vec![0; floors.len()]).into_iter().enumerate() {
        shares.counts[place] += more;
        loads[pool.members[place]] += more;
    }
}

/// Shares the pool out anew, given what its members have elsewhere. Returns whether that is any different.
fn even_out(pool: &Pool, shares: &mut Shares, loads: &mut [u64]) -> bool {
    let floors: Vec<_> =
        pool.members.iter().zip(&shares.counts).map(|(&member, count)| loads[member] - count).collect();
    let counts = pour(shares.size, &floors, &shares.counts);
    for (place, &member) in pool.members.iter().enumerate() {
        loads[member] = floors[place] + counts[place];
    }
    std::mem::replace(&mut shares.counts, counts) != shares.counts
}

/// Each member keeps as much as its count allows, and makes up the rest from what nobody keeps.
fn hand_out(pool: &Pool, mut shares: Shares, targets: &mut [Vec<Run>]) {
    let mut kept = Vec::new();
    for ((had, count), &member) in shares.had.into_iter().zip(&mut shares.counts).zip(&pool.members) {
        let before = kept.len();
        take(&mut had.into(), count, &mut kept);
        targets[member].extend(&kept[before..]);
    }
    let all: Partitions = pool.topics.iter().map(|topic| Run::new(topic.id, 0..topic.partitions)).collect();
    let mut free = all.without(&Partitions::from_iter(kept)).runs().collect();
    for (count, &member) in shares.counts.iter_mut().zip(&pool.members) {
        take(&mut free, count, &mut targets[member]);
    }
}

/// Moves partitions from the front of `source` until none are `wanted` or none are left.
fn take(source: &mut VecDeque<Run>, wanted: &mut u64, taken: &mut Vec<Run>) {
    while *wanted > 0
        && let Some(run) = source.pop_front()
    {
        let count = run.count().min(*wanted);
        let cut = run.start + count as i32;
        *wanted -= count;
        taken.push(Run { end: cut, ..run });
        if cut < run.end {
            source.push_front(Run { start: cut, ..run });
        }
    }
}
