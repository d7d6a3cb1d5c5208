//! ListPartitionReassignments. With one broker no partition has anywhere to move, so none is ever on its way.

use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
use kafka_protocol::protocol::VersionRange;

use crate::broker::Pending;
use crate::kafka::Call;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };

pub fn handle(_: &Call, _: ListPartitionReassignmentsRequest) -> Pending<ListPartitionReassignmentsResponse> {
    Pending::now(ListPartitionReassignmentsResponse::default().with_error_message(None))
}
