use super::*;

#[test]
fn the_first_rebalance_lingers_while_members_keep_arriving() {
    let mut bench = Bench::new();
    assert_eq!(bench.join("a"), NOTHING);
    assert_eq!(bench.wait(DELAY_MS - 1), NOTHING);
    assert_eq!(bench.join("b"), NOTHING);
    assert_eq!(bench.wait(DELAY_MS), NOTHING);
    assert_eq!(bench.state(), "PreparingRebalance [a b]");
    assert_eq!(bench.wait(1), ["a leads [a b] in 1 by range", "b follows a in 1 by range"]);
    assert_eq!(bench.state(), "CompletingRebalance [a b]");
}

#[test]
fn the_first_rebalance_lingers_no_longer_than_the_rebalance_timeout() {
    let mut bench = Bench::new();
    bench.join_with("a", |join| join.rebalance_timeout_ms = 4_000);
    bench.join("b");
    assert_eq!(bench.wait(3_500), NOTHING);
    bench.join("c");
    assert_eq!(bench.wait(500).len(), 3);
}

#[test]
fn without_a_delay_the_first_member_leads_at_once() {
    let mut bench = Bench::with(GroupSettings { initial_rebalance_delay_ms: 0, ..settings() });
    assert_eq!(bench.join("a"), ["a leads [a] in 1 by range"]);
}

