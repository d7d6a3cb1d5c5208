//! IncrementalAlterConfigs: changes some of a resource's overrides and leaves the others.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use kafka_protocol::protocol::VersionRange;

use super::config_changes::{Alteration, Change, null_value};
pub(super) use super::config_changes::{CHECK, serve as handle};
use crate::catalog::Refusal;
use crate::kafka::fields::code_and_message;
use crate::settings::Edit;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

impl Alteration for IncrementalAlterConfigsRequest {
    fn changes(&self) -> Vec<Change<'_>> {
        self.resources.iter().map(change).collect()
    }

    fn only_validates(&self) -> bool {
        self.validate_only
    }

    fn respond(&self, outcomes: Vec<Result<(), Refusal>>) -> IncrementalAlterConfigsResponse {
        let responses = self.resources.iter().zip(outcomes).map(|(resource, outcome)| {
            let mut response = AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone());
            (response.error_code, response.error_message) = code_and_message(outcome);
            response
        });
        IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
    }
}

fn change(resource: &AlterConfigsResource) -> Change<'_> {
    let edits = resource.configs.iter().map(|config| Ok((config.name.as_str(), edit(config)?)));
    let (kind, name) = (resource.resource_type, resource.resource_name.as_str());
    Change { kind, name, edits: edits.collect(), is_incremental: true }
}

fn edit(config: &AlterableConfig) -> Result<Edit<'_>, Refusal> {
    match (config.config_operation, config.value.as_deref()) {
        (DELETE, _) => Ok(Edit::Delete),
        (_, None) => Err(null_value(&config.name)),
        (SET, Some(value)) => Ok(Edit::Set(value)),
        (APPEND, Some(items)) => Ok(Edit::Append(items)),
        (SUBTRACT, Some(items)) => Ok(Edit::Subtract(items)),
        (operation, _) => Err(Refusal::new(
            ResponseError::UnknownServerError,
            format!("The config operation {operation} is unknown."),
        )),
    }
}
