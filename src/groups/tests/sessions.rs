use super::*;

#[test]
fn a_silent_member_is_removed_exactly_one_session_after_its_last_heartbeat() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.wait(4_000);
    assert_eq!(bench.heartbeat("a"), Ok(()));
    bench.wait_beating(SESSION_MS - 1000, &["b"]);
    bench.wait(999);
    assert_eq!(bench.state(), "Stable [a b]");
    bench.wait(1);
    assert_eq!(bench.heartbeat("a"), Err(ResponseError::UnknownMemberId));
    assert_eq!(bench.heartbeat("b"), Err(ResponseError::RebalanceInProgress));
    assert_eq!(bench.join("b"), ["b leads [b] in 2 by range"]);
}

#[test]
fn a_heartbeat_leaves_the_timers_alone() {
    let mut bench = Bench::stable(&["a"]);
    let deadline_ms = bench.groups.next_deadline_ms();
    bench.wait_beating(5_000, &["a"]);
    assert_eq!(bench.groups.next_deadline_ms(), deadline_ms);
}

#[test]
fn a_shortened_session_timeout_takes_effect_at_once() {
    let mut bench = Bench::stable(&["a"]);
    bench.join_with("a", |join| join.session_timeout_ms = 6_000);
    bench.sync("a");
    bench.wait(6_000);
    assert_eq!(bench.state(), "Empty []");
}

#[test]
fn a_heartbeat_must_name_a_member_and_its_generation() {
    let mut bench = Bench::stable(&["a"]);
    assert_eq!(bench.heartbeat("stranger"), Err(ResponseError::UnknownMemberId));
    bench.client("a").generation = 2;
    assert_eq!(bench.heartbeat("a"), Err(ResponseError::IllegalGeneration));
    assert_eq!(bench.sync("a"), ["a IllegalGeneration"]);
}

#[test]
fn a_member_that_heartbeats_but_never_joins_is_dropped_at_the_rebalance_timeout() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("c");
    bench.join("b");
    assert_eq!(bench.wait_beating(REBALANCE_MS - 1000, &["a"]), NOTHING);
    assert_eq!(bench.wait(1000).len(), 2);
    assert_eq!(bench.state(), "CompletingRebalance [b c]");
}

#[test]
fn a_leader_that_heartbeats_but_never_assigns_is_dropped_at_the_rebalance_timeout() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("a");
    bench.join("b");
    bench.sync("b");
    assert_eq!(bench.wait_beating(REBALANCE_MS, &["a"]), ["b RebalanceInProgress"]);
    assert_eq!(bench.join("b"), ["b leads [b] in 3 by range"]);
}

#[test]
fn a_follower_that_never_asks_for_its_assignment_is_dropped_too() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("a");
    bench.join("b");
    bench.sync("a");
    bench.wait_beating(REBALANCE_MS, &["a", "b"]);
    assert_eq!(bench.state(), "PreparingRebalance [a]");
}

#[test]
fn a_group_in_which_all_have_synced_stays_stable() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.wait_beating(3 * REBALANCE_MS, &["a", "b"]);
    assert_eq!(bench.state(), "Stable [a b]");
}

#[test]
fn a_new_member_waits_five_minutes_at_most() {
    let mut bench = Bench::stable(&["a"]);
    bench.join_with("b", |join| join.rebalance_timeout_ms = 3_600_000);
    assert_eq!(bench.wait_beating(299_000, &["a"]), NOTHING);
    assert_eq!(bench.wait(1000), ["b UnknownMemberId"]);
}

#[test]
fn the_last_to_leave_empties_the_group_and_stops_every_timer() {
    let mut bench = Bench::stable(&["a", "b"]);
    assert_eq!(bench.leave("a"), NOTHING);
    assert_eq!(bench.leave("a"), ["a UnknownMemberId"]);
    assert_eq!(bench.state(), "PreparingRebalance [b]");
    bench.leave("b");
    assert_eq!(bench.state(), "Empty []");
    assert_eq!(bench.groups.next_deadline_ms(), None);

    bench.restart();
    bench.join_with("c", |join| join.protocol_type = "connect".into());
    assert_eq!(bench.wait(DELAY_MS), ["c leads [c] in 3 by range"]);
}

#[test]
fn leaving_ends_a_rebalance_that_waited_only_for_the_leaver() {
    let mut bench = Bench::stable(&["a", "b"]);
    bench.join("a");
    assert_eq!(bench.leave("b"), ["a leads [a] in 2 by range"]);
}

#[test]
fn leaving_answers_the_leavers_parked_requests() {
    let mut bench = Bench::stable(&["a", "b", "c"]);
    bench.join("a");
    assert_eq!(bench.leave("a"), ["a UnknownMemberId"]);
    bench.join("b");
    let leader_is_b = bench.join("c")[0].starts_with("b leads");
    let follower = if leader_is_b { "c" } else { "b" };
    bench.sync(follower);
    assert_eq!(bench.leave(follower), [format!("{follower} UnknownMemberId")]);
}
