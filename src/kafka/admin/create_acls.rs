//! CreateAcls. There is no authorizer, so each creation is refused.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::describe_acls::{check_codes, no_authorizer};
use crate::kafka::{Call, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

pub fn handle(call: Call, request: CreateAclsRequest) -> Result<Reply, Violation> {
    for it in &request.creations {
        check_codes([it.resource_type, it.resource_pattern_type, it.operation, it.permission_type])?;
    }
    let mut result = AclCreationResult::default();
    (result.error_code, result.error_message) = no_authorizer();
    let response = CreateAclsResponse::default().with_results(vec![result; request.creations.len()]);
    Reply::now(&call, &response)
}
