//! Settings through the builder, as a program that embeds the broker would use it.

mod cluster;
mod files;
mod layers;
mod listeners;
mod security;
mod topics;

use std::path::Path;

use super::schema::Kind;
use super::*;

/// A builder with these `KEY=VALUE` pairs set.
fn with(pairs: &[&str]) -> SettingsBuilder {
    let pairs = pairs.iter().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Settings::builder(), |builder, (key, value)| builder.set(key, value))
}

fn settings(pairs: &[&str]) -> Settings {
    with(pairs).build().unwrap()
}

fn refusal(pairs: &[&str]) -> String {
    with(pairs).build().unwrap_err().to_string()
}

/// Builds with a file of this content below whatever `builder` holds.
fn with_file(content: impl AsRef<[u8]>, builder: SettingsBuilder) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let name = format!("{:?}", file.path());
    builder.file(file.path()).build().map_err(|error| error.to_string().replace(&name, "FILE"))
}

fn from_file(content: impl AsRef<[u8]>) -> Result<Settings, String> {
    with_file(content, Settings::builder())
}

#[test]
fn the_defaults_are_loopback_a_local_directory_and_a_sync() {
    let settings = settings(&[]);
    assert_eq!((&*settings.listeners[0].host, settings.listeners[0].port), ("127.0.0.1", 9092));
    assert_eq!(settings.store, StoreSettings::at("./data"));
    assert_eq!(settings.store.commit_log_dir, Path::new("./data/commitlog"));
    assert_eq!(settings.store.flush, FlushMode::Sync);
    assert!(settings.warnings().is_empty());
    assert_eq!(format!("{settings:?}"), format!("{:?}", Settings::default()));
}

#[test]
fn every_row_has_a_unique_name_some_help_and_a_valid_default() {
    for table in [broker::all(), topic::TABLE, group::TABLE] {
        let mut names = std::collections::HashSet::new();
        for row in table {
            assert!(row.spellings().all(|name| names.insert(name.to_lowercase())), "{}", row.name);
            assert!(row.help.ends_with('.'), "{}", row.name);
            assert_eq!(row.default.and_then(|text| row.kind.normalize(text)).as_deref(), row.default);
        }
    }
}

#[test]
fn every_number_that_a_row_allows_fits_its_field() {
    for row in broker::all() {
        let (min, max) = match row.kind {
            Kind::Int(min, max) => (i128::from(min), i128::from(max)),
            Kind::Long(min, max) => (min.into(), max.into()),
            _ => continue,
        };
        for number in [min - 1, min, max, max + 1] {
            let outcome = Settings::builder().set(row.name, number).build();
            let out_of_range =
                outcome.is_err_and(|error| error.to_string().contains("expected a whole number"));
            assert_eq!(out_of_range, number < min || number > max, "{}={number}", row.name);
        }
    }
}

