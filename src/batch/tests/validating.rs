use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};

use super::*;
use crate::batch::header::{at, attribute};

const RULES: Rules = Rules {
    marking: Marking { headers: &[], delay_ms: None },
    key_seed: None,
    checks_ttl: false,
    max_content_bytes: usize::MAX,
    max_decompressed_record_bytes: usize::MAX,
    codec: None,
    levels: Levels::DEFAULT,
    charges_compression: false,
    max_bytes: 1 << 20,
    allow_zstd: true,
    require_keys: false,
    log_append_time: false,
    now_ms: NOW_MS,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: i64::MAX,
};

fn validate(bytes: Bytes, rules: &Rules) -> Result<Bytes, Rejection> {
    super::validate(bytes, rules, &mut { MAX_DECOMPRESSED_BYTES }, &mut Vec::new()).map(|(bytes, _)| bytes)
}

fn refusal(bytes: Vec<u8>, rules: Rules) -> Option<ResponseError> {
    validate(bytes.into(), &rules).err().map(|rejection| rejection.code)
}

fn flipped(mut bytes: Vec<u8>) -> Vec<u8> {
    *bytes.last_mut().unwrap() ^= 1;
    bytes
}

#[test]
fn a_correct_batch_is_not_copied() {
    for codec in Codec::ALL {
        let sent = Bytes::from(batch_at(codec, &[7, -1, 5]));
        let accepted = validate(sent.clone(), &Rules { max_bytes: sent.len(), ..RULES }).unwrap();
        assert_eq!(accepted.as_ptr_range(), sent.as_ptr_range());
    }
}

#[test]
fn each_fault_of_the_header_gets_kafkas_error() {
    let good = || batch_at(Codec::None, &[5, 6]);
    let cases = [
        ("nothing", Vec::new(), InvalidRecord),
        ("cut short", good()[..70].to_vec(), InvalidRecord),
        ("two batches", good().repeat(2), InvalidRecord),
        ("negative length", with(good(), at::LENGTH, (-1i32).to_be_bytes()), CorruptMessage),
        ("half a header", with(good(), at::LENGTH, 20i32.to_be_bytes())[..32].to_vec(), CorruptMessage),
        ("old magic", with(good(), at::MAGIC, [1]), InvalidRecord),
        ("unknown magic", with(good(), at::MAGIC, [3]), CorruptMessage),
        ("base offset", with(good(), at::BASE_OFFSET, 1i64.to_be_bytes()), InvalidRecord),
        ("crc", flipped(good()), CorruptMessage),
        ("unknown codec", with(good(), at::ATTRIBUTES, [0, 7]), UnknownServerError),
        ("no records", Builder::new(0).finish(), InvalidRecord),
        ("last offset", with(good(), at::LAST_OFFSET_DELTA, i32::MAX.to_be_bytes()), InvalidRecord),
        ("control", with(good(), at::ATTRIBUTES, attribute::CONTROL.to_be_bytes()), InvalidRecord),
        ("no sequence", with(good(), at::PRODUCER_ID, 1i64.to_be_bytes()), InvalidRecord),
        ("not gzip", with(good(), at::ATTRIBUTES, [0, 1]), UnknownServerError),
    ];
    for (fault, bytes, code) in cases {
        assert_eq!(refusal(bytes, RULES), Some(code), "{fault}");
    }
}

#[test]
fn the_codec_is_checked_before_the_size_and_the_size_before_the_crc() {
    let bytes = flipped(batch_at(Codec::Zstd, &[5]));
    let small = Rules { max_bytes: bytes.len() - 1, ..RULES };
    assert_eq!(
        refusal(bytes.clone(), Rules { allow_zstd: false, ..small }),
        Some(UnsupportedCompressionType)
    );
    assert_eq!(refusal(bytes, small), Some(MessageTooLarge));
}

#[test]
fn part_of_a_second_batch_is_dropped() {
    let good = batch_at(Codec::None, &[5]);
    assert_eq!(validate([&good, &good[..30]].concat().into(), &RULES).unwrap(), good);
}

#[test]
fn a_wrong_largest_timestamp_or_type_is_corrected() {
    for codec in Codec::ALL {
        let good = batch_at(codec, &[5, 9, 7]);
        for (claimed_ms, log_append_time) in [(-1, false), (10, false), (9, true)] {
            let mut sent = good.clone();
            set_max_timestamp(&mut sent, claimed_ms, log_append_time);
            assert_eq!(validate(sent.into(), &RULES).unwrap(), good);
        }
    }
}

