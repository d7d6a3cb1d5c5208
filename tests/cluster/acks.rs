//! What an acknowledgement waits for in each mode, and what clients are told when that cannot come.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::InitProducerIdRequest;
use trunkline::unstable::batch::Builder;

use super::*;
use crate::features::create;
use crate::harness::{Cluster, Layout, fetched, wait_for, wait_until};

/// Three brokers, whose controller outlives them.
fn start(ack: &str, settings: &[&str]) -> (Cluster, Client, Topic) {
    let layout =
        Layout::one_set(3).separate_controllers(1).set(PATIENT).set(&format!("replication.ack={ack}"));
    let cluster = settings.iter().fold(layout, |layout, it| layout.set(it)).start();
    let mut client = cluster.connect(cluster.master());
    let topic = Topic::create(&mut client, 1, &[]);
    (cluster, client, topic)
}

fn high_watermark(client: &mut Client, topic: &Topic) -> i64 {
    fetched(client.call(12, &topic.fetch(&[(0, 0)])))[0].high_watermark
}

fn await_in_sync(client: &mut Client, topic: &Topic, count: usize) {
    wait_until("the ISR", || client.describe_topic(&topic.name).partitions[0].isr_nodes.len() == count);
}

#[test]
fn acks_one_waits_for_the_master_alone_and_consumers_for_the_commit() {
    // No replica is given up on while the test runs. The first election takes a tenth of a session.
    let lasting = ["broker.session.timeout.ms=40000", "replica.lag.time.max.ms=600000"];
    for (ack, holding_up) in [("majority", 2), ("in-sync", 1)] {
        let (mut cluster, mut client, topic) = start(ack, &lasting);
        let (mut patient, replicas) = (cluster.connect(cluster.master()), cluster.replicas());
        for (number, &replica) in replicas[..holding_up].iter().enumerate() {
            assert_eq!(write(&mut client, &one(&topic, -1, "early")), Ok(number as i64), "{ack}");
            cluster.pause(replica);
        }
        let end = holding_up as i64;
        assert_eq!(write(&mut client, &one(&topic, 1, "flushed")), Ok(end), "{ack}");
        assert_eq!(
            write(&mut client, &one(&topic, -1, "late").with_timeout_ms(200)),
            Err(RequestTimedOut),
            "{ack}"
        );
        let waiting = patient.send(12, &one(&topic, -1, "awaited"));
        assert_eq!(high_watermark(&mut client, &topic), end, "{ack}");
        assert_eq!(client.read(&topic.name, 0).len(), holding_up, "{ack}");
        assert!(!patient.is_readable(), "{ack}");

        cluster.resume(replicas[0]);
        assert_eq!(produced(patient.receive(waiting))[0].base_offset, end + 2, "{ack}");
        assert_eq!(client.read_texts(&topic.name, 0)[holding_up..], ["flushed", "late", "awaited"], "{ack}");
    }
}

#[test]
fn an_async_master_commits_alone() {
    let (mut cluster, mut client, topic) = start("async", &[]);
    cluster.replicas().into_iter().for_each(|replica| cluster.kill(replica));
    assert_eq!(write(&mut client, &one(&topic, -1, "a")), Ok(0));
    await_in_sync(&mut client, &topic, 1);
    assert_eq!(write(&mut client, &one(&topic, -1, "b")), Ok(1));
    assert_eq!(client.read_texts(&topic.name, 0), ["a", "b"]);
}

