//! CreateAcls. There is no authorizer, so each creation is refused.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::describe_acls::no_authorizer;
use crate::broker::Pending;
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

pub fn handle(_: &Call, request: CreateAclsRequest) -> Pending<CreateAclsResponse> {
    let mut result = AclCreationResult::default();
    (result.error_code, result.error_message) = no_authorizer();
    Pending::now(CreateAclsResponse::default().with_results(vec![result; request.creations.len()]))
}
