//! Creating, changing and deleting topics that depend on others.

use kafka_protocol::ResponseError::{InvalidConfig, InvalidRequest, InvalidTopicException, PolicyViolation};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest};

use super::*;
use crate::harness::{Broker, fetched, offsets_in};

fn grow(client: &mut Client, name: &str, count: i32) -> Result<(), Refusal> {
    let topic =
        CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count).with_assignments(None);
    let grown =
        client.call(3, &CreatePartitionsRequest::default().with_topics(vec![topic])).results.remove(0);
    outcome(grown.error_code, &grown.error_message)
}

#[test]
fn configs_that_cannot_work_are_refused_with_the_cause() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("orders", 1);
    create(client, "paid", &[("view.source", "orders")]).unwrap();
    let (source, target) = (("view.source", "orders"), ("delay.target", "orders"));
    let cases: [(&[_], _); 16] = [
        (&[source, ("view.filter", "paid ||")], "a tag is missing"),
        (&[source, ("view.filter", "paid && shipped")], "'&' is out of place"),
        (&[source, ("view.header", " ")], "must name a header"),
        (&[("view.filter", "paid")], "without view.source"),
        (&[("delay.ms", "5")], "without delay.target"),
        (&[("view.source", "nothing")], "'nothing', which does not exist"),
        (&[("delay.target", "nothing")], "'nothing', which does not exist"),
        (&[("delay.target", "a\nb")], "must name a topic"),
        (&[("view.source", "new")], "cycle: new -> new"),
        (&[("delay.target", "new")], "cycle: new -> new"),
        (&[("delay.target", "paid")], "that is a view"),
        (&[source, target], "both"),
        (&[target, ("delay.ms", "31622400001")], "from 0 to 31622400000"),
        (&[target, ("cleanup.policy", "compact")], "cleanup.policy=delete"),
        (&[("ttl.enable", "true"), ("cleanup.policy", "compact,delete")], "cleanup.policy=delete"),
        (&[source, ("ttl.enable", "true")], "belongs on a view's source"),
    ];
    for (configs, words) in cases {
        assert_refused(create(client, "new", configs), InvalidConfig, words);
    }
    assert_eq!(client.list_topics().len(), 2);
}

#[test]
fn a_change_cannot_close_a_cycle_or_move_a_view() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("t0", 1);
    for number in 1..=8 {
        create(client, &format!("t{number}"), &[("delay.target", &format!("t{}", number - 1))]).unwrap();
    }
    assert_refused(create(client, "t9", &[("delay.target", "t8")]), InvalidConfig, "At most 8");
    assert_refused(
        configure(client, "t0", "delay.target", Some("t2")),
        InvalidConfig,
        "cycle: t0 -> t2 -> t1 -> t0",
    );
    client.create_topic("end", 1);
    assert_refused(configure(client, "t0", "delay.target", Some("end")), InvalidConfig, "At most 8");
    create(client, "view", &[("view.source", "t0")]).unwrap();
    for source in [Some("t1"), None] {
        assert_refused(configure(client, "view", "view.source", source), InvalidConfig, "cannot change");
    }
}

#[test]
fn an_unused_topic_becomes_a_view_also_for_a_consumer_that_waits_on_it() {
    let broker = Broker::start();
    let (client, consumer) = (&mut broker.connect(), &mut broker.connect());
    for (name, partitions) in [("orders", 2), ("wide", 3), ("written", 1), ("needed", 1)] {
        client.create_topic(name, partitions);
    }
    client.produce("written", 0, &["1"]);
    create(client, "later", &[("delay.target", "needed")]).unwrap();
    for (name, words) in [("wide", "more partitions"), ("written", "written to"), ("needed", "depends on it")]
    {
        assert_refused(configure(client, name, "view.source", Some("orders")), InvalidConfig, words);
    }

    let view = Topic::create(client, 1, &[]);
    let session_id = consumer.call(12, &view.fetch(&[(0, 0)]).with_session_epoch(0)).session_id;
    let parked = consumer.send(12, &view.poll(&[]).with_session_id(session_id).with_session_epoch(1));
    configure(client, &view.name, "view.source", Some("orders")).unwrap();
    assert_eq!(client.describe_topic(&view.name).partitions.len(), 2);
    client.produce("orders", 0, &["1"]);
    assert_eq!(offsets_in(&fetched(consumer.receive(parked))[0]), [0]);
}

