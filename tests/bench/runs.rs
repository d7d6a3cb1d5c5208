//! Whole runs against a healthy broker: what they write, report and leave behind.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{DeleteTopicsRequest, FetchRequest};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{LIGHT, assert_fails, bench, failure, proxy, report, topic_names};
use crate::harness::{Broker, wait_until};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_run_prints_a_table_and_leaves_only_the_topics_of_others() {
    let broker = Broker::start();
    let mut client = broker.connect();
    client.create_topic("trunkline-bench-0", 1);
    client.produce("trunkline-bench-0", 0, &["mine"]);

    let output = bench(broker.address(), LIGHT).arg("--follow").output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let table = String::from_utf8(output.stdout).unwrap().replace(' ', "");
    assert!(["|produce|", "|deliver|", "|read|"].iter().all(|row| table.contains(row)), "{table}");
    assert_eq!(topic_names(&broker), ["trunkline-bench-0"]);
    assert_eq!(client.read_texts("trunkline-bench-0", 0), ["mine"]);
}

#[test]
fn the_report_counts_what_the_broker_holds() {
    let broker = Broker::start();
    let options = "--topics 3 --partitions 5 --connections 2 --batches-per-request 3 --record-size 100 \
                   --batch-size 350 --warm-up 0.2 --duration 0.5 --keep-topics";
    let report = report(broker.address(), options);
    let names: Vec<_> =
        (0..3).map(|number| format!("{}{number}", report["topic_prefix"].as_str().unwrap())).collect();
    assert_eq!(topic_names(&broker), names);

    let partitions: Vec<_> =
        names.iter().flat_map(|name| (0..5).map(move |index| (&**name, index))).collect();
    let held = broker.connect().read_all(&partitions).concat();
    assert!(held.iter().all(|record| record.value.as_ref().unwrap().len() == 100));
    assert_eq!(report["records_per_batch"], 3);
    assert_eq!(report["read"]["records"], held.len());
    assert_eq!(report["read"]["bytes"], held.len() * 100);
    let measured = number(&report["produce"]["records"]);
    assert!(0.0 < measured && measured < held.len() as f64, "the warm-up is read back, and is not measured");
}

#[test]
fn producers_of_every_kind_may_share_a_partition() {
    let broker = Broker::start();
    for (kind, idempotent) in
        [("", true), ("--no-idempotence", false), ("--acks 1", false), ("--acks 0", false)]
    {
        let options =
            format!("--partitions 2 --connections 5 --rate 2000 --warm-up 0 --duration 0.5 --follow {kind}");
        let report = report(broker.address(), &options);
        assert_eq!(report["idempotent"], idempotent);
        assert!(number(&report["produce"]["records"]) > 0.0);
        assert_eq!(report["read"]["records"], report["produce"]["records"]);
        assert!(number(&report["produce"]["delivery_latency_ms"]["p50"]) > 0.0);
    }
}

#[test]
fn at_a_rate_beyond_the_broker_latency_counts_the_time_spent_behind() {
    let broker = Broker::start();
    let options = "--connections 1 --in-flight 1 --rate 1000000000 --warm-up 0 --duration 0.5 --follow";
    let produce = &report(broker.address(), options)["produce"];
    // All that is sent was due at the start, and the last of it is answered after a second.
    assert!(number(&produce["latency_ms"]["max"]) > 900.0, "{produce}");
    assert!(number(&produce["delivery_latency_ms"]["max"]) > 500.0, "{produce}");
}

#[test]
fn a_follower_does_without_a_session_and_outlives_the_loss_of_one() {
    let broker = Broker::start_with(&["max.incremental.fetch.session.cache.slots=0"]);
    assert!(
        report(broker.address(), &format!("{LIGHT} --follow"))["produce"]["delivery_latency_ms"].is_object()
    );

    let broker = Broker::start();
    let address = proxy::start(&broker, |reply| {
        reply.edit::<FetchRequest>(|fetched| fetched.session_id ^= i32::from(fetched.session_id > 1));
    });
    assert!(report(address, &format!("{LIGHT} --follow"))["produce"]["delivery_latency_ms"].is_object());
}

#[test]
fn an_interrupted_run_deletes_its_topics() {
    let broker = Broker::start();
    for signal in [Signal::INT, Signal::TERM] {
        let run = bench(broker.address(), "--topics 3 --rate 100 --duration 100").spawn().unwrap();
        wait_until("the topics", || !topic_names(&broker).is_empty());
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert_eq!(failure(run.wait_with_output().unwrap()), "error: interrupted");
        assert!(topic_names(&broker).is_empty());
    }
}

#[test]
fn a_refusal_ends_the_run_and_its_topics_are_deleted() {
    let broker = Broker::start_with(&["max.partitions=1500", "message.max.bytes=2000"]);
    assert_fails(broker.address(), "--topics 20 --partitions 100", "cannot create the topic");
    assert_fails(broker.address(), "--batch-size 4000", "MessageTooLarge");
    assert!(topic_names(&broker).is_empty());
}

#[test]
fn topics_that_cannot_be_deleted_are_named() {
    let broker = Broker::start();
    let address = proxy::start(&broker, |reply| {
        reply.edit::<DeleteTopicsRequest>(|deleted| {
            deleted.responses[0].error_code = ResponseError::TopicDeletionDisabled.code();
        });
    });
    let output = bench(address, LIGHT).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("| produce"), "the figures still count");
    assert!(String::from_utf8(output.stderr).unwrap().starts_with("error: the topics trunkline-bench-"));
}
