//! InitProducerId: a new id for an idempotent producer, or the next epoch of a transactional id.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};
use kafka_protocol::protocol::VersionRange;

use super::error_code;
use crate::acl::Operation::{IdempotentWrite, Write};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::apis::immediate;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::transactions::Producer;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check =
    Check(&[(Write, Kind::TransactionalId), (IdempotentWrite, Kind::Cluster), (Write, Kind::Topic)]);

const FIRST_WITH_FENCING: i16 = 4;

pub fn handle(call: Call, request: InitProducerIdRequest) -> Result<Reply, Violation> {
    // Any node may be asked for an id alone, and only a master can reserve one.
    if request.transactional_id.is_none() && call.refusal.is_none() && !call.routing.is_master() {
        return call.forward(&request, Vec::new());
    }
    immediate(call, request, respond)
}

fn respond(call: &Call, request: InitProducerIdRequest) -> Pending<InitProducerIdResponse> {
    let claimed = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let verdict = match &request.transactional_id {
        Some(id) => call.require(Write, Resource::TransactionalId(id)),
        // Such a client has no coordinator that it could look for again.
        None if call.refusal.is_some() => Err(ResponseError::CoordinatorLoadInProgress),
        None if call.client.rights().allow_on_some_topic(Write) => Ok(()),
        None => call.require(IdempotentWrite, Resource::Cluster),
    };
    let given = match &request.transactional_id {
        _ if let Err(error) = verdict => Pending::now(Err(error)),
        _ if (claimed.id == -1) != (claimed.epoch == -1) => Pending::now(Err(ResponseError::InvalidRequest)),
        None => call.broker().new_producer_id().map(|id| Ok(Producer { id, epoch: 0 })),
        Some(id) => {
            let claimed = Some(claimed).filter(|claimed| claimed.id != -1);
            call.broker().init_transactions(id, claimed, request.transaction_timeout_ms)
        }
    };
    given.map(|given| {
        let Producer { id, epoch } = given.unwrap_or(Producer { id: -1, epoch: -1 });
        InitProducerIdResponse::default()
            .with_error_code(error_code(given.map(drop), call.version >= FIRST_WITH_FENCING))
            .with_producer_id(ProducerId(id))
            .with_producer_epoch(epoch)
    })
}
