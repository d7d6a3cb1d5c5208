//! Topic configs, and how they and the broker's keys are described.

use std::collections::BTreeMap;

use super::*;
use crate::batch::{Codec, Levels};

fn overrides(pairs: &[&str]) -> BTreeMap<String, String> {
    pairs
        .iter()
        .map(|pair| pair.split_once('=').unwrap())
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

fn entry(entries: Vec<Described>, name: &str) -> Described {
    entries.into_iter().find(|entry| entry.name == name).unwrap()
}

#[test]
fn each_key_reaches_its_field_from_a_topic_or_from_the_broker() {
    let values = [
        ("cleanup.policy", " compact "),
        ("retention.ms", "1"),
        ("retention.bytes", "2"),
        ("segment.ms", "3"),
        ("delete.retention.ms", "4"),
        ("min.compaction.lag.ms", "5"),
        ("max.compaction.lag.ms", "6"),
        ("min.cleanable.dirty.ratio", ".25"),
        ("max.message.bytes", "7"),
        ("max.decompressed.message.bytes", "10"),
        ("compression.type", "lz4"),
        ("compression.gzip.level", "2"),
        ("compression.zstd.level", "11"),
        ("message.timestamp.type", "LogAppendTime"),
        ("message.timestamp.before.max.ms", "8"),
        ("message.timestamp.after.max.ms", "9"),
    ];
    let expected = TopicConfig {
        cleanup_delete: false,
        cleanup_compact: true,
        retention_ms: 1,
        retention_bytes: 2,
        segment_ms: 3,
        delete_retention_ms: 4,
        min_compaction_lag_ms: 5,
        max_compaction_lag_ms: 6,
        min_cleanable_dirty_ratio: 0.25,
        max_message_bytes: 7,
        max_decompressed_record_bytes: 10,
        codec: Some(Codec::Lz4),
        levels: Levels { gzip: 2, zstd: 11 },
        log_append_time: true,
        timestamp_before_max_ms: 8,
        timestamp_after_max_ms: 9,
        min_insync_replicas: 1,
        indexes_keys: true,
        expires_records: false,
        role: Role::Plain,
    };
    let own = values.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    assert_eq!(TopicConfig::default().with_overrides(&own), Ok(expected.clone()));

    let broker = values.iter().fold(Settings::builder(), |builder, (key, value)| {
        builder.set(topic::TABLE.iter().find(|row| row.name == *key).unwrap().fallbacks[0].0, value)
    });
    assert_eq!(broker.build().unwrap().broker_config.topic_defaults, Arc::new(expected));
}

#[test]
fn retention_is_converted_from_hours_and_minutes() {
    let retention_ms = |pair| settings(&[pair]).broker_config.topic_defaults.retention_ms;
    assert_eq!(retention_ms("log.retention.minutes=2"), 120_000);
    assert_eq!(retention_ms("log.retention.hours=2147483647"), 2_147_483_647 * 3_600_000);
    assert_eq!(retention_ms("log.retention.hours=-1"), -1);
    assert!(refusal(&["log.retention.hours=0"]).contains("-1 to keep records for ever"));
}

#[test]
fn keys_that_a_shared_log_makes_meaningless_are_accepted() {
    let own = overrides(&[
        "segment.bytes=52428800",
        "flush.ms=0",
        "leader.replication.throttled.replicas=0:1, 1:1",
    ]);
    assert_eq!(TopicConfig::default().with_overrides(&own), Ok(TopicConfig::default()));
}

#[test]
fn a_bad_override_is_refused_by_name() {
    let cases: [(&[&str], &str); 7] = [
        (&["retention=1"], "Unknown topic config name: retention"),
        (
            &["retention.ms=-2"],
            "Invalid value -2 for configuration retention.ms: expected a whole number from -1 up",
        ),
        (&["segment.bytes=1024"], "Invalid value 1024 for configuration segment.bytes"),
        (&["cleanup.policy=compact,,delete"], "for configuration cleanup.policy"),
        (&["min.cleanable.dirty.ratio=NaN"], "expected a number from 0 to 1"),
        (&["remote.storage.enable=TRUE"], "no tiered storage"),
        (&["min.compaction.lag.ms=2", "max.compaction.lag.ms=1"], "must not exceed max.compaction.lag.ms"),
    ];
    for (pairs, message) in cases {
        let error = TopicConfig::default().with_overrides(&overrides(pairs)).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_topic_key_is_described_with_its_source_and_every_value_behind_it() {
    let describe = |broker: &[&str], topic: &[&str]| {
        let entry = entry(settings(broker).broker_config.describe_topic(&overrides(topic)), "retention.ms");
        let synonyms = entry
            .synonyms
            .iter()
            .map(|it| format!("{:?} {}={}", it.source, it.name, it.value.as_ref().unwrap()));
        (entry.value.unwrap(), entry.source, synonyms.collect::<Vec<_>>().join("; "))
    };
    let inherited = "StaticBroker log.retention.ms=7; StaticBroker log.retention.hours=1; Default log.retention.hours=168";
    let both = ["log.retention.hours=1", "log.retention.ms=7"];
    assert_eq!(describe(&[], &[]), ("604800000".into(), Source::Default, String::new()));
    assert_eq!(describe(&["fileReservedTime=1"], &[]), ("3600000".into(), Source::Default, String::new()));
    assert_eq!(describe(&both, &[]), ("7".into(), Source::StaticBroker, inherited.into()));
    assert_eq!(
        describe(&both, &["retention.ms= +5"]),
        ("5".into(), Source::Topic, format!("Topic retention.ms=5; {inherited}"))
    );
}

#[test]
fn a_broker_key_is_described_with_the_value_in_force() {
    let settings = settings(&["min.insync.replicas=2", "storePathRootDir=/d"]);
    let describe = |name| {
        let Described { value, source, value_type, .. } =
            entry(settings.broker_config.describe_broker(Scope::Node), name);
        (value, source, value_type)
    };
    assert_eq!(describe("min.insync.replicas"), (Some("1".into()), Source::StaticBroker, ValueType::Int));
    assert_eq!(describe("log.dirs"), (Some("/d".into()), Source::StaticBroker, ValueType::List));
    assert_eq!(describe("message.max.bytes"), (Some("1048588".into()), Source::Default, ValueType::Int));
    assert_eq!(describe("log.retention.ms"), (None, Source::Default, ValueType::Long));
}

#[test]
fn a_change_of_broker_defaults_cannot_invalidate_a_topic() {
    let broker = settings(&["log.cleaner.min.compaction.lag.ms=10", "log.cleaner.max.compaction.lag.ms=20"]);
    let lags_ms = |pair| {
        let config = broker.broker_config.topic_defaults.with_overrides(&overrides(&[pair])).unwrap();
        (config.min_compaction_lag_ms, config.max_compaction_lag_ms)
    };
    assert_eq!(lags_ms("min.compaction.lag.ms=30"), (30, 30));
    assert_eq!(lags_ms("max.compaction.lag.ms=5"), (5, 5));
}
