//! DescribeAcls. There is no authorizer, and SECURITY_DISABLED is the answer that tools take in their stride.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::kafka::{Call, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

pub fn handle(call: Call, it: DescribeAclsRequest) -> Result<Reply, Violation> {
    check_codes([it.resource_type_filter, it.pattern_type_filter, it.operation, it.permission_type])?;
    let mut response = DescribeAclsResponse::default();
    (response.error_code, response.error_message) = no_authorizer();
    Reply::now(&call, &response)
}

/// Kafka takes the code for "unknown" as a malformed request.
pub fn check_codes(codes: [i8; 4]) -> Result<(), Violation> {
    if codes.contains(&0) { Err(Violation::UnknownAclCode) } else { Ok(()) }
}

/// The error code and message of every ACL request.
pub fn no_authorizer() -> (i16, Option<StrBytes>) {
    (ResponseError::SecurityDisabled.code(), Some(StrBytes::from_static_str("No Authorizer is configured.")))
}
