//! Time to live.

use std::fs::File;
use std::os::unix::fs::FileExt;

use kafka_protocol::ResponseError::InvalidRecord;

use super::*;
use crate::cleaner::eager;
use crate::harness::system::files_under;
use crate::harness::{Broker, wait_until};
use crate::transactions::producer::{Producer, Protocol};
use crate::transactions::reader;

const ENABLED: (&str, &str) = ("ttl.enable", "true");
const MINUTE_MS: i64 = 60_000;

#[test]
fn a_record_is_served_until_its_time_is_over_where_the_topic_says_so() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let records =
        ["a=1 ttl-ms:1000", "b=2", "c=3 ttl-ms:9223372036854775807", "d=4 ttl-ms:61000", "e=5 ttl-ms:soon"];
    offer(client, &topic, filled(fresh(Codec::Lz4), now_ms() - MINUTE_MS, &records)).unwrap();
    assert_eq!(client.table(&topic.name).len(), 5);
    configure(client, &topic.name, "ttl.enable", Some("true")).unwrap();
    assert_eq!(client.table(&topic.name)[0], "1:b=2");
    // Without a timestamp, it counts from its arrival.
    offer(client, &topic, filled(fresh(Codec::None), -1, &["f=6 ttl-ms:3600000", "g=7 ttl-ms:0"])).unwrap();
    wait_until("a record to expire", || client.table(&topic.name) == ["1:b=2", "2:c=3", "4:e=5", "5:f=6"]);
}

#[test]
fn a_malformed_header_is_refused_also_on_the_way_through_a_delay_topic() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[ENABLED]);
    let later = Topic::create(client, 1, &[("delay.target", &topic.name)]);
    for record in ["a=1 ttl-ms:soon", "a=1 ttl-ms:-1", "a=1 ttl-ms:", "a=1 ttl-ms:9223372036854775808"] {
        for topic in [&topic, &later] {
            assert_refused(offer(client, topic, batch(&[record])), InvalidRecord, "The ttl-ms header");
        }
    }
    offer(client, &later, filled(fresh(Codec::None), 0, &["b=2 ttl-ms:0", "c=3 ttl-ms:3600000"])).unwrap();
    wait_until("its time to count from its delivery", || client.table(&topic.name) == ["1:c=3"]);
}

#[test]
fn expired_records_leave_the_disk_and_their_producer_is_still_known() {
    let mut broker = eager().set("log.cleaner.erase.deadline.ms=0").start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[ENABLED, ("retention.ms", "-1")]);
    write(client, &topic, &["a=EXPIRES ttl-ms:200", "b=stays"]);
    write(client, &topic, &["c=EXPIRES ttl-ms:200"]);
    let idempotent = filled(fresh(Codec::None).producer(7, 0, 0), now_ms(), &["d=EXPIRES ttl-ms:200"]);
    assert_eq!(offer(client, &topic, idempotent.clone()), Ok(3));
    write(client, &topic, &["e=EXPIRES ttl-ms:200"]);
    broker.await_erasure("EXPIRES");
    broker.kill();
    std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    broker.restart();
    let client = &mut broker.connect();
    assert_eq!(offer(client, &topic, idempotent), Ok(3));
    assert_eq!(
        (client.bounds(&topic.name), client.table(&topic.name)),
        ((0, 5), vec!["1:b=stays".to_owned()])
    );
}

#[test]
fn space_comes_back_without_waiting_for_the_erase_deadline() {
    let broker = eager().start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[ENABLED, ("retention.ms", "-1")]);
    write(client, &topic, &["a=stays"]);
    let large = format!("b={} ttl-ms:500", "x".repeat(500_000));
    (0..60).for_each(|_| _ = write(client, &topic, &[&large, "c=stays"]));
    broker.await_disk_bytes_below(10 << 20);
    assert_eq!(client.table(&topic.name).len(), 61);
}

#[test]
fn an_aborted_record_stays_hidden_when_its_transactions_first_batch_has_been_reclaimed() {
    let mut broker = eager().set("log.cleaner.erase.deadline.ms=0").start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[ENABLED]);
    let mut producer = Producer::new(client, Protocol::Older);
    for (last, commits) in [("b=aborted", false), ("c=committed", true)] {
        producer.add(client, &topic, &[0]).unwrap();
        for record in ["a=EXPIRES ttl-ms:0"; 6].into_iter().chain([last]) {
            producer.send_with(client, &topic, &[0], |builder| filled(builder, now_ms(), &[record])).unwrap();
        }
        producer.try_end(client, commits).unwrap();
    }
    assert_eq!(reader::committed(client, &topic), ["c=committed"]);
    broker.await_erasure("EXPIRES");
    assert_eq!(reader::committed(&mut broker.connect(), &topic), ["c=committed"]);
}

#[test]
fn damage_among_expired_records_holds_up_no_cleaning() {
    let mut broker = Broker::start_with(&["mappedFileSizeCommitLog=4194304"]);
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[ENABLED, ("retention.ms", "-1")]);
    let large = format!("b={} ttl-ms:0", "x".repeat(500_000));
    (0..60).for_each(|_| _ = write(client, &topic, &[&large]));
    broker.stop();
    let mut segments = files_under(&broker.data_dir().join("commitlog")).unwrap();
    segments.sort();
    File::options().write(true).open(&segments[1]).unwrap().write_all_at(b"y", 100_000).unwrap();
    broker.launch = eager();
    broker.restart();
    broker.await_disk_bytes_below(3 << 20);
}
