//! DescribeConfigs.

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;

use super::{OFFSETS_TOPIC, metadata_for};
use crate::harness::{Broker, text, versions};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;

fn resource(kind: i8, name: &str, keys: &[&str]) -> DescribeConfigsResource {
    DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(Some(keys.iter().map(|key| text(key)).collect()))
}

fn describing(resources: Vec<DescribeConfigsResource>) -> DescribeConfigsRequest {
    DescribeConfigsRequest::default().with_resources(resources)
}

/// Each config as `name=value/source` and then its synonyms in the same form, sorted.
fn lines(result: &DescribeConfigsResult) -> Vec<String> {
    let entry =
        |name: &str, value: Option<&str>, source| format!("{name}={}/{source}", value.unwrap_or("null"));
    let mut lines = Vec::new();
    for config in &result.configs {
        let mut entries = vec![entry(&config.name, config.value.as_deref(), config.config_source)];
        entries.extend(
            config.synonyms.iter().map(|other| entry(&other.name, other.value.as_deref(), other.source)),
        );
        lines.push(entries.join(" "));
    }
    lines.sort();
    lines
}

#[test]
fn every_version_gives_a_topics_values_with_their_sources() {
    let mut broker = Broker::start_with(&["message.max.bytes=5000"]);
    broker.connect().create_topic_with("orders", 1, &[("retention.bytes", " 5")]);
    broker.kill();
    broker.restart();
    let mut client = broker.connect();
    let keys = ["retention.bytes", "cleanup.policy", "max.message.bytes", "unknown", "retention.bytes"];
    for version in versions::<DescribeConfigsRequest>() {
        let request = describing(vec![resource(TOPIC, "orders", &keys)]);
        let result = client.call(version, &request).results.remove(0);
        assert_eq!(
            (result.error_code, result.resource_type, result.resource_name.as_str()),
            (0, TOPIC, "orders")
        );
        assert_eq!(
            lines(&result),
            ["cleanup.policy=delete/5", "max.message.bytes=5000/4", "retention.bytes=5/1"]
        );
        for (name, kind) in [("cleanup.policy", 7), ("max.message.bytes", 3), ("retention.bytes", 5)] {
            let config = result.configs.iter().find(|config| config.name.as_str() == name).unwrap();
            assert_eq!(config.config_type, if version >= 3 { kind } else { 0 });
            assert!(!config.read_only && !config.is_sensitive);
            assert!(version < 3 || config.documentation.is_none());
        }

        let request = request.with_include_synonyms(true).with_include_documentation(version >= 3);
        let result = client.call(version, &request).results.remove(0);
        assert_eq!(
            lines(&result),
            [
                "cleanup.policy=delete/5 log.cleanup.policy=delete/5",
                "max.message.bytes=5000/4 message.max.bytes=5000/4 message.max.bytes=1048588/5",
                "retention.bytes=5/1 retention.bytes=5/1 log.retention.bytes=-1/5",
            ]
        );
        assert!(version < 3 || result.configs.iter().all(|config| config.documentation.is_some()));
    }
}

#[test]
fn a_null_or_empty_key_list_means_every_key() {
    let broker = Broker::start();
    let mut client = broker.connect();
    client.call(12, &metadata_for(&[OFFSETS_TOPIC]));
    let empty = resource(TOPIC, OFFSETS_TOPIC, &[]);
    let results =
        client.call(4, &describing(vec![empty.clone().with_configuration_keys(None), empty])).results;
    assert_eq!(results[0], results[1]);
    let (overrides, defaults): (Vec<_>, Vec<_>) =
        lines(&results[0]).into_iter().partition(|line| line.ends_with("/1"));
    assert_eq!(
        overrides,
        ["cleanup.policy=compact/1", "compression.type=producer/1", "segment.bytes=104857600/1"]
    );
    assert!(defaults.contains(&"retention.ms=604800000/5".into()));
}

#[test]
fn a_broker_describes_itself_and_no_other() {
    let broker = Broker::start_with(&["node.id=1", "num.partitions=2"]);
    let request = describing(vec![
        resource(BROKER, "1", &["num.partitions", "broker.rack"]),
        resource(BROKER, "", &[]),
        resource(BROKER, "2", &[]),
        resource(BROKER, "x", &[]),
        resource(BROKER_LOGGER, "1", &["unknown"]),
        resource(BROKER_LOGGER, "", &[]),
        resource(TOPIC, "missing", &[]),
        resource(TOPIC, "bad name", &[]),
    ]);
    for version in versions::<DescribeConfigsRequest>() {
        let results = broker.connect().call(version, &request.clone().with_include_synonyms(true)).results;
        assert_eq!(
            Vec::from_iter(results.iter().map(|result| result.error_code)),
            [0, 0, 42, 42, 0, 42, 3, 17]
        );
        assert_eq!(
            lines(&results[0]),
            ["broker.rack=null/5", "num.partitions=2/4 num.partitions=2/4 num.partitions=1/5"]
        );
        assert!(results[0].configs.iter().all(|config| config.read_only));
        assert!(results[1..].iter().all(|result| result.configs.is_empty()));
    }
}

#[test]
fn an_unknown_kind_of_resource_fails_the_whole_request() {
    let broker = Broker::start();
    let request = describing(vec![resource(BROKER, "", &[]), resource(77, "x", &[])]);
    let results = broker.connect().call(4, &request).results;
    let outcomes = results.iter().map(|result| (result.resource_type, result.error_code));
    assert_eq!(Vec::from_iter(outcomes), [(BROKER, 42), (77, 42)]);
}
