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
    bench.wait(0);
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
    let page = bench.groups.take_page(&bench.catalog).unwrap();
    bench.read(page);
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

#[test]
fn only_the_reader_of_a_page_matches_and_patterns_take_turns() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.enter_by_pattern("a", "u.*");
    bench.enter_by_pattern("b", "v");
    bench.wait(0);
    assert!(!bench.groups.has_page());
    ["u", "uu", "v"].into_iter().for_each(|name| bench.add_partitions(name, 1));
    assert_eq!([bench.beat("a"), bench.beat("b")], ["nothing new"; 2]);
    let mut hurried = bench.groups.take_page(&bench.catalog).unwrap();
    hurried.read(false, || false);
    bench.visit(|visit| visit.return_page(hurried));
    let next = bench.groups.take_page(&bench.catalog).unwrap();
    bench.read(next);
    assert_eq!([bench.beat("a"), bench.beat("b")], ["nothing new", "v0"]);
    bench.wait(0);
    assert_eq!(bench.beat("a"), "u0 uu0");
}

#[test]
fn a_page_that_outlives_its_search_is_dropped() {
    for returns in [false, true] {
        let mut bench = Bench::with_topic(consumer_settings(), 1);
        bench.enter_by_pattern("a", "[t-v]");
        let page = bench.groups.take_page(&bench.catalog).unwrap();
        bench.beat_with("a", |request| request.epoch = -1);
        if returns {
            bench.enter_by_pattern("a", "[t-v]");
        }
        let records = bench.log.len();
        bench.read(page);
        assert_eq!((bench.log.len(), bench.groups.has_page()), (records, returns));
    }
}

#[test]
fn matched_names_and_the_groups_id_count_towards_its_size() {
    let (mut bench, id) = (Bench::with(consumer_settings()), "g".repeat(MAX_STRING_BYTES));
    let now = bench.now();
    let beat = |bench: &mut Bench, member: usize, epoch, pattern: Option<&str>| {
        let (member_id, pattern) = (member.to_string().into(), pattern.map(Pattern::compile));
        let request = Heartbeat { member_id, epoch, pattern, ..Heartbeat::default() };
        let outcome = Visit::new(bench, &id, now).consumer_heartbeat(&request);
        bench.log.clear();
        outcome.map(drop).map_err(|refusal| refusal.error)
    };
    let search = |bench: &mut Bench| {
        while let Some(mut page) = bench.groups.take_page(&bench.catalog) {
            page.read(false, || true);
            Visit::new(bench, &id, now).return_page(page);
        }
        Visit::new(bench, &id, now).delete_offsets(&[("t", 0)]).unwrap()[0]
    };
    assert_eq!(beat(&mut bench, 0, 0, Some("t|other.*")), Ok(()));
    let refused = (1..3000).find(|&member| beat(&mut bench, member, 0, None).is_err()).unwrap();
    assert!((2700..2740).contains(&refused), "{refused}");
    assert_eq!(beat(&mut bench, refused, 0, None), Err(ResponseError::GroupMaxSizeReached));
    bench.add_partitions("t", 1);
    bench.add_other_topics(3000);
    assert_eq!(search(&mut bench), Ok(()));
    (1..5).for_each(|member| beat(&mut bench, member, -1, None).unwrap());
    bench.add_partitions("u", 1);
    assert_eq!(search(&mut bench), Err(ResponseError::GroupSubscribedToTopic));
}