#[test]
fn with_too_few_replicas_writes_get_kafkas_errors_and_reads_go_on() {
    for ack in ["majority", "in-sync"] {
        let (mut cluster, mut client, topic) = start(ack, &[]);
        let (master, replicas) = (cluster.master(), cluster.replicas());
        assert_eq!(write(&mut client, &one(&topic, -1, "before")), Ok(0));
        assert_eq!(commit_offset(&mut client, "quiet", &topic, 1), Ok(()));
        replicas.iter().for_each(|&replica| cluster.pause(replica));

        // These are appended before the master can know.
        let mut other = cluster.connect(master);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_eq!(commit_offset(&mut other, "g", &topic, 1), Err(CoordinatorNotAvailable), "{ack}")
            });
            assert_eq!(
                write(&mut client, &one(&topic, -1, "unsure")),
                Err(NotEnoughReplicasAfterAppend),
                "{ack}"
            );
        });

        assert_eq!(write(&mut client, &one(&topic, -1, "refused")), Err(NotEnoughReplicas), "{ack}");
        assert_eq!(commit_offset(&mut client, "quiet", &topic, 2), Err(CoordinatorNotAvailable), "{ack}");
        assert_eq!(create(&mut client, "refused", &[]).unwrap_err().0, RequestTimedOut, "{ack}");
        let given = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None));
        assert_eq!(error(given.error_code), Some(CoordinatorLoadInProgress), "{ack}");
        assert_eq!(write(&mut client, &one(&topic, 1, "flushed")), Ok(2), "{ack}");
        assert_eq!(client.read_texts(&topic.name, 0), ["before"], "{ack}");
        assert_eq!(committed_offset(&mut client, "quiet", &topic), Ok(1), "{ack}");

        cluster.resume(replicas[1]);
        wait_for("writes to resume", || write(&mut client, &one(&topic, -1, "after")).ok());
        assert_eq!(client.read_texts(&topic.name, 0), ["before", "unsure", "flushed", "after"], "{ack}");
        assert_eq!(error(client.describe_topic("refused").error_code), Some(UnknownTopicOrPartition));
    }
}

#[test]
fn a_change_of_the_catalog_that_cannot_be_committed_times_out() {
    let (mut cluster, mut client, _) = start("majority", &[]);
    cluster.replicas().into_iter().for_each(|replica| cluster.pause(replica));
    assert_eq!(create(&mut client, "unsure", &[]).unwrap_err().0, RequestTimedOut);
}

#[test]
fn a_topic_may_ask_for_more_replicas_than_its_set_and_a_refused_batch_is_not_overtaken() {
    let (mut cluster, mut client, plain) = start("majority", &[]);
    let strict = Topic::create(&mut client, 1, &[("min.insync.replicas", "3")]);
    let id = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None)).producer_id.0;
    let batch = |sequence| {
        let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut builder = Builder::new(now_ms).producer(id, 0, sequence);
        builder.push(None, Some(b"a"));
        strict.produce([(0, builder.finish())])
    };
    let replica = cluster.replicas()[0];
    cluster.kill(replica);
    await_in_sync(&mut client, &plain, 2);
    assert_eq!(write(&mut client, &batch(0)), Err(NotEnoughReplicas));
    assert_eq!(write(&mut client, &one(&plain, -1, "a")), Ok(0));

    cluster.restart(replica);
    await_in_sync(&mut client, &plain, 3);
    assert!(write(&mut client, &batch(1)).unwrap_err().is_retriable());
    assert_eq!([0, 1].map(|sequence| write(&mut client, &batch(sequence))), [Ok(0), Ok(1)]);
}

#[test]
fn an_in_sync_set_that_cannot_shrink_refuses_writes() {
    let (mut cluster, mut client, topic) = start("in-sync", &[]);
    let replica = cluster.replicas()[0];
    assert_eq!(write(&mut client, &one(&topic, -1, "before")), Ok(0));
    cluster.kill(101);
    cluster.kill(replica);
    let hasty = one(&topic, -1, "unsure").with_timeout_ms(100);
    wait_until("a refusal", || write(&mut client, &hasty) == Err(NotEnoughReplicas));
    assert_eq!(commit_offset(&mut client, "g", &topic, 1), Err(CoordinatorNotAvailable));
    assert_eq!(client.read_texts(&topic.name, 0), ["before"]);
}
