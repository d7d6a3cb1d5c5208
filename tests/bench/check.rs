//! The check fails on each way in which a broker could give back wrong data.

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_response::PartitionData;
use trunkline::unstable::batch::{Batch, Epoch, Offset, Stamp, set_max_timestamp, take_batch};

use super::{LIGHT, assert_fails, proxy, report, topic_names};
use crate::harness::{Broker, batch_of};

const RECORDS_PER_BATCH: i64 = 4;

/// Runs with the batches of partition 1 changed in every reply that has some.
#[track_caller]
fn assert_found(options: &str, reason: &str, change: fn(&mut Vec<Vec<u8>>)) {
    let broker = Broker::start();
    let address = proxy::start(&broker, move |reply| {
        reply.edit::<FetchRequest>(|fetched| {
            let partitions = fetched.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.filter(|data| data.partition_index == 1).for_each(|data| change_batches(data, change));
        });
    });
    assert_fails(address, &format!("{LIGHT} {options}"), reason);
    assert!(topic_names(&broker).is_empty());
}

fn change_batches(data: &mut PartitionData, change: fn(&mut Vec<Vec<u8>>)) {
    let mut rest = data.records.as_deref().unwrap();
    let mut batches: Vec<_> =
        std::iter::from_fn(|| take_batch(&mut rest)).map(|it| it.unwrap().bytes().to_vec()).collect();
    if !batches.is_empty() {
        change(&mut batches);
        data.records = Some(batches.concat().into());
    }
}

/// Hides a change from the offsets, as a broker that had stored the batches so would.
fn renumber(batches: &mut [Vec<u8>]) {
    for (batch, number) in batches.iter_mut().zip(0..) {
        Stamp { base_offset: Offset(number * RECORDS_PER_BATCH), epoch: Epoch(0) }.apply(batch);
    }
}

fn flip_a_value_bit(batch: &mut [u8]) {
    batch[batch.len() - 2] ^= 1;
}

#[test]
fn a_flipped_bit_is_found_by_the_read_back_and_by_the_follower() {
    for options in ["", "--follow --no-read-back"] {
        assert_found(options, "offset 0 fails its checksum", |batches| flip_a_value_bit(&mut batches[0]));
    }
}

#[test]
fn a_changed_value_is_found_under_a_good_checksum() {
    assert_found("", "the value at offset 3 has changed", |batches| {
        flip_a_value_bit(&mut batches[0]);
        let timestamp_ms = Batch::parse(&batches[0]).unwrap().max_timestamp_ms();
        set_max_timestamp(&mut batches[0], timestamp_ms, false);
    });
}

#[test]
fn a_duplicate_is_found() {
    assert_found("", "record 0, where 4 was due", |batches| {
        batches.insert(1, batches[0].clone());
        renumber(batches);
    });
}

#[test]
fn a_change_of_order_is_found() {
    assert_found("", "record 4, where 0 was due", |batches| {
        batches.swap(0, 1);
        renumber(batches);
    });
}

#[test]
fn a_gap_is_found() {
    assert_found("", "offset 4 came where 0 was due", |batches| drop(batches.remove(0)));
}

#[test]
fn a_record_of_another_producer_is_found() {
    assert_found("", "was not written there by this run", |batches| {
        batches.push(batch_of(&["other"]));
        renumber(batches);
    });
}

#[test]
fn a_lost_end_is_found_by_the_read_back() {
    assert_found("", "came back", |batches| drop(batches.pop()));
}

#[test]
fn a_lost_partition_is_found_by_the_follower() {
    assert_found("--follow --no-read-back", "and 0 came back", Vec::clear);
}

#[test]
fn a_batch_that_is_cut_short_is_fetched_again() {
    let broker = Broker::start();
    let address = proxy::start(&broker, |reply| {
        reply.edit::<FetchRequest>(|fetched| {
            for data in fetched.responses.iter_mut().flat_map(|topic| &mut topic.partitions) {
                data.records.as_mut().unwrap().truncate(3000);
            }
        });
    });
    let report = report(address, LIGHT);
    assert_eq!(report["read"]["records"], report["produce"]["records"]);
}