#[test]
fn append_time_replaces_every_timestamp_and_is_the_brokers_to_set() {
    let rules = Rules { log_append_time: true, timestamp_before_max_ms: 0, ..RULES };
    let stamped = validate(batch_at(Codec::Gzip, &[5, 9]).into(), &rules).unwrap();
    assert!(Batch::parse(&stamped).unwrap().crc_is_valid());
    assert_eq!(
        read(&stamped).unwrap().iter().map(|record| record.timestamp_ms).collect::<Vec<_>>(),
        [NOW_MS; 2]
    );
    assert_eq!(refusal(stamped.to_vec(), rules), Some(InvalidTimestamp));
}

#[test]
fn timestamps_outside_the_window_are_named() {
    let rules = Rules { timestamp_before_max_ms: 10, timestamp_after_max_ms: 20, ..RULES };
    let timestamps_ms = [NOW_MS - 10, NOW_MS - 11, -1, NOW_MS + 20, NOW_MS + 21, i64::MIN, i64::MAX];
    let rejection = validate(batch_at(Codec::None, &timestamps_ms).into(), &rules).unwrap_err();
    assert_eq!(rejection.code, InvalidTimestamp);
    assert_eq!(rejection.record_errors.iter().map(|error| error.0).collect::<Vec<_>>(), [1, 4, 5, 6]);
}

#[test]
fn missing_keys_are_counted_and_the_first_hundred_named() {
    let mut builder = Builder::new(NOW_MS);
    builder.push(Some(b""), None);
    (0..500).for_each(|_| builder.push(None, Some(b"value")));
    let rejection = validate(builder.finish().into(), &Rules { require_keys: true, ..RULES }).unwrap_err();
    assert_eq!(
        (rejection.code, rejection.record_errors.len(), rejection.record_errors[0].0),
        (InvalidRecord, 100, 1)
    );
    assert!(rejection.message.starts_with("500 "), "{}", rejection.message);
}

#[test]
fn wrong_inner_offsets_are_renumbered() {
    let one = batch_at(Codec::None, &[5]);
    for codec in Codec::ALL {
        let good = batch_at(codec, &[5, 5, 5]);
        let all_at_zero = codec.compress(&one[HEADER_BYTES..].repeat(3), Levels::DEFAULT, Vec::new());
        assert_eq!(validate(with_payload(&good, codec, &all_at_zero).into(), &RULES).unwrap(), good);
    }
}

#[test]
fn whatever_is_accepted_of_damaged_batches_is_sound() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut accepted = 0;
    for codec in Codec::ALL.repeat(20) {
        let good = build(Builder::new(0).codec(codec), &random_records(&mut rng));
        for _ in 0..100 {
            let mut bytes = good.clone();
            for _ in 0..rng.u8(1..4) {
                bytes[rng.usize(..good.len().min(150))] = rng.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
            }
            put_crc(&mut bytes);
            let Ok(bytes) = validate(bytes.into(), &RULES) else { continue };
            let (batch, records) = (Batch::parse(&bytes).unwrap(), read(&bytes).unwrap());
            assert!(batch.crc_is_valid());
            assert!(records.iter().map(|record| record.offset).eq(0..=batch.last_offset().0));
            assert_eq!(
                records.iter().map(|record| record.timestamp_ms).fold(-1, i64::max),
                batch.max_timestamp_ms()
            );
            accepted += 1;
        }
    }
    assert!((500..9500).contains(&accepted), "{accepted} of 10,000 accepted");
}

#[test]
fn a_batch_adds_the_hashes_of_all_its_keys_or_of_none() {
    let (rules, mut hashes) = (Rules { key_seed: Some(7), max_bytes: usize::MAX, ..RULES }, Vec::new());
    for count in [2, 1 << 18, 1] {
        let bytes = batch_at(Codec::None, &vec![NOW_MS; count]).into();
        super::validate(bytes, &rules, &mut { MAX_DECOMPRESSED_BYTES }, &mut hashes).unwrap();
    }
    assert_eq!(hashes, [key_hash(7, b"key"); 3]);
}
