use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use uuid::Uuid;

use super::*;

type Assignor = fn(&[Vec<TopicShape>], &[Candidate<'_>]) -> Vec<Partitions>;

fn topic(number: u128, partitions: i32) -> TopicShape {
    TopicShape { id: Uuid::from_u128(number), partitions }
}

fn each(partitions: &Partitions) -> impl Iterator<Item = (Uuid, i32)> {
    partitions.topics().flat_map(|(id, numbers)| numbers.map(move |number| (id, number)))
}

#[derive(Default)]
struct Group {
    topics: Vec<TopicShape>,
    /// The ids that each member subscribes to, and its target.
    members: Vec<(BTreeSet<Uuid>, Partitions)>,
}

impl Group {
    fn of(topics: &[TopicShape], members: usize) -> Group {
        let all = topics.iter().map(|topic| topic.id).collect();
        Group { topics: topics.into(), members: vec![(all, Partitions::default()); members] }
    }

    /// Returns how many partitions were taken from a member that could have kept them.
    fn assign(&mut self, assignor: Assignor) -> u64 {
        let lists = Vec::from_iter(BTreeSet::from_iter(self.members.iter().map(|(ids, _)| ids)));
        let shapes =
            |ids: &BTreeSet<Uuid>| self.topics.iter().filter(|t| ids.contains(&t.id)).copied().collect();
        let subscriptions: Vec<Vec<_>> = lists.iter().copied().map(shapes).collect();
        let candidates: Vec<_> = (self.members.iter())
            .map(|(ids, target)| Candidate { subscription: lists.binary_search(&ids).unwrap(), target })
            .collect();
        let targets = assignor(&subscriptions, &candidates);
        assert_eq!(targets.len(), self.members.len());
        let (existing, mut moved) = (self.existing(), 0);
        for ((ids, old), new) in self.members.iter_mut().zip(targets) {
            let taken = old.split(&existing).0.in_topics(|id| ids.contains(&id)).without(&new);
            moved += taken.runs().map(|run| run.count()).sum::<u64>();
            *old = new;
        }
        moved
    }

    fn existing(&self) -> Partitions {
        self.topics.iter().map(|topic| Run::new(topic.id, 0..topic.partitions)).collect()
    }

    fn loads(&self) -> Vec<u64> {
        self.members.iter().map(|(_, target)| target.runs().map(|run| run.count()).sum()).collect()
    }

    fn change_at_random(&mut self, random: &mut Rng, all_agree: bool) {
        let subscription = |random: &mut Rng| {
            (0..6).map(Uuid::from_u128).filter(|_| all_agree || random.bool()).collect::<BTreeSet<_>>()
        };
        let (member, chosen) =
            (random.usize(..=self.members.len()), topic(random.u128(..6), random.i32(1..20)));
        let place = self.topics.binary_search_by_key(&chosen.id, |topic| topic.id);
        match (random.u8(..10), place) {
            (0..3, _) => self.members.insert(member, (subscription(random), Partitions::default())),
            (3..5, _) if member < self.members.len() => drop(self.members.remove(member)),
            (5, _) if member < self.members.len() => self.members[member].0 = subscription(random),
            (6, Ok(place)) => drop(self.topics.remove(place)),
            (_, Ok(place)) => self.topics[place].partitions += random.i32(0..4),
            (_, Err(place)) => self.topics.insert(place, chosen),
        }
    }

    fn check_that_every_partition_has_one_subscriber(&self, seed: u64) {
        let mut owners = BTreeMap::new();
        for (member, (ids, target)) in self.members.iter().enumerate() {
            for partition in each(target) {
                assert!(ids.contains(&partition.0), "seed {seed}");
                assert_eq!(owners.insert(partition, member), None, "seed {seed}");
            }
        }
        let wanted = self.topics.iter().filter(|t| self.members.iter().any(|(ids, _)| ids.contains(&t.id)));
        let partitions = wanted.flat_map(|topic| (0..topic.partitions).map(|number| (topic.id, number)));
        assert!(owners.into_keys().eq(partitions), "seed {seed}");
    }
}

/// Assigns after every few changes, and passes on the group, its loads before and how many partitions moved.
fn through_random_changes(assignor: Assignor, all_agree: bool, check: impl Fn(&mut Group, &[u64], u64, u64)) {
    for seed in 0..100 {
        let (mut group, mut random) = (Group::default(), Rng::with_seed(seed));
        for _ in 0..25 {
            for _ in 0..random.u8(1..4) {
                group.change_at_random(&mut random, all_agree);
            }
            let existing = group.existing();
            let kept = group.members.iter().map(|(_, old)| each(&old.split(&existing).0).count() as u64);
            let before: Vec<_> = kept.collect();
            let moved = group.assign(assignor);
            group.check_that_every_partition_has_one_subscriber(seed);
            check(&mut group, &before, moved, seed);
        }
    }
}

#[test]
fn uniform_leaves_no_partition_that_a_subscriber_with_two_fewer_could_take() {
    through_random_changes(uniform, false, |group, _, _, seed| {
        let loads = group.loads();
        for ((_, target), load) in group.members.iter().zip(&loads) {
            for ((ids, _), other) in group.members.iter().zip(&loads) {
                assert!(
                    other + 1 >= *load || target.topics().all(|(id, _)| !ids.contains(&id)),
                    "seed {seed}"
                );
            }
        }
        assert_eq!(group.assign(uniform), 0, "seed {seed}: it moved partitions for no reason");
    });
}

#[test]
fn uniform_moves_the_fewest_partitions_among_members_that_agree() {
    through_random_changes(uniform, true, |group, before, moved, seed| {
        let (mut before, mut after) = (before.to_vec(), group.loads());
        before.sort_unstable();
        after.sort_unstable();
        assert!(after.last().zip(after.first()).is_none_or(|(most, least)| most - least <= 1), "seed {seed}");
        let fewest: u64 = before.iter().zip(after).map(|(before, after)| before.saturating_sub(after)).sum();
        assert_eq!(moved, fewest, "seed {seed}");
    });
}

#[test]
fn range_gives_a_topics_subscribers_even_consecutive_ranges_in_their_order() {
    through_random_changes(range, false, |group, _, _, seed| {
        for topic in &group.topics {
            let subscribers = group.members.iter().filter(|(ids, _)| ids.contains(&topic.id));
            let shares: Vec<Vec<_>> = subscribers
                .map(|(_, target)| each(target).filter(|(id, _)| *id == topic.id).map(|(_, n)| n).collect())
                .collect();
            assert!(shares.concat().is_sorted(), "seed {seed}");
            assert!(shares.is_sorted_by(|one, next| one.len() >= next.len()), "seed {seed}");
            assert!(shares.iter().all(|share| share.len() + 1 >= shares[0].len()), "seed {seed}");
        }
    });
}

#[test]
fn a_billion_partitions_are_shared_out_as_a_few_runs() {
    for assignor in [uniform, range] as [Assignor; 2] {
        let mut group = Group::of(&[topic(1, 1_000_000_000)], 1000);
        group.assign(assignor);
        group.members.truncate(500);
        group.assign(assignor);
        assert_eq!(group.loads(), [2_000_000; 500]);
        assert!(group.members.iter().all(|(_, target)| target.runs().count() <= 2));
    }
}

#[test]
fn uniform_evens_out_a_chain_of_subscriptions() {
    let topics: Vec<_> = (0..10).map(|number| topic(number, if number == 0 { 1000 } else { 100 })).collect();
    let mut group = Group::of(&topics, 10);
    for (member, (ids, _)) in (0..).zip(&mut group.members) {
        ids.retain(|id| (member..member + 2).contains(&(id.as_u128() + 1)));
    }
    group.assign(uniform);
    group.check_that_every_partition_has_one_subscriber(0);
    // Only the first two can share the large topic, and the other eight share the rest.
    let loads = group.loads();
    assert_eq!(loads[..2], [500, 500]);
    assert!(loads[2..].windows(2).all(|pair| pair[0].abs_diff(pair[1]) <= 1), "{loads:?}");
}
