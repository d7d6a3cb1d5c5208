use super::*;

/// The client's process starts again. Its former self lives on as `Old`.
fn restart_client(bench: &mut Bench, name: &str) {
    let old = bench.clients.remove(name).unwrap();
    bench.clients.insert("Old".into(), old);
}

#[test]
fn a_static_member_needs_no_reserved_id() {
    let mut bench = Bench::new();
    assert_eq!(bench.join_with("A", |join| join.can_reserve_id = true), NOTHING);
    assert_eq!(bench.wait(DELAY_MS), ["A leads [A] in 1 by range"]);
}

#[test]
fn a_returning_follower_takes_its_place_without_a_rebalance_and_fences_its_old_id() {
    let mut bench = Bench::stable(&["A", "B"]);
    restart_client(&mut bench, "B");
    assert_eq!(bench.join("B"), ["B follows A in 1 by range"]);
    for _ in ["before a restart of the broker", "after it"] {
        assert_eq!(bench.sync("B"), [r#"B gets "B""#]);
        assert_eq!(bench.heartbeat("A"), Ok(()));
        assert_eq!(bench.heartbeat("Old"), Err(ResponseError::FencedInstanceId));
        assert_eq!(bench.commit("Old", "t", 0, 1), Err(ResponseError::FencedInstanceId));
        assert_eq!(bench.sync("Old"), ["Old FencedInstanceId"]);
        assert_eq!(bench.join("Old"), ["Old FencedInstanceId"]);
        bench.restart();
    }
}

#[test]
fn a_returning_leader_is_kept_from_assigning() {
    let mut bench = Bench::stable(&["A", "B"]);
    restart_client(&mut bench, "A");
    assert_eq!(bench.join("A"), ["A leads [A B] in 1 by range, not assigning"]);
    restart_client(&mut bench, "A");
    assert_eq!(bench.join_with("A", |join| join.can_skip_assignment = false), ["A follows A in 1 by range"]);
    assert_eq!(bench.sync("A"), [r#"A gets "A""#]);
}

#[test]
fn a_return_that_changes_the_elected_protocol_starts_a_rebalance() {
    let mut bench = Bench::stable(&["A"]);
    restart_client(&mut bench, "A");
    let replies = bench.join_with("A", |join| join.protocols = protocols(&["sticky", "range"]));
    assert_eq!(replies, ["A leads [A] in 2 by sticky"]);
}

#[test]
fn a_return_during_a_rebalance_fences_the_parked_request() {
    let mut bench = Bench::stable(&["A", "B"]);
    bench.join("A");
    restart_client(&mut bench, "A");
    assert_eq!(bench.join("A"), ["A FencedInstanceId"]);
    assert_eq!(bench.join("B"), ["A leads [A B] in 2 by range", "B follows A in 2 by range"]);

    bench.sync("B");
    restart_client(&mut bench, "B");
    assert_eq!(bench.join("B"), ["B FencedInstanceId"]);
    assert_eq!(bench.state(), "PreparingRebalance [A B]");
}

#[test]
fn a_static_member_that_misses_a_rebalance_stays_in_it_but_does_not_lead() {
    let mut bench = Bench::stable(&["A"]);
    bench.join("b");
    assert_eq!(bench.wait_beating(REBALANCE_MS, &["A"]), ["b leads [A b] in 2 by range"]);
}

#[test]
fn a_rebalance_of_only_absent_static_members_waits_for_their_sessions() {
    let mut bench = Bench::stable(&["A", "b"]);
    bench.leave("b");
    bench.wait_beating(2 * REBALANCE_MS, &["A"]);
    assert_eq!(bench.state(), "PreparingRebalance [A]");
    bench.wait(SESSION_MS);
    assert_eq!(bench.state(), "Empty []");
}

#[test]
fn an_administrator_removes_a_static_member_by_its_instance_id() {
    let mut bench = Bench::stable(&["A", "B"]);
    let identity = |member_id, instance_id| Identity { member_id, instance_id: Some(instance_id) };
    assert_eq!(bench.remove(identity("", "C")), Err(ResponseError::UnknownMemberId));
    assert_eq!(bench.remove(identity("other", "B")), Err(ResponseError::FencedInstanceId));
    assert_eq!(bench.state(), "Stable [A B]");
    assert_eq!(bench.remove(identity("", "B")), Ok(()));
    assert_eq!(bench.state(), "PreparingRebalance [A]");
}
