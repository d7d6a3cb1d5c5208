//! AlterConfigs: replaces all of a resource's overrides.

use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};
use kafka_protocol::protocol::VersionRange;

use super::config_changes::{Alteration, Change, null_value};
pub(super) use super::config_changes::{CHECK, serve as handle};
use crate::catalog::Refusal;
use crate::kafka::fields::code_and_message;
use crate::settings::Edit;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };

impl Alteration for AlterConfigsRequest {
    fn changes(&self) -> Vec<Change<'_>> {
        self.resources.iter().map(change).collect()
    }

    fn only_validates(&self) -> bool {
        self.validate_only
    }

    fn respond(&self, outcomes: Vec<Result<(), Refusal>>) -> AlterConfigsResponse {
        let responses = self.resources.iter().zip(outcomes).map(|(resource, outcome)| {
            let mut response = AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone());
            (response.error_code, response.error_message) = code_and_message(outcome);
            response
        });
        AlterConfigsResponse::default().with_responses(responses.collect())
    }
}

fn change(resource: &AlterConfigsResource) -> Change<'_> {
    let edits = resource.configs.iter().map(|config| {
        let value = config.value.as_deref().ok_or_else(|| null_value(&config.name))?;
        Ok((config.name.as_str(), Edit::Set(value)))
    });
    let (kind, name) = (resource.resource_type, resource.resource_name.as_str());
    Change { kind, name, edits: edits.collect(), is_incremental: false }
}
