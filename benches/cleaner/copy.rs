//! How much the cleaner copies under a steady load when all topics have the same retention.
//!
//! Ideally segments die whole. But offset commits and the log's own records never expire, and they lie
//! in every segment.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest};

use crate::figures::{MIB, Ratio, Target, megabytes, show};
use crate::gauges::{Task, allocated_bytes, rewrites};
use crate::harness::{Broker, text, topic_name, wait_until};
use crate::launch;
use crate::load::{self, Stream, sleep_until};
use crate::reader::{Reader, starts};

pub struct Scale {
    segment_bytes: u64,
    bytes_a_second: f64,
    retention: Duration,
    retentions: u32,
}

pub const FULL: Scale = Scale {
    segment_bytes: 128 * MIB,
    bytes_a_second: 150e6,
    retention: Duration::from_secs(6),
    retentions: 6,
};
pub const QUICK: Scale =
    Scale { segment_bytes: 4 * MIB, bytes_a_second: 8e6, retention: Duration::from_secs(1), retentions: 3 };

const TOPICS: usize = 10;
const PARTITIONS: i32 = 100;
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(scale: Scale) -> Vec<Ratio> {
    let retention = format!("log.retention.ms={}", scale.retention.as_millis());
    let settings = [&retention, "log.retention.check.interval.ms=500", "log.cleaner.backoff.ms=250"];
    let mut broker = launch(scale.segment_bytes, &settings).start();
    let mut streams: Vec<_> = (0..TOPICS).map(|_| Stream::create(&broker, PARTITIONS, &[])).collect();
    let names: Vec<_> = streams.iter().map(|stream| stream.topic.name.clone()).collect();

    let start = Instant::now();
    let end = start + scale.retention * scale.retentions;
    let last_commit = thread::scope(|scope| {
        let commits = scope.spawn(|| commit_until(&broker, &names, end));
        load::steady(&broker, &mut streams, scale.bytes_a_second, start, end);
        commits.join().unwrap()
    });
    let elapsed = start.elapsed();
    wait_until("space to be reclaimed", || {
        rewrites(&broker).iter().any(|it| it.written_bytes < it.old_bytes)
    });
    let rewrites = rewrites(&broker);
    let thread_bytes = Task::cleaner(&broker).written_bytes();
    let process_bytes = Task::process(&broker).disk_written_bytes();
    broker.stop();
    let left_bytes = allocated_bytes(&broker.data_dir());

    // So that nothing expires under the reader.
    broker.launch = launch(scale.segment_bytes, &["log.retention.ms=-1"]);
    broker.restart();
    let read = |stream| Reader::new(&broker, stream, starts(&broker, stream)).sum::<u64>();
    let live_bytes: u64 = streams.iter().map(read).sum();
    names.iter().for_each(|name| assert_eq!(committed(&broker, name), [last_commit; PARTITIONS as usize]));

    let produced_bytes: u64 = streams.iter().map(Stream::written_bytes).sum();
    show("produced", format!("{} in {elapsed:.1?}", megabytes(produced_bytes)));
    show("at the end: live, as a consumer read it", megabytes(live_bytes));
    show("at the end: on disk", megabytes(left_bytes));
    let mut by_reason: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    rewrites.iter().for_each(|it| by_reason.entry(&it.reason).or_default().push(it.written_bytes));
    for (reason, sizes) in by_reason {
        let figure = format!("{} in {} rewrites", megabytes(sizes.iter().sum()), sizes.len());
        show(&format!("copied: {reason}"), figure);
    }
    let copied_bytes: u64 = rewrites.iter().map(|rewrite| rewrite.written_bytes).sum();
    let reclaimed_bytes = rewrites.iter().map(|rewrite| rewrite.old_bytes).sum::<u64>() - copied_bytes;
    show("reclaimed", megabytes(reclaimed_bytes));
    show("kernel: all writes of the cleaner's thread", megabytes(thread_bytes));
    show("kernel: all disk writes of the broker", megabytes(process_bytes));
    vec![Ratio {
        name: "copied / reclaimed, in percent",
        value: 100.0 * copied_bytes as f64 / reclaimed_bytes as f64,
        target: Target::AtMost(1.0),
        flaw: (reclaimed_bytes < produced_bytes / 2).then_some("VOID: most of the log was not reclaimed"),
    }]
}

/// Each topic has a group of the same name, which commits all its partitions. Returns the last offset.
fn commit_until(broker: &Broker, names: &[String], end: Instant) -> i64 {
    let (mut client, mut due, mut offset) = (broker.connect(), Instant::now(), 0);
    while due < end || offset == 0 {
        offset += 1;
        for name in names {
            sleep_until(due);
            due += COMMIT_INTERVAL / names.len() as u32;
            let partition = |index| {
                OffsetCommitRequestPartition::default()
                    .with_partition_index(index)
                    .with_committed_offset(offset)
            };
            let topic = OffsetCommitRequestTopic::default()
                .with_name(topic_name(name))
                .with_partitions((0..PARTITIONS).map(partition).collect());
            let request = OffsetCommitRequest::default().with_group_id(GroupId(text(name)));
            let reply = client.call(8, &request.with_topics(vec![topic]));
            reply.topics[0].partitions.iter().for_each(|result| assert_eq!(result.error_code, 0));
        }
    }
    offset
}

fn committed(broker: &Broker, name: &str) -> Vec<i64> {
    let request = OffsetFetchRequest::default().with_group_id(GroupId(text(name))).with_topics(None);
    let topics = broker.connect().call(7, &request).topics;
    topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.committed_offset).collect()
}
