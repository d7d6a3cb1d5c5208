//! The requests that tools send about the cluster and its configs.

mod broker_configs;
mod cluster;
mod group_configs;
mod pages;
mod recompression;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};

use crate::harness::{Client, error, text};

/// A resource's type and name.
type Resource<'a> = (i8, &'a str);

const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

/// Sets each `key=value`, and deletes each bare key.
pub fn alter(client: &mut Client, (kind, name): Resource<'_>, edits: &[&str]) -> Option<ResponseError> {
    let config = |edit: &&str| match edit.split_once('=') {
        Some((key, value)) => AlterableConfig::default().with_name(text(key)).with_value(Some(text(value))),
        None => AlterableConfig::default().with_name(text(edit)).with_config_operation(1),
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(edits.iter().map(config).collect());
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    error(client.call(1, &request).responses[0].error_code)
}

/// One key as `value/source`.
#[track_caller]
pub fn value(client: &mut Client, (kind, name): Resource<'_>, key: &str) -> String {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(Some(vec![text(key)]));
    let result =
        client.call(4, &DescribeConfigsRequest::default().with_resources(vec![resource])).results.remove(0);
    let [config] = &result.configs[..] else { panic!("{result:?}") };
    format!("{}/{}", config.value.as_deref().unwrap_or("null"), config.config_source)
}

/// The resources of these types as `type:name`, sorted.
fn listed(client: &mut Client, kinds: &[i8]) -> Vec<String> {
    let response = client.call(1, &ListConfigResourcesRequest::default().with_resource_types(kinds.to_vec()));
    let resources = response.config_resources.iter();
    let mut lines = Vec::from_iter(resources.map(|it| format!("{}:{}", it.resource_type, it.resource_name)));
    lines.sort();
    lines
}
