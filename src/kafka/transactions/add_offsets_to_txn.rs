//! AddOffsetsToTxn: in the older protocol, a producer names a group before it commits offsets for it.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use kafka_protocol::protocol::VersionRange;

use super::{error_code, transactor};
use crate::acl::Operation::{Read, Write};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 4 };
pub const CHECK: Check = Check(&[(Write, Kind::TransactionalId), (Read, Kind::Group)]);

const FIRST_WITH_FENCING: i16 = 2;

pub fn handle(call: &Call, request: AddOffsetsToTxnRequest) -> Pending<AddOffsetsToTxnResponse> {
    let verdict = call.require(Write, Resource::TransactionalId(&request.transactional_id));
    if let Err(error) = verdict.and_then(|()| call.require(Read, Resource::Group(&request.group_id))) {
        return Pending::now(AddOffsetsToTxnResponse::default().with_error_code(error.code()));
    }
    let transactor = transactor(&request.transactional_id, request.producer_id, request.producer_epoch);
    call.broker().enrol_group(transactor, &request.group_id).map(|outcome| {
        AddOffsetsToTxnResponse::default()
            .with_error_code(error_code(outcome, call.version >= FIRST_WITH_FENCING))
    })
}
