//! CreateAcls. Each ACL succeeds or fails alone, and one that exists already is no error.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::acls::{bad_code, check_codes, open};
use super::topic_changes::decide_each;
use crate::acl::{Acl, Filter, Kind, Operation, PatternType, Permission};
use crate::broker::Pending;
use crate::catalog::Refusal;
use crate::kafka::fields::code_and_message;
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };
pub const CHECK: Check = Check(&[(Operation::Alter, Kind::Cluster)]);

pub fn handle(call: Call, request: CreateAclsRequest) -> Result<Reply, Violation> {
    let mut verdict = Ok(());
    for it in &request.creations {
        let codes =
            check_codes([it.resource_type, it.resource_pattern_type, it.operation, it.permission_type])?;
        // In Kafka a code that only a filter may have fails the whole request, and has no error of its own.
        if codes.contains(&Filter::ANY) || it.resource_pattern_type == Filter::MATCH {
            verdict = Err(Refusal { error: ResponseError::UnknownServerError, ..bad_code() });
        }
    }
    let outcomes = match open(&call, Operation::Alter).and(verdict) {
        Err(refusal) => Pending::now(vec![Err(refusal); request.creations.len()]),
        Ok(()) => decide_each(call.broker(), &request.creations, false, |_, plan, creation| {
            let acl = acl(creation).ok_or_else(bad_code)?;
            acl.check().map_err(|message| Refusal::new(ResponseError::InvalidRequest, message))?;
            plan.create_acl(acl)
        }),
    };
    let results = outcomes.value.into_iter().map(|outcome| {
        let mut result = AclCreationResult::default();
        (result.error_code, result.error_message) = code_and_message(outcome);
        result
    });
    let response = CreateAclsResponse::default().with_results(results.collect());
    Ok(Reply::After(outcomes.after, encode(&response, call.version, call.correlation_id)?))
}

fn acl(creation: &AclCreation) -> Option<Acl> {
    Some(Acl {
        kind: Kind::from_code(creation.resource_type)?,
        pattern_type: PatternType::from_code(creation.resource_pattern_type)?,
        operation: Operation::from_code(creation.operation)?,
        permission: Permission::from_code(creation.permission_type)?,
        name: creation.resource_name.as_str().into(),
        principal: creation.principal.as_str().into(),
        host: creation.host.as_str().into(),
    })
}
