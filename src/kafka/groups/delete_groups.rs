//! DeleteGroups: removes empty groups of any kind, with their offsets.

use indexmap::IndexSet;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use kafka_protocol::protocol::VersionRange;

use super::fields::error_code;
use crate::acl::Operation::Delete;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Delete, Kind::Group)]);

pub async fn handle(call: Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut done = Pending::now(DeleteGroupsResponse::default());
    for group in IndexSet::<_>::from_iter(request.groups_names) {
        let Pending { value, after } = match call.require(Delete, Resource::Group(&group)) {
            Ok(()) => call.broker().delete_group(&group).await,
            denied => Pending::now(denied),
        };
        done.after = done.after.max(after);
        done.value
            .results
            .push(DeletableGroupResult::default().with_group_id(group).with_error_code(error_code(value)));
    }
    call.broker().settle(done).await
}
