//! AlterConfigs: replaces all of a resource's overrides.

use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};
use kafka_protocol::protocol::VersionRange;

pub(super) use super::config_changes::CHECK;
use super::config_changes::{Change, alter, null_value, serve};
use super::config_resource::BROKER;
use super::topic_changes::code_and_message;
use crate::broker::Pending;
use crate::kafka::{Call, Reply, Violation};
use crate::settings::Edit;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };

pub fn handle(call: Call, request: AlterConfigsRequest) -> Result<Reply, Violation> {
    let names_broker = request.resources.iter().any(|it| it.resource_type == BROKER);
    serve(call, request, names_broker, respond)
}

fn respond(call: &Call, request: AlterConfigsRequest) -> Pending<AlterConfigsResponse> {
    let changes: Vec<_> = request.resources.iter().map(change).collect();
    alter(call, &changes, request.validate_only).map(|outcomes| {
        let responses = request.resources.iter().zip(outcomes).map(|(resource, outcome)| {
            let mut response = AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone());
            (response.error_code, response.error_message) = code_and_message(outcome);
            response
        });
        AlterConfigsResponse::default().with_responses(responses.collect())
    })
}

fn change(resource: &AlterConfigsResource) -> Change<'_> {
    let edits = resource.configs.iter().map(|config| {
        let value = config.value.as_deref().ok_or_else(|| null_value(&config.name))?;
        Ok((config.name.as_str(), Edit::Set(value)))
    });
    let (kind, name) = (resource.resource_type, resource.resource_name.as_str());
    Change { kind, name, edits: edits.collect(), is_incremental: false }
}
