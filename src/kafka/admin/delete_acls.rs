//! DeleteAcls. There is no authorizer, so each filter is refused.

use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::describe_acls::{check_codes, no_authorizer};
use crate::kafka::{Call, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

pub fn handle(call: Call, request: DeleteAclsRequest) -> Result<Reply, Violation> {
    for it in &request.filters {
        check_codes([it.resource_type_filter, it.pattern_type_filter, it.operation, it.permission_type])?;
    }
    let mut result = DeleteAclsFilterResult::default();
    (result.error_code, result.error_message) = no_authorizer();
    let response = DeleteAclsResponse::default().with_filter_results(vec![result; request.filters.len()]);
    Reply::now(&call, &response)
}
