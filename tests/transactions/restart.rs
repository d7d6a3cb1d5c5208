//! Transactions across the end of the process, and across damage. The model test cuts the power within their steps.

use kafka_protocol::ResponseError::InvalidTxnState;
use trunkline::unstable::store::QueueId;

use super::producer::{PROTOCOLS, Producer, Protocol};
use super::reader::{committed, stored};
use crate::harness::{Broker, Topic, wait_until};

/// A kill, a clean stop that leaves a checkpoint, and the loss of that checkpoint.
const RESTARTS: [fn(&mut Broker); 3] = [
    |broker| broker.kill(),
    |broker| broker.stop(),
    |broker| {
        broker.stop();
        std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    },
];

#[test]
fn an_open_transaction_goes_on_and_an_ended_one_keeps_its_outcome() {
    let mut broker = Broker::start();
    for (protocol, end) in PROTOCOLS.into_iter().flat_map(|protocol| RESTARTS.map(|end| (protocol, end))) {
        let client = &mut broker.connect();
        let topic = Topic::create(client, 1, &[]);
        let [mut open, mut ended] = [(); 2].map(|()| Producer::new(client, protocol));
        ended.write(client, &topic, "aborted=1");
        ended.abort(client);
        ended.write(client, &topic, "ended=1");
        open.write(client, &topic, "open=1");
        let mut retrying = ended.clone();
        ended.commit(client);
        end(&mut broker);
        broker.restart();

        let client = &mut broker.connect();
        assert_eq!(committed(client, &topic), ["ended=1"]);
        assert_eq!(retrying.try_end(client, false), Err(InvalidTxnState));
        retrying.commit(client);
        assert_eq!(retrying.epoch, ended.epoch);
        open.write(client, &topic, "open=2");
        open.commit(client);
        assert_eq!(committed(client, &topic), ["ended=1", "open=1", "open=2"]);
    }
}

#[test]
fn an_open_transaction_goes_on_though_its_records_were_deleted() {
    let mut broker = Broker::start();
    for (protocol, end) in PROTOCOLS.into_iter().flat_map(|protocol| RESTARTS.map(|end| (protocol, end))) {
        let client = &mut broker.connect();
        let topic = Topic::create(client, 1, &[]);
        let mut producer = Producer::new(client, protocol);
        producer.write(client, &topic, "a=1");
        assert_eq!(client.trim(&topic.name, 0, 1), Ok(1));
        end(&mut broker);
        broker.restart();

        let client = &mut broker.connect();
        producer.write(client, &topic, "a=2");
        producer.commit(client);
        assert_eq!(client.bounds(&topic.name), (1, 3));
    }
}

#[test]
fn a_transaction_that_nobody_returns_to_times_out_after_the_restart() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    Producer::start(client, "gone", Protocol::Second, 1000).write(client, &topic, "a=1");
    broker.kill();
    broker.restart();
    let client = &mut broker.connect();
    wait_until("the abort", || stored(client, &topic) == ["a=1", "abort"]);
}

#[test]
fn a_repair_restores_the_lost_note_of_an_abort() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let mut producer = Producer::new(client, Protocol::Second);
    for (record, commits) in [("a=1", false), ("b=1", true), ("c=1", false)] {
        producer.write(client, &topic, record);
        producer.try_end(client, commits).unwrap();
    }
    broker.stop();
    let path = broker.data_dir().join("commitlog").join(format!("{:020}", 0));
    let mut log = std::fs::read(&path).unwrap();
    let queue = QueueId::FIRST_USER.aborts().0.to_le_bytes();
    let last_note = log.windows(6).rposition(|bytes| bytes == &queue[..6]).unwrap();
    log[last_note] ^= 1;
    std::fs::write(&path, log).unwrap();

    let report = broker.repair().unwrap();
    let losses: Vec<_> = report.lines().filter(|line| line.to_lowercase().contains("lost")).collect();
    assert!(matches!(losses[..], [loss] if loss.contains("abort") && loss.contains("4 to 4")), "{report}");
    broker.restart();
    assert_eq!(committed(&mut broker.connect(), &topic), ["b=1"]);
}