#[test]
fn a_default_of_compaction_never_reaches_a_delay_topic() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic_with("orders", 1, &[("cleanup.policy", "delete")]);
    create(client, "later", &[("delay.target", "orders")]).unwrap();
    broker.stop();
    broker.launch = broker.launch.clone().set("log.cleanup.policy=compact");
    broker.restart();
    let client = &mut broker.connect();
    assert_refused(
        create(client, "new", &[("delay.target", "orders")]),
        InvalidConfig,
        "cleanup.policy=delete",
    );
    // A compacted topic would refuse a record without a key.
    client.produce("later", 0, &["no key"]);
}

#[test]
fn linked_topics_are_made_and_deleted_in_one_request_in_any_order() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topics = vec![
        new_topic("north", 1, &[("view.source", "paid")]),
        new_topic("paid", 7, &[("view.source", "orders")]),
        new_topic("later", 2, &[("delay.target", "orders")]),
        new_topic("orders", 3, &[]),
    ];
    let mut created = client.call(7, &CreateTopicsRequest::default().with_topics(topics)).topics;
    created.sort_by(|one, other| one.name.cmp(&other.name));
    let counts: Vec<_> =
        created.iter().map(|it| (it.name.as_str(), it.error_code, it.num_partitions)).collect();
    assert_eq!(counts, [("later", 0, 2), ("north", 0, 3), ("orders", 0, 3), ("paid", 0, 3)]);

    assert_refused(delete(client, &["orders"]), PolicyViolation, "source of the view 'paid'");
    assert_refused(delete(client, &["paid"]), PolicyViolation, "source of the view 'north'");
    delete(client, &["orders", "paid", "later", "north"]).unwrap();
    assert!(client.list_topics().is_empty());
}

#[test]
fn views_grow_with_their_source_or_nothing_grows() {
    let mut broker = Broker::start_with(&["max.partitions=12"]);
    let client = &mut broker.connect();
    client.create_topic("orders", 1);
    create(client, "paid", &[("view.source", "orders"), ("view.filter", "paid")]).unwrap();
    create(client, "again", &[("view.source", "paid")]).unwrap();
    assert_refused(grow(client, "paid", 2), InvalidRequest, "grows with its source 'orders'");
    assert_refused(grow(client, "orders", 5), PolicyViolation, "max.partitions");
    grow(client, "orders", 4).unwrap();
    client.produce_all([("orders", 3, batch(&["a=1 tag:new", "b=2 tag:paid"]))]);
    broker.kill();
    broker.restart();
    let client = &mut broker.connect();
    assert!(client.list_topics().iter().all(|topic| topic.partitions.len() == 4));
    assert_eq!(client.read_texts("again", 3), ["2"]);
}

#[test]
fn a_target_stays_for_as_long_as_records_wait_for_it() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("orders", 1);
    create(client, "later", &[("delay.target", "orders")]).unwrap();
    let latest = Topic::create(client, 1, &[("delay.target", "later"), ("delay.ms", "31622400000")]);
    write(client, &latest, &["a=1"]);
    broker.kill();
    broker.restart();
    let client = &mut broker.connect();
    for name in ["orders", "later"] {
        assert_refused(delete(client, &[name]), PolicyViolation, &format!("delay topic '{}'", latest.name));
    }
    configure(client, &latest.name, "delay.ms", None).unwrap();
    assert_refused(configure(client, &latest.name, "delay.target", None), InvalidConfig, "not yet due");

    assert_eq!(client.trim(&latest.name, 0, -1), Ok(1));
    delete(client, &["orders"]).unwrap();
    assert_refused(offer(client, &latest, batch(&["b=2"])), InvalidTopicException, "cannot reach 'orders'");
    assert_refused(create(client, "new", &[("delay.target", "later")]), InvalidConfig, "is gone");
    client.create_topic("orders", 1);
    write(client, &latest, &["c=3 delay-ms:31622400000"]);
    delete(client, &["orders", "later", &latest.name]).unwrap();
}
