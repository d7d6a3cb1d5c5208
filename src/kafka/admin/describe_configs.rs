//! DescribeConfigs: every key of a topic or of this broker, with where its value came from.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::long_reply::{FULL_BYTES, LongReply};
use super::topic_changes::{code_and_message, unknown_topic};
use crate::catalog::{Refusal, Topic, check_topic_name};
use crate::kafka::{Call, Reply, Violation};
use crate::settings::{Described, Settings, Synonym};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 4 };

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
pub const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

type Configs = Vec<DescribeConfigsResourceResult>;

pub fn handle(call: Call, request: DescribeConfigsRequest) -> Result<Reply, Violation> {
    let resources = &request.resources;
    let topics = call.broker().read_catalog(|catalog| {
        Vec::from_iter(resources.iter().map(|resource| catalog.topic(&resource.resource_name).cloned()))
    });
    // As in Kafka, one unknown type fails the whole request.
    let mut types = resources.iter().map(|resource| resource.resource_type);
    let unknown_type =
        types.find(|kind| ![TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP].contains(kind));
    let mut describer =
        Describer { settings: &call.broker().settings, request: &request, plain_topic: None, broker: None };

    let items = resources.iter().zip(topics.value);
    let frame = LongReply::frame(
        &call,
        &DescribeConfigsResponse::default(),
        0,
        items,
        |reply, (resource, topic)| {
            let outcome = match unknown_type {
                Some(kind) => Err(invalid(format!("The request has a resource of unknown type {kind}."))),
                None if reply.is_full() => {
                    let message =
                        format!("The reply has reached {} MiB; ask for less at a time.", FULL_BYTES >> 20);
                    Err(Refusal::new(ResponseError::PolicyViolation, message))
                }
                None => describer.describe(resource, topic),
            };
            let mut result = DescribeConfigsResult::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone());
            (result.error_code, result.error_message) =
                code_and_message(outcome.map(|configs| result.configs = configs));
            reply.put(&result)
        },
    )?;
    Ok(Reply::After(topics.after, frame))
}

/// Remembers the descriptions that many resources of one request may share.
struct Describer<'a> {
    settings: &'a Settings,
    request: &'a DescribeConfigsRequest,
    plain_topic: Option<Configs>,
    broker: Option<Configs>,
}

impl Describer<'_> {
    fn describe(
        &mut self,
        resource: &DescribeConfigsResource,
        topic: Option<Arc<Topic>>,
    ) -> Result<Configs, Refusal> {
        let Self { settings, request, .. } = *self;
        let name = resource.resource_name.as_str();
        let of_topic =
            |overrides: &BTreeMap<_, _>| to_wire(settings.describe_topic(overrides), false, request);
        let all: &Configs = match (resource.resource_type, topic) {
            (TOPIC, Some(topic)) if topic.overrides.is_empty() => {
                self.plain_topic.get_or_insert_with(|| of_topic(&topic.overrides))
            }
            (TOPIC, Some(topic)) => &of_topic(&topic.overrides),
            (TOPIC, None) => {
                check_topic_name(name)
                    .map_err(|message| Refusal::new(ResponseError::InvalidTopicException, message))?;
                return Err(unknown_topic());
            }
            // The empty name asks for cluster-wide values that were set while running. None can be.
            (BROKER, _) if name.is_empty() => return Ok(Vec::new()),
            (BROKER | BROKER_LOGGER, _) if name.parse() != Ok(settings.node_id) => {
                return Err(invalid(format!("This is broker {}, not {name:?}.", settings.node_id)));
            }
            (BROKER, _) => {
                self.broker.get_or_insert_with(|| to_wire(settings.describe_broker(), true, request))
            }
            _ if name.is_empty() => return Err(invalid("The resource needs a name.".into())),
            // Loggers, client metrics and groups have no configs here.
            _ => return Ok(Vec::new()),
        };
        let keys = resource.configuration_keys.as_deref().unwrap_or_default();
        Ok(all.iter().filter(|config| keys.is_empty() || keys.contains(&config.name)).cloned().collect())
    }
}

fn to_wire(described: Vec<Described>, read_only: bool, request: &DescribeConfigsRequest) -> Configs {
    let synonym = |Synonym { name, value, source }| {
        DescribeConfigsSynonym::default()
            .with_name(StrBytes::from_static_str(name))
            .with_value(Some(value.into()))
            .with_source(source as i8)
    };
    let configs = described.into_iter().map(|config| {
        let synonyms = config.synonyms.into_iter().filter(|_| request.include_synonyms);
        DescribeConfigsResourceResult::default()
            .with_name(StrBytes::from_static_str(config.name))
            .with_value(config.value.map(StrBytes::from_string))
            .with_read_only(read_only)
            .with_config_source(config.source as i8)
            .with_synonyms(synonyms.map(synonym).collect())
            .with_config_type(config.value_type as i8)
            .with_documentation(request.include_documentation.then(|| StrBytes::from_static_str(config.help)))
    });
    configs.collect()
}

fn invalid(message: String) -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, message)
}
