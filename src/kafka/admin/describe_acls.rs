//! DescribeAcls: those that a filter matches, by resource.

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::acls::{check_codes, filter, open};
use crate::acl::{Acl, Kind, Operation};
use crate::broker::Broker;
use crate::kafka::fields::{code_and_message, text};
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Frame, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };
pub const CHECK: Check = Check(&[(Operation::Describe, Kind::Cluster)]);

pub fn handle(call: Call, it: DescribeAclsRequest) -> Result<Reply, Violation> {
    let codes =
        check_codes([it.resource_type_filter, it.pattern_type_filter, it.operation, it.permission_type])?;
    Ok(Reply::Later(Box::pin(async move {
        let asker = call.clone();
        let frame = Broker::off_runtime(move || describe(&asker, codes, &it)).await;
        // Read last, so that the reply waits for all that was read before.
        call.broker().settle(call.broker().read_catalog(|_| frame)).await
    })))
}

fn describe(call: &Call, codes: [i8; 4], it: &DescribeAclsRequest) -> Result<Frame, Violation> {
    let texts = [&it.resource_name_filter, &it.principal_filter, &it.host_filter].map(Option::as_deref);
    let mut response = DescribeAclsResponse::default();
    (response.error_code, response.error_message) =
        code_and_message(open(call, Operation::Describe).map(|acls| {
            let found = filter(codes, texts).map(|filter| acls.find(&filter)).unwrap_or_default();
            let is_same = |one: &Acl, other: &Acl| {
                (&one.name, one.kind, one.pattern_type) == (&other.name, other.kind, other.pattern_type)
            };
            response.resources = found.chunk_by(is_same).map(resource).collect();
        }));
    encode(&response, call.version, call.correlation_id)
}

fn resource(acls: &[Acl]) -> DescribeAclsResource {
    let described = acls.iter().map(|acl| {
        AclDescription::default()
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    });
    DescribeAclsResource::default()
        .with_resource_type(acls[0].kind as i8)
        .with_resource_name(text(&acls[0].name))
        .with_pattern_type(acls[0].pattern_type as i8)
        .with_acls(described.collect())
}
