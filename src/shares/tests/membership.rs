use ResponseError::{
    FencedMemberEpoch, GroupIdNotFound, GroupMaxSizeReached, NonEmptyGroup, UnknownMemberId,
};

use super::*;

fn partitions(beat: Result<Beat, ResponseError>) -> Option<Vec<i32>> {
    Some(by_topic(&beat.unwrap().assignment?).flat_map(|(_, partitions)| partitions).collect())
}

#[test]
fn a_topic_is_enrolled_by_one_heartbeat_and_assigned_by_the_next() {
    let mut bench = Bench::new();
    assert_eq!(partitions(bench.beat("a", &["t"])), Some(vec![]));
    assert_eq!(partitions(bench.beat("a", &[])), Some(vec![0]));
    let written = bench.log.len();
    assert_eq!(partitions(bench.beat("a", &[])), None);
    assert_eq!(bench.log.len(), written);
}

#[test]
fn only_added_partitions_start_at_0() {
    let mut bench = Bench::new();
    bench.beat("a", &["t"]).unwrap();
    bench.set_topic("t", TOPIC, 2);
    bench.beat("a", &[]).unwrap();
    assert_eq!(partitions(bench.beat("a", &[])), Some(vec![0, 1]));
    let start =
        |index: i32| Some(bench.shares.ledger(GROUP, TOPIC, index, QUEUE.plus(index as u64))?.start.0);
    assert_eq!([0, 1, 2].map(start), [Some(-1), Some(0), None]);
}

#[test]
fn only_a_change_of_its_own_topics_makes_a_group_look_at_them() {
    let mut bench = Bench::new();
    bench.beat("a", &["t", "u"]).unwrap();
    bench.beat("b", &["t"]).unwrap();
    bench.beat("a", &[]).unwrap();
    bench.catalog.lookups.set(0);
    bench.set_topic("other", Uuid::from_u128(2), 1);
    assert_eq!(partitions(bench.beat("a", &[])), None);
    assert_eq!(bench.catalog.lookups.get(), 0);

    bench.set_topic("u", Uuid::from_u128(3), 2);
    bench.beat("b", &[]).unwrap();
    assert_eq!(partitions(bench.beat("a", &[])), Some(vec![0, 0, 1]));
}

#[test]
fn the_subscriptions_of_a_group_are_bounded() {
    let (mut bench, name) = (Bench::new(), "n".repeat(50 << 20));
    assert!(bench.beat("a", &[&name]).is_ok() && bench.beat("b", &[&name]).is_ok());
    assert_eq!(bench.beat("c", &[&name]), Err(GroupMaxSizeReached));
    assert!(bench.beat("a", &[&name]).is_ok() && bench.beat("c", &["t"]).is_ok());
    bench.restart();
    assert_eq!(bench.beat("c", &[&name]), Err(GroupMaxSizeReached));
    bench.beat_at("a", -1, &[]).unwrap();
    assert!(bench.beat("c", &[&name]).is_ok());
    bench.beat("b", &["t"]).unwrap();
    assert!(bench.beat("a", &[&name]).is_ok());
}

#[test]
fn heartbeats_that_are_out_of_place_are_refused() {
    let mut bench = Bench::new();
    assert_eq!(bench.beat_at("a", 3, &[]), Err(GroupIdNotFound));
    bench.beat("a", &["t"]).unwrap();
    assert_eq!(bench.beat_at("a", 9, &[]), Err(FencedMemberEpoch));
    assert_eq!(bench.beat_at("b", 2, &[]), Err(UnknownMemberId));
    assert!(bench.beat("b", &["t"]).is_ok() && bench.beat("c", &["t"]).is_ok());
    assert_eq!(bench.beat("d", &["t"]), Err(GroupMaxSizeReached));
    assert_eq!(bench.shares.delete(GROUP).map_err(|refusal| refusal.0), Err(NonEmptyGroup));
}

#[test]
fn a_silent_member_loses_its_partitions_after_a_restart_too() {
    let mut bench = Bench::new();
    bench.set_topic("t", TOPIC, 2);
    bench.beat("a", &["t"]).unwrap();
    assert_eq!(partitions(bench.beat("b", &["t"])), Some(vec![1]));
    bench.pass(40_000);
    bench.restart();
    bench.pass(44_999);
    assert_eq!(partitions(bench.beat("b", &[])), None);
    bench.pass(1);
    assert_eq!(partitions(bench.beat("b", &[])), Some(vec![0, 1]));
    assert_eq!(bench.beat("a", &[]), Err(UnknownMemberId));
}

#[test]
fn every_member_and_every_partition_gets_an_even_share() {
    for (members, partitions) in
        (1..12).flat_map(|members| (1..12).map(move |partitions| (members, partitions)))
    {
        let audience: Vec<_> = (0..members).collect();
        let assigned =
            assignor::assign(members, [(TopicShape { id: TOPIC, partitions }, &audience[..])].into_iter());
        let shares: Vec<Vec<i32>> =
            assigned.iter().map(|it| by_topic(it).flat_map(|it| it.1).collect()).collect();
        let sizes = || shares.iter().map(Vec::len);
        assert!(
            sizes().min() >= Some(1) && sizes().max().unwrap() - sizes().min().unwrap() <= 1,
            "{shares:?}"
        );
        assert!(shares.iter().all(|share| share.is_sorted_by(|one, next| one < next)), "{shares:?}");
        let readers = |index| shares.iter().filter(|share| share.contains(&index)).count();
        assert!(
            (0..partitions).all(|index| readers(index) == members.div_ceil(partitions as usize)),
            "{shares:?}"
        );
    }
}
