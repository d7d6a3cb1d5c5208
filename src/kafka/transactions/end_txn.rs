//! EndTxn: commit or abort.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse, ProducerId};
use kafka_protocol::protocol::VersionRange;

use super::{error_code, transactor};
use crate::batch::Outcome;
use crate::broker::Pending;
use crate::kafka::Call;
use crate::transactions::Protocol;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };

const FIRST_WITH_FENCING: i16 = 2;
const FIRST_OF_SECOND_PROTOCOL: i16 = 5;

pub fn handle(call: &Call, request: EndTxnRequest) -> Pending<EndTxnResponse> {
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
