//! Runs the share groups.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Broker, Pending, State};
use crate::catalog::Topic;
use crate::store::Record;

#[derive(Default)]
pub(super) struct ShareCoordinator {}

/// The tombstones for all that share groups keep of topics that are being deleted.
pub(super) fn forget_topics(_state: &State, _deleted: &[&Topic]) -> Vec<Record> {
    Vec::new()
}

impl Broker {
    pub fn delete_share_group(&self, _group: &str) -> Pending<Result<(), ResponseError>> {
        Pending::now(Err(ResponseError::GroupIdNotFound))
    }

    pub(super) async fn expire_shares(self: Arc<Self>) {}
}
