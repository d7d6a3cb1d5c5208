mod marking;
mod reading;
mod retaining;
mod validating;

use super::header::{put, put_crc};
use super::*;

const NOW_MS: i64 = 1_700_000_000_000;

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    offset: i64,
    timestamp_ms: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

fn read(bytes: &[u8]) -> Result<Vec<Owned>, BatchError> {
    let owned = |record: Record| Owned {
        offset: record.offset.0,
        timestamp_ms: record.timestamp_ms,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: record.headers().map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
    };
    Batch::parse(bytes)?.records()?.iter().map(|record| record.map(owned)).collect()
}

fn random_records(rng: &mut fastrand::Rng) -> Vec<Owned> {
    fn field(rng: &mut fastrand::Rng) -> Option<Vec<u8>> {
        let size = if rng.u8(..60) == 0 { rng.usize(..100_000) } else { rng.usize(..200) };
        (rng.u8(..5) > 0).then(|| vec![rng.u8(..); size])
    }
    let count = rng.i64(1..20);
    let record = |offset| Owned {
        offset,
        timestamp_ms: if rng.u8(..10) == 0 { -1 } else { NOW_MS + rng.i64(-100_000..100_000) },
        key: field(rng),
        value: field(rng),
        headers: (0..rng.u8(..4)).map(|_| (vec![rng.u8(b'a'..b'c')], field(rng))).collect(),
    };
    (0..count).map(record).collect()
}

fn build(mut builder: Builder, records: &[Owned]) -> Vec<u8> {
    for record in records {
        let headers: Vec<_> =
            record.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        builder.push_record(record.timestamp_ms, record.key.as_deref(), record.value.as_deref(), &headers);
    }
    builder.finish()
}

/// One keyed record for each timestamp.
fn batch_at(codec: Codec, timestamps_ms: &[i64]) -> Vec<u8> {
    let mut builder = Builder::new(0).codec(codec);
    for &timestamp_ms in timestamps_ms {
        builder.push_record(timestamp_ms, Some(b"key"), Some(b"value"), &[]);
    }
    builder.finish()
}

/// The batch with one field changed, under a valid CRC.
fn with<const N: usize>(mut bytes: Vec<u8>, at: usize, field: [u8; N]) -> Vec<u8> {
    put(&mut bytes, at, field);
    put_crc(&mut bytes);
    bytes
}

/// The batch with these bytes after its header, declared to be in this codec.
fn with_payload(bytes: &[u8], codec: Codec, payload: &[u8]) -> Vec<u8> {
    let bytes = header::seal([&bytes[..HEADER_BYTES], payload].concat(), Codec::None, Levels::DEFAULT);
    with(bytes, header::at::ATTRIBUTES, (codec as u16).to_be_bytes())
}
