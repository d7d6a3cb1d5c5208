//! Planning the configs of resources other than topics.

use kafka_protocol::ResponseError;

use super::{Plan, Refusal};
use crate::catalog::configs::{MAX_STORED_BYTES, check_size, stored_bytes};
use crate::catalog::{CatalogRecord, Resource};
use crate::settings::Overrides;

impl Plan<'_> {
    /// Replaces all of a resource's overrides. Their keys and values are the caller's to check.
    pub fn configure(&mut self, resource: Resource, overrides: Overrides) -> Result<(), Refusal> {
        check_size(&overrides)?;
        let present = self.catalog.overrides(&resource);
        if overrides == **present {
            return Ok(());
        }
        let added_bytes =
            stored_bytes(&resource, &overrides).saturating_sub(stored_bytes(&resource, present));
        if added_bytes > 0
            && self.catalog.configs.bytes + self.added_config_bytes + added_bytes > MAX_STORED_BYTES
        {
            let message = format!(
                "The configs of brokers, groups and subscriptions may take {} MiB in all.",
                MAX_STORED_BYTES >> 20
            );
            return Err(Refusal::new(ResponseError::PolicyViolation, message));
        }
        self.added_config_bytes += added_bytes;
        self.records.push(CatalogRecord::Configs(resource, overrides));
        Ok(())
    }
}
