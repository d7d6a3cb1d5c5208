//! Subscriptions by regular expression.

use super::consumer::consumer_settings;
use super::*;

impl Bench {
    fn enter_by_pattern(&mut self, name: &str, pattern: &str) -> String {
        self.enter_with(name, |request| request.pattern = Some(Pattern::compile(pattern)))
    }

    fn add_other_topics(&mut self, count: usize) {
        (0..count).for_each(|number| self.add_partitions(&format!("other-{number}"), 1));
    }
}

#[test]
fn a_pattern_follows_topics_that_come_and_go_also_across_a_restart() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.enter_by_pattern("a", "[t-v]");
    bench.wait(0);
    assert_eq!(bench.beat("a"), "t0");
    bench.add_partitions("u", 1);
    bench.add_partitions("tu", 1);
    assert_eq!(bench.beat("a"), "t0 u0");
    bench.add_partitions("v", 1);
    bench.delete_topic("t");
    bench.restart();
    bench.wait(0);
    assert_eq!(bench.release("a"), "u0 v0");
}

#[test]
fn a_search_misses_no_topic_that_changes_between_its_pages() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.add_other_topics(5000);
    bench.add_partitions("u", 1);
    bench.enter_by_pattern("a", "[t-v]");
    let now = bench.now();
    assert!(expire(&mut bench, now).is_some());
    bench.delete_topic("u");
    bench.add_partitions("v", 1);
    assert_eq!(bench.beat("a"), "nothing new");
    bench.wait(0);
    assert_eq!(bench.beat("a"), "t0 v0");
}

#[test]
fn a_group_that_has_missed_too_many_changes_searches_again() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.enter_by_pattern("a", "[t-v]");
    bench.wait(0);
    bench.add_partitions("u", 1);
    bench.add_other_topics(9000);
    bench.beat("a");
    bench.wait(0);
    assert_eq!(bench.beat("a"), "t0 u0");
}

#[test]
fn a_pattern_with_a_vast_program_is_refused() {
    let mut bench = Bench::with(consumer_settings());
    assert_eq!(bench.enter_by_pattern("a", "((a{100}){100}){100}"), "InvalidRegularExpression");
    assert_eq!(bench.groups.list().count(), 0);
}

#[test]
fn a_pattern_goes_with_a_member_whose_id_takes_over_another_seat() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.enter("A", &[]);
    bench.beat_with("A", |request| request.epoch = -2);
    bench.enter_by_pattern("b", "t");
    bench.wait(0);
    bench.client("b").instance_id = Some("A".into());
    bench.enter("b", &[]);
    assert_eq!(bench.consumers(), ["b"]);
    assert_eq!(bench.visit(|visit| visit.delete_offsets(&[("t", 0)])), Ok(vec![Ok(())]));
}
