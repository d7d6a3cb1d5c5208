//! DeleteAcls. There is no authorizer, so each filter is refused.

use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::describe_acls::no_authorizer;
use crate::broker::Pending;
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

pub fn handle(_: &Call, request: DeleteAclsRequest) -> Pending<DeleteAclsResponse> {
    let mut result = DeleteAclsFilterResult::default();
    (result.error_code, result.error_message) = no_authorizer();
    Pending::now(DeleteAclsResponse::default().with_filter_results(vec![result; request.filters.len()]))
}
