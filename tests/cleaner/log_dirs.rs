//! DescribeLogDirs.

use kafka_protocol::messages::DescribeLogDirsRequest;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;

use super::eager;
use crate::harness::{Broker, Client, batch_of, topic_name, versions};

#[track_caller]
pub fn describe(
    client: &mut Client,
    version: i16,
    wanted: Option<&[(&str, &[i32])]>,
) -> DescribeLogDirsResult {
    let topic = |&(name, partitions): &(&str, &[i32])| {
        DescribableLogDirTopic::default().with_topic(topic_name(name)).with_partitions(partitions.to_vec())
    };
    let topics = wanted.map(|wanted| wanted.iter().map(topic).collect());
    let mut response = client.call(version, &DescribeLogDirsRequest::default().with_topics(topics));
    assert_eq!((response.error_code, response.results.len(), response.results[0].error_code), (0, 1, 0));
    response.results.remove(0)
}

/// Each topic, partition and size, sorted.
pub fn sizes(result: &DescribeLogDirsResult) -> Vec<(&str, i32, usize)> {
    let mut sizes = Vec::new();
    for topic in &result.topics {
        assert!(!topic.partitions.is_empty());
        for partition in &topic.partitions {
            assert_eq!((partition.offset_lag, partition.is_future_key), (0, false));
            sizes.push((&**topic.name, partition.partition_index, partition.partition_size as usize));
        }
    }
    sizes.sort_unstable();
    sizes
}

#[test]
fn every_version_gives_the_sizes_of_the_partitions_that_exist() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("a", 2);
    client.create_topic("b", 1);
    let (small, large) = (batch_of(&["one"]), batch_of(&["two"; 20]));
    let (a, b) = (small.len() + large.len(), small.len());
    client.produce_all([("a", 1, small.clone()), ("b", 0, small)]);
    client.produce_all([("a", 1, large)]);

    for version in versions::<DescribeLogDirsRequest>() {
        let all = describe(client, version, None);
        assert_eq!(sizes(&all), [("a", 0, 0), ("a", 1, a), ("b", 0, b)]);
        let wanted: &[(&str, &[i32])] = &[("a", &[1, 1, 2, -1]), ("absent", &[0]), ("b", &[]), ("a", &[1])];
        assert_eq!(sizes(&describe(client, version, Some(wanted))), [("a", 1, a)]);
        assert_eq!(sizes(&describe(client, version, Some(&[]))), []);

        assert_eq!(all.log_dir.as_str(), broker.data_dir().to_str().unwrap());
        if version >= 4 {
            let space = rustix::fs::statvfs(broker.data_dir()).unwrap();
            assert_eq!(all.total_bytes as u64, space.f_blocks * space.f_frsize);
            assert!((1..all.total_bytes).contains(&all.usable_bytes));
        }
    }
}

/// Kafka counts whole segment files, so its sizes fall later.
#[test]
fn a_size_spans_segments_and_falls_as_soon_as_the_start_moves() {
    let broker = eager().start();
    let client = &mut broker.connect();
    client.create_topic("long", 1);
    let batch = batch_of(&[vec![7; 500_000]]);
    for _ in 0..30 {
        client.produce_all([("long", 0, batch.clone())]);
    }
    for start in [0, 3, 17, 29, 30] {
        assert_eq!(client.trim("long", 0, start as i64), Ok(start as i64));
        assert_eq!(sizes(&describe(client, 4, None)), [("long", 0, (30 - start) * batch.len())]);
    }
}

#[test]
fn one_request_measures_or_trims_100_000_partitions() {
    const PARTITIONS: i32 = 100_000;
    let broker = eager().start();
    let client = &mut broker.connect();
    client.create_topic("wide", PARTITIONS);
    let batch = batch_of(&["value"]);
    for first in (0..PARTITIONS).step_by(10_000) {
        client.produce_all((first..first + 10_000).map(|index| ("wide", index, batch.clone())));
    }
    let each = |bytes| Vec::from_iter((0..PARTITIONS).map(|index| ("wide", index, bytes)));
    assert!(sizes(&describe(client, 4, None)) == each(batch.len()));

    client.call(
        2,
        &super::requests::deleting(&Vec::from_iter((0..PARTITIONS).map(|index| ("wide", index, -1)))),
    );
    assert!(sizes(&describe(client, 4, None)) == each(0));
}
