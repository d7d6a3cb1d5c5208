//! DescribeAcls. There is no authorizer, and SECURITY_DISABLED is the answer that tools take in their stride.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::broker::Pending;
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

pub fn handle(_: &Call, _: DescribeAclsRequest) -> Pending<DescribeAclsResponse> {
    let mut response = DescribeAclsResponse::default();
    (response.error_code, response.error_message) = no_authorizer();
    Pending::now(response)
}

/// The error code and message of every ACL request.
pub fn no_authorizer() -> (i16, Option<StrBytes>) {
    (ResponseError::SecurityDisabled.code(), Some(StrBytes::from_static_str("No Authorizer is configured.")))
}
