//! The routes that list and describe topics, groups and records.

use serde_json::Value;
use trunkline::unstable::acl::Operation;

use super::*;
use crate::groups::consumers::Consumer;
use crate::security::secured;
use crate::shares;

/// Follows `next`, and gathers one field of each page's list.
fn gather(broker: &Broker, target: &str, (list, field): (&str, &str)) -> Value {
    let (mut all, mut page) = (Vec::new(), broker.get_json(target));
    loop {
        all.extend(column(&page[list], field).as_array().unwrap().clone());
        page = match &page["next"] {
            Value::Null => return all.into(),
            next => broker.get_json(&format!("{target}&from={}", next.to_string().trim_matches('"'))),
        };
    }
}

#[test]
fn topics_are_searched_and_paged() {
    let broker = Broker::start();
    let names = Vec::from_iter((0..2500).map(|it| format!("Topic-{it:04}")));
    broker.feed("topic create -", names.join("\n")).unwrap();
    assert_eq!(gather(&broker, "/v1/topics?limit=1000", ("topics", "name")), json!(names));
    let matching = Vec::from_iter(names.iter().filter(|it| it.contains("99")));
    assert_eq!(gather(&broker, "/v1/topics?search=99&limit=7", ("topics", "name")), json!(matching));
    assert_eq!(
        column(&broker.get_json("/v1/topics?search=tOPIC-2499")["topics"], "name"),
        json!(["Topic-2499"])
    );
    for target in [
        "/v1/topics?limit=0",
        "/v1/topics?limit=1001",
        "/v1/topics?serch=x",
        "/v1/topic",
        "/v1/group?id=g&from=t",
    ] {
        assert_eq!(broker.get(target).0, 400, "{target}");
    }
    assert_eq!(
        ["/v1/topic?name=x", "/v1/group?id=x", "/v1/segment?position=1"].map(|it| broker.get(it).0),
        [404; 3]
    );
}

#[test]
fn partitions_offsets_and_records_are_paged_across_sets_from_a_replica() {
    let cluster = Layout::sets(&[2, 1]).separate_controllers(1).set("replication.ack=majority").start();
    let broker = cluster.node(cluster.replicas()[0]);
    broker.run("topic create t -p 4").unwrap();
    for partition in 0..4 {
        broker.feed(&format!("produce t -p {partition} -k k"), "a\n".repeat(partition + 1)).unwrap();
    }
    assert_eq!(gather(broker, "/v1/topic?name=t&limit=3", ("page", "end_offset")), json!([1, 2, 3, 4]));
    assert_eq!(gather(broker, "/v1/topic?name=t&limit=3", ("page", "set")), json!([0, 0, 1, 1]));
    assert_eq!(broker.get_json("/v1/topic?name=t")["offsets"], 10);
    for (query, count) in [("partition=3&offset=1", 3), ("partition=1&offset=1&key=k", 1), ("partition=4", 0)]
    {
        assert_eq!(broker.get(&format!("/v1/records?topic=t&{query}")).1.lines().count(), count, "{query}");
    }

    let group =
        (0..).map(|it| format!("g{it}")).find(|it| cluster.coordinator(0, it) == cluster.master()).unwrap();
    broker.run(&format!("group seek {group} -t t --to 1")).unwrap();
    assert_eq!(
        gather(broker, &format!("/v1/group?id={group}&limit=3"), ("page", "lag_records")),
        json!([0, 1, 2, 3])
    );
    assert_eq!(column(&broker.get_json("/v1/groups")["groups"], "lag_records"), json!([6]));
}

#[test]
fn a_group_of_each_kind_is_described_as_it_is_listed() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    assert_eq!(shares::move_to(client, &topic, 0), None);
    broker.run(&format!("group seek idle -t {} --to 0", topic.name)).unwrap();
    let _member = Consumer::join(&broker, "busy", "m", &topic.name);
    let listed = &broker.get_json("/v1/groups")["groups"];
    assert_eq!(listed.as_array().unwrap().len(), 3);
    for listed in listed.as_array().unwrap() {
        let described = broker.get_json(&format!("/v1/group?id={}", listed["id"].as_str().unwrap()));
        assert_eq!((&described["type"], &described["state"]), (&listed["type"], &listed["state"]));
    }
}

#[test]
fn a_topic_that_may_not_be_described_shows_nowhere() {
    let broker = crate::acls::start_with(&[]);
    for topic in ["open", "secret", "shown"] {
        aged(&broker, topic, &[1]);
        broker.run(&format!("group seek g -t {topic} --to 0")).unwrap();
    }
    crate::acls::deny(&mut broker.connect(), Operation::Describe, "secret");
    for target in [
        "/v1/topics",
        "/v1/topics?limit=2",
        "/v1/group?id=g",
        "/v1/group?id=g&limit=1",
        "/v1/segment?position=0",
    ] {
        let reply = broker.get_json(target).to_string();
        assert!(reply.contains("open") && !reply.contains("secret"), "{target}: {reply}");
    }
    assert_eq!(broker.get_json("/v1/group?id=g")["lag_records"], 2);
    assert_eq!(broker.get("/v1/topic?name=secret"), broker.get("/v1/topic?name=secret-and-missing"));
}

#[test]
fn only_the_probes_need_no_login() {
    let broker = secured("SASL_PLAINTEXT").start();
    assert_eq!(["/healthz", "/readyz"].map(|it| broker.get(it).0), [200; 2]);
    for target in
        ["/", "/console/main.js", "/metrics", "/v1/node", "/v1/topics", "/v1/groups", "/v1/segments"]
    {
        assert_eq!(broker.get(target).0, 401, "{target}");
    }
    let as_alice = |target| broker.exchange(target, "Authorization: Basic YWxpY2U6YWxpY2Utc2VjcmV0");
    assert_says(as_alice("/"), "content-security-policy: default-src 'none'");
    for target in ["/metrics", "/v1/segments", "/v1/segment?position=0"] {
        assert_says(as_alice(target), "lacks the right Describe on the cluster");
    }
}
