//! Planning the creation and deletion of ACLs.

use kafka_protocol::ResponseError;

use super::{Plan, Refusal};
use crate::acl::Acl;
use crate::catalog::CatalogRecord;

/// It holds about 300,000 ACLs.
const MAX_ACL_BYTES: usize = 128 << 20;

impl Plan<'_> {
    pub fn create_acl(&mut self, acl: Acl) -> Result<(), Refusal> {
        let acls = self.catalog.acls();
        if acls.contains(&acl) {
            return Ok(());
        }
        if acls.size_bytes() + self.added_acl_bytes + acl.size_bytes() > MAX_ACL_BYTES {
            let message = "All ACLs together may take 128 MiB. One for a prefix can replace many.";
            return Err(Refusal::new(ResponseError::PolicyViolation, message));
        }
        self.added_acl_bytes += acl.size_bytes();
        self.records.push(CatalogRecord::Acl { acl, is_in_force: true });
        Ok(())
    }

    pub fn delete_acl(&mut self, acl: Acl) {
        self.records.push(CatalogRecord::Acl { acl, is_in_force: false });
    }
}
