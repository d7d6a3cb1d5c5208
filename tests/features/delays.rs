//! Delay topics. The model test has what happens in a power cut.

use kafka_protocol::ResponseError::InvalidRecord;
use trunkline::unstable::batch::{Batch, take_batch};

use super::*;
use crate::cleaner::eager;
use crate::harness::{Broker, Record, batch_of, fetched, wait_for, wait_until};
use crate::transactions::producer::{PROTOCOLS, Producer};

const YEAR: &str = "delay-ms:31536000000";

fn delaying(client: &mut Client, target: &Topic, configs: &[(&str, &str)]) -> Topic {
    Topic::create(client, 1, &[configs, &[("delay.target", &target.name)]].concat())
}

fn await_records(client: &mut Client, topic: &Topic, count: usize) -> Vec<Record> {
    wait_for("deliveries", || Some(client.read(&topic.name, 0)).filter(|records| records.len() >= count))
}

#[test]
fn each_way_to_name_a_time_holds_and_records_arrive_in_that_order() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let target = Topic::create(client, 1, &[]);
    let later = delaying(client, &target, &[("delay.ms", "600")]);
    let sent_ms = now_ms();
    let records = [
        &format!("k=never {YEAR}"),
        "k=level delay-level:1",
        "k=default",
        "k=ms delay-level:18 delay-ms:300",
        "k=past delay-ms:9999999 deliver-at:5",
    ];
    offer(client, &later, filled(fresh(Codec::Zstd), 5, &records)).unwrap();
    let arrived = await_records(client, &target, 4);
    assert_eq!(Vec::from_iter(arrived.iter().map(Record::text)), ["past", "ms", "default", "level"]);
    for (record, delay_ms) in arrived.iter().zip([0, 300, 600, 1000]) {
        assert!((sent_ms + delay_ms..=now_ms()).contains(&record.timestamp_ms), "{record:?}");
    }
}

#[test]
fn key_value_and_headers_arrive_as_they_were_sent_in_the_targets_codec() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let target = Topic::create(
        client,
        1,
        &[("compression.type", "gzip"), ("message.timestamp.type", "LogAppendTime")],
    );
    let later = delaying(client, &target, &[]);
    let headers = [Header { key: b"h", value: None }, Header { key: b"h", value: Some(b"\xff") }];
    let mut builder = fresh(Codec::Snappy);
    builder.push_record(1, Some(b"\0key"), None, &headers);
    offer(client, &later, builder.finish()).unwrap();
    let records = fetched(client.call(12, &target.poll(&[(0, 0)]))).remove(0).records.unwrap();
    let batch = Batch::parse(&records).unwrap();
    assert!(batch.crc_is_valid() && batch.is_log_append_time() && batch.codec() == Codec::Gzip);
    let records = batch.records().unwrap();
    let record = records.iter().next().unwrap().unwrap();
    assert_eq!(
        (record.key, record.value, Vec::from_iter(record.headers())),
        (Some(&b"\0key"[..]), None, headers.into())
    );
}

#[test]
fn what_could_not_be_delivered_is_refused_when_it_is_written() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let target = Topic::create(client, 1, &[("cleanup.policy", "compact"), ("max.message.bytes", "200")]);
    let later = delaying(client, &target, &[]);
    let beyond = format!("deliver-at:{}", now_ms() + 367 * 86_400_000);
    let bad = [
        "delay-ms:soon",
        "delay-ms:-1",
        "delay-ms:",
        "delay-ms:1.5",
        "delay-ms:31622400001",
        "delay-level:0",
        "delay-level:19",
        &beyond,
    ];
    for header in bad {
        let refused = offer(client, &later, batch(&["a=1", &format!("b=2 {header}")]));
        assert_refused(
            refused,
            InvalidRecord,
            &format!("record 1: The {} header", header.split(':').next().unwrap()),
        );
    }
    assert_refused(offer(client, &later, batch_of(&["no key"])), InvalidRecord, "without a key");
    let large = format!("a={}", "x".repeat(200));
    assert_refused(offer(client, &later, batch(&[&large])), InvalidRecord, "of the delay target");
    for protocol in PROTOCOLS {
        assert_eq!(
            Producer::new(client, protocol).try_write(client, &later, &[0], "a=1"),
            Err(InvalidRecord)
        );
    }
    assert_eq!(client.bounds(&later.name), (0, 0));

    // Elsewhere these headers are the producer's own business.
    write(client, &target, &["a=1 delay-ms:soon ttl-ms:soon"]);
    write(client, &later, &[&large[..100]; 5]);
    await_records(client, &target, 6);
    let records = fetched(client.call(12, &target.fetch(&[(0, 0)]))).remove(0).records.unwrap();
    let mut rest = &records[..];
    assert!(std::iter::from_fn(|| take_batch(&mut rest)).all(|batch| batch.unwrap().bytes().len() <= 200));
}

#[test]
fn records_that_fell_due_while_the_broker_was_down_arrive_once() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let target = Topic::create(client, 1, &[]);
    let later = delaying(client, &target, &[]);
    let due_ms = now_ms() + 1500;
    write(client, &later, &["a=now", &format!("b=later deliver-at:{due_ms}"), &format!("c=never {YEAR}")]);
    await_records(client, &target, 1);
    broker.kill();
    wait_until("the due time", || now_ms() > due_ms);
    broker.restart();
    await_records(&mut broker.connect(), &target, 2);
    broker.kill();
    std::fs::remove_file(broker.data_dir().join("checkpoint")).ok();
    broker.restart();
    let client = &mut broker.connect();
    write(client, &later, &["d=last"]);
    assert_eq!(
        Vec::from_iter(await_records(client, &target, 3).iter().map(Record::text)),
        ["now", "later", "last"]
    );
}

#[test]
fn a_topic_delays_only_what_is_written_once_it_has_a_target_and_deleted_records_stay_undelivered() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (target, later) = (Topic::create(client, 1, &[]), Topic::create(client, 1, &[]));
    write(client, &later, &["a=before"]);
    configure(client, &later.name, "delay.target", Some(&target.name)).unwrap();
    write(client, &later, &["b=kept"]);
    await_records(client, &target, 1);
    write(client, &later, &["c=deleted delay-ms:3000", "d=kept delay-ms:3000"]);
    assert_eq!(client.trim(&later.name, 0, 3), Ok(3));
    await_records(client, &target, 2);
    assert_eq!(client.table(&target.name), ["0:b=kept", "1:d=kept"]);
    configure(client, &later.name, "delay.target", None).unwrap();
}

#[test]
fn a_pending_record_outlasts_retention_and_keeps_no_delivered_ones_with_it() {
    let mut broker = eager().set("log.cleaner.erase.deadline.ms=0").start();
    let client = &mut broker.connect();
    let target = Topic::create(client, 1, &[("retention.ms", "1")]);
    let later = delaying(client, &target, &[("retention.ms", "1")]);
    write(client, &later, &["a=DELIVERED"]);
    write(client, &later, &[&format!("b=PENDING {YEAR}")]);
    write(client, &later, &["c=DELIVERED"]);
    write(client, &later, &["d=DELIVERED"]);
    wait_until("deliveries", || client.bounds(&target.name).1 == 3);
    broker.await_erasure("DELIVERED");
    let client = &mut broker.connect();
    assert_eq!(
        (client.bounds(&later.name).1, client.table(&later.name)),
        (4, vec!["1:b=PENDING".to_owned()])
    );
}
