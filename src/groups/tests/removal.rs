//! Offsets and groups that expire or are deleted.

use super::consumer::{consumer_settings, subscription};
use super::*;

const RETENTION_MS: i64 = 5_000;

/// A group without members that has just committed to t and u.
fn committed() -> Bench {
    let settings = GroupSettings { offsets_retention_ms: RETENTION_MS, ..consumer_settings() };
    let mut bench = Bench::with_topic(settings, 1);
    for topic in ["t", "u"] {
        bench.commit("tool", topic, 0, 1).unwrap();
    }
    bench
}

impl Bench {
    /// The topics that still have offsets after a sweep this much later.
    fn sweep_after(&mut self, duration_ms: i64) -> Vec<String> {
        self.wait(duration_ms);
        let mut sweep = Sweep::default();
        while self.visit(|visit| visit.sweep(&mut sweep)) {}
        self.groups
            .offsets(GROUP)
            .into_iter()
            .flat_map(Offsets::topics)
            .map(|(name, _)| name.into())
            .collect()
    }

    fn commit_many(&mut self, count: i32) {
        (0..count).for_each(|partition| self.commit("tool", "wide", partition, 1).unwrap());
    }
}

#[test]
fn offsets_without_members_expire_one_by_one_and_the_group_with_the_last() {
    let mut bench = committed();
    assert_eq!(bench.sweep_after(RETENTION_MS - 1), ["t", "u"]);
    bench.commit("tool", "u", 0, 2).unwrap();
    assert_eq!(bench.sweep_after(1), ["u"]);
    assert_eq!(bench.sweep_after(RETENTION_MS), NOTHING);
    assert_eq!(compact(&bench.log).len(), 0);
}

#[test]
fn a_classic_group_keeps_what_it_reads_until_it_has_been_empty_long_enough() {
    let mut bench = committed();
    bench.join_with("a", |join| join.protocols = subscription(&["t"]));
    assert_eq!(bench.sweep_after(RETENTION_MS), ["t", "u"], "nothing expires during a rebalance");
    bench.sync("a");
    assert_eq!(bench.sweep_after(0), ["t"]);
    bench.leave("a");
    bench.restart();
    assert_eq!(bench.sweep_after(RETENTION_MS - 1), ["t"]);
    assert_eq!(bench.sweep_after(1), NOTHING);
    assert_eq!(bench.state(), "absent");
}

#[test]
fn members_whose_topics_are_unknown_keep_all_offsets() {
    for protocol_type in ["consumer", "connect"] {
        let mut bench = committed();
        bench.join_with("a", |join| join.protocol_type = protocol_type.into());
        bench.sync("a");
        assert_eq!(bench.sweep_after(RETENTION_MS), ["t", "u"]);
    }
}

#[test]
fn a_consumer_group_keeps_what_it_names_or_matches() {
    let mut bench = committed();
    bench.enter("a", &["u"]);
    bench.enter_with("b", |request| request.pattern = Some(Pattern::compile("t.*")));
    assert_eq!(bench.sweep_after(RETENTION_MS), ["t", "u"]);
    bench.beat_with("b", |request| request.epoch = -1);
    assert_eq!(bench.sweep_after(0), ["u"]);
    bench.beat_with("a", |request| request.epoch = -1);
    assert_eq!(bench.sweep_after(0), NOTHING);
    assert_eq!(compact(&bench.log).len(), 0);
}

#[test]
fn an_offset_that_a_transaction_may_replace_does_not_expire() {
    let mut bench = committed();
    let pending = Committed::new(9, -1, "", 0, None).pending_record(&GROUP.into(), 7, "t", 0, &settings());
    bench.append(vec![pending.unwrap()]);
    assert_eq!(bench.sweep_after(RETENTION_MS), ["t"]);
    bench.append(bench.groups.end_transaction(7, false, |_| true).flatten().collect());
    assert_eq!(bench.sweep_after(0), NOTHING);
}

#[test]
fn a_sweep_of_several_pages_reaches_every_offset() {
    let mut bench = committed();
    bench.commit_many(10_000);
    assert_eq!(bench.sweep_after(RETENTION_MS - 1), ["t", "u", "wide"]);
    assert_eq!(bench.sweep_after(1), NOTHING);
}

#[test]
fn a_large_group_is_deleted_in_slices() {
    let mut bench = committed();
    bench.commit_many(33_000);
    assert_eq!([(); 2].map(|()| bench.visit(|visit| visit.delete_group())), [Ok(false), Ok(true)]);
    assert_eq!((bench.state(), compact(&bench.log).len()), ("absent".into(), 0));
}
