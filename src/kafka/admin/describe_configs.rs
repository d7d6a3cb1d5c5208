//! DescribeConfigs: every key of a resource, with where its value came from.

use std::borrow::Cow;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::config_resource::{TOPIC, TYPES, Target, authorize, check_name_of_topic, invalid};
use super::long_reply::LongReply;
use super::topic_changes::unknown_topic;
use crate::acl::Kind;
use crate::acl::Operation::DescribeConfigs;
use crate::broker::{Broker, Pending};
use crate::catalog::{Catalog, Refusal};
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::settings::{BrokerConfig, Described, Scope, Synonym, logger, subscription};
use crate::store::Position;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 4 };
pub const CHECK: Check = Check(&[
    (DescribeConfigs, Kind::Topic),
    (DescribeConfigs, Kind::Group),
    (DescribeConfigs, Kind::Cluster),
]);

type Configs = Vec<DescribeConfigsResourceResult>;

pub fn handle(call: Call, request: DescribeConfigsRequest) -> Result<Reply, Violation> {
    // As in Kafka, one unknown type fails the whole request.
    let unknown_type = request.resources.iter().map(|it| it.resource_type).find(|kind| !TYPES.contains(kind));
    let mut describer = Describer::new(call.broker(), &request);
    let response = DescribeConfigsResponse::default();
    let frame = LongReply::frame(&call, &response, 0, request.resources.iter(), |reply, resource| {
        let outcome = match unknown_type {
            Some(kind) => Err(invalid(format!("The request has a resource of unknown type {kind}."))),
            None if reply.is_full() => {
                let message =
                    format!("The reply has reached {} MiB; ask for less at a time.", reply.full_bytes >> 20);
                Err(Refusal::new(ResponseError::PolicyViolation, message))
            }
            None => authorize(&call, DescribeConfigs, resource.resource_type, &resource.resource_name)
                .and_then(|()| describer.describe(resource)),
        };
        let mut result = DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone());
        (result.error_code, result.error_message) =
            code_and_message(outcome.map(|configs| result.configs = configs));
        reply.put(&result)?;
        call.afford_reply(reply.size_bytes())
    })?;
    Ok(Reply::After(describer.after, frame))
}

/// Remembers the descriptions that many resources of one request may share.
struct Describer<'a> {
    broker: &'a Broker,
    request: &'a DescribeConfigsRequest,
    config: Arc<BrokerConfig>,
    after: Position,
    plain_topic: Option<Configs>,
    node: Option<Configs>,
}

impl<'a> Describer<'a> {
    fn new(broker: &'a Broker, request: &'a DescribeConfigsRequest) -> Self {
        let Pending { value: config, after } = broker.read_catalog(|catalog| catalog.broker_config().clone());
        Self { broker, request, config, after, plain_topic: None, node: None }
    }

    fn read<T>(&mut self, read: impl FnOnce(&Catalog) -> T) -> T {
        let found = self.broker.read_catalog(read);
        self.after = found.after;
        found.value
    }

    fn describe(&mut self, resource: &DescribeConfigsResource) -> Result<Configs, Refusal> {
        let name = resource.resource_name.as_str();
        if resource.resource_type == TOPIC {
            check_name_of_topic(name)?;
        }
        let request = self.request;
        let wire = |described| to_wire(described, request);
        let all: &Configs = match Target::find(self.broker.settings.node_id, resource.resource_type, name)? {
            Target::Topic => {
                let topic = self.read(|catalog| catalog.topic(name).cloned()).ok_or_else(unknown_topic)?;
                let describe = || wire(self.config.describe_topic(&topic.overrides));
                if topic.overrides.is_empty() {
                    self.plain_topic.get_or_insert_with(describe)
                } else {
                    &describe()
                }
            }
            Target::Broker(Scope::Node, _) => {
                self.node.get_or_insert_with(|| wire(self.config.describe_broker(Scope::Node)))
            }
            Target::Broker(scope, _) => &wire(self.config.describe_broker(scope)),
            Target::Logger => &wire(vec![logger::describe()]),
            Target::Subscription(stored) => {
                &wire(subscription::describe(&self.read(|catalog| catalog.overrides(&stored).clone())))
            }
            Target::Group(stored) => {
                let overrides = self.read(|catalog| catalog.overrides(&stored).clone());
                &wire(self.config.describe_group(&overrides))
            }
        };
        let keys = resource.configuration_keys.as_deref().unwrap_or_default();
        Ok(all.iter().filter(|config| keys.is_empty() || keys.contains(&config.name)).cloned().collect())
    }
}

pub fn wire_name(name: Cow<'static, str>) -> StrBytes {
    match name {
        Cow::Borrowed(name) => StrBytes::from_static_str(name),
        Cow::Owned(name) => name.into(),
    }
}

fn to_wire(described: Vec<Described>, request: &DescribeConfigsRequest) -> Configs {
    let synonym = |Synonym { name, value, source }| {
        DescribeConfigsSynonym::default()
            .with_name(wire_name(name))
            .with_value(value.map(StrBytes::from_string))
            .with_source(source as i8)
    };
    let configs = described.into_iter().map(|config| {
        let synonyms = config.synonyms.into_iter().filter(|_| request.include_synonyms);
        let help = Some(config.help).filter(|help| request.include_documentation && !help.is_empty());
        DescribeConfigsResourceResult::default()
            .with_name(wire_name(config.name))
            .with_value(config.value.map(StrBytes::from_string))
            .with_read_only(config.is_read_only)
            .with_is_sensitive(config.is_sensitive)
            .with_config_source(config.source as i8)
            .with_synonyms(synonyms.map(synonym).collect())
            .with_config_type(config.value_type as i8)
            .with_documentation(help.map(StrBytes::from_static_str))
    });
    configs.collect()
}
