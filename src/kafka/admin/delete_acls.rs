//! DeleteAcls. Every filter is matched before anything is deleted, so two may report the same ACL, as in Kafka.

use indexmap::IndexSet;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use kafka_protocol::protocol::VersionRange;

use super::acls::{bad_code, check_codes, filter, open};
use super::topic_changes::decide_each;
use crate::acl::{Acl, Kind, Operation};
use crate::broker::{Broker, Pending};
use crate::kafka::fields::{code_and_message, text};
use crate::kafka::inspection::Inspection;
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Frame, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };
pub const CHECK: Check = Check(&[(Operation::Alter, Kind::Cluster)]);

pub fn handle(call: Call, request: DeleteAclsRequest) -> Result<Reply, Violation> {
    request.filters.iter().try_for_each(|it| check_codes(codes(it)).map(drop))?;
    Ok(Reply::Writing(Box::pin(async move {
        let asker = call.clone();
        let deleted = Broker::off_runtime(move || delete(asker, &request)).await?;
        Ok(call.settle(deleted).await)
    })))
}

fn codes(it: &DeleteAclsFilter) -> [i8; 4] {
    [it.resource_type_filter, it.pattern_type_filter, it.operation, it.permission_type]
}

fn delete(call: Call, request: &DeleteAclsRequest) -> Result<Pending<Frame>, Violation> {
    let (acls, mut inspection) = (open(&call, Operation::Alter), Inspection::new(call.clone()));
    let (mut doomed, mut response) = (IndexSet::<Acl>::new(), DeleteAclsResponse::default());
    for it in &request.filters {
        let texts = [&it.resource_name_filter, &it.principal_filter, &it.host_filter].map(Option::as_deref);
        let found =
            acls.clone().and_then(|acls| Ok(acls.find(&filter(codes(it), texts).ok_or_else(bad_code)?)));
        inspection.grow(found.iter().flatten().map(Acl::size_bytes).sum())?;
        let mut result = DeleteAclsFilterResult::default();
        (result.error_code, result.error_message) = code_and_message(found.map(|found| {
            result.matching_acls = found.iter().map(matching).collect();
            doomed.extend(found);
        }));
        response.filter_results.push(result);
    }
    let frame = encode(&response, call.version, call.correlation_id)?;
    let _ = decide_each(call.broker(), &Vec::from_iter(doomed), false, |_, plan, acl| {
        plan.delete_acl(acl.clone())
    });
    // Even with nothing to delete, since another request may just have done that.
    Ok(call.broker().read_catalog(|_| frame))
}

fn matching(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.kind as i8)
        .with_resource_name(text(&acl.name))
        .with_pattern_type(acl.pattern_type as i8)
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
