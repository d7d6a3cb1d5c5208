//! A partition costs no file: 100,000 of them work, and recover, under a limit of 1,024 descriptors.

use kafka_protocol::messages::CreateTopicsRequest;

use crate::harness::{Broker, Launch, batch_of, new_topic};

const PARTITIONS: i32 = 100_000;
const PER_REQUEST: usize = 10_000;

fn start() -> Broker {
    // Small segments, so that the records lie in sealed ones too.
    Launch::new().set("mappedFileSizeCommitLog=4194304").open_file_limit(1024).start()
}

fn value((topic, partition): (&str, i32), offset: i64) -> String {
    format!("{topic}/{partition}@{offset}")
}

/// Gives each partition one record, which must land at `offset`.
fn write(broker: &Broker, partitions: &[(&str, i32)], offset: i64) {
    let mut client = broker.connect();
    for chunk in partitions.chunks(PER_REQUEST) {
        let batches =
            chunk.iter().map(|&(topic, index)| (topic, index, batch_of(&[value((topic, index), offset)])));
        assert!(
            client.produce_all(batches) == vec![offset; chunk.len()],
            "a record is not at offset {offset}"
        );
    }
}

/// Expects each partition to hold just what `write` gave it below `end`.
fn verify(broker: &Broker, partitions: &[(&str, i32)], end: i64) {
    let mut client = broker.connect();
    for chunk in partitions.chunks(PER_REQUEST) {
        for (&partition, records) in chunk.iter().zip(client.read_all(chunk)) {
            let found: Vec<_> =
                records.iter().map(|record| (record.offset, record.text().to_owned())).collect();
            assert_eq!(found, Vec::from_iter((0..end).map(|offset| (offset, value(partition, offset)))));
        }
    }
}

fn write_crash_and_recover(mut broker: Broker, partitions: &[(&str, i32)]) {
    let topics = |broker: &Broker| -> Vec<_> {
        let topics = broker.connect().list_topics().into_iter();
        topics.map(|topic| (topic.name, topic.topic_id, topic.partitions.len())).collect()
    };
    let created = topics(&broker);
    assert_eq!(created.iter().map(|(.., count)| count).sum::<usize>(), partitions.len());
    write(&broker, partitions, 0);
    verify(&broker, partitions, 1);

    broker.kill();
    broker.restart();
    assert!(topics(&broker) == created, "the topics changed");
    write(&broker, partitions, 1);
    verify(&broker, partitions, 2);
    broker.stop();
}

#[test]
fn one_topic_of_100_000_partitions_survives_a_kill() {
    let broker = start();
    broker.connect().create_topic("wide", PARTITIONS);
    write_crash_and_recover(broker, &Vec::from_iter((0..PARTITIONS).map(|partition| ("wide", partition))));
}

#[test]
fn a_hundred_thousand_topics_survive_a_kill() {
    let broker = start();
    let names: Vec<_> = (0..PARTITIONS).map(|index| format!("topic-{index}")).collect();
    let topics = names.iter().map(|name| new_topic(name, 1, &[])).collect();
    // Later versions answer with every config of every topic.
    let results = broker.connect().call(4, &CreateTopicsRequest::default().with_topics(topics)).topics;
    assert_eq!(results.iter().filter(|result| result.error_code == 0).count(), names.len());
    write_crash_and_recover(broker, &Vec::from_iter(names.iter().map(|name| (name.as_str(), 0))));
}
