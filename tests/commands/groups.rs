//! `trunkline group`.

use super::*;
use crate::groups::consumers::Consumer;
use crate::groups::{Member, commit_with_retention};
use crate::shares::{self, GROUP};

#[test]
fn a_group_is_resumed_described_moved_and_deleted() {
    let broker = Broker::start();
    broker.feed("produce t", "a\nb\nc\nd\n").unwrap();
    assert_eq!(broker.run("consume t -g g -n 1").unwrap(), "a\n");
    assert_eq!(broker.run("consume t -g g -n 2").unwrap(), "b\nc\n");
    assert_eq!(broker.run("group list").unwrap(), "g\tclassic\tEmpty\n");
    let offsets = json!([{"topic": "t", "partition": 0, "offset": 3, "end": 4, "lag": 1, "members": []}]);
    assert_eq!(broker.run_for_json("group describe g")["offsets"], offsets);

    let seeks = [
        ("--to start --dry-run", 1),
        ("--to start", 4),
        ("--by 1", 3),
        ("--to end", 0),
        ("--to -2h", 4),
        ("--to 99", 0),
        ("--by -9", 4),
    ];
    for (words, lag) in seeks {
        broker.run(&format!("group seek g {words}")).unwrap();
        assert_eq!(broker.run_for_json("group describe g")["lag"], lag, "{words}");
    }
    assert_says(broker.run("group seek new --to end").unwrap_err(), "--topic makes a new one");
    assert_eq!(broker.run("group seek new --to 2 -t t:0").unwrap(), "t\t0\t-\t2\n");
    assert_eq!(
        broker.feed("group delete -", broker.run("group list").unwrap()).unwrap(),
        "g\tdeleted\nnew\tdeleted\n"
    );
    assert_says(broker.run("group describe g").unwrap_err(), "there is no group");
    let refused = broker.client_command("group delete g --json").output().unwrap();
    assert_eq!((refused.status.code(), &refused.stdout[..]), (Some(1), &b"[]\n"[..]));
}

#[test]
fn many_groups_are_each_listed_once() {
    let broker = Broker::start_with(&["flushDiskType=ASYNC_FLUSH"]);
    broker.run("topic create t").unwrap();
    let ids = Vec::from_iter((0..1030).map(|number| format!("g{number:04}")));
    ids.iter().for_each(|id| commit_with_retention(&broker, id, "t", -1));
    assert_eq!(column(&broker.run_for_json("group list"), "group"), json!(ids));
    let page = broker.get_json("/v1/groups?from=g1023&limit=2");
    assert_eq!((column(&page["groups"], "id"), &page["next"]), (json!(ids[1023..1025]), &json!(ids[1025])));
}

#[test]
fn a_group_keeps_its_start_in_a_partition_that_gave_nothing() {
    let broker = Broker::start();
    broker.run("topic create t -p 2").unwrap();
    broker.feed("produce t -p 1", "old\n").unwrap();
    assert_eq!(broker.run("consume t -g g --from end --until end").unwrap(), "");
    broker.feed("produce t -p 1", "new\n").unwrap();
    assert_eq!(broker.run("consume t -g g").unwrap(), "new\n");
    assert_eq!(column(&broker.run_for_json("group describe g")["offsets"], "offset"), json!([0, 2]));
}

#[test]
fn a_group_is_described_though_a_member_holds_a_deleted_topic() {
    let broker = Broker::start();
    broker.feed("produce kept", "a\nb\n").unwrap();
    broker.run("consume kept -g g -n 1").unwrap();
    broker.run("topic create gone").unwrap();
    let mut member = Member::new(&broker, "g");
    member.consume("gone", &[0]);
    broker.run("topic delete gone").unwrap();
    let offsets = &broker.run_for_json("group describe g")["offsets"];
    assert_eq!(
        ["topic", "end", "lag"].map(|field| column(offsets, field)),
        [json!(["gone", "kept"]), json!([null, 2]), json!([null, 1])]
    );
}

#[test]
fn a_group_with_members_shows_them_and_is_left_alone() {
    let broker = Broker::start();
    broker.feed("produce t", "a\n").unwrap();
    let _member = Consumer::join(&broker, "g", "m\u{1b}[2J", "t");
    let described = broker.run_for_json("group describe g");
    assert_eq!(
        (&described["type"], &described["offsets"][0]["members"]),
        (&json!("consumer"), &json!(["m\u{1b}[2J"]))
    );
    assert_says(broker.run("group describe g").unwrap(), r"m\u{1b}[2J");
    assert_says(broker.run("group seek g --to end -t t").unwrap_err(), "stop them first");
    assert_says(broker.run("consume t -g g").unwrap_err(), "has members");
    assert_says(broker.run("group delete g").unwrap_err(), "Stop its consumers first");
    broker.run("group seek idle --to end -t t").unwrap();
    assert_says(broker.run("group delete g idle missing").unwrap_err(), "2 failed, and 1 did not");
    assert_eq!(column(&broker.run_for_json("group list"), "group"), json!(["g"]));
}

#[test]
fn a_share_group_is_described_and_moved() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    shares::write(client, &topic, 0..=9);
    assert_eq!(shares::move_to(client, &topic, 2), None);
    broker.run(&format!("group seek {GROUP} --by 5")).unwrap();
    let described = broker.run_for_json(&format!("group describe {GROUP}"));
    assert_eq!((&described["type"], &described["lag"]), (&json!("share"), &json!(3)));
}
