//! The expected bytes and hashes come from the classes of Apache Kafka 4.4.

use super::*;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn key_and_value(record: &GroupRecord) -> (String, String) {
    (hex(&record.key), hex(record.value.as_ref().unwrap()))
}

fn offset_record(leader_epoch: i32, expire_time_ms: Option<i64>) -> GroupRecord {
    let committed = Committed::new(42, leader_epoch, "note", 1_700_000_000_000, expire_time_ms);
    committed.record(&GROUP.into(), "orders", 7, &settings()).unwrap()
}

#[test]
fn groups_hash_to_the_partitions_that_kafka_picks() {
    // The hash of the last one is the least integer, which has no absolute value.
    let groups = ["", "g", "my-consumer-group", "grüße-😀", "polygenelubricants"];
    assert_eq!(groups.map(|group| partition_of(group, 50)), [0, 3, 13, 27, 0]);
}

#[test]
fn offset_records_are_kafkas_bytes() {
    let (key, value) = key_and_value(&offset_record(5, None));
    assert_eq!(key, "000100016700066f726465727300000007");
    assert_eq!(value, "0003000000000000002a0000000500046e6f74650000018bcfe56800");
    let (_, expiring) = key_and_value(&offset_record(-1, Some(1_700_000_060_000)));
    assert_eq!(expiring, "0001000000000000002a00046e6f74650000018bcfe568000000018bcfe65260");
}

#[test]
fn an_offset_comes_back_whole() {
    for (leader_epoch, expire_time_ms) in [(5, None), (-1, Some(9))] {
        let groups = replay(&settings(), [&offset_record(leader_epoch, expire_time_ms)]);
        let expected = Committed::new(42, leader_epoch, "note", 1_700_000_000_000, expire_time_ms);
        assert_eq!(groups.offsets(GROUP).unwrap().get("orders", 7), Some(&expected));
    }
}

#[test]
fn group_records_are_kafkas_bytes() {
    let mut bench = Bench::stable(&["A"]);
    bench.leave("A");
    let (key, stable) = key_and_value(&bench.log[0]);
    assert_eq!(key, "0002000167");
    let expected = [
        "00030008636f6e73756d657200000001000572616e67650026412d30303030303030302d303030302d303030302d3030",
        "30302d3030303030303030303030310000018bcfe573b8000000010026412d30303030303030302d303030302d303030",
        "302d303030302d303030303030303030303031000141000141000a2f3132372e302e302e310000ea6000002710000000",
        "09666f722072616e67650000000141",
    ];
    assert_eq!(stable, expected.concat());
    assert_eq!(
        key_and_value(&bench.log[1]).1,
        "00030008636f6e73756d657200000002ffffffff0000018bcfe573b800000000"
    );
}

#[test]
fn unknown_types_and_versions_are_named() {
    let mut groups = Groups::new(&settings());
    let mut complaint = |key: &[u8], value: &[u8]| groups.apply(key, Some(value)).unwrap_err().to_string();
    assert_eq!(complaint(b"\0\x63\0\x01g", b"\0\0"), "group record of unknown type 99");
    assert_eq!(complaint(b"\0\x02\0\x01g", b"\0\x09"), "group record of type 2 has unknown version 9");
    assert_eq!(
        complaint(&offset_record(5, None).key, b"\0\x09"),
        "group record of type 1 has unknown version 9"
    );
}

#[test]
fn damaged_records_are_refused_without_a_panic_or_a_trace() {
    let mut random = fastrand::Rng::with_seed(1);
    for record in [Bench::stable(&["A", "b"]).log.remove(0), offset_record(5, None)] {
        let (key, value) = (record.key, record.value.unwrap());
        let mut groups = Groups::new(&settings());
        assert!((0..key.len()).all(|length| groups.apply(&key[..length], Some(&value)).is_err()));
        assert!((0..value.len()).all(|length| groups.apply(&key, Some(&value[..length])).is_err()));
        assert!(groups.apply(&key, Some(&[&value[..], b"x"].concat())).is_err());
        for _ in 0..2000 {
            let mut damaged = value.clone();
            damaged[random.usize(..value.len())] = random.u8(..);
            let mut groups = Groups::new(&settings());
            let is_refused = groups.apply(&key, Some(&damaged)).is_err();
            assert_eq!(groups.list().count(), usize::from(!is_refused));
        }
        assert_eq!(groups.list().count(), 0);
    }
}
