//! `/metrics`, `/healthz` and `/readyz`.

use std::collections::BTreeSet;

use kafka_protocol::messages::OffsetCommitRequest;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use regex::Regex;

use super::*;
use crate::features::batch;
use crate::harness::{batch_of, text, topic_name};

#[test]
fn traffic_and_syncs_are_counted() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[("max.message.bytes", "1000")]);
    let (small, large) = (batch_of(&["a", "b"]), batch_of(&["x".repeat(2000)]));
    let syncs = broker.metric("fsync_seconds_count").unwrap();
    [&small, &small, &large].into_iter().for_each(|it| _ = topic.offer(client, it.clone()));
    client.call(12, &topic.fetch(&[(0, 2)]));
    let expected = [
        ("produced_records_total", 4),
        ("produced_bytes_total", 2 * small.len()),
        ("fetched_bytes_total", small.len()),
        (r#"refused_batches_total{error="MessageTooLarge"}"#, 1),
        (r#"request_seconds_count{api="Produce"}"#, 3),
        ("fsync_seconds_count", syncs as usize + 2),
        ("commit_group_bytes_count", syncs as usize + 2),
        ("connections", 1),
        ("partitions", 1),
    ];
    for (series, value) in expected {
        assert_eq!(broker.metric(series), Some(value as f64), "{series}");
    }
}

#[test]
fn dead_bytes_show_until_the_cleaner_has_freed_them() {
    let mut broker = Broker::start_with(&["mappedFileSizeCommitLog=4194304", "log.cleaner.backoff.ms=20"]);
    let client = &mut broker.connect();
    let [kept, doomed] = [(); 2].map(|()| Topic::create(client, 1, &[]));
    client.produce(&doomed.name, 0, &["x".repeat(100_000)]);
    (0..10).for_each(|_| _ = client.produce(&kept.name, 0, &["x".repeat(500_000)]));
    client.delete_topic(&doomed.name);
    wait_until("dead bytes", || broker.metric("log_dead_bytes") > Some(100_000.0));
    assert!((5e6..5.1e6).contains(&broker.metric("log_live_bytes").unwrap()));
    let first = &broker.get_json("/v1/segments")["segments"][0];
    assert!(first["dead_bytes"].as_u64() > Some(100_000) && first["is_clustered"] == false, "{first}");
    assert_eq!(column(&broker.get_json("/v1/segment?position=0")["topics"], "name"), json!([kept.name]));

    broker.stop();
    broker.launch = broker.launch.clone().set("log.cleaner.erase.deadline.ms=0");
    broker.restart();
    await_metric(&broker, r#"cleaned_segments_total{reason="EraseDeadline"}"#, 1.0);
    assert!(broker.metric("cleaner_freed_bytes_total") > Some(100_000.0));
    assert_eq!(broker.get_json("/v1/segments")["segments"][0]["is_clustered"], true);
}

#[test]
fn lag_is_in_records_and_in_seconds() {
    let broker = Broker::start();
    aged(&broker, "t", &[3, 2, 1]);
    for (offset, records, hours) in [(0, 3.0, 3.0), (2, 1.0, 1.0), (3, 0.0, 0.0)] {
        broker.run(&format!("group seek g -t t --to {offset}")).unwrap();
        await_metric(&broker, r#"group_lag_records{group="g"}"#, records);
        assert_eq!((broker.metric(r#"group_lag_seconds{group="g"}"#).unwrap() / 3600.0).round(), hours);
    }
}

#[test]
fn a_group_that_has_all_of_a_view_has_no_lag_and_a_share_group_has_its_own() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let source = Topic::create(client, 1, &[]);
    let view = Topic::create(client, 1, &[("view.source", &source.name), ("view.filter", "x")]);
    ["k=1 tag:x", "k=2 tag:y", "k=3 tag:y"].into_iter().for_each(|it| _ = source.offer(client, batch(&[it])));
    broker.run(&format!("group seek viewers -t {} --to 1", view.name)).unwrap();
    assert_eq!(crate::shares::move_to(client, &source, 1), None);
    await_metric(&broker, r#"group_lag_records{group="workers"}"#, 2.0);
    assert_eq!(broker.metric(r#"group_lag_records{group="viewers"}"#), Some(0.0));
}

#[test]
fn the_series_are_bounded_and_a_groups_name_stays_in_its_label() {
    let broker = Broker::start();
    aged(&broker, "t", &[2, 1]);
    let client = &mut broker.connect();
    let odd = ["a\"} 1\ntrunkline_forged{b=\"\\".to_owned(), "long".repeat(5000)];
    let groups = odd.into_iter().map(|it| (it, 0)).chain((0..1100).map(|it| (format!("g-{it}"), 1)));
    let commits = groups.map(|(group, offset)| {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic =
            OffsetCommitRequestTopic::default().with_name(topic_name("t")).with_partitions(vec![partition]);
        OffsetCommitRequest::default().with_group_id(text(&group).into()).with_topics(vec![topic])
    });
    commits.for_each(|request| _ = client.call(8, &request));
    await_metric(&broker, "all_groups_lag_records", 1104.0);
    let text = broker.get("/metrics").1;
    assert_eq!(text.lines().filter(|it| it.starts_with("trunkline_group_lag_records{")).count(), 1000);
    assert!(text.lines().all(|it| it.len() < 400 && !it.starts_with("trunkline_forged")));
    assert_says(text, r#"{group="a\"} 1\ntrunkline_forged{b=\"\\"} 2"#);
    assert!(!broker.get("/metrics?groups=false").1.contains("group_lag"));
}

#[test]
fn a_member_is_ready_once_it_has_caught_up_and_its_master_shows_its_lag() {
    let mut cluster =
        Layout::one_set(3).separate_controllers(1).set("broker.session.timeout.ms=60000").prepare();
    cluster.node_mut(1).restart();
    assert_eq!((cluster.node(1).get("/healthz").0, cluster.node(1).get("/readyz").0), (200, 503));
    assert_says(cluster.node(1).ask(&["ready"]).unwrap_err(), "has yet to catch up");
    cluster.start_all();
    cluster.wait_for_full_isr();
    cluster.node(1).ask(&["ready"]).unwrap();

    let (master, slow) = (cluster.master(), cluster.replicas()[0]);
    assert_eq!([master, slow].map(|node| cluster.node(node).metric("master")), [Some(1.0), Some(0.0)]);
    cluster.pause(slow);
    cluster.node(master).feed("produce t", "x".repeat(50_000)).unwrap();
    let lag = format!(r#"replica_lag_bytes{{node="{slow}"}}"#);
    wait_until("the lag", || cluster.node(master).metric(&lag) > Some(50_000.0));
    cluster.resume(slow);
    await_metric(cluster.node(master), &lag, 0.0);
}

#[test]
fn the_alerts_the_dashboard_and_the_manual_name_the_series_that_there_are() {
    let cluster = Layout::one_set(2).separate_controllers(1).start();
    let master = cluster.node(cluster.master());
    aged(master, "t", &[1]);
    master.run("group seek g -t t --to 0").unwrap();
    master.feed("produce t", "x".repeat(2 << 20)).unwrap_err();
    await_metric(master, "groups", 1.0);
    let pattern = Regex::new(r"\btrunkline_(\w+?)(_total|_bucket|_sum|_count|_info)?\b").unwrap();
    let names = |text: &str| BTreeSet::from_iter(pattern.captures_iter(text).map(|it| it[1].to_owned()));
    // It has a series only once the cleaner has worked.
    let served = &names(&master.get("/metrics").1) | &names("trunkline_cleaned_segments");
    assert_eq!(names(include_str!("../../docs/metrics.md")), served);
    for text in [
        include_str!("../../config/monitoring/alerts.yml"),
        include_str!("../../config/monitoring/dashboard.json"),
    ] {
        assert_eq!(&names(text) - &served, BTreeSet::new());
    }
}
