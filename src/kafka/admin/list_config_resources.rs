//! ListConfigResources. Version 0 is ListClientMetricsResources, and lists only those.
//!
//! A group or a subscription is listed while it has an override.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use kafka_protocol::protocol::VersionRange;

use super::config_resource::{CLIENT_METRICS, GROUP, TOPIC, TYPES};
use crate::acl::Operation::DescribeConfigs;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::{Catalog, ResourceKind};
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(DescribeConfigs, Kind::Cluster)]);

pub fn handle(call: &Call, request: ListConfigResourcesRequest) -> Pending<ListConfigResourcesResponse> {
    let response = ListConfigResourcesResponse::default();
    if let Err(error) = call.require(DescribeConfigs, Resource::Cluster) {
        return Pending::now(response.with_error_code(error.code()));
    }
    let asked = if call.version == 0 { &[CLIENT_METRICS][..] } else { &request.resource_types };
    if asked.iter().any(|kind| !TYPES.contains(kind)) {
        return Pending::now(response.with_error_code(ResponseError::UnsupportedVersion.code()));
    }
    let kinds = Vec::from_iter(TYPES.into_iter().filter(|kind| asked.is_empty() || asked.contains(kind)));
    let node_id = call.broker().settings.node_id;
    let names = call
        .broker()
        .read_catalog(|catalog| Vec::from_iter(kinds.iter().map(|&kind| names(catalog, kind, node_id))));
    names.map(|names| {
        let resources = kinds.iter().zip(names).flat_map(|(&kind, names)| {
            names.into_iter().map(move |name| {
                ConfigResource::default().with_resource_type(kind).with_resource_name(name.to_string().into())
            })
        });
        response.with_config_resources(resources.collect())
    })
}

fn names(catalog: &Catalog, kind: i8, node_id: i32) -> Vec<Arc<str>> {
    match kind {
        TOPIC => catalog.topics().map(|topic| topic.name.clone()).collect(),
        GROUP => catalog.configured(ResourceKind::Group).cloned().collect(),
        CLIENT_METRICS => catalog.configured(ResourceKind::Subscription).cloned().collect(),
        _ => vec![node_id.to_string().into()],
    }
}
