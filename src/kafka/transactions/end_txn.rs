//! EndTxn: commit or abort.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse, ProducerId};
use kafka_protocol::protocol::VersionRange;

use super::{error_code, transactor};
use crate::acl::Operation::Write;
use crate::acl::{Kind, Resource};
use crate::batch::Outcome;
use crate::broker::Pending;
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::transactions::Protocol;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check = Check(&[(Write, Kind::TransactionalId)]);

const FIRST_WITH_FENCING: i16 = 2;
const FIRST_OF_SECOND_PROTOCOL: i16 = 5;

pub fn handle(call: Call, request: EndTxnRequest) -> Result<Reply, Violation> {
    let Pending { value, after } = end(&call, &request);
    let frame = encode(&value, call.version, call.correlation_id)?;
    match call.broker().completion_of(&request.transactional_id).filter(|_| value.error_code == 0) {
        None => Ok(Reply::After(after, frame)),
        Some(completion) => Ok(Reply::Later(Box::pin(async move {
            completion.await;
            Ok(call.broker().settle(Pending { value: frame, after }).await)
        }))),
    }
}

fn end(call: &Call, request: &EndTxnRequest) -> Pending<EndTxnResponse> {
    if let Err(error) = call.require(Write, Resource::TransactionalId(&request.transactional_id)) {
        return Pending::now(EndTxnResponse::default().with_error_code(error.code()));
    }
    let transactor = transactor(&request.transactional_id, request.producer_id, request.producer_epoch);
    let protocol = if call.version >= FIRST_OF_SECOND_PROTOCOL { Protocol::Second } else { Protocol::Older };
    call.broker().end_transaction(transactor, Outcome::of(request.committed), protocol).map(|ended| {
        match ended {
            Ok(next) if protocol == Protocol::Second => EndTxnResponse::default()
                .with_producer_id(ProducerId(next.id))
                .with_producer_epoch(next.epoch),
            _ => EndTxnResponse::default()
                .with_error_code(error_code(ended.map(drop), call.version >= FIRST_WITH_FENCING)),
        }
    })
}
