//! Denials in the form that the requests of share groups take.

use crate::acl::{Operation, Resource};
use crate::kafka::Call;
use crate::shares::Refusal;

pub fn require(call: &Call, operation: Operation, resource: Resource<'_>) -> Result<(), Refusal> {
    call.require(operation, resource).map_err(Refusal::denied)
}
