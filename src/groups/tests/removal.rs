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

/// A group with the longest id, offsets in 600 partitions of t, and three pending ones in the first.
fn long_named() -> (Bench, Arc<str>) {
    let settings = GroupSettings { offsets_retention_ms: 0, ..consumer_settings() };
    let (mut bench, id) = (Bench::with_topic(settings.clone(), 600), "g".repeat(MAX_STRING_BYTES).into());
    let committed = Committed::new(1, -1, "", 0, None);
    let plain = (0..600).map(|partition| committed.record(&id, "t", partition, &settings));
    let pending = (0..3).map(|producer_id| committed.pending_record(&id, producer_id, "t", 0, &settings));
    bench.append(plain.chain(pending).map(Result::unwrap).collect());
    (bench, id)
}

impl Bench {
    /// Repeats a step until it says that it is done. Returns how many records each one wrote.
    fn slices(&mut self, group: &str, mut step: impl FnMut(&mut Visit<'_>) -> bool) -> Vec<usize> {
        let (now, mut counts) = (self.now(), Vec::new());
        loop {
            let before = self.log.len();
            let is_done = step(&mut Visit::new(self, group, now));
            counts.push(self.log.len() - before);
            if is_done {
                return counts;
            }
        }
    }
}

#[test]
fn a_partition_that_is_named_many_times_is_deleted_once() {
    let (mut bench, id) = long_named();
    let delete = |visit: &mut Visit<'_>| visit.delete_offsets(&[("t", 0); 100]) == Ok(vec![Ok(()); 100]);
    assert_eq!(bench.slices(&id, delete), [4]);
}

#[test]
fn long_keys_make_every_kind_of_removal_take_shorter_slices() {
    let (mut bench, id) = long_named();
    let mut rest: Vec<_> = (0..600).map(|partition| ("t", partition)).collect();
    let delete = |visit: &mut Visit<'_>| {
        rest.drain(..visit.delete_offsets(&rest).unwrap().len());
        rest.is_empty()
    };
    assert_eq!(bench.slices(&id, delete), [256, 256, 91]);
    assert_eq!(long_named().0.slices(&id, |visit| visit.delete_group().unwrap()), [256, 256, 92]);
    let mut sweep = Sweep::default();
    assert_eq!(long_named().0.slices(&id, |visit| !visit.sweep(&mut sweep)), [256, 256, 87]);
}

#[test]
fn a_doomed_topic_sheds_offsets_until_the_rest_fit_into_a_slice() {
    let (mut bench, doomed) = (long_named().0, ["t"].into_iter().collect());
    let mut slices = Vec::new();
    while let Some(tombstones) = bench.groups.excess_tombstones(&doomed) {
        slices.push(tombstones.len());
        bench.append(tombstones);
    }
    assert_eq!((slices, bench.groups.forget_topics(&doomed).len()), (vec![256, 256], 91));
}