#[test]
fn followers_wait_for_the_leaders_assignment() {
    let mut bench = Bench::new();
    for name in ["a", "b", "c"] {
        bench.join(name);
    }
    bench.wait(2 * DELAY_MS);
    assert_eq!(bench.assign("b", &[("b", "everything")]), NOTHING);
    assert_eq!(bench.heartbeat("c"), Ok(()));
    assert!(bench.log.is_empty());
    assert_eq!(bench.assign("a", &[("b", "p0"), ("c", "p1")]), [r#"a gets """#, r#"b gets "p0""#]);
    assert_eq!(bench.log.len(), 1);
    assert_eq!(bench.state(), "Stable [a b c]");
    assert_eq!(bench.sync("c"), [r#"c gets "p1""#]);
}

#[test]
fn a_newcomer_makes_everyone_join_again() {
    let mut bench = Bench::stable(&["a"]);
    assert_eq!(bench.join("b"), NOTHING);
    assert_eq!(bench.heartbeat("a"), Err(ResponseError::RebalanceInProgress));
    assert_eq!(bench.sync("a"), ["a RebalanceInProgress"]);
    assert_eq!(bench.join("a"), ["a leads [a b] in 2 by range", "b follows a in 2 by range"]);
}

#[test]
fn a_new_rebalance_fails_parked_syncs() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("a");
    bench.join("b");
    assert_eq!(bench.sync("b"), NOTHING);
    assert_eq!(bench.join("c"), ["b RebalanceInProgress"]);
}

#[test]
fn a_cooperative_handover_is_two_rounds() {
    let owning = |owned: &'static str| move |join: &mut Join| join.protocols[0].metadata = owned.into();
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("c");
    bench.join_with("a", owning("p0"));
    bench.join_with("b", owning("p1 p2"));
    bench.assign("a", &[("a", "p0"), ("b", "p1")]);
    assert_eq!(bench.sync("b"), [r#"b gets "p1""#]);
    assert_eq!(bench.commit("b", "t", 2, 7), Ok(()));

    // Having given up p2, the follower starts the second round itself, before c has even synced.
    assert_eq!(bench.join_with("b", owning("p1")), NOTHING);
    assert_eq!(bench.sync("c"), ["c RebalanceInProgress"]);
    bench.join("c");
    assert_eq!(bench.join_with("a", owning("p0"))[0], "a leads [a b c] in 3 by range");
    bench.assign("a", &[("a", "p0"), ("b", "p1"), ("c", "p2")]);
    assert_eq!(bench.sync("c"), [r#"c gets "p2""#]);
}

#[test]
fn a_repeated_join_starts_a_rebalance_only_for_a_stable_leader() {
    let mut bench = Bench::stable(&["a", "b"]);
    assert_eq!(bench.join("b"), ["b follows a in 1 by range"]);
    assert_eq!(bench.join("a"), NOTHING);
    bench.join("b");
    assert_eq!(bench.join("a"), ["a leads [a b] in 2 by range"]);
    assert_eq!(bench.state(), "CompletingRebalance [a b]");
}

#[test]
fn a_request_sent_again_answers_the_one_it_replaces() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("a");
    assert_eq!(bench.join("a"), ["a RebalanceInProgress"]);
    assert_eq!(bench.join("b").len(), 2);
    bench.sync("b");
    assert_eq!(bench.sync("b"), ["b RebalanceInProgress"]);
    assert_eq!(bench.sync("a").len(), 2);
}

#[test]
fn members_vote_among_the_protocols_that_all_offer() {
    let mut bench = Bench::new();
    bench.join_with("a", |join| join.protocols = protocols(&["mine", "range", "sticky"]));
    bench.join_with("b", |join| join.protocols = protocols(&["sticky", "range"]));
    bench.join_with("c", |join| join.protocols = protocols(&["mine", "sticky", "range"]));
    assert_eq!(
        bench.join_with("d", |join| join.protocols = protocols(&["mine"])),
        ["d InconsistentGroupProtocol"]
    );
    assert_eq!(
        bench.join_with("d", |join| join.protocol_type = "connect".into()),
        ["d InconsistentGroupProtocol"]
    );
    assert_eq!(bench.wait(2 * DELAY_MS)[0], "a leads [a b c] in 1 by sticky");

    // Settling the generation keeps the protocols that lost.
    bench.sync("a");
    assert!(
        bench.groups.describe(GROUP).unwrap().members.iter().all(|member| member.metadata == "for sticky")
    );
    assert_eq!(bench.join("d"), NOTHING);
}

#[test]
fn a_protocol_that_is_named_twice_is_chosen_only_if_there_is_no_other() {
    for (named, chosen) in [(&["range", "range", "sticky"][..], "sticky"), (&["range", "range"], "range")] {
        let mut bench = Bench::new();
        bench.join_with("a", |join| join.protocols = protocols(named));
        assert_eq!(bench.wait(2 * DELAY_MS), [format!("a leads [a] in 1 by {chosen}")]);
    }
}

#[test]
fn a_sync_must_name_the_groups_protocol() {
    let mut bench = Bench::stable(&["a"]);
    let naming = |protocol_type, protocol| Sync { protocol_type, protocol, ..Sync::default() };
    assert_eq!(bench.sync_with("a", &naming(Some("connect"), None)), ["a InconsistentGroupProtocol"]);
    assert_eq!(bench.sync_with("a", &naming(None, Some("sticky"))), ["a InconsistentGroupProtocol"]);
    assert_eq!(bench.sync_with("a", &naming(Some("consumer"), Some("range"))), [r#"a gets "a""#]);
}

#[test]
fn an_invalid_join_founds_no_group() {
    let mut bench = Bench::new();
    assert_eq!(bench.join_with("a", |join| join.session_timeout_ms = 5_999), ["a InvalidSessionTimeout"]);
    assert_eq!(bench.join_with("a", |join| join.session_timeout_ms = 1_800_001), ["a InvalidSessionTimeout"]);
    assert_eq!(bench.join_with("a", |join| join.member_id = "stale".into()), ["a UnknownMemberId"]);
    assert_eq!(
        bench.join_with("a", |join| join.protocol_type = "x".repeat(40_000).into()),
        ["a InvalidRequest"]
    );
    assert_eq!(bench.state(), "absent");
}

#[test]
fn the_longest_client_id_still_makes_a_member_id_that_can_be_stored() {
    let mut bench = Bench::new();
    bench.join_with("a", |join| join.client_id = format!("a-{}", "€".repeat(10_921)).into());
    bench.wait(DELAY_MS);
    bench.sync("a");
    bench.restart();
    assert_eq!(bench.heartbeat("a"), Ok(()));
}

#[test]
fn a_full_group_refuses_newcomers_and_shrinks_to_a_lowered_limit() {
    let mut bench = Bench::stable(&["a", "b", "c"]);
    bench.groups.settings.max_size = 2;
    assert_eq!(bench.join("d"), ["d GroupMaxSizeReached"]);
    bench.join("a");
    bench.join("b");
    assert_eq!(
        bench.join("c"),
        ["a leads [a b] in 2 by range", "b follows a in 2 by range", "c GroupMaxSizeReached"]
    );
}

#[test]
fn a_reserved_id_holds_up_a_rebalance_until_it_is_used_or_expires() {
    let reserve = |join: &mut Join| join.can_reserve_id = true;
    let mut bench = Bench::stable(&["a"]);
    assert_eq!(bench.join_with("b", reserve), ["b MemberIdRequired"]);
    assert_eq!(bench.join_with("c", reserve), ["c MemberIdRequired"]);
    assert_eq!(bench.state(), "Stable [a]");
    assert_eq!(bench.join_with("b", reserve), NOTHING);
    assert_eq!(bench.join("a"), NOTHING);
    assert_eq!(bench.wait(SESSION_MS), ["a leads [a b] in 2 by range", "b follows a in 2 by range"]);
    assert_eq!(bench.join_with("c", reserve), ["c UnknownMemberId"]);
}

#[test]
fn a_first_join_that_admits_nobody_still_founds_the_group() {
    let mut bench = Bench::new();
    assert_eq!(bench.join_with("a", |join| join.protocols.clear()), ["a InconsistentGroupProtocol"]);
    assert_eq!(bench.join_with("a", |join| join.can_reserve_id = true), ["a MemberIdRequired"]);
    assert_eq!(bench.log.len(), 1);
    bench.restart();
    assert_eq!(bench.state(), "Empty []");
}

#[test]
fn a_group_is_bounded_in_bytes_too() {
    let large = Bytes::from(vec![0; 100 << 20]);
    let bulky = |join: &mut Join| join.protocols[0].metadata = large.clone();
    let mut bench = Bench::stable(&["a", "b", "c"]);
    let assignments = ["a", "b", "c"].into_iter().map(|id| (id, &large[..])).collect();
    assert_eq!(bench.sync_with("a", &Sync { assignments, ..Sync::default() }), ["a InvalidRequest"]);

    assert_eq!(bench.join_with("a", bulky), NOTHING);
    assert_eq!(bench.join_with("b", bulky), NOTHING);
    assert_eq!(bench.join_with("c", bulky), ["c GroupMaxSizeReached"]);
    bench.leave("b");
    assert_eq!(bench.join_with("c", bulky).len(), 2);
}
