//! Which layer and which spelling wins.

use super::*;

#[test]
fn explicit_values_beat_the_environment_which_beats_the_file() {
    let builder = with(&["node.id=3"]).environment([("KAFKA_NODE_ID", "2"), ("KAFKA_NUM_PARTITIONS", "2")]);
    let settings = with_file("node.id=1\nnum.partitions=1\nbroker.rack=r", builder).unwrap();
    assert_eq!((settings.node_id, settings.num_partitions, settings.rack.as_deref()), (3, 2, Some("r")));
}

#[test]
fn a_higher_layer_wins_under_any_alias() {
    let builder = with(&["storePathRootDir=/flag"]).environment([("KAFKA_BROKER_ID", "9")]);
    let settings = with_file("log.dirs=/a,/b\nnode.id=bad", builder).unwrap();
    assert_eq!((&*settings.store.root, settings.node_id), (Path::new("/flag"), 9));

    let settings = with_file("storePathRootDir=/file", with(&["log.dirs=/flag"])).unwrap();
    assert_eq!(settings.store.root, Path::new("/flag"));
}

#[test]
fn the_finer_unit_wins_from_any_layer_and_the_loser_is_named() {
    let settings = with_file("log.retention.ms=-1", with(&["log.retention.hours=1"])).unwrap();
    assert_eq!(settings.broker_config.topic_defaults.retention_ms, -1);
    assert_eq!(
        settings.warnings(),
        ["these settings have no effect: log.retention.hours (log.retention.ms is used)"]
    );
}

#[test]
fn variables_are_mapped_as_in_kafkas_image() {
    let variables = [
        ("CLUSTER_ID", "abc"),
        ("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "FALSE"),
        ("KAFKA_FLUSHDISKTYPE", "ASYNC_FLUSH"),
        ("KAFKA_BROKER_RACK", ""),
        ("KAFKA_ONE_TWO__THREE___FOUR", "1"),
        ("KAFKA_HEAP_OPTS", "-Xmx1G"),
        ("KAFKA_TOOLS_LOG4J_LOGLEVEL", "WARN"),
        ("KAFKA_VERSION", "4"),
        ("NUM_PARTITIONS", "0"),
    ];
    let settings = Settings::builder().environment(variables).build().unwrap();
    assert_eq!((settings.cluster_id.as_deref(), settings.rack.as_deref()), (Some("abc"), None));
    assert_eq!((settings.auto_create_topics, settings.store.flush), (false, FlushMode::Async));
    assert_eq!(settings.warnings(), ["these settings have no effect: one.two_three-four"]);
}

#[test]
fn an_error_names_the_variable() {
    let error = Settings::builder().environment([("KAFKA_NODE_ID", "x")]).build().unwrap_err();
    assert!(error.to_string().starts_with(r#"node.id="x" (from KAFKA_NODE_ID): "#), "{error}");
}
