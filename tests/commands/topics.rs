//! `trunkline topic`.

use super::*;

#[test]
fn a_topic_is_created_listed_described_altered_and_deleted() {
    let broker = Broker::start();
    assert_eq!(broker.run("topic create orders -p 2 -c retention.ms=5000000").unwrap(), "orders\tcreated\n");
    broker.connect().produce("orders", 1, &["a", "b"]);
    assert_eq!(broker.run("topic list").unwrap(), "orders\t2\t1\n");
    assert_eq!(
        broker.run_for_json("topic list"),
        json!([{"topic": "orders", "partitions": 2, "replicas": 1}])
    );

    assert_eq!(
        broker.run_for_json("topic alter orders -p 3 -c cleanup.policy=compact --unset retention.ms"),
        json!([
            {"changed": "cleanup.policy", "to": "compact"},
            {"changed": "retention.ms", "to": null},
            {"changed": "partitions", "to": 3},
        ])
    );
    let described = broker.run_for_json("topic describe orders");
    assert_eq!(
        described["configs"],
        json!([{"config": "cleanup.policy", "value": "compact", "source": "topic"}])
    );
    assert_eq!(column(&described["partitions"], "end"), json!([0, 2, 0]));
    assert_eq!(described["partitions"][0]["in_sync"], json!([1]));
    assert_says(broker.run("topic describe orders --all-configs").unwrap(), "max.message.bytes");

    assert_eq!(broker.run("topic delete orders").unwrap(), "orders\tdeleted\n");
    assert_says(broker.run("topic delete orders").unwrap_err(), "`trunkline topic list` shows");
    assert_eq!(broker.run("topic delete orders --if-exists").unwrap(), "orders\tabsent\n");
    assert_eq!(broker.run_for_json("topic list"), json!([]));
}

#[test]
fn a_mistake_in_one_part_of_a_change_changes_nothing() {
    let broker = Broker::start();
    broker.run("topic create t -p 2").unwrap();
    assert_says(broker.run("topic alter t -c retention.ms=1000 -p 1").unwrap_err(), "InvalidPartitions");
    assert_says(broker.run("topic alter t -c retention.ms=soon -p 3").unwrap_err(), "retention.ms");
    let described = broker.run_for_json("topic describe t");
    assert_eq!(
        (&described["configs"], column(&described["partitions"], "partition")),
        (&json!([]), json!([0, 1]))
    );
}

#[test]
fn one_refused_topic_holds_up_no_other_and_fails_the_command() {
    let broker = Broker::start();
    broker.run("topic create b").unwrap();
    let refusal = broker.run("topic create a b c\u{1b}[2J d").unwrap_err();
    assert!(refusal.contains("--if-not-exists") && refusal.contains("2 failed, and 2 did not"), "{refusal}");
    assert!(!refusal.contains('\u{1b}'), "{refusal}");
    assert_eq!(column(&broker.run_for_json("topic list"), "topic"), json!(["a", "b", "d"]));
    assert_eq!(broker.run("topic create a e --if-not-exists").unwrap(), "a\texists\ne\tcreated\n");
}

#[test]
fn thousands_of_topics_go_through_pipes() {
    let broker = Broker::start();
    broker.feed("topic create -", String::from_iter((0..3000).map(|it| format!("t-{it}\r\n")))).unwrap();
    let listed = broker.run("topic list 7$").unwrap();
    assert_eq!(broker.feed("topic delete -", listed).unwrap().lines().count(), 300);
    assert_eq!(broker.connect().list_topics().len(), 2700);

    let mut unread = broker.client_command("topic list --json").spawn().unwrap();
    drop(unread.stdout.take());
    let output = unread.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_trim_deletes_just_what_it_shows() {
    let broker = Broker::start();
    broker.run("topic create t -p 2").unwrap();
    let old = |value| json!({"timestamp": 1_700_000_000_000u64, "value": value}).to_string() + "\n";
    broker.feed("produce t -p 0 --input json", old("a") + &old("b")).unwrap();
    broker.feed("produce t -p 0", "c\nd\n").unwrap();
    broker.feed("produce t -p 1", "e\n").unwrap();
    let starts = || column(&broker.run_for_json("topic describe t")["partitions"], "start");

    assert_eq!(broker.run("topic trim t --before -2h --dry-run").unwrap(), "0\t0\t2\t4\n1\t0\t0\t1\n");
    assert_says(broker.run("topic trim t --before 3").unwrap_err(), "nothing was deleted");
    assert_says(broker.run("topic trim t --before -2").unwrap_err(), "expected start, end");
    assert_says(broker.run("topic trim t:2 --before end").unwrap_err(), "no partition 2");
    assert_eq!(starts(), json!([0, 0]));
    for (words, expected) in
        [("t --before -2h", [2, 0]), ("t --before end-1", [3, 0]), ("t:1 --before end", [3, 1])]
    {
        broker.run(&format!("topic trim {words}")).unwrap();
        assert_eq!(starts(), json!(expected), "{words}");
    }
}
