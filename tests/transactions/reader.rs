//! Reading partition 0 as Kafka's consumer does.

use std::collections::HashSet;

use kafka_protocol::messages::fetch_response::PartitionData;
use trunkline::unstable::batch::{Marker, Outcome, take_batch};

use crate::harness::{Client, Topic, error, fetched, records_in};

pub fn fetch(
    client: &mut Client,
    topic: &Topic,
    offset: i64,
    isolation: i8,
    max_bytes: i32,
) -> PartitionData {
    let request = topic.fetch(&[(0, offset)]).with_isolation_level(isolation).with_max_bytes(max_bytes);
    let data = fetched(client.call(12, &request)).remove(0);
    assert_eq!(error(data.error_code), None);
    data
}

/// The producer ids and first offsets that a reply lists as aborted.
pub fn aborted(data: &PartitionData) -> Vec<(i64, i64)> {
    data.aborted_transactions.iter().flatten().map(|it| (it.producer_id.0, it.first_offset)).collect()
}

/// What a `read_committed` consumer gets, as `key=value`. It must not depend on where replies are cut.
#[track_caller]
pub fn committed(client: &mut Client, topic: &Topic) -> Vec<String> {
    let whole = read(client, topic, 1, 1 << 20);
    for max_bytes in [1, 300] {
        assert_eq!(read(client, topic, 1, max_bytes), whole, "in replies of {max_bytes} bytes");
    }
    whole
}

/// Every record that is stored, and each marker as `commit` or `abort`.
pub fn stored(client: &mut Client, topic: &Topic) -> Vec<String> {
    read(client, topic, 0, 1 << 20)
}

fn read(client: &mut Client, topic: &Topic, isolation: i8, max_bytes: i32) -> Vec<String> {
    let (mut offset, mut seen) = (0, Vec::new());
    loop {
        let data = fetch(client, topic, offset, isolation, max_bytes);
        let (mut rest, mut listed, mut aborting) =
            (&data.records.as_ref().unwrap()[..], aborted(&data), HashSet::new());
        if rest.is_empty() {
            assert_eq!(offset, if isolation == 1 { data.last_stable_offset } else { data.high_watermark });
            return seen;
        }
        while let Some(batch) = take_batch(&mut rest).map(Result::unwrap) {
            offset = batch.last_offset().0 + 1;
            aborting
                .extend(listed.extract_if(.., |(_, first)| *first < offset).map(|(producer, _)| producer));
            match Marker::of(batch).map(|marker| marker.outcome) {
                Some(outcome) if isolation == 0 => seen.push(format!("{outcome:?}").to_lowercase()),
                Some(Outcome::Abort) => _ = aborting.remove(&batch.producer_id()),
                Some(Outcome::Commit) => {}
                None if aborting.contains(&batch.producer_id()) => {}
                None => seen.extend(records_in(batch.bytes()).iter().map(|record| {
                    format!("{}={}", str::from_utf8(record.key.as_ref().unwrap()).unwrap(), record.text())
                })),
            }
        }
    }
}
