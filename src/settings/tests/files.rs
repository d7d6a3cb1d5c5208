//! Files as Kafka, RocketMQ and text editors write them.

use super::*;

#[test]
fn a_kraft_file_for_three_nodes_runs_on_one_that_is_the_only_voter() {
    let settings = from_file(
        "process.roles=broker,controller
         node.id=2
         controller.quorum.voters=2@b:9093
         listeners=PLAINTEXT://:9092,CONTROLLER://:9093
         advertised.listeners=PLAINTEXT://b:9092,CONTROLLER://b:9093
         controller.listener.names=CONTROLLER
         listener.security.protocol.map=CONTROLLER:SSL,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
         log.dirs=/srv/kafka
         default.replication.factor=3
         offsets.topic.replication.factor=3
         transaction.state.log.min.isr=1
         min.insync.replicas=2
         max.connections=100
         max.connections.per.ip=10",
    )
    .unwrap();
    assert_eq!((settings.node_id, settings.listeners.len()), (2, 1));
    assert_eq!(settings.store, StoreSettings::at("/srv/kafka"));
    let limits = settings.broker_config.connection_limits("PLAINTEXT", true);
    assert_eq!((limits.of_broker.unwrap().count, limits.of_address([127, 0, 0, 1].into())), (100, 10));
    assert_eq!(
        (settings.default_replication_factor, settings.broker_config.topic_defaults.min_insync_replicas),
        (1, 1)
    );
    assert_eq!(
        settings.warnings(),
        ["capped at 1, since this broker holds the only copy: default.replication.factor=3, \
             min.insync.replicas=2, offsets.topic.replication.factor=3",]
    );
}

#[test]
fn a_rocketmq_file_sets_up_the_store() {
    let settings = from_file(
        "brokerName = broker-a
         brokerId = 0
         storePathRootDir = /s
         storePathCommitLog = /log
         storePathConsumeQueue = /queues
         storePathIndex = /keys
         storeCheckpoint = /s/c
         abortFile = /s/a
         flushDiskType = ASYNC_FLUSH
         flushIntervalCommitLog = 100
         flushCommitLogLeastPages = 2
         flushCommitLogThoroughInterval = 3000
         fileReservedTime = 48
         mapedFileSizeCommitLog = 4194304
         mappedFileSizeConsumeQueue = 300000",
    )
    .unwrap();
    let expected = StoreSettings {
        commit_log_dir: "/log".into(),
        consume_queue_dir: "/queues".into(),
        index_dir: "/keys".into(),
        checkpoint_path: "/s/c".into(),
        abort_path: "/s/a".into(),
        flush: FlushMode::Async,
        flush_interval_ms: 100,
        flush_least_pages: 2,
        flush_thorough_interval_ms: 3000,
        segment_bytes: 4 << 20,
        segment_index_bytes: 300_000,
        ..StoreSettings::at("/s")
    };
    assert_eq!(settings.store, expected);
    assert_eq!(settings.broker_config.topic_defaults.retention_ms, 48 * 3_600_000);
    assert_eq!(settings.warnings(), ["these settings have no effect: brokerId, brokerName"]);
}

#[test]
fn the_examples_load_without_a_warning() {
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap();
    let files = examples.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let warnings: Vec<_> =
        files.map(|path| Settings::builder().file(path).build().unwrap().warnings).collect();
    assert!(!warnings.is_empty() && warnings.iter().all(Vec::is_empty), "{warnings:?}");
}

#[test]
fn the_way_a_file_was_saved_does_not_change_its_meaning() {
    let plain = "num.partitions=7\nlog.dirs=/données/数据";
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 11] = [
        plain.into(),
        format!("\u{feff}{plain}").into(),
        utf16,
        plain.replace('\n', "\r\n").into(),
        (plain.replace('\n', " \t\n") + "\u{a0}").into(),
        plain.replace('=', " : ").into(),
        plain.replace("/数", "/\\\n    数").into(),
        plain.replace('é', "\\u00e9").into(),
        format!("num.partitions=1\n{plain}\\").into(),
        format!("# copied from C:\\users\\kafka\r{plain}\r! and C:\\usr").into(),
        [b"# caf\xe9\n", plain.as_bytes(), b"\n# \xe6"].concat(),
    ];
    for variant in variants {
        let text = String::from_utf8_lossy(&variant);
        let settings = from_file(&variant).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(
            (settings.num_partitions, &*settings.store.root),
            (7, Path::new("/données/数据")),
            "{text:?}"
        );
        assert!(settings.warnings().is_empty(), "{text:?}");
    }
}

#[test]
fn an_error_names_the_file_and_the_line() {
    for (content, message) in [
        (&b"\n\nnode.id=one"[..], r#"node.id="one" (FILE, line 3): expected a whole number"#),
        (b"log.dirs=/data # big disk", "line 1): the comment would be part of the value"),
        (b"log.dirs=\"/data\"", "line 1): the quotes would be part of the value"),
        (b"log.dirs=~/data", "line 1): ~ is not expanded"),
        (b"log.dirs=/caf\xe9", "(FILE, line 1): the value is not UTF-8"),
        (b"a=1\nlog.dirs=C:\\users", r"FILE: line 2 has a bad \u escape"),
        (b"log.dirs=C:\\tmp", r#"log.dirs="C:\tmp" (FILE, line 1): expected a path"#),
        (
            b"log.dirs=/a\nstorePathRootDir=/b",
            r#"line 2): it is the same setting as log.dirs="/a" (FILE, line 1)"#,
        ),
        (&[b'#'; (1 << 20) + 1], "FILE: the file is larger than 1 MiB"),
    ] {
        let error = from_file(content).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn any_bytes_give_settings_or_one_line() {
    let pieces =
        ["=", "=", "\n", "\r", "\\", "\\u", ",", ":", "://", "#", "[", "-1", "0", "é", "\u{1b}", "PLAINTEXT"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut content = format!("{}=", random.choice(broker::all()).unwrap().name).into_bytes();
        for _ in 0..random.usize(..8) {
            content.extend(random.choice(pieces).unwrap().bytes());
        }
        content.extend(random.bool().then(|| random.u8(..)));
        let lines = from_file(&content).map_or_else(|error| vec![error], |settings| settings.warnings);
        assert!(!lines.concat().contains(char::is_control), "{lines:?}");
    }
}
