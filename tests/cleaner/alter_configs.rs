//! AlterConfigs and IncrementalAlterConfigs.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::OFFSETS_TOPIC;
use super::requests::{Edit, SET, TOPIC, editing};
use crate::harness::{Broker, Client, Topic, batch_of, error, text, versions};

const BROKER: i8 = 4;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// A resource's type and name, and what is asked of it.
type Change<'a> = (i8, &'a str, &'a [Edit<'a>]);

#[derive(Clone, Copy, Debug)]
enum Api {
    Whole(i16),
    Incremental(i16),
}

impl Api {
    fn all() -> impl Iterator<Item = Api> {
        let incremental = versions::<IncrementalAlterConfigsRequest>().map(Api::Incremental);
        versions::<AlterConfigsRequest>().map(Api::Whole).chain(incremental)
    }

    #[track_caller]
    fn send(
        self,
        client: &mut Client,
        changes: &[Change<'_>],
        validate_only: bool,
    ) -> Vec<Option<ResponseError>> {
        let resources = changes.iter().map(|&(kind, name, edits)| editing(kind, name, edits));
        let answers: Vec<_> = match self {
            Api::Incremental(version) => {
                let request = IncrementalAlterConfigsRequest::default().with_resources(resources.collect());
                let answers =
                    client.call(version, &request.with_validate_only(validate_only)).responses.into_iter();
                answers
                    .map(|it| (it.resource_type, it.resource_name, it.error_code, it.error_message))
                    .collect()
            }
            Api::Whole(version) => {
                let resources = resources.map(|resource| {
                    let configs = resource.configs.into_iter();
                    let configs =
                        configs.map(|it| AlterableConfig::default().with_name(it.name).with_value(it.value));
                    AlterConfigsResource::default()
                        .with_resource_type(resource.resource_type)
                        .with_resource_name(resource.resource_name)
                        .with_configs(configs.collect())
                });
                let request = AlterConfigsRequest::default().with_resources(resources.collect());
                let answers =
                    client.call(version, &request.with_validate_only(validate_only)).responses.into_iter();
                answers
                    .map(|it| (it.resource_type, it.resource_name, it.error_code, it.error_message))
                    .collect()
            }
        };
        assert_eq!(answers.len(), changes.len());
        for ((kind, name, code, message), change) in answers.iter().zip(changes) {
            assert_eq!((*kind, name.as_str(), message.is_some()), (change.0, change.1, *code != 0));
        }
        answers.iter().map(|answer| error(answer.2)).collect()
    }

    #[track_caller]
    fn edit(self, client: &mut Client, topic: &str, edits: &[Edit<'_>]) -> Option<ResponseError> {
        self.send(client, &[(TOPIC, topic, edits)], false)[0]
    }
}

/// A topic's own configs as `key=value`, sorted.
fn overrides(client: &mut Client, topic: &str) -> Vec<String> {
    let resource =
        DescribeConfigsResource::default().with_resource_type(TOPIC).with_resource_name(text(topic));
    let request =
        DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
    let configs = client.call(4, &request).results.remove(0).configs.into_iter();
    let own = configs.filter(|config| config.config_source == 1);
    let mut lines: Vec<_> = own.map(|config| format!("{}={}", config.name, config.value.unwrap())).collect();
    lines.sort();
    lines
}

#[test]
fn every_version_sets_configs_and_only_the_incremental_request_keeps_the_others() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for api in Api::all() {
        let name = &Topic::create(client, 1, &[("retention.ms", "5000"), ("segment.ms", "7000")]).name;
        let edits: &[Edit<'_>] =
            &[("retention.ms", SET, Some("6000")), ("segment.bytes", SET, Some("52428800"))];
        assert_eq!(api.send(client, &[(TOPIC, name, edits)], true), [None]);
        assert_eq!(
            overrides(client, name),
            ["retention.ms=5000", "segment.ms=7000"],
            "{api:?} only validated"
        );

        assert_eq!(api.edit(client, name, edits), None);
        let mut expected = vec!["retention.ms=6000", "segment.bytes=52428800"];
        expected.extend(matches!(api, Api::Incremental(_)).then_some("segment.ms=7000"));
        assert_eq!(overrides(client, name), expected, "{api:?}");
    }
}

#[test]
fn every_version_deletes_appends_and_subtracts() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for api in versions::<IncrementalAlterConfigsRequest>().map(Api::Incremental) {
        let name = &Topic::create(client, 1, &[]).name;
        let steps: [(Edit<'_>, _, &[&str]); _] = [
            (("cleanup.policy", APPEND, Some("compact")), None, &["cleanup.policy=delete,compact"]),
            (("cleanup.policy", APPEND, Some("compact,delete")), None, &["cleanup.policy=delete,compact"]),
            (("cleanup.policy", SUBTRACT, Some("delete,other")), None, &["cleanup.policy=compact"]),
            (("cleanup.policy", APPEND, Some("other")), Some(InvalidConfig), &["cleanup.policy=compact"]),
            (("cleanup.policy", SUBTRACT, Some("compact")), None, &["cleanup.policy="]),
            (("cleanup.policy", DELETE, None), None, &[]),
            (("unknown", DELETE, None), None, &[]),
            (("unknown", APPEND, Some("1")), Some(InvalidConfig), &[]),
            (("retention.ms", APPEND, Some("1")), Some(InvalidConfig), &[]),
            (("retention.ms", SUBTRACT, Some("1")), Some(InvalidConfig), &[]),
        ];
        for (edit, refusal, expected) in steps {
            assert_eq!(api.edit(client, name, &[edit]), refusal, "{edit:?}");
            assert_eq!(overrides(client, name), expected, "{edit:?}");
        }
    }
}

#[test]
fn every_version_refuses_a_whole_resource_and_obeys_the_others() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let good = ("retention.ms", SET, Some("6000"));
    let lags = [("min.compaction.lag.ms", SET, Some("9")), ("max.compaction.lag.ms", SET, Some("8"))];
    for api in Api::all() {
        let [name, other] = &[(); 2].map(|()| Topic::create(client, 1, &[]).name);
        let refusals: [(Change<'_>, _); _] = [
            ((TOPIC, name, &[good, ("unknown", SET, Some("1"))]), InvalidConfig),
            ((TOPIC, name, &[good, ("segment.ms", SET, Some("0"))]), InvalidConfig),
            ((TOPIC, name, &[good, ("segment.ms", SET, Some("soon"))]), InvalidConfig),
            ((TOPIC, name, &lags), InvalidConfig),
            ((TOPIC, name, &[good, ("segment.ms", SET, None)]), InvalidRequest),
            ((TOPIC, name, &[good, good]), InvalidRequest),
            ((TOPIC, "absent", &[good]), UnknownTopicOrPartition),
            ((TOPIC, "absent", &lags), InvalidConfig),
            ((TOPIC, "not a name", &[good]), InvalidTopicException),
            ((TOPIC, "", &[good]), InvalidRequest),
            ((BROKER, "1", &[("log.dirs", SET, Some("/elsewhere"))]), InvalidRequest),
            ((BROKER, "7", &[]), InvalidRequest),
            ((99, name, &[good]), InvalidRequest),
        ];
        for (change, refusal) in refusals {
            for validate_only in [true, false] {
                let answers = api.send(client, &[change, (TOPIC, other, &[good])], validate_only);
                assert_eq!(answers, [Some(refusal), None], "{api:?} {change:?}");
            }
        }
        assert_eq!(
            api.send(client, &[(TOPIC, name.as_str(), &[good][..]); 2], false),
            [Some(InvalidRequest); 2]
        );
        assert_eq!(overrides(client, name), [""; 0]);
        assert_eq!(overrides(client, other), ["retention.ms=6000"]);
    }
}

/// Kafka does each of these.
#[test]
fn what_would_have_no_effect_is_refused() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.create_topic("orders", 1);
    client.reveal_offsets_topic();
    for api in Api::all() {
        assert_eq!(
            api.edit(client, OFFSETS_TOPIC, &[("cleanup.policy", SET, Some("delete"))]),
            Some(InvalidConfig)
        );
    }
    assert_eq!(
        Api::Incremental(1).edit(client, "orders", &[("segment.ms", 4, Some("1"))]),
        Some(UnknownServerError)
    );
}

/// Kafka starts from `delete` here, and so would begin to delete the topic's records.
#[test]
fn appending_starts_from_the_brokers_default() {
    let broker = Broker::start_with(&["log.cleanup.policy=compact"]);
    let client = &mut broker.connect();
    client.create_topic("table", 1);
    assert_eq!(
        Api::Incremental(1).edit(client, "table", &[("cleanup.policy", APPEND, Some("compact"))]),
        None
    );
    assert_eq!(overrides(client, "table"), ["cleanup.policy=compact"]);
}

#[test]
fn a_change_binds_the_next_batch_and_survives_a_kill() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let large = || batch_of(&["x".repeat(1000)]);
    assert_eq!(error(topic.offer(client, large()).error_code), None);
    client.set_config(&topic.name, "max.message.bytes", "500");
    assert_eq!(error(topic.offer(client, large()).error_code), Some(MessageTooLarge));

    broker.kill();
    broker.restart();
    let client = &mut broker.connect();
    assert_eq!(error(topic.offer(client, large()).error_code), Some(MessageTooLarge));
    assert_eq!(client.read(&topic.name, 0).len(), 1);
}
