//! Every way of deleting records gives their space back, even from between those of a topic kept for ever.

use trunkline::unstable::batch::Builder;

use super::{FOR_EVER, HOUR_MS, MIB, eager, keyed, now_ms, numbered};
use crate::harness::{Broker, Client, batch_of, wait_until};

/// Together 40 MiB, of which a tenth is kept.
const ROUNDS: i64 = 128;
const KEPT_BYTES: usize = 32 << 10;
const DOOMED_BYTES: usize = 9 * KEPT_BYTES;
/// 1.3 times what is kept with a few of the other batches, and the open segment.
const CLEANED_BYTES: u64 = 11 * MIB;

/// Starts a broker whose every segment holds both `kept` and `doomed`.
fn interleaved(configs: &[(&str, &str)], timestamp_ms: impl Fn(i64) -> i64) -> (Broker, Client) {
    let broker = eager().start();
    let mut client = broker.connect();
    client.create_topic_with("kept", 1, &[FOR_EVER]);
    client.create_topic_with("doomed", 1, configs);
    for offset in 0..ROUNDS {
        let mut doomed = Builder::new(timestamp_ms(offset));
        doomed.push(None, Some(numbered(offset, DOOMED_BYTES).as_bytes()));
        client.produce_all([
            ("kept", 0, batch_of(&[numbered(offset, KEPT_BYTES)])),
            ("doomed", 0, doomed.finish()),
        ]);
    }
    (broker, client)
}

/// Kills the broker, probably while it cleans, and again once the space is back.
#[track_caller]
fn expect_cleaned(mut broker: Broker, check_doomed: impl Fn(&mut Client)) {
    for _ in 0..2 {
        broker.kill();
        broker.restart();
        check_doomed(&mut broker.connect());
        broker.await_disk_bytes_below(CLEANED_BYTES);
        broker.connect().expect_numbered("kept", 0..ROUNDS, KEPT_BYTES);
    }
}

#[track_caller]
fn expect_start(broker: Broker, start: i64) {
    let client = &mut broker.connect();
    wait_until("the start to move", || client.bounds("doomed").0 >= start);
    expect_cleaned(broker, |client| client.expect_numbered("doomed", start..ROUNDS, DOOMED_BYTES));
}

#[test]
fn records_expire_by_their_timestamps() {
    let timestamp_ms = |offset| now_ms() - if offset < ROUNDS - 2 { 2 * HOUR_MS } else { 0 };
    expect_start(interleaved(&[("retention.ms", "3600000")], timestamp_ms).0, ROUNDS - 2);
}

#[test]
fn records_expire_as_time_passes() {
    let (broker, _) = interleaved(&[("retention.ms", "2000")], |_| now_ms());
    expect_start(broker, ROUNDS);
}

#[test]
fn the_oldest_records_go_as_long_as_retention_bytes_remain() {
    let limit = (DOOMED_BYTES * 5 / 2).to_string();
    expect_start(interleaved(&[("retention.bytes", &limit)], |_| now_ms()).0, ROUNDS - 3);
}

#[test]
fn deleted_records_give_their_space_back() {
    let (broker, mut client) = interleaved(&[FOR_EVER], |_| now_ms());
    assert!(broker.disk_bytes() > 40 * MIB);
    assert_eq!(client.trim("doomed", 0, ROUNDS - 1), Ok(ROUNDS - 1));
    expect_start(broker, ROUNDS - 1);
}

#[test]
fn a_deleted_topic_gives_its_space_back_and_its_namesake_starts_empty() {
    let (broker, mut client) = interleaved(&[FOR_EVER], |_| now_ms());
    client.delete_topic("doomed");
    client.create_topic("doomed", 1);
    client.produce("doomed", 0, &[numbered(0, 8)]);
    expect_cleaned(broker, |client| client.expect_numbered("doomed", 0..1, 8));
}

#[test]
fn a_shorter_retention_applies_to_what_is_already_stored() {
    let (broker, mut client) = interleaved(&[FOR_EVER], |_| now_ms() - HOUR_MS);
    assert_eq!(client.bounds("doomed"), (0, ROUNDS));
    client.set_config("doomed", "retention.ms", "60000");
    broker.await_disk_bytes_below(CLEANED_BYTES);
    expect_start(broker, ROUNDS);
}

#[test]
fn an_emptied_partition_keeps_its_offsets_through_a_rebuild() {
    let (mut broker, mut client) = interleaved(&[FOR_EVER], |_| now_ms());
    assert_eq!(client.trim("doomed", 0, -1), Ok(ROUNDS));
    broker.await_disk_bytes_below(CLEANED_BYTES);
    broker.kill();
    std::fs::remove_dir_all(broker.data_dir().join("consumequeue")).unwrap();
    let checkpoint = broker.data_dir().join("checkpoint");
    std::fs::remove_file(checkpoint).unwrap();
    broker.restart();

    let client = &mut broker.connect();
    client.expect_numbered("kept", 0..ROUNDS, KEPT_BYTES);
    assert_eq!(client.produce("doomed", 0, &[numbered(ROUNDS, 8)]), ROUNDS);
    client.expect_numbered("doomed", ROUNDS..ROUNDS + 1, 8);
}

#[test]
fn nothing_expires_behind_a_younger_batch_or_under_a_policy_without_delete() {
    let broker = eager().start();
    let client = &mut broker.connect();
    let old = || keyed(Builder::new(now_ms() - 2 * HOUR_MS), &["key=old"]);
    for (name, policy) in
        [("shielded", "delete"), ("compact", "compact"), ("neither", ""), ("last", "delete")]
    {
        client.create_topic_with(name, 1, &[("cleanup.policy", policy), ("retention.ms", "3600000")]);
    }
    client.produce("shielded", 0, &["young"]);
    client.produce_all(["shielded", "compact", "neither"].map(|name| (name, 0, old())));
    // The second pass of retention begins after the first has ended.
    for end in [1, 2] {
        client.produce_all([("last", 0, old())]);
        wait_until("a pass of retention", || client.bounds("last") == (end, end));
    }
    assert_eq!(["shielded", "compact", "neither"].map(|name| client.bounds(name)), [(0, 2), (0, 1), (0, 1)]);
}
