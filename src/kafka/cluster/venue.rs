//! Where a request is served. Each row of the table of requests says so.
//!
//! A replica must never append. What a coordinator or the first set's master serves is kept from it here, without the
//! handler's doing. A handler for partitions asks [`Call::require_leader`] about each.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::patience::{refuse, with_patience};
use crate::acl::Resource;
use crate::broker::{Coordinated, Pending, Routing};
use crate::catalog::Catalog;
use crate::kafka::apis::{Api, Effect, Terms};
use crate::kafka::{Call, Client, Reply, Violation};
use crate::store::{Position, QueueId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Venue {
    /// From this node's own state. If it must append, its handler sees to it that the right node does.
    AnyNode,
    /// Each partition at the master of its set.
    Leader,
    /// Asking for a right to a group fails at any node but its coordinator.
    GroupCoordinator,
    /// The same for a transactional id.
    TransactionCoordinator,
    /// Any other node passes it on.
    FirstMaster,
    /// The node that was asked does its own part, and its handler passes the rest on.
    AskedNodeThenFirstMaster,
}

impl Venue {
    /// Whether this node may serve any part of such a request from its own log.
    fn is_at(self, routing: &Routing) -> bool {
        match self {
            Self::AnyNode => true,
            Self::Leader | Self::GroupCoordinator | Self::TransactionCoordinator => routing.is_master(),
            Self::FirstMaster | Self::AskedNodeThenFirstMaster => routing.leads_catalog(),
        }
    }
}

/// Serves a request on a node of a cluster.
pub fn route(
    api: &'static Api,
    client: &Arc<Client>,
    frame: Bytes,
    routing: Routing,
) -> Result<Reply, Violation> {
    let is_here = api.venue.is_at(&routing);
    if api.venue == Venue::FirstMaster && !is_here {
        return super::forward::pass_on(client.clone(), frame, Vec::new());
    }
    if is_here && routing.is_stalled() && is_futile_when_stalled(api, client) {
        return refuse(api, client, frame);
    }
    match api.run(client, frame.clone(), Terms { routing, refusal: None })? {
        // It says only that this is the wrong node.
        Reply::After(_, reply) if !is_here => Ok(Reply::After(Position(0), reply)),
        reply => Ok(with_patience(api, client, &frame, reply)),
    }
}

/// Produce decides by its `acks`. Heartbeats seldom append, and members must not lose their places for want of them.
fn is_futile_when_stalled(api: &Api, client: &Client) -> bool {
    match ApiKey::try_from(api.key) {
        Ok(ApiKey::Produce) => false,
        Ok(ApiKey::ConsumerGroupHeartbeat | ApiKey::ShareGroupHeartbeat) => {
            !client.service.broker.store.has_room()
        }
        _ => api.effect != Effect::Reads && api.venue != Venue::AnyNode,
    }
}

impl Call {
    /// Fails if the request is for the resource's coordinator, and this node is not that. On a master it takes the
    /// store's lock.
    pub(in crate::kafka) fn require_venue(&self, resource: Resource<'_>) -> Result<(), ResponseError> {
        let what = match (self.venue, resource) {
            _ if self.routing.is_alone() => return Ok(()),
            (Venue::GroupCoordinator, Resource::Group(id)) => Coordinated::Group(id),
            (Venue::TransactionCoordinator, Resource::TransactionalId(id)) => Coordinated::Transaction(id),
            _ => return Ok(()),
        };
        let is_here = self.routing.is_master()
            && self.broker().read_catalog(|catalog| self.routing.coordinates(catalog, what)).value;
        is_here.then_some(()).ok_or(ResponseError::NotCoordinator)
    }

    pub(in crate::kafka) fn require_leader(
        &self,
        catalog: &Catalog,
        queue: QueueId,
    ) -> Result<(), ResponseError> {
        debug_assert!(self.venue == Venue::Leader, "the request is not declared as one for leaders");
        self.routing.leads(catalog, queue).then_some(()).ok_or(ResponseError::NotLeaderOrFollower)
    }

    /// Whether every answer is an error, which rests on nothing in this node's log.
    pub(in crate::kafka) fn is_turned_away(&self) -> bool {
        self.refusal.is_some() || !self.venue.is_at(&self.routing)
    }

    /// Waits until the result may be told.
    pub(in crate::kafka) async fn settle<T>(&self, pending: Pending<T>) -> T {
        if self.is_turned_away() { pending.value } else { self.broker().settle(pending).await }
    }

    /// For a list of all that this node coordinates, which is nothing on a replica. Without a master in its set, a
    /// client that asks every broker would take part of the list for the whole.
    pub(in crate::kafka) fn nothing_to_list(&self) -> Option<Result<(), ResponseError>> {
        let routing = Some(&self.routing).filter(|it| !it.is_master())?;
        Some(routing.leader_of(routing.set()).map(drop).ok_or(ResponseError::CoordinatorLoadInProgress))
    }
}