#[test]
fn a_bad_value_is_named_with_what_was_expected() {
    for (pair, message) in [
        ("num.partitions=0", r#"num.partitions="0": expected a whole number from 1 to 2147483647"#),
        ("delete.topic.enable=yes", r#"delete.topic.enable="yes": expected true or false"#),
        ("flushDiskType=async", r#"flushDiskType="async": expected one of SYNC_FLUSH, ASYNC_FLUSH"#),
        ("log.dirs=", r#"log.dirs="": expected a path"#),
        (
            "mapedFileSizeCommitLog=4194303",
            r#"mapedFileSizeCommitLog="4194303": expected a whole number from 4194304 to 2147483648"#,
        ),
        (
            "group.max.session.timeout.ms=5",
            r#"group.max.session.timeout.ms="5": it must not be below group.min.session.timeout.ms, which is 6000"#,
        ),
    ] {
        assert_eq!(refusal(&[pair]), message);
    }
}

#[test]
fn there_are_no_more_coordinator_queues_than_the_store_has_ids_for() {
    let most = 65_536;
    for key in ["offsets.topic.num.partitions", "transaction.state.log.num.partitions"] {
        settings(&[&format!("{key}={most}")]);
        assert!(refusal(&[&format!("{key}={}", most + 1)]).ends_with("from 1 to 65536"));
    }
}

#[test]
fn a_heartbeat_interval_must_be_below_the_session_timeout() {
    for kind in ["consumer", "share"] {
        let max = format!("group.{kind}.max.heartbeat.interval.ms=45000");
        let interval = |ms| format!("group.{kind}.heartbeat.interval.ms={ms}");
        settings(&[&max, &interval(44_999)]);
        let why = format!("it must be below group.{kind}.session.timeout.ms, which is 45000");
        assert!(refusal(&[&max, &interval(45_000)]).ends_with(&why));
    }
}

#[test]
fn unclean_elections_cannot_be_switched_while_the_broker_runs() {
    let config = settings(&[]).broker_config;
    let refusal =
        config.check_override(Scope::Cluster, "unclean.leader.election.enable", "false").unwrap_err();
    assert!(refusal.ends_with("It is read only when the broker starts."), "{refusal}");
    config.check_override(Scope::Cluster, "min.insync.replicas", "2").unwrap();
}

#[test]
fn control_characters_are_escaped_in_errors_and_warnings() {
    assert!(refusal(&["node.id=1\n\u{1b}[2J"]).starts_with(r#"node.id="1\n\u{1b}[2J": "#));
    assert_eq!(settings(&["a\u{1b}\nb=1"]).warnings(), [r#"these settings have no effect: "a\u{1b}\nb""#]);
}

#[test]
fn several_data_directories_are_refused_with_the_reason() {
    assert!(refusal(&["log.dirs=/a, /b"]).contains("all partitions share one log"));
    assert_eq!(settings(&["log.dirs=/a,"]).store.root, Path::new("/a"));
    assert_eq!(settings(&["storePathRootDir=/a,b #1"]).store.root, Path::new("/a,b #1"));
}

#[test]
fn store_paths_that_coincide_are_refused() {
    let message = refusal(&["storePathIndex=data/commitlog/"]);
    assert!(message.ends_with("storePathCommitLog has the same path, and each needs its own"), "{message}");
}

#[test]
fn kafkas_flush_keys_cannot_turn_the_sync_off() {
    let settings = settings(&["log.flush.interval.messages=10000", "log.flush.interval.ms=1000"]);
    assert_eq!(settings.store.flush, FlushMode::Sync);
    assert_eq!(
        settings.warnings(),
        ["these settings have no effect: log.flush.interval.messages, log.flush.interval.ms"]
    );
}

#[test]
fn a_key_that_asks_for_protection_is_refused_unless_it_is_off() {
    for pair in ["aclEnable=true", "security.inter.broker.protocol=SSL"] {
        assert!(refusal(&[pair]).contains("does not provide"), "{pair}");
    }
    assert!(Settings::builder().environment([("KAFKA_ACLENABLE", "true")]).build().is_err());
    settings(&["authorizer.class.name=", "aclEnable=FALSE", "security.inter.broker.protocol=PLAINTEXT"]);
}

#[test]
fn a_near_miss_gets_a_suggestion() {
    for (key, meant) in [
        ("num.partition", "num.partitions"),
        ("auto.create.topic.enable", "auto.create.topics.enable"),
        ("flush.disk.type", "flushDiskType"),
        ("LOG_DIRS", "log.dirs"),
        ("retention.ms", "log.retention.ms"),
        ("max.message.bytes", "message.max.bytes"),
        ("cfg.listeners", "listeners"),
    ] {
        let settings = Settings::builder().set(key, 1).build().unwrap();
        assert_eq!(
            settings.warnings(),
            [format!("these settings have no effect: {key} (did you mean {meant}?)")]
        );
    }
}

#[test]
fn the_value_of_an_unknown_key_is_never_shown() {
    let builder = with(&["ssl.key.password=hunter2"]);
    let shown = format!("{builder:?} {:?}", builder.clone().build().unwrap());
    assert!(shown.contains("ssl.key.password") && !shown.contains("hunter2"));
}
