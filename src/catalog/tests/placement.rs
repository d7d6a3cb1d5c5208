use super::*;

fn on(sets: &[u32]) -> Logged {
    Logged { sets: sets.to_vec(), ..Logged::new() }
}

impl Logged {
    fn sets_of(&self, name: &str) -> Vec<u32> {
        let topic = self.topic(name);
        (0..topic.partition_count()).map(|it| self.catalog.set_of(topic.queue(it).unwrap())).collect()
    }

    fn configure(&mut self, name: &str, pairs: &[(&str, &str)]) -> Result<(), Error> {
        let topic = self.topic(name);
        self.change(|plan| plan.configure_topic(&topic, overrides(pairs))).map(drop)
    }
}

#[test]
fn partitions_are_spread_evenly_whatever_the_size_of_topics() {
    let mut logged = on(&[0, 1, 5]);
    logged.create("four", 4).unwrap();
    assert_eq!(logged.sets_of("four"), [0, 0, 1, 5]);
    let names = ["a", "b", "c", "d", "e"];
    let create_all = |plan: &mut Plan| {
        names
            .iter()
            .zip(100..)
            .try_for_each(|(name, id)| plan.create_topic(Uuid::from_u128(id), name, 1, Overrides::new()))
    };
    logged.change(create_all).unwrap();
    assert_eq!(names.map(|name| logged.sets_of(name)[0]), [1, 5, 0, 1, 5]);
    logged.delete("d").unwrap();
    logged.create("f", 1).unwrap();
    assert_eq!(logged.sets_of("f"), [1]);
}

#[test]
fn a_million_partitions_take_one_small_record() {
    let mut logged = on(&[0, 1, 2]);
    logged.create("vast", 1_000_000).unwrap();
    assert!(logged.log.last().unwrap().1.as_ref().unwrap().len() < 100);
    assert_eq!([0, 1, 2].map(|set| logged.catalog.load.of(set)), [333_334, 333_333, 333_333]);
}

#[test]
fn a_new_set_gets_new_partitions_and_no_others() {
    let mut logged = on(&[0]);
    logged.create("t", 2).unwrap();
    assert!(!logged.catalog.is_spread());
    logged.sets.push(1);
    logged.grow("t", 5).unwrap();
    assert_eq!(logged.sets_of("t"), [0, 0, 0, 1, 1]);
    logged.delete("t").unwrap();
    assert!(!logged.catalog.is_spread());
}

#[test]
fn a_partition_cannot_move() {
    let mut logged = on(&[0]);
    logged.create("t", 1).unwrap();
    let mut ranges = QueueRanges::default();
    ranges.push(FIRST, 1, 1).unwrap();
    let moved =
        TopicRecord { id: logged.topic("t").id, name: "t".into(), ranges, overrides: Overrides::new() };
    let (key, value) = CatalogRecord::Topic(moved).encode();
    assert!(matches!(logged.catalog.apply(&key, value.as_deref()), Err(RecordError::Topic { .. })));
}

#[test]
fn coordinators_are_spread_unless_they_have_been_at_work() {
    for (used, expected) in [(QueueId(9), [0, 1]), (QueueId::FIRST_TRANSACTION.plus(49), [0, 0])] {
        let mut logged = on(&[0, 1]);
        let usage = |queue| if queue == used { Usage::Written } else { Usage::Unwritten };
        let mut plan = logged.catalog.plan(0).with_sets(&[0, 1]).with_usage(&usage);
        plan.ensure_offsets_topic(Uuid::max());
        plan.into_records().into_iter().for_each(|record| drop(logged.append(record)));
        for first in [QueueId::FIRST_GROUP, QueueId::FIRST_TRANSACTION, QueueId::FIRST_SHARE] {
            assert_eq!([24, 25].map(|it| logged.catalog.set_of(first.plus(it))), expected);
        }
    }
}

#[test]
fn views_and_delay_topics_follow_a_spread_topic_as_it_grows() {
    let mut logged = on(&[0, 1]);
    logged.create("t", 3).unwrap();
    logged.create_with("view", 1, &[("view.source", "t")]).unwrap();
    logged.create_with("soon", 1, &[("delay.target", "t")]).unwrap();
    logged.create_with("later", 9, &[("delay.target", "soon")]).unwrap();
    logged.create_with("waiting", 1, &[("view.source", "later")]).unwrap();
    assert_eq!(logged.grow("soon", 4), Err(Error::InvalidRequest));
    logged.grow("t", 6).unwrap();
    for name in ["t", "view", "soon", "later", "waiting"] {
        assert_eq!(logged.sets_of(name), [0, 0, 1, 0, 1, 1], "{name}");
    }
    logged.delete("view").unwrap();
    logged.delete("t").unwrap();
    logged.create("t", 1).unwrap();
    assert_eq!(logged.sets_of("t"), logged.sets_of("soon"));
}

#[test]
fn a_delay_topic_and_a_target_on_one_set_stay_there() {
    let mut logged = on(&[0, 1]);
    logged.create("other", 1).unwrap();
    logged.create("t", 1).unwrap();
    logged.create_with("soon", 2, &[("delay.target", "t")]).unwrap();
    logged.grow("t", 3).unwrap();
    logged.grow("soon", 4).unwrap();
    assert_eq!((logged.sets_of("t"), logged.sets_of("soon")), (vec![1; 3], vec![1; 4]));
    assert_eq!(logged.configure("soon", &[("delay.target", "other")]), Err(Error::InvalidConfig));
    assert_eq!(logged.configure("other", &[("delay.target", "t")]), Err(Error::InvalidConfig));
}
