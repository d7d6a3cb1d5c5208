//! What the cleaner does though nobody writes: it meets deadlines, and clusters.

use trunkline::unstable::batch::Codec;

use super::{FOR_EVER, eager, fresh, keyed, numbered};
use crate::harness::{Broker, Client, Launch, batch_of, wait_until};

const MARKER: &str = "a secret that must not stay";
const KEPT_BYTES: usize = 256 << 10;

/// Segments of the default size, so that only a deadline can end one. The marker is far too small a
/// share of it to be worth a rewrite.
fn with_marker(erase_deadline_ms: &str, configs: &[(&str, &str)]) -> (Broker, Client) {
    let broker = Launch::new()
        .set("log.retention.check.interval.ms=50")
        .set("log.cleaner.backoff.ms=20")
        .set(&format!("log.cleaner.erase.deadline.ms={erase_deadline_ms}"))
        .start();
    let mut client = broker.connect();
    client.create_topic_with("kept", 1, &[FOR_EVER]);
    client.create_topic_with("secrets", 1, configs);
    client.produce("kept", 0, &[numbered(0, KEPT_BYTES)]);
    client.produce_all([("secrets", 0, keyed(fresh(Codec::None), &[format!("user={MARKER}")]))]);
    client.produce("kept", 0, &[numbered(1, KEPT_BYTES)]);
    assert!(broker.has_on_disk(MARKER));
    (broker, client)
}

#[track_caller]
fn expect_erased(broker: &mut Broker) {
    broker.await_erasure(MARKER);
    broker.connect().expect_numbered("kept", 0..2, KEPT_BYTES);
}

#[test]
fn the_erase_deadline_covers_every_way_of_deleting() {
    let ways: [fn(&mut Client); _] = [
        |client| client.delete_topic("secrets"),
        |client| assert_eq!(client.trim("secrets", 0, -1), Ok(1)),
        |client| client.set_config("secrets", "retention.ms", "1"),
        |client| client.set_config("secrets", "retention.bytes", "0"),
    ];
    for delete in ways {
        let (mut broker, mut client) = with_marker("300", &[]);
        delete(&mut client);
        expect_erased(&mut broker);
    }
}

#[test]
fn the_erase_deadline_holds_across_a_kill() {
    let (mut broker, mut client) = with_marker("86400000", &[]);
    client.delete_topic("secrets");
    broker.kill();
    assert!(broker.has_on_disk(MARKER));
    broker.launch = broker.launch.clone().set("log.cleaner.erase.deadline.ms=300");
    broker.restart();
    expect_erased(&mut broker);
}

#[test]
fn the_largest_compaction_lag_erases_a_superseded_value() {
    for (later, expected) in [("user=public", "1:user=public"), ("user", "1:user")] {
        let configs = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "300")];
        let (mut broker, mut client) = with_marker("86400000", &configs);
        client.produce_all([("secrets", 0, keyed(fresh(Codec::None), &[later]))]);
        expect_erased(&mut broker);
        assert_eq!(broker.connect().table("secrets"), [expected]);
    }
}

#[test]
fn segment_ms_ends_the_open_segment_so_that_it_is_compacted() {
    let (mut broker, mut client) = with_marker("86400000", &[("cleanup.policy", "compact")]);
    client.produce_all([("secrets", 0, keyed(fresh(Codec::None), &["user=public"]))]);
    assert_eq!(broker.segments().len(), 1);
    client.set_config("secrets", "segment.ms", "300");
    expect_erased(&mut broker);
    assert_eq!(broker.connect().table("secrets"), ["1:user=public"]);
}

#[test]
fn clustering_brings_each_partitions_batches_together_and_changes_no_read() {
    const PARTITIONS: i32 = 16;
    const BATCHES: i64 = 32;
    let mut broker = eager().set("log.cleaner.cluster.after.ms=0").start();
    let client = &mut broker.connect();
    client.create_topic("scattered", PARTITIONS);
    for offset in 0..BATCHES {
        let batch = |partition| batch_of(&[format!("<<{partition:02}/{offset:02}>>{:1000}", "")]);
        client.produce_all((0..PARTITIONS).map(|partition| ("scattered", partition, batch(partition))));
    }
    let partitions = Vec::from_iter((0..PARTITIONS).map(|partition| ("scattered", partition)));
    let before = client.read_all(&partitions);
    let is_clustered = |broker: &Broker| {
        broker.segments().iter().any(|segment| {
            let labels: Vec<_> =
                segment.split(">>  ").filter_map(|part| part.rsplit_once("<<")).map(|it| it.1).collect();
            labels.len() == PARTITIONS as usize * BATCHES as usize && labels.is_sorted()
        })
    };
    assert!(!is_clustered(&broker));

    client.set_config("scattered", "segment.ms", "1");
    wait_until("clustering", || is_clustered(&broker));
    assert!(client.read_all(&partitions) == before);
    broker.kill();
    broker.restart();
    assert!(broker.connect().read_all(&partitions) == before);
}
