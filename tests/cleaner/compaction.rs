//! Compaction, as a consumer sees it and as the disk does.

use kafka_protocol::messages::InitProducerIdRequest;
use trunkline::unstable::batch::{Batch, Builder, Codec};

use super::{FOR_EVER, HOUR_MS, MIB, eager, fresh, keyed, now_ms, numbered};
use crate::harness::{Broker, Client, Topic, batch_of, fetched, wait_until};

/// Creates a topic that is compacted as soon as can be. `configs` go on top.
fn create(client: &mut Client, name: &str, configs: &[(&str, &str)]) {
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "50"), ("min.cleanable.dirty.ratio", "0")];
    client.create_topic_with(name, 1, &[&eager, configs].concat());
}

#[track_caller]
fn write(client: &mut Client, topic: &str, builder: Builder, records: &[&str]) -> i64 {
    client.produce_all([(topic, 0, keyed(builder, records))])[0]
}

#[test]
fn each_key_keeps_its_last_record_in_its_own_batch_and_codec() {
    let mut broker = eager().start();
    let client = &mut broker.connect();
    let name = |codec| format!("{codec:?}");
    for codec in Codec::ALL {
        create(client, &name(codec), &[]);
        for records in [&["a=1", "b=1"][..], &["a=2", "c=1", "d=1"], &["b=2"], &["b=3", "d=2", "a=3", "d=3"]]
        {
            write(client, &name(codec), fresh(codec), records);
        }
    }
    for _ in 0..2 {
        let client = &mut broker.connect();
        for codec in Codec::ALL {
            client.await_table(&name(codec), &["3:c=1", "6:b=3", "8:a=3", "9:d=3"]);
            let batches = client.batches(&name(codec)).into_iter().map(|batch| (batch.offsets, batch.codec));
            assert_eq!(Vec::from_iter(batches), [(2..5, codec), (6..10, codec)]);
            assert_eq!(client.bounds(&name(codec)), (0, 10));
        }
        broker.kill();
        broker.restart();
    }
}

#[test]
fn a_tombstone_stays_for_its_retention_and_then_leaves_an_empty_last_batch() {
    let mut broker = eager().start();
    let client = &mut broker.connect();
    for (name, retention_ms) in [("slow", "3600000"), ("quick", "200")] {
        create(client, name, &[("delete.retention.ms", retention_ms)]);
        write(client, name, fresh(Codec::Lz4), &["a=1", "b=1"]);
        write(client, name, fresh(Codec::Lz4), &["a"]);
    }
    for _ in 0..2 {
        let client = &mut broker.connect();
        client.await_table("quick", &["1:b=1"]);
        client.await_table("slow", &["1:b=1", "2:a"]);
        let last = client.batches("quick").pop().unwrap();
        assert_eq!((last.offsets, last.records), (2..3, vec![]));
        broker.kill();
        broker.restart();
    }
    assert_eq!(write(&mut broker.connect(), "quick", fresh(Codec::None), &["a=2"]), 3);
}

#[test]
fn of_empty_batches_in_a_row_only_the_last_is_served() {
    let broker = eager().start();
    let client = &mut broker.connect();
    create(client, "table", &[]);
    let id = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None)).producer_id.0;
    for (sequence, record) in (0..).zip(["a=1", "a=2", "b=1", "a=3", "a=4"]) {
        write(client, "table", fresh(Codec::None).producer(id, 0, sequence), &[record]);
    }
    write(client, "table", fresh(Codec::None), &["a=5"]);
    client.await_table("table", &["2:b=1", "5:a=5"]);
    let batches = client.batches("table").into_iter().map(|batch| batch.offsets);
    assert_eq!(Vec::from_iter(batches), [1..2, 2..3, 4..5, 5..6]);

    // A limit that the first empty batch already fills must not keep a consumer from the others.
    let table = Topic { name: "table".into(), id: client.describe_topic("table").topic_id };
    let reply = fetched(client.call(12, &table.fetch(&[(0, 3)]).with_max_bytes(1)));
    let batch = Batch::parse(reply[0].records.as_ref().unwrap()).unwrap();
    assert_eq!((batch.base_offset().0, batch.record_count()), (4, 0));
}

#[test]
fn a_tombstone_still_goes_after_a_restart_on_a_quiet_broker() {
    for stop in [Broker::stop, Broker::kill] {
        let mut broker = eager().start();
        let client = &mut broker.connect();
        create(client, "table", &[("delete.retention.ms", "1500")]);
        write(client, "table", fresh(Codec::None), &["a=1", "b=1", "a"]);
        wait_until("compaction", || client.table("table")[0] == "1:b=1");
        // A checkpoint now has something to save, and records the topic as compacted to its end.
        wait_until("the pass to end", || broker.log().contains("reason=Compact"));
        client.create_topic("other", 1);
        stop(&mut broker);
        broker.restart();
        broker.connect().await_table("table", &["1:b=1"]);
    }
}

