//! What the three requests about ACLs share.

use kafka_protocol::ResponseError;

use crate::acl::{Acls, Filter, Operation, Resource};
use crate::catalog::Refusal;
use crate::kafka::{Call, Violation};

/// The ACLs, for a client that may have them. Without an authorizer the answer is SECURITY_DISABLED, which tools
/// take in their stride.
pub fn open(call: &Call, operation: Operation) -> Result<&Acls, Refusal> {
    call.require_telling(operation, Resource::Cluster)?;
    let message = "No Authorizer is configured. Set authorizer.class.name to switch ACLs on.";
    call.broker().authorizer.acls().ok_or_else(|| Refusal::new(ResponseError::SecurityDisabled, message))
}

/// Kafka takes the code for "unknown" as a malformed request.
pub fn check_codes(codes: [i8; 4]) -> Result<[i8; 4], Violation> {
    if codes.contains(&0) { Err(Violation::UnknownAclCode) } else { Ok(codes) }
}

pub fn bad_code() -> Refusal {
    let message = "The resource type, pattern type, operation or permission is not one that an ACL can have.";
    Refusal::new(ResponseError::InvalidRequest, message)
}

/// From the codes of a resource type, a pattern type, an operation and a permission, and the texts that it asks for.
pub fn filter<'a>(codes: [i8; 4], [name, principal, host]: [Option<&'a str>; 3]) -> Option<Filter<'a>> {
    let mut filter = Filter::from_codes(codes)?;
    (filter.name, filter.principal, filter.host) = (name, principal, host);
    Some(filter)
}
