use std::io::Write;

use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

use super::*;
use crate::batch::header::at;

#[test]
fn records_come_back_as_they_were_built_in_every_codec() {
    let mut rng = fastrand::Rng::with_seed(1);
    for codec in Codec::ALL.repeat(20) {
        let records = random_records(&mut rng);
        let bytes = build(Builder::new(0).codec(codec).producer(7, 8, 9), &records);
        let batch = Batch::parse(&bytes).unwrap();
        assert!(batch.crc_is_valid());
        assert_eq!(batch.codec(), codec);
        assert_eq!((batch.producer_id(), batch.producer_epoch(), batch.base_sequence()), (7, 8, 9));
        assert_eq!(batch.last_offset(), Offset(records.len() as i64 - 1));
        assert_eq!(batch.max_timestamp_ms(), records.iter().map(|record| record.timestamp_ms).max().unwrap());
        assert_eq!(read(&bytes).unwrap(), records);
    }
}

#[test]
fn varints_round_trip_at_every_width() {
    for value in (0..63).flat_map(|bit| [1 << bit, (1 << bit) - 1, -(1 << bit)]).chain([i64::MIN, i64::MAX]) {
        let mut bytes = Vec::new();
        varint::put(&mut bytes, value);
        assert_eq!(bytes.len(), varint::size_bytes(value));
        assert_eq!(varint::take_i64(&mut &*bytes), Some(value));
        assert_eq!(varint::take_i32(&mut &*bytes), i32::try_from(value).ok());
    }
}

#[test]
fn a_stamp_moves_the_records_and_leaves_the_crc_valid() {
    let mut bytes = batch_at(Codec::None, &[5, 6]);
    Stamp { base_offset: Offset(40), epoch: Epoch(3) }.apply(&mut bytes[..UNCHECKED_BYTES]);
    let batch = Batch::parse(&bytes).unwrap();
    assert!(batch.crc_is_valid());
    assert_eq!((batch.base_offset(), batch.last_offset(), batch.epoch()), (Offset(40), Offset(41), Epoch(3)));
    assert_eq!(read(&bytes).unwrap().iter().map(|record| record.offset).collect::<Vec<_>>(), [40, 41]);
}

#[test]
fn parsing_wants_exactly_one_batch_of_magic_two() {
    let good = batch_at(Codec::None, &[5]);
    let error = |bytes: &[u8]| Batch::parse(bytes).unwrap_err();
    assert_eq!(error(&good[..60]), BatchError::TooShort(60));
    assert!(matches!(error(&good[..good.len() - 1]), BatchError::WrongLength { .. }));
    assert!(matches!(error(&good.repeat(2)), BatchError::WrongLength { .. }));
    assert_eq!(error(&with(good.clone(), at::MAGIC, [1])), BatchError::WrongMagic(1));
    assert_eq!(error(&with(good, at::ATTRIBUTES, [0, 5])), BatchError::UnknownCodec(5));
}

#[test]
fn a_count_that_differs_from_the_records_is_one_error() {
    for declared in [i32::MIN, -1, 0, 1, 3, i32::MAX] {
        let bytes = with(batch_at(Codec::None, &[5, 6]), at::RECORD_COUNT, declared.to_be_bytes());
        let records = Batch::parse(&bytes).unwrap().records().unwrap();
        let errors: Vec<_> = records.iter().filter_map(Result::err).collect();
        assert_eq!(errors, [BatchError::WrongCount { declared }]);
    }
}

#[test]
fn snappy_is_read_without_framing_too() {
    let plain = batch_at(Codec::None, &[5, 6]);
    let raw = snap::raw::Encoder::new().compress_vec(&plain[HEADER_BYTES..]).unwrap();
    assert_eq!(read(&with_payload(&plain, Codec::Snappy, &raw)).unwrap(), read(&plain).unwrap());
}

#[test]
fn lz4_is_read_only_in_the_forms_that_java_reads() {
    let plain = batch_at(Codec::None, &[5, 6]);
    let records = &plain[HEADER_BYTES..];
    let frame = |info: FrameInfo| {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(records).unwrap();
        encoder.finish().unwrap()
    };
    let is_read = |frame: &[u8]| read(&with_payload(&plain, Codec::Lz4, frame)).is_ok();
    let simple = frame(FrameInfo::new());
    let size = Some(records.len() as u64);

    assert!(is_read(&simple));
    assert!(is_read(&frame(
        FrameInfo::new().content_size(size).block_checksums(true).content_checksum(true)
    )));
    assert!(!is_read(&frame(FrameInfo::new().block_mode(BlockMode::Linked))));
    assert!(!is_read(&simple[..simple.len() - 4]), "no end mark");
    assert!(!is_read(&simple.repeat(2)));
}

#[test]
fn decompression_stops_at_its_limit() {
    for codec in &Codec::ALL[1..] {
        let compressed = codec.compress(&[0; 100_000], Levels::DEFAULT, Vec::new());
        assert_eq!(codec.decompress(&compressed, 99_999), Err(BatchError::TooLarge { limit_bytes: 99_999 }));
        assert_eq!(codec.decompress(&compressed, 100_000).unwrap().len(), 100_000);
    }
}

#[test]
fn a_stream_that_is_cut_short_is_an_error_and_harms_no_later_one() {
    for codec in &Codec::ALL[1..] {
        let good = batch_at(*codec, &[5, 6, 7]);
        for end in HEADER_BYTES..good.len() {
            assert!(
                read(&with_payload(&good, *codec, &good[HEADER_BYTES..end])).is_err(),
                "{codec} to {end}"
            );
            assert_eq!(read(&good).unwrap().len(), 3);
        }
    }
}