#[test]
fn records_younger_than_the_least_lag_stay_and_supersede_nothing() {
    let broker = eager().start();
    let client = &mut broker.connect();
    create(client, "table", &[("min.compaction.lag.ms", "3600000"), ("segment.ms", "3600000")]);
    for record in ["a=1", "a=2"] {
        write(client, "table", Builder::new(now_ms() - 2 * HOUR_MS), &[record]);
    }
    for record in ["a=3", "a=4"] {
        write(client, "table", fresh(Codec::None), &[record]);
    }
    client.set_config("table", "segment.ms", "1");
    client.await_table("table", &["1:a=2", "2:a=3", "3:a=4"]);
    client.set_config("table", "min.compaction.lag.ms", "1000");
    client.await_table("table", &["3:a=4"]);
}

#[test]
fn compact_and_delete_together_do_both() {
    let broker = eager().start();
    let client = &mut broker.connect();
    create(client, "table", &[("cleanup.policy", "compact,delete"), ("retention.ms", "3600000")]);
    write(client, "table", Builder::new(now_ms() - 2 * HOUR_MS), &["old=1"]);
    write(client, "table", fresh(Codec::None), &["a=1", "b=1", "a=2"]);
    client.await_table("table", &["2:b=1", "3:a=2"]);
    assert_eq!(client.bounds("table"), (1, 4));
    assert_eq!(client.trim("table", 0, -1), Ok(4));
    assert_eq!(client.table("table"), [""; 0]);
}

#[test]
fn a_topic_that_turns_compact_has_its_old_segments_compacted() {
    let broker = eager().start();
    let client = &mut broker.connect();
    create(client, "table", &[("cleanup.policy", "delete")]);
    write(client, "table", fresh(Codec::None), &["a=1", "b=1", "a=2"]);
    wait_until("the segment to end", || broker.segments().len() > 1);
    assert_eq!(client.table("table").len(), 3);
    client.set_config("table", "cleanup.policy", "compact");
    client.await_table("table", &["1:b=1", "2:a=2"]);
}

#[test]
fn a_retry_of_a_batch_that_was_compacted_away_is_still_a_duplicate() {
    let mut broker = eager().start();
    let client = &mut broker.connect();
    create(client, "table", &[]);
    let id = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None)).producer_id.0;
    let first = || fresh(Codec::None).producer(id, 0, 0);
    write(client, "table", first(), &["a=1"]);
    write(client, "table", fresh(Codec::None), &["a=2"]);
    client.await_table("table", &["1:a=2"]);

    broker.kill();
    std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    broker.restart();
    let client = &mut broker.connect();
    assert_eq!(write(client, "table", first(), &["a=1"]), 0);
    assert_eq!(client.table("table"), ["1:a=2"]);
}

#[test]
fn more_keys_than_the_key_map_holds_are_compacted_in_several_passes() {
    const KEYS: usize = 300;
    let broker = eager().set("log.cleaner.dedupe.buffer.size=1024").start();
    let client = &mut broker.connect();
    create(client, "table", &[]);
    for round in 0..2 {
        for records in Vec::from_iter((0..KEYS).map(|key| format!("{key}={round}"))).chunks(10) {
            client.produce_all([("table", 0, keyed(fresh(Codec::None), records))]);
        }
    }
    client.await_table("table", &Vec::from_iter((0..KEYS).map(|key| format!("{}:{key}=1", KEYS + key))));
}

#[test]
fn with_default_configs_rewritten_keys_give_their_space_back_beside_a_kept_topic() {
    const ROUNDS: i64 = 160;
    let broker = eager().start();
    let client = &mut broker.connect();
    client.create_topic_with("kept", 1, &[FOR_EVER]);
    client.create_topic_with("table", 1, &[("cleanup.policy", "compact")]);
    let record = |offset| format!("{}={}", offset % 4, numbered(offset, 256 << 10));
    for offset in 0..ROUNDS {
        let update = keyed(fresh(Codec::None), &[record(offset)]);
        client.produce_all([("kept", 0, batch_of(&[numbered(offset, 8 << 10)])), ("table", 0, update)]);
    }
    broker.await_disk_bytes_below(10 * MIB);
    client.expect_numbered("kept", 0..ROUNDS, 8 << 10);
    let last = Vec::from_iter((ROUNDS - 4..ROUNDS).map(|offset| format!("{offset}:{}", record(offset))));
    assert!(client.table("table").ends_with(&last));
}

#[test]
fn offset_commits_do_not_grow_the_disk_for_ever() {
    const COMMITS: i64 = 200;
    let mut broker = eager().start();
    let client = &mut broker.connect();
    client.create_topic("orders", 64);
    client.commit("idle", "orders", 1, 7, "");
    // About 50 MiB in all.
    for offset in 1..=COMMITS {
        client.commit("busy", "orders", 64, offset, &"m".repeat(4000));
    }
    broker.await_disk_bytes_below(10 * MIB);

    for is_rebuilt in [false, true] {
        broker.kill();
        if is_rebuilt {
            std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
        }
        broker.restart();
        let client = &mut broker.connect();
        assert_eq!(["idle", "busy"].map(|group| client.committed(group, "orders")), [7, COMMITS]);
    }
}
