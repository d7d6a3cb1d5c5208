//! `trunkline produce` and `trunkline consume`.

use std::io::{BufRead, BufReader, Write};

use trunkline::unstable::client::{self, Connector, Consumer, Cursor, Isolation, Partition};

use super::*;
use crate::harness::{Cluster, topic_name};
use crate::transactions::producer::{PROTOCOLS, Producer};

#[test]
fn lines_come_back_as_they_went_in_each_codec() {
    let broker = Broker::start();
    let lines = String::from_iter((0..30_000).map(|it| format!("line {it} \u{1b}[1m\t\n")));
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        assert_eq!(broker.feed(&format!("produce {codec} -z {codec}"), &lines).unwrap(), "");
        assert!(broker.run(&format!("consume {codec}")).unwrap() == lines, "{codec}");
    }
}

#[test]
fn keys_go_where_javas_client_sends_them() {
    let broker = Broker::start();
    broker.run("topic create t -p 1000").unwrap();
    broker.feed("produce t -K : -H trace=1", "21:a\nfoobar:b:c\r\nabc:").unwrap();
    // The low 31 bits of their murmur2 hashes are 1173551340, 1357151166 and 479470107.
    assert_eq!(
        broker.run(r"consume t --format %p/%k/%v/%h\n").unwrap(),
        "107/abc//trace=1\n166/foobar/b:c/trace=1\n340/21/a/trace=1\n"
    );
}

#[test]
fn json_copies_any_bytes_from_one_topic_to_another() {
    let broker = Broker::start();
    broker.feed("produce a --input whole -k k -H h=v", b"\xff\n\x00").unwrap();
    broker.feed("produce a -K = -Z", "gone=\n").unwrap();
    let written =
        broker.feed("produce b --input json --json", broker.run("consume a --json").unwrap()).unwrap();
    assert_eq!(written, "[{\"partition\":0,\"records\":2,\"first_offset\":0,\"last_offset\":1}]\n");
    let format = r"--format %T/%k/%v/%h\n";
    let raw = |topic| broker.client_command(&format!("consume {topic} {format}")).output().unwrap().stdout;
    assert_eq!(raw("a"), raw("b"));
    assert!(raw("b").windows(9).any(|it| it == b"k/\xff\n\x00/h=v"));
    assert_eq!(broker.run_for_json("consume b --from 1")["value"], json!(null));
}

#[test]
fn a_bad_line_is_named_and_all_before_it_is_written() {
    let broker = Broker::start();
    let refusal = broker.feed("produce t -K :", "a:1\nb:2\nc\nd:4\n").unwrap_err();
    assert!(refusal.contains("line 3") && refusal.contains("2 record(s) were acknowledged"), "{refusal}");
    assert_says(
        broker.feed("produce t --input json", r#"{"key": "a", "valeu": "1"}"#).unwrap_err(),
        "missing field `value`",
    );
    assert_says(broker.feed("produce t", "x".repeat(2 << 20)).unwrap_err(), "max.message.bytes");
    assert_says(broker.feed("produce t -p 1", "x").unwrap_err(), "no partition 1");
    assert_eq!(broker.run("consume t").unwrap(), "1\n2\n");
}

#[test]
fn a_range_is_given_by_offsets_or_times() {
    let broker = Broker::start();
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let record = |hours: i64| {
        format!("{}\n", json!({"timestamp": now_ms - hours * 3_600_000, "value": hours.to_string()}))
    };
    broker.feed("produce t --input json", String::from_iter([7, 5, 3, 1].map(record))).unwrap();
    let ranges = [
        ("--from -4h", "3 1 "),
        ("--from -6h --until -2h", "5 3 "),
        ("--from end-1", "1 "),
        ("--from 1 -n 2", "5 3 "),
        ("--from 9", ""),
        ("--until 99", "7 5 3 1 "),
    ];
    for (range, expected) in ranges {
        assert_eq!(
            broker.run(&format!("consume t {range}")).unwrap().replace('\n', " "),
            expected,
            "{range}"
        );
    }
    assert_says(broker.run("consume missing").unwrap_err(), "UnknownTopicOrPartition");
    assert_eq!(broker.connect().list_topics().len(), 1);
}

#[tokio::test]
async fn a_range_ends_where_a_partition_that_has_shrunk_does() {
    let broker = Broker::start();
    broker.feed("produce t", "a\nb\n").unwrap();
    let (connector, address) = (Connector::load(None).unwrap(), broker.address().to_string());
    let cluster = &mut client::Cluster::connect(connector.into(), &address).await.unwrap();
    for (next, until, is_done) in [(5, 9, true), (2, 9, true), (5, i64::MAX, false)] {
        let cursors = [(Partition { topic: topic_name("t"), index: 0 }, Cursor { next, until })];
        let mut consumer = Consumer::new(cursors.into(), Isolation::Committed);
        consumer.fetch(cluster).await.unwrap();
        assert_eq!(consumer.is_done(), is_done, "{next}..{until}");
    }
}

#[test]
fn only_committed_records_are_printed_unless_all_are_asked_for() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let [mut one, mut other] = PROTOCOLS.map(|protocol| Producer::new(client, protocol));
    one.write(client, &topic, "k=aborted");
    other.write(client, &topic, "k=committed");
    one.abort(client);
    other.commit(client);
    one.write(client, &topic, "k=again");
    one.commit(client);
    other.write(client, &topic, "k=open");
    assert_eq!(broker.run(&format!("consume {}", topic.name)).unwrap(), "committed\nagain\n");
    assert_eq!(
        broker.run(&format!("consume {} --uncommitted", topic.name)).unwrap(),
        "aborted\ncommitted\nagain\nopen\n"
    );
}

#[test]
fn both_ends_of_a_pipe_go_line_by_line_through_a_failover() {
    let mut cluster = Cluster::start_with(&[]);
    let master = cluster.master();
    cluster.node(master).run("topic create t").unwrap();
    let mut producer = cluster.node(master).client_command("produce t").spawn().unwrap();
    let mut consumer = cluster.node(master).client_command("consume t -f -n 3").spawn().unwrap();
    let (mut input, mut output) =
        (producer.stdin.take().unwrap(), BufReader::new(consumer.stdout.take().unwrap()).lines());
    for line in ["a", "b", "c"] {
        writeln!(input, "{line}").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), line);
        if line == "a" {
            cluster.kill(master);
        }
    }
    drop(input);
    assert!(producer.wait().unwrap().success() && consumer.wait().unwrap().success());
    assert_eq!(cluster.node(cluster.master()).run("consume t").unwrap(), "a\nb\nc\n");
}
