//! A record batch from a producer. An input is two bytes that choose the topic's rules, and the batch.

use std::sync::Arc;

use bytes::Bytes;
use trunkline::unstable::batch::{
    self, Batch, Builder, Codec, Filter, Header, Levels, Marking, Marks, Offset, Rules, TagFilter, Timing,
};

use super::filter::check_verdict;
use super::fixture::NOW_MS;
use super::sealing::{seal_batch, take_byte};

const ALLOWANCE_BYTES: usize = 256 << 10;

/// One with every header that means something to the broker.
pub fn example(builder: Builder) -> Builder {
    let mut builder = builder;
    let header = |key, value| Header { key, value: Some(value) };
    builder.push_record(
        NOW_MS,
        Some(b"k"),
        Some(b"1"),
        &[header(b"tag", b"a"), header(b"delay-level", b"1")],
    );
    builder.push_record(NOW_MS - 9, Some(b"k"), None, &[header(b"ttl-ms", b"50"), header(b"zone", b"a")]);
    builder.push_record(-1, Some(b"l"), Some(b""), &[header(b"delay-ms", b"9"), header(b"deliver-at", b"7")]);
    builder
}

pub fn seeds() -> Vec<Vec<u8>> {
    let batches = Codec::ALL.map(|codec| example(Builder::new(0).codec(codec).producer(7, 0, 0)).finish());
    let rules = [[0, 0], [1, 0x03], [2, 0x0c], [3, 0x30], [4, 0x15], [5, 0x2a]];
    batches.iter().flat_map(|batch| rules.map(|rules| [&rules[..], batch].concat())).collect()
}

pub fn run(mut input: &[u8]) {
    let (codec, flags) = (take_byte(&mut input), take_byte(&mut input));
    let (has, headers) = (|bit: u8| flags >> bit & 1 == 1, ["zone".into()]);
    let rules = Rules {
        max_bytes: 1 << 20,
        max_decompressed_record_bytes: 1 << 16,
        allow_zstd: true,
        codec: Codec::ALL.get(usize::from(codec % 8).wrapping_sub(1)).copied(),
        levels: Levels::DEFAULT,
        charges_compression: true,
        require_keys: has(0),
        log_append_time: has(1),
        now_ms: NOW_MS,
        timestamp_before_max_ms: i64::MAX,
        timestamp_after_max_ms: if has(2) { 3_600_000 } else { i64::MAX },
        marking: Marking { headers: &headers[..has(3).into()], delay_ms: has(4).then_some(1000) },
        key_seed: Some(1),
        checks_ttl: has(5),
        max_content_bytes: if has(6) { 100 } else { usize::MAX },
    };
    let mut sent = input.to_vec();
    if !has(7) {
        seal_batch(&mut sent);
    }
    let _ = batch::check_start(&sent, true);
    let (sent, mut allowance_bytes) = (Bytes::from(sent), ALLOWANCE_BYTES);
    if let Ok((stored, marks)) = batch::validate(sent.clone(), &rules, &mut allowance_bytes, &mut Vec::new())
    {
        let sent = batch::batches_in(&sent).next().expect("what was accepted is a batch");
        check_stored(sent, Batch::parse(&stored).expect("what is stored is a batch"), marks);
    }
}

/// The offset, timestamp and content of each record.
fn contents(batch: Batch<'_>) -> Vec<(Offset, i64, Vec<u8>)> {
    assert!(batch.crc_is_valid());
    let records = batch.records().unwrap();
    records.iter().map(Result::unwrap).map(|it| (it.offset, it.timestamp_ms, it.content.to_vec())).collect()
}

fn check_stored(sent: Batch<'_>, stored: Batch<'_>, marks: Marks) {
    let records = contents(stored);
    assert!(records.iter().map(|it| &it.2).eq(contents(sent).iter().map(|it| &it.2)), "a record changed");
    assert!(records.iter().map(|it| it.0.0).eq(0..=stored.last_offset().0), "the offsets are not dense");
    assert_eq!(records.iter().map(|it| it.1).fold(-1, i64::max), stored.max_timestamp_ms());
    let kept_marks = Marks::decode(&marks.encode()[..marks.size_bytes()], marks.is_keyed);
    assert_eq!(kept_marks, marks, "the marks do not survive their envelope");

    let thinned = batch::retain(stored, Some(NOW_MS), |record| record.offset.0 % 2 == 0).unwrap();
    let thinned = Batch::parse(&thinned).unwrap();
    assert!(contents(thinned).iter().eq(records.iter().step_by(2)), "compaction changed a record");
    assert_eq!(thinned.last_offset(), stored.last_offset());

    let zone = TagFilter::parse("zone", "a").unwrap().map(Arc::new);
    for filter in [
        Filter { tags: zone.into_iter().collect(), ..Filter::default() },
        Filter { now_ms: Some(NOW_MS + 45), ..Filter::default() },
        Filter { timestamps_ms: NOW_MS - 99_000..=NOW_MS - 20_000, ..Filter::default() },
    ] {
        check_verdict(&filter, stored, marks);
    }
    if let Timing::Due(schedule) = marks.timing {
        for record in stored.records().unwrap().iter().flatten() {
            assert!((schedule.first_ms..=schedule.last_ms).contains(&schedule.due_ms(&record)));
        }
    }
}
