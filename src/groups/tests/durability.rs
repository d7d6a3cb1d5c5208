use super::*;

#[test]
fn a_stable_group_carries_on_after_a_restart() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.commit("b", "t", 3, 42).unwrap();
    bench.now_ms += 100 * SESSION_MS;
    bench.restart();
    bench.wait(SESSION_MS - 1);
    assert_eq!(bench.heartbeat("a"), Ok(()));
    assert_eq!(bench.sync("b"), [r#"b gets "b""#]);
    assert_eq!(bench.groups.offsets(GROUP).unwrap().get("t", 3).unwrap().offset, 42);
    bench.wait(1);
    assert_eq!(bench.state(), "PreparingRebalance [a]");
}

#[test]
fn a_restart_during_a_rebalance_goes_back_to_the_settled_generation() {
    let mut bench = Bench::stable(&["a"]);
    bench.join("b");
    bench.join("a");
    bench.restart();
    assert_eq!(bench.sync("a"), ["a IllegalGeneration"]);
    assert_eq!(bench.sync("b"), ["b UnknownMemberId"]);
    assert_eq!(bench.join("a"), ["a leads [a] in 2 by range"]);
}

#[test]
fn a_groups_tombstone_removes_its_members_and_leaves_its_offsets() {
    let mut bench = Bench::stable(&["a"]);
    bench.commit("a", "t", 0, 1).unwrap();
    bench.append(vec![GroupRecord { value: None, ..bench.log[0].clone() }]);
    assert_eq!(bench.state(), "Empty []");
    assert_eq!(bench.groups.next_deadline_ms(), None);
    bench.append(bench.groups.forget_topics(&["t"].into_iter().collect()));
    assert_eq!(bench.state(), "absent");
}

fn membership(groups: &Groups) -> Option<Description> {
    let mut description = groups.describe(GROUP)?;
    description.members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    Some(description)
}

fn all_offsets(groups: &Groups) -> Vec<(&str, i32, &Committed)> {
    let topics = groups.offsets(GROUP).into_iter().flat_map(Offsets::topics);
    topics.flat_map(|(topic, partitions)| partitions.map(move |(index, at)| (topic, index, at))).collect()
}

fn act_at_random(bench: &mut Bench, random: &mut fastrand::Rng) {
    let name = random.choice(["a", "b", "c", "D", "E"]).unwrap();
    let topic = random.choice(["t", "u"]).unwrap();
    match random.u8(..40) {
        0..14 => drop(bench.join_with(name, |join| {
            join.can_reserve_id = random.bool();
            join.rebalance_timeout_ms = random.choice([0, 5_000, 60_000]).unwrap();
            join.protocols = protocols(&["range", "sticky", "range"][random.usize(..2)..random.usize(2..4)]);
        })),
        14..24 => drop(bench.assign(name, &[("a", topic), ("D", name)])),
        24..27 => drop(bench.heartbeat(name)),
        27..32 => drop(bench.commit(name, topic, random.i32(0..3), random.i64(..))),
        32..35 => drop(bench.wait(random.i64(0..8_000))),
        35..37 => drop(bench.leave(name)),
        37 => drop(bench.clients.remove(name)),
        38 => bench.append(bench.groups.forget_topics(&[topic].into_iter().collect())),
        _ => bench.restart(),
    }
}

#[test]
fn any_history_compacts_to_the_same_state_and_answers_every_request() {
    let mut stable_moments = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let settings = GroupSettings {
            initial_rebalance_delay_ms: random.choice([0, 3_000]).unwrap(),
            max_size: random.usize(2..8),
            ..settings()
        };
        let mut bench = Bench::with(settings.clone());
        for _ in 0..150 {
            act_at_random(&mut bench, &mut random);
            let compacted = replay(&settings, compact(&bench.log));
            assert_eq!(all_offsets(&compacted), all_offsets(&bench.groups), "seed {seed}");
            if bench.state().starts_with("Stable") {
                stable_moments += 1;
                assert_eq!(membership(&compacted), membership(&bench.groups), "seed {seed}");
            }
        }
        let whole = replay(&settings, &bench.log);
        assert_eq!(membership(&replay(&settings, compact(&bench.log))), membership(&whole), "seed {seed}");

        bench.wait(3_600_000);
        assert!(bench.parked.is_empty(), "seed {seed}");
        assert!(["Empty []", "absent"].contains(&&*bench.state()), "seed {seed}");
        assert_eq!(bench.groups.next_deadline_ms(), None, "seed {seed}");
    }
    assert!(stable_moments > 1000, "only {stable_moments}");
}
