use super::*;

fn offset(bench: &Bench, topic: &str, partition: i32) -> Option<i64> {
    Some(bench.groups.offsets(GROUP)?.get(topic, partition)?.offset)
}

#[test]
fn an_outsider_commits_only_while_the_group_has_no_members() {
    let mut bench = Bench::new();
    assert_eq!(bench.commit("tool", "t", 0, 5), Ok(()));
    assert_eq!(bench.state(), "Empty []");
    bench.join("a");
    bench.wait(DELAY_MS);
    assert_eq!(bench.commit("tool", "t", 0, 6), Err(ResponseError::UnknownMemberId));
    bench.leave("a");
    assert_eq!(bench.commit("tool", "t", 0, 7), Ok(()));
    assert_eq!(offset(&bench, "t", 0), Some(7));
}

#[test]
fn a_member_commits_while_joins_are_collected_but_not_before_its_assignment() {
    let mut bench = Bench::stable(&["a"]);
    bench.join("b");
    assert_eq!(bench.commit("a", "t", 0, 1), Ok(()));
    bench.join("a");
    assert_eq!(bench.commit("a", "t", 0, 2), Err(ResponseError::RebalanceInProgress));
    bench.sync("a");
    assert_eq!(bench.commit("a", "t", 0, 3), Ok(()));
    bench.client("a").generation = 1;
    assert_eq!(bench.commit("a", "t", 0, 4), Err(ResponseError::IllegalGeneration));
    assert_eq!(offset(&bench, "t", 0), Some(3));
}

#[test]
fn a_member_of_an_unknown_group_cannot_commit() {
    let mut bench = Bench::new();
    bench.client("a").generation = 1;
    assert_eq!(bench.commit("a", "t", 0, 1), Err(ResponseError::GroupIdNotFound));
}

#[test]
fn commits_keep_a_session_alive() {
    let mut bench = Bench::stable(&["a"]);
    for offset in 0..3 {
        bench.wait(SESSION_MS - 1);
        assert_eq!(bench.commit("a", "t", 0, offset), Ok(()));
    }
}

#[test]
fn metadata_is_limited_in_characters_and_to_what_a_record_holds() {
    let refusal = |metadata: String, limit| {
        let settings = GroupSettings { offset_metadata_max_bytes: limit, ..settings() };
        Committed::new(0, -1, &metadata, 0, None).record(&GROUP.into(), "t", 0, &settings).err()
    };
    assert_eq!(refusal("é".repeat(4096), 4096), None);
    assert_eq!(refusal("x".repeat(4097), 4096), Some(ResponseError::OffsetMetadataTooLarge));
    assert_eq!(refusal("x".repeat(32_768), 1 << 20), Some(ResponseError::OffsetMetadataTooLarge));
}

#[test]
fn a_deleted_topic_takes_only_its_own_offsets_along() {
    let mut bench = Bench::new();
    for (topic, partition) in [("gone", 0), ("gone", 1), ("gone", 2), ("kept", 1)] {
        bench.commit("tool", topic, partition, 9).unwrap();
    }
    let tombstones = bench.groups.forget_topics(&["gone"].into_iter().collect());
    assert_eq!(tombstones.len(), 3);
    assert_eq!(offset(&bench, "gone", 1), Some(9));
    bench.append(tombstones);
    assert_eq!((offset(&bench, "gone", 1), offset(&bench, "kept", 1)), (None, Some(9)));

    bench.append(bench.groups.forget_topics(&["gone", "kept", "other"].into_iter().collect()));
    assert_eq!((offset(&bench, "kept", 1), &*bench.state()), (None, "Empty []"));
}

#[test]
fn a_commit_without_metadata_takes_32_bytes() {
    assert_eq!(size_of::<Committed>(), 32);
}
