//! InitProducerId, for idempotent producers. Transactions are not served.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};
use kafka_protocol::protocol::VersionRange;

use crate::broker::Pending;
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };

pub fn handle(call: &Call, request: InitProducerIdRequest) -> Pending<InitProducerIdResponse> {
    let answer = |id, epoch| {
        InitProducerIdResponse::default().with_producer_id(ProducerId(id)).with_producer_epoch(epoch)
    };
    let error = match &request.transactional_id {
        _ if (request.producer_id.0 == -1) != (request.producer_epoch == -1) => ResponseError::InvalidRequest,
        None => return call.broker().new_producer_id().map(|id| answer(id, 0)),
        Some(id) if id.is_empty() => ResponseError::InvalidRequest,
        Some(_) => ResponseError::UnsupportedVersion,
    };
    Pending::now(answer(-1, -1).with_error_code(error.code()))
}
