//! Planning changes of quotas.

use kafka_protocol::ResponseError;

use super::{Plan, Refusal};
use crate::catalog::CatalogRecord;
use crate::quotas::{Entity, Rate};

/// It holds both rates for about 200,000 users or client ids.
const MAX_QUOTA_BYTES: usize = 128 << 20;

impl Plan<'_> {
    /// Sets some of an entity's quotas and removes others, all or none.
    pub fn change_quotas(&mut self, entity: &Entity, changes: &[(Rate, Option<f64>)]) -> Result<(), Refusal> {
        let quotas = self.catalog.quotas();
        let added =
            changes.iter().filter(|(rate, value)| value.is_some() && quotas.get(entity, *rate).is_none());
        let added_bytes = added.count() * entity.size_bytes();
        if added_bytes > 0 && quotas.size_bytes() + self.added_quota_bytes + added_bytes > MAX_QUOTA_BYTES {
            let message = "All quotas together may take 128 MiB. A default can replace many.";
            return Err(Refusal::new(ResponseError::PolicyViolation, message));
        }
        self.added_quota_bytes += added_bytes;
        let changed = changes.iter().filter(|(rate, value)| quotas.get(entity, *rate) != *value);
        self.records.extend(changed.map(|&(rate, value)| CatalogRecord::Quota {
            entity: entity.clone(),
            rate,
            value: value.map(f64::to_bits),
        }));
        Ok(())
    }
}
